"""Daily and weekly cycles: how far from its baseline a signal has been at this time on earlier days.

A cycle only ever widens what is normal, so a peak that fails to come is no change. It takes two earlier days, so one
bad afternoon is no cycle. And what lasted all day is a shift, which no number of days turns into one.
"""

from __future__ import annotations

from functools import cached_property
from statistics import NormalDist

import numpy as np
from msgspec import Struct, field

from spanwatch_detectors.arrays import FLOAT, Array, zeros
from spanwatch_detectors.parameters import active

SLOT_SECONDS = 1800
# These are in slots.
_DAY, _WEEK = 48, 7 * 48
_SLACK = 2
"""A peak or a scheduled job may come an hour early or late, not least when the clocks change."""
_LAGS = np.array([1, 2, 3, 4, 7, 14]) * _DAY
"""Four days reach from a Monday back to two working days."""
KEPT_SLOTS = 2 * _WEEK + _DAY
_QUIETEST = 0.1
"""The quantile of a day's slots that is taken for its level outside the cycle."""
_CHANCE = NormalDist().inv_cdf(1 - _QUIETEST)
"""Chance alone puts that quantile this many standard errors low, which would pass part of a shift off as a cycle."""


class Seasons(Struct, dict=True):
    """The residuals of a stream's seasonal signals, for each half hour of the last two weeks."""

    counts: Array = field(default_factory=lambda: zeros(0))
    sums: Array = field(default_factory=lambda: zeros(0))
    """Each has a row for each signal and a column for each slot."""
    last: int = 0
    """The slot of the last column."""

    @cached_property
    def _allowances(self) -> dict[int, Array | None]:
        return {}

    def is_whole(self, signals: int) -> bool:
        return self.counts.shape == self.sums.shape and (not self.counts.size or self.counts.shape[:-1] == (signals,))

    def note(self, at: float, residuals: Array) -> None:
        """`residuals` are on the log scale, and NaN where the run has none."""
        slot = int(at // SLOT_SECONDS)
        if not self.counts.size or abs(slot - self.last) >= KEPT_SLOTS:
            self.counts, self.sums, self.last = zeros(len(residuals), 1), zeros(len(residuals), 1), slot
        elif slot > self.last:
            more = zeros(len(residuals), slot - self.last)
            self.counts = np.concatenate((self.counts, more), 1)[:, -KEPT_SLOTS:]
            self.sums, self.last = np.concatenate((self.sums, more), 1)[:, -KEPT_SLOTS:], slot
        if (place := self._place(slot)) >= 0:
            seen = residuals == residuals
            self.counts[:, place] += seen
            self.sums[:, place] += np.where(seen, residuals, 0)

    def forget(self, signals: Array, since: float | None = None) -> None:
        if self.counts.size:
            first = 0 if since is None else max(self._place(int(since // SLOT_SECONDS)), 0)
            self.counts[signals, first:] = self.sums[signals, first:] = 0
        self._allowances.clear()

    def allowance(self, at: float, deviations: Array) -> Array | None:
        """A row of the most that each signal may be above its baseline now, and one of the most below. None for 0."""
        slot = int(at // SLOT_SECONDS)
        if self._place(slot) < _LAGS[1] - _SLACK:
            return None
        if slot not in self._allowances:
            self._allowances.clear()
            days = np.array([self._excess(slot - lag, deviations, _WEEK if lag >= _WEEK else _DAY) for lag in _LAGS])
            second_largest = np.sort(days, 0)[-2]
            self._allowances[slot] = second_largest if second_largest.any() else None
        return self._allowances[slot]

    def yesterday(self, at: float, deviations: Array) -> Array:
        """The same rows, as the day before alone would give them."""
        return self._excess(int(at // SLOT_SECONDS) - _DAY, deviations, _DAY)

    def _place(self, slot: int) -> int:
        return int(slot - self.last + self.counts.shape[-1] - 1)

    def _around(self, slot: int, reach: int) -> tuple[Array, Array]:
        place = self._place(slot)
        part = slice(max(place - reach, 0), max(place + reach + 1, 0))
        return self.counts[..., part], self.sums[..., part]

    def _excess(self, slot: int, deviations: Array, period: int) -> Array:
        """How far each signal surely was above and below its baseline near a slot, beyond the rest of that period."""
        counts, sums = self._around(slot, _SLACK)
        excess = zeros(2, len(deviations))
        if not counts.any():
            return excess
        # A short job shows in one slot, and the peak of a quiet agent only in all of them together.
        counts, sums = (np.concatenate((each, each.sum(1, keepdims=True)), 1) for each in (counts, sums))
        is_seen, counts = counts > 0, np.maximum(counts, 1)
        all_counts, all_sums = (each.sum(1, keepdims=True) for each in self._around(slot, period // 2))
        errors = active().season_standard_errors * deviations[:, None] / np.sqrt(counts)
        for side, sign in enumerate((1, -1)):
            # A baseline that began in a peak sinks towards the mean of the whole period, so peaks are taken from there.
            means = (sign * sums / counts - np.minimum(sign * all_sums / np.maximum(all_counts, 1), 0)) * is_seen
            for signal in (means > errors).any(1).nonzero()[0].tolist():
                beyond = means[signal] - self._lasting(slot, period, signal, sign, deviations[signal])
                excess[side, signal] = (beyond * (beyond > errors[signal])).max()
        return excess

    def _lasting(self, slot: int, period: int, signal: int, sign: int, deviation: float) -> float:
        """How much of a signal's move was there for the whole period."""
        counts, sums = (each[signal] for each in self._around(slot, period // 2))
        counts, sums = counts[counts > 0], sums[counts > 0]
        means = np.sort(FLOAT(sign) * sums / counts + _CHANCE * deviation / np.sqrt(counts))
        return max(float(means[int(_QUIETEST * len(means))]), 0.0)
