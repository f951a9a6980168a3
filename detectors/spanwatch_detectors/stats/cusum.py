"""Evidence that scores have risen: Page's CUSUM (1954) of the log returns of bets against the baseline.

A bet stakes a share of its wealth on a score between 0 and 1, at odds that are fair if the score's mean is the
baseline's. If each score's mean, given the runs before it, is at most that, one test reaches h nats at most once in e^h
runs on average, whatever the distribution (Shin, Ramdas and Rinaldo, "E-detectors", 2023). The bound survives all that
is done to a test here, as evidence is only ever capped, set back or multiplied by at most 1.
"""

from __future__ import annotations

import numpy as np
from msgspec import Struct, field

from spanwatch_detectors.arrays import Array, zeros
from spanwatch_detectors.parameters import active


def log_returns(stakes: Array, scores: Array, means: Array, margins: Array, is_active: Array) -> Array:
    """The log return of each stake on each score, which is 0 for a score that is not active."""
    odds = np.where(is_active, scores / (means * (1 + margins - margins * means) + 1e-6), 1)
    returns: Array = np.minimum(np.log(1 - stakes + stakes * odds), active().max_log_return)
    return returns


class Cusum(Struct):
    """A table of CUSUM tests, with a row for each stake and a column for each score, whose growth is rate-limited."""

    statistic: Array = field(name="nats")
    age: Array
    """The runs since each test last stood at zero."""
    lasted: Array
    """The seconds for which each test has been above the noise floor."""
    ceiling: Array
    """What each statistic may reach before the time slice ends."""
    last_at: float = 0.0
    slice_ends: float = field(default=0.0, name="spell_ends")
    peak: float = 0.0

    @classmethod
    def empty(cls, stakes: int, scores: int) -> Cusum:
        shape = stakes, scores
        return cls(zeros(*shape), zeros(*shape), zeros(*shape), zeros(*shape))

    def add(self, log_returns: Array, at: float, must_last: float, threshold: float) -> None:
        """`threshold` is the least that any of the tests needs."""
        statistic = self.statistic
        if at >= self.slice_ends or at < self.slice_ends - must_last:
            self._start_slice(at, must_last, threshold)
        self.lasted += min(max(at - self.last_at, 0.0), 1e7)
        self.lasted *= statistic > active().noise_floor
        self.last_at = at
        statistic += log_returns
        np.minimum(statistic, self.ceiling, out=statistic)
        np.maximum(statistic, 0, out=statistic)
        self.age += 1
        self.age *= statistic > 0
        self.peak = statistic.item(statistic.argmax())

    def _start_slice(self, at: float, must_last: float, threshold: float) -> None:
        """Cap the gain in each time slice below half the threshold, so that a short outage is none at any traffic."""
        p = active()
        self.slice_ends = at + must_last / p.time_slices
        cap = threshold / p.slice_divisor
        if must_last:
            # The full cap is for two slices' worth of time, so a slice that follows closely on a run gets half.
            cap *= min(max(p.time_slices / 2 * (at - self.last_at) / must_last, 0.5), 1.0)
        np.add(self.statistic, cap, out=self.ceiling)

    def lower(self, scores: Array, to: float = 0.0) -> None:
        self.statistic[:, scores] = np.minimum(self.statistic[:, scores], to)
        self.ceiling[:, scores] = np.minimum(self.ceiling[:, scores], to + active().max_log_return)
        self.peak = float(self.statistic.max())
