"""The slow drift that task types share when each runs too seldom to follow it alone.

A type that runs once a week remembers months, and would lag ever further behind a drift of a few percent a week.
Together such types have runs enough, so once a day all their baselines move towards what they have lately shown.
"""

from __future__ import annotations

import math

import numpy as np
from msgspec import Struct

from spanwatch_detectors.arrays import Array
from spanwatch_detectors.parameters import active

_DAY = 86400.0


class Drift(Struct):
    """The residuals of seldom task types since their baselines last moved."""

    since: float
    misfit: Array
    """Counts and sums of how far runs were from their task type's mean."""

    def note(self, sample: Array, learnt: Array) -> None:
        """Compare one run with its task type. Each is given as a row of counts and a row of sums."""
        most = active().drift_max_per_run
        paired = sample[0] * (learnt[0] > 0.5)
        residuals = sample[1] - learnt[1] / np.maximum(learnt[0], 0.5)
        self.misfit[0] += paired
        self.misfit[1] += paired * residuals.clip(-most, most)

    def step(self, at: float) -> Array | None:
        """How far to move each column, if that is due."""
        self.since = min(self.since, at + _DAY)
        if (days := (at - self.since) / _DAY) < 1:
            return None
        p, (counts, sums) = active(), self.misfit
        most = p.drift_max_per_day * days
        trust = np.minimum(counts / (counts + p.drift_prior_runs), 1 - math.exp(-days / p.drift_follow_days))
        step: Array = (trust * sums / np.maximum(counts, 1)).clip(-most, most)
        self.since, self.misfit = at, np.zeros_like(self.misfit)
        return step
