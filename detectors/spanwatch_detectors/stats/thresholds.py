"""How much evidence each test needs: less where other signals corroborate it, and more against a short baseline."""

from __future__ import annotations

import numpy as np

from spanwatch_detectors.arrays import FLOAT, Array, zeros
from spanwatch_detectors.parameters import active
from spanwatch_detectors.stats.cusum import Cusum
from spanwatch_detectors.stats.layout import Layout
from spanwatch_detectors.stats.shift import Subset
from spanwatch_detectors.stats.state import MonitorState


def lowest(base: float, joins: bool) -> float:
    """The least that any test could need. `joins` says that a shift would join an alert that is firing."""
    return base * (active().join_threshold if joins else 1 - active().corroboration_max)


def for_tests(state: MonitorState, subset: Subset, cusum: Cusum, alert_age: float | None) -> Array:
    """The threshold of each stake on each score. `alert_age` is that of an alert which a shift could join."""
    base = state.base_threshold
    needed: Array = _short_baseline_penalty(state, subset, cusum) + base
    if subset.task_type is None:
        needed = needed - _corroboration(state.layout, cusum, base)
    if alert_age is None:
        return needed
    # Evidence that is much younger than the alert may be a fault of its own, which pages and so needs all of it.
    return np.where(cusum.lasted >= active().join_min_age * alert_age, FLOAT(lowest(base, True)), needed)


def _short_baseline_penalty(state: MonitorState, subset: Subset, cusum: Cusum) -> Array:
    """A slow rise against a short baseline may as well be chance in the baseline."""
    p, layout = active(), state.layout
    runs = state.baseline.runs_behind(layout, subset.task_type)[layout.scored]
    excess = cusum.age / np.maximum(runs, 1.0) - p.short_baseline_start
    nats: Array = (excess * p.short_baseline_slope).clip(0, p.short_baseline_max) * ~layout.is_rank
    return nats


def _corroboration(layout: Layout, cusum: Cusum, base: float) -> Array:
    """The nats by which each score is corroborated. Chance seldom moves both the work and the answers."""
    p, best, nats = active(), cusum.statistic.max(axis=0), zeros(len(layout.scores))
    strongest = [float(best[scores].max()) for scores in layout.aspects]
    for index, scores in enumerate(layout.aspects):
        other = max(strongest[:index] + strongest[index + 1 :], default=0.0)
        excess = max(other - p.corroboration_start * base, 0.0)
        nats[scores] = min(excess * p.corroboration_slope, p.corroboration_max * base)
    return nats
