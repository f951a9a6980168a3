"""Evidence that scores have risen: Page's CUSUM (1954) of the log returns of bets against the baseline.

A bet stakes a share of its wealth on a score between 0 and 1, at odds that are fair if the score's mean is the
baseline's. If each score's mean, given the runs before it, is at most that, one test reaches h nats at most once in e^h
runs on average, whatever the distribution (Shin, Ramdas and Rinaldo, "E-detectors", 2023). The bound survives all that
is done to a test here, as evidence is only ever capped, set back or multiplied by at most 1.
"""

from __future__ import annotations

import numpy as np
from msgspec import Struct, field

from spanwatch_detectors.arrays import ONE, ZERO, Array, zeros
from spanwatch_detectors.packing import Packable, PackedField, pack
from spanwatch_detectors.parameters import active
from spanwatch_detectors.sharing import shared_zeros, unless_empty


def log_returns(stakes: Array, scores: Array, means: Array, margins: Array, is_active: Array) -> Array:
    """The log return of each stake on each score, which is 0 for a score that is not active."""
    odds = np.where(is_active, scores / (means * (ONE + margins - margins * means) + 1e-6), ONE)
    returns: Array = np.minimum(np.log(ONE - stakes + stakes * odds), active().max_log_return)
    return returns


def doubled(stakes: Array) -> Array:
    """The stakes for a return that will be averaged with others, which takes away much of the risk."""
    higher: Array = ONE - (ONE - stakes) ** 2
    return higher


class Cusum(Struct):
    """A table of CUSUM tests, with a row for each stake and a column for each score, whose growth is rate-limited."""

    statistic: Array = field(name="nats")
    _age: Packable[Array] = field(name="age")
    """The runs since each test last stood at zero."""
    lasted: Array
    """The seconds for which each test has been above the noise floor. Mostly it is `shared_zeros`."""
    _ceiling: Packable[Array] = field(name="ceiling")
    """What each statistic may reach before the time slice ends."""
    last_at: float = 0.0
    slice_ends: float = field(default=0.0, name="spell_ends")
    peak: float = 0.0
    withheld: float = 0.0
    """What the ceiling has kept from the peak in this time slice."""

    age = PackedField(Array)
    ceiling = PackedField(Array)

    @classmethod
    def empty(cls, stakes: int, scores: int) -> Cusum:
        shape = stakes, scores
        return cls(zeros(*shape), zeros(*shape), shared_zeros(*shape), zeros(*shape))

    def pack(self) -> None:
        self.lasted = unless_empty(self.lasted)
        pack(self, "_age", "_ceiling")

    def add(self, log_returns: Array, at: float, must_last: float, threshold: float) -> None:
        """`threshold` is the least that any of the tests needs."""
        statistic, age, ceiling, floor = self.statistic, self.age, self.ceiling, active().noise_floor
        if at >= self.slice_ends or at < self.slice_ends - must_last:
            np.add(statistic, self._start_slice(at, must_last, threshold), out=ceiling)
        if self.peak > floor:
            self.lasted = (self.lasted + min(max(at - self.last_at, 0.0), 1e7)) * (statistic > floor)
        else:
            self.lasted = shared_zeros(*statistic.shape)
        self.last_at = at
        statistic += log_returns
        uncapped = statistic.item(statistic.argmax())
        np.minimum(statistic, ceiling, out=statistic)
        np.maximum(statistic, ZERO, out=statistic)
        age += ONE
        age *= np.sign(statistic)
        self.peak = statistic.item(statistic.argmax())
        self.withheld += uncapped - self.peak

    def _start_slice(self, at: float, must_last: float, threshold: float) -> float:
        """Returns the cap on its gain. That is below half the threshold, so a short outage is none at any traffic."""
        p = active()
        self.slice_ends, self.withheld = at + must_last / p.time_slices, 0.0
        cap = threshold / p.slice_divisor
        if must_last:
            # The full cap is for two slices' worth of time, so a slice that follows closely on a run gets half.
            cap *= min(max(p.time_slices / 2 * (at - self.last_at) / must_last, 0.5), 1.0)
        return cap

    def lower(self, scores: Array, to: float = 0.0) -> None:
        self.statistic[:, scores] = np.minimum(self.statistic[:, scores], to)
        self.ceiling[:, scores] = np.minimum(self.ceiling[:, scores], to + active().max_log_return)
        self.peak = float(self.statistic.max())
