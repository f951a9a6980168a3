"""Fixed limits on a statistic of all the runs in a stretch of time, in memory that does not grow with the traffic.

The window is kept in slices of time. Whether a percentile is past a limit is decided exactly, by counting the values
on each side of the limit. The figure that is shown for it comes from a histogram with logarithmic bins, as in DDSketch
(Masson, Rim and Lee, 2019).
"""

from __future__ import annotations

import math
from collections import Counter

from msgspec import Struct, field

from spanwatch_detectors.stats.rule_group import FixedLimits

SLICES = 60
_BIN_WIDTH = 0.02
"""The relative error of a percentile's figure."""
_SMALLEST, _LARGEST = 1e-9, 1e12
_ENOUGH_RUNS = 10
"""A mean or percentile of fewer runs is judged only once the window is as old as it is long."""


class Extreme(Struct, array_like=True, gc=False):
    """The run with the highest or lowest value of a slice."""

    value: float
    task_type: str
    trace_id: str


class Slice(Struct, array_like=True):
    """The runs of one part of the window."""

    first_at: float
    highest: Extreme
    lowest: Extreme
    runs: int = 0
    total: float = 0.0
    runs_above: int = 0
    runs_below: int = 0
    bins: dict[int, tuple[int, float]] = field(default_factory=dict)
    """The count and the largest value of each bin. They are kept only for a percentile."""

    def count(self, value: float, runs: int, limits: FixedLimits) -> None:
        self.runs_above += runs * (limits.above is not None and value > limits.above)
        self.runs_below += runs * (limits.below is not None and value < limits.below)


class TimeWindow(Struct):
    """The runs of the last `over` seconds, for one rule."""

    began: float
    """Since when the window has seen every run."""
    latest: float
    slices: list[Slice] = field(default_factory=list)
    counted_for: tuple[float, float | None, float | None] = (0.0, None, None)
    """The `over`, `above` and `below` under which the slices were filled."""

    @property
    def runs(self) -> int:
        return sum(part.runs for part in self.slices)

    def add(self, at: float, value: float, task_type: str, trace_id: str, limits: FixedLimits) -> None:
        self.latest = max(at, self.latest)
        value, width = min(max(value, -_LARGEST), _LARGEST), limits.over / SLICES
        part = next((each for each in reversed(self.slices) if each.first_at // width == at // width), None)
        if part is None:
            run = Extreme(value, task_type, trace_id)
            self.slices.append(part := Slice(at, run, run))
        elif value >= part.highest.value:
            part.highest = Extreme(value, task_type, trace_id)
        elif value < part.lowest.value:
            part.lowest = Extreme(value, task_type, trace_id)
        part.first_at, part.runs, part.total = min(at, part.first_at), part.runs + 1, part.total + value
        if limits.percentile:
            place = round(math.asinh(value / _SMALLEST) / _BIN_WIDTH)
            runs, largest = part.bins.get(place, (0, value))
            part.bins[place] = runs + 1, max(largest, value)
            part.count(value, 1, limits)

    def expire(self, now: float, limits: FixedLimits) -> None:
        """A slice leaves with its first run, so that a sum is never overstated."""
        self.slices = [part for part in self.slices if part.first_at > now - limits.over]

    def follow(self, limits: FixedLimits) -> None:
        """Take on these limits, which a reload may have changed."""
        if self.counted_for == (limits.over, limits.above, limits.below):
            return
        if limits.over > self.counted_for[0]:
            self.began = max(self.began, self.latest - self.counted_for[0])
        self.counted_for = limits.over, limits.above, limits.below
        for part in self.slices:
            part.runs_above = part.runs_below = 0
            for runs, largest in part.bins.values():
                part.count(largest, runs, limits)

    def progress(self, now: float, limits: FixedLimits) -> float:
        """How near the window is to being judged, from 0 to 1."""
        age = min(max(now - self.began, 0.0) / limits.over, 1.0)
        if limits.min_runs is not None:
            return min(self.runs / limits.min_runs, 1.0)
        if limits.of in ("sum", "max"):
            return age if limits.above is None else 1.0
        return min(max(age, self.runs / _ENOUGH_RUNS), 1.0)

    def side(self, now: float, limits: FixedLimits) -> bool | None:
        """True above the limits, False below them, and None within them or while there are too few runs to tell."""
        runs = self.runs
        if self.progress(now, limits) < 1 or not (runs or limits.of == "sum"):
            return None
        if limits.percentile:
            rank = limits.rank(runs)
            if sum(part.runs_above for part in self.slices) > runs - rank:
                return True
            return False if sum(part.runs_below for part in self.slices) >= rank else None
        side = limits.side(self.value(limits))
        # A sum or a maximum of part of the window is too low, and so proves only the upper limit.
        return None if side is False and limits.of != "mean" and now - self.began < limits.over else side

    def value(self, limits: FixedLimits) -> float:
        """The statistic, which is 0 for an empty window."""
        if not self.slices:
            return 0.0
        if limits.of == "max":
            return max(part.highest.value for part in self.slices)
        if limits.percentile:
            return self._ranked(limits.rank(self.runs))
        total = math.fsum(part.total for part in self.slices)
        # Rounding errors must not carry a value that is exactly at the limit past it.
        return float(f"{total if limits.of == 'sum' else total / self.runs:.12g}")

    def extremes(self, up: bool) -> list[Extreme]:
        """The worst run of each slice in the worse half of them, the worst first."""
        runs = [part.highest if up else part.lowest for part in reversed(self.slices)]
        return sorted(runs, key=lambda run: -run.value if up else run.value)[: (len(runs) + 1) // 2]

    def _ranked(self, rank: int) -> float:
        counts, largest = Counter[int](), dict[int, float]()
        for part in self.slices:
            for place, (runs, value) in part.bins.items():
                counts[place] += runs
                largest[place] = max(value, largest.get(place, value))
        for place in sorted(counts):
            if (rank := rank - counts[place]) <= 0:
                break
        return largest[place]
