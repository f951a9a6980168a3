"""How much evidence each test needs: the threshold, less what supports it, plus what casts doubt on it."""

from __future__ import annotations

import numpy as np

from spanwatch_detectors.arrays import FLOAT, Array, zeros
from spanwatch_detectors.stats.cusum import Cusum
from spanwatch_detectors.stats.layout import Layout
from spanwatch_detectors.stats.monitor import Monitor
from spanwatch_detectors.stats.shift import Scope

_JOIN_SHARE = 0.65
"""Of the threshold. Once an agent is known to have changed, saying what else moved needs less, and is no new page."""
SUPPORT_FROM, _SUPPORT_RATE, _MOST_SUPPORT = 0.3, 0.6, 0.2
"""Evidence about another aspect, past the first share of the threshold, lowers it at this rate by up to the last."""
_DOUBT_FROM, _DOUBT_RATE, _MOST_DOUBT = 0.4, 8.0, 5.0
"""Evidence that took more than the first share of the baseline's runs needs more nats, at this rate up to the last."""


def lowest(limit: float, joins: bool) -> float:
    return limit * (_JOIN_SHARE if joins else 1 - _MOST_SUPPORT)


def of(monitor: Monitor, layout: Layout, scope: Scope, cusum: Cusum, joins: bool) -> Array:
    """For each stake and score."""
    if joins:
        return np.full(cusum.nats.shape, lowest(monitor.limit, joins), FLOAT)
    if scope.task_type is not None:
        return _doubt(layout, cusum, monitor.baseline.tasks[scope.task_type].runs) + monitor.limit
    bars: Array = _doubt(layout, cusum, monitor.baseline.runs) + monitor.limit - _support(layout, cusum, monitor.limit)
    return bars


def _doubt(layout: Layout, cusum: Cusum, baseline_runs: float) -> Array:
    """A slow rise against a short baseline may as well be chance in the baseline."""
    excess = cusum.age / max(baseline_runs, 1.0) - _DOUBT_FROM
    nats: Array = (excess * _DOUBT_RATE).clip(0, _MOST_DOUBT) * ~layout.is_rank
    return nats


def _support(layout: Layout, cusum: Cusum, limit: float) -> Array:
    """The nats by which each score is corroborated. Chance seldom moves both the work and the answers."""
    nats, support = cusum.nats.max(axis=0), zeros(len(layout.scores))
    strongest = [float(nats[scores].max()) for scores in layout.aspects]
    for index, scores in enumerate(layout.aspects):
        other = max(strongest[:index] + strongest[index + 1 :], default=0.0)
        support[scores] = min(max(other - SUPPORT_FROM * limit, 0.0) * _SUPPORT_RATE, _MOST_SUPPORT * limit)
    return support
