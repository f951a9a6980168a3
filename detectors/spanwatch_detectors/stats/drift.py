"""The slow drift that task types share when each runs too seldom to follow it alone.

A type that runs once a week remembers months, and would lag ever further behind a drift of a few percent a week.
Together such types have runs enough, so once a day all their baselines move towards what they have lately shown.
"""

from __future__ import annotations

import math

import numpy as np
from msgspec import Struct

from spanwatch_detectors.arrays import Array

_DAY = 86400.0
_FOLLOW_DAYS = 3.0
_HALF_TRUSTED_RUNS = 20.0
_MOST_PER_RUN, _MOST_PER_DAY = 1.0, 0.03
"""On the log scale."""


class Drift(Struct):
    since: float
    misfit: Array
    """Counts and sums of how far runs were from their task type's mean."""

    def note(self, lesson: Array, admitted: Array) -> None:
        """Both are counts and sums: of one run, and of its task type."""
        paired = lesson[0] * (admitted[0] > 0.5)
        residuals = lesson[1] - admitted[1] / np.maximum(admitted[0], 0.5)
        self.misfit[0] += paired
        self.misfit[1] += paired * residuals.clip(-_MOST_PER_RUN, _MOST_PER_RUN)

    def step(self, at: float) -> Array | None:
        """How far to move each column, if that is due."""
        self.since = min(self.since, at + _DAY)
        if (days := (at - self.since) / _DAY) < 1:
            return None
        counts, sums = self.misfit
        trust = np.minimum(counts / (counts + _HALF_TRUSTED_RUNS), 1 - math.exp(-days / _FOLLOW_DAYS))
        step: Array = (trust * sums / np.maximum(counts, 1)).clip(-_MOST_PER_DAY * days, _MOST_PER_DAY * days)
        self.since, self.misfit = at, np.zeros_like(self.misfit)
        return step
