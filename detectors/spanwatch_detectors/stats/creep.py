"""Change that is too slow for a rolling baseline to notice, measured against a reference that does not roll.

A run's level is taken as the sum of its stratum's reference and the effect of its period. Topics and task types may
therefore come and go without moving the effects.
"""

from __future__ import annotations

import math

import numpy as np
from msgspec import Struct, field

from spanwatch_detectors.api import Direction, Signal
from spanwatch_detectors.arrays import ONE, ZERO, Array, zeros
from spanwatch_detectors.parameters import active
from spanwatch_detectors.stats.rule_group import GroupedRule

_DAY = 86400.0
KEPT_SECONDS = 90 * _DAY
_COMPARED = 3
"""Each of the last this many periods must differ from each of the first, which is more than a weekend."""


class Period(Struct, array_like=True):
    """At least a day of runs. Both arrays have NaN for a signal that it says nothing about."""

    began: float
    effects: Array
    levels: Array
    """The plain mean levels, for wording."""


class Crept(Struct, frozen=True):
    """How far a signal has moved since the oldest periods."""

    signal: str
    up: bool
    change: float
    """The least change between a first and a last period, as a fraction of the lower one."""
    before: float
    now: float
    since: float
    is_reported: bool

    def reached(self, signal: Signal, rule: GroupedRule) -> float:
        """The change, as a fraction of that which pages."""
        if signal.direction is (Direction.DOWN if self.up else Direction.UP):
            return 0.0
        min_change = signal.min_change if rule.min_change is None else rule.min_change
        min_step = signal.min_step if rule.min_step is None else rule.min_step
        # `min_change` is a fraction of the earlier figure, whichever way it has moved.
        relative = self.change if self.up else self.change / (1 + self.change)
        steps = abs(self.now - self.before) / max(min_step, 1e-12)
        return min(self.change / active().creep_min_change, relative / max(min_change, 1e-12), steps)


class Creep(Struct):
    """The periods of one stream, with a column for each seasonal signal."""

    periods: list[Period] = field(default_factory=list)
    began: float | None = None
    runs: int = 0
    totals: Array = field(default_factory=lambda: zeros(0))
    """Rows for the open period: counts, sums of residuals, sums of levels, and counts of the runs during a shift."""
    effects: Array = field(default_factory=lambda: zeros(0))
    """The latest known effect of each signal."""
    reported: list[str] = field(default_factory=list)
    """The signals whose creep has an alert."""

    def is_whole(self, signals: int) -> bool:
        rows = [self.effects, *(row for each in self.periods for row in (each.effects, each.levels))]
        return self.began is None or (self.totals.shape == (4, signals) and all(r.shape == (signals,) for r in rows))

    def note(self, at: float, levels: Array, reference: Array, is_shifted: Array | None) -> bool:
        """`reference` has the counts and sums of the run's stratum. Returns whether a period has just ended."""
        p = active()
        if self.began is None:
            self.totals, self.effects = zeros(4, len(levels)), zeros(len(levels))
        self.began = at if self.began is None else min(self.began, at + _DAY)
        has_ended = at - self.began >= _DAY and self.runs >= p.warm_up_runs
        if has_ended:
            self._end_period(self.began, at)
        self.runs += 1
        seen, counts, sums = levels == levels, reference[0], reference[1]
        levels, paired = np.where(seen, levels, ZERO), np.sign(counts) * seen
        self.totals[:3] += np.array((paired, (levels - sums / np.maximum(counts, ONE)) * paired, levels * paired))
        if is_shifted is not None:
            self.totals[3] += paired * is_shifted
            seen &= ~is_shifted
        seen &= counts < p.agent_min_runs
        if np.count_nonzero(seen):
            counts += seen
            sums += (levels - self.effects) * seen
        return has_ended

    def forget(self, signals: Array | int) -> None:
        """Measure these signals from now on."""
        if self.began is not None:
            self.totals[:, signals] = 0
        for period in self.periods:
            period.effects[signals] = math.nan

    def measure(self, place: int, name: str, offset: float) -> Crept | None:
        """None until there are periods enough."""
        periods = [each for each in self.periods if not math.isnan(each.effects[place])]
        if len(periods) < 2 * _COMPARED:
            return None
        effects = [float(each.effects[place]) for each in periods]
        first, last = effects[:_COMPARED], effects[-_COMPARED:]
        rise, fall = min(last) - max(first), min(first) - max(last)
        level, moved = float(periods[-1].levels[place]), last[-1] - sum(first) / _COMPARED
        before, now = math.exp(level - moved) - offset, math.exp(level) - offset
        change = math.expm1(max(rise, fall, 0.0))
        return Crept(name, rise > fall, change, before, now, periods[0].began, name in self.reported)

    def _end_period(self, began: float, at: float) -> None:
        counts, residuals, levels, shifted = self.totals
        # A shift has its own alert, and is no part of a creep unless it is accepted.
        counts = np.where((counts * 2 >= active().warm_up_runs) & (shifted * 2 < counts), counts, np.nan)
        self.periods.append(Period(began, residuals / counts, levels / counts))
        self.effects = np.where(counts > 0, residuals / counts, self.effects)
        self.began, self.runs, self.totals = at, 0, np.zeros_like(self.totals)
        # The periods that an alert compares with are kept, or it would end by itself.
        oldest = _COMPARED if self.reported else 0
        while len(self.periods) > 2 * _COMPARED and at - self.periods[oldest].began > KEPT_SECONDS:
            del self.periods[oldest]
