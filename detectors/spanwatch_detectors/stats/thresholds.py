"""How much evidence each test needs. This is the one place where the budget of false pages is divided.

A test with a share w of the budget has the threshold ln(runs a year / budget) + ln(1 / w), so by the bound in
`cusum` it causes at most w times the budget. No share is above 1. The shares add up to more than 1, since the tests
overlap and most faults never occur in a given agent, so the rate of all tests together is measured and not derived.

>>> round(ordinary(runs_per_year=525_600, false_pages_per_year=1.0), 1)
15.5
"""

from __future__ import annotations

import math

import numpy as np

from spanwatch_detectors.arrays import FLOAT, Array, zeros
from spanwatch_detectors.parameters import active
from spanwatch_detectors.stats.cusum import Cusum
from spanwatch_detectors.stats.layout import Layout
from spanwatch_detectors.stats.shift import Subset
from spanwatch_detectors.stats.state import MonitorState


def ordinary(runs_per_year: float, false_pages_per_year: float) -> float:
    """The threshold of a test with the ordinary share."""
    return max(active().min_threshold, math.log(runs_per_year / false_pages_per_year) + _step())


def least(base: float) -> float:
    """The threshold of a test with the whole budget, below which none pages. `base` is the ordinary one."""
    return base - _step()


def joining(base: float) -> float:
    """What a shift needs to join an alert that is firing, which is no page."""
    return min(base * active().join_threshold, least(base))


def for_tests(state: MonitorState, subset: Subset, cusum: Cusum, alert_age: float | None) -> Array:
    """The threshold of each stake on each score. `alert_age` is that of an alert which a shift could join."""
    base, layout = state.base_threshold, state.layout
    needed: Array = base - _step() * layout.priorities
    if subset.task_type is None:
        needed = np.maximum(needed - _corroboration(layout, cusum, base), least(base))
    else:
        # A task type's baseline is thinner than the agent's, and errs more often.
        needed = needed + _step()
    if alert_age is None:
        return np.broadcast_to(needed, cusum.statistic.shape)
    # Evidence that is much younger than the alert may be a fault of its own, which pages and so needs all of it.
    return np.where(cusum.lasted >= active().join_min_age * alert_age, FLOAT(joining(base)), needed)


def _step() -> float:
    return -math.log(active().ordinary_share)


def _corroboration(layout: Layout, cusum: Cusum, base: float) -> Array:
    """The nats by which each score is corroborated. Chance seldom moves both the work and the answers."""
    best, nats = cusum.statistic.max(axis=0), zeros(len(layout.scores))
    strongest = [float(best[scores].max()) for scores in layout.aspects]
    for index, scores in enumerate(layout.aspects):
        other = max(strongest[:index] + strongest[index + 1 :], default=0.0)
        nats[scores] = max(other - active().corroboration_start * base, 0.0)
    return nats
