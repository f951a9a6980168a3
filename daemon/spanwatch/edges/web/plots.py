"""Lay out the plot of one signal: recent runs, oldest first, over the band of its baseline."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import fmean

from spanwatch.formatting import amount, moment
from spanwatch.pipeline.alerts.model import Change
from spanwatch.pipeline.judging.views import Level

HEIGHT, TOP, BOTTOM = 134, 18, 112
"""Heights are in pixels. Horizontal places are percentages, so that a plot fits any width with legible text."""
MAX_POINTS = 200

# A score can be any number, and the arithmetic here must neither overflow nor divide by nothing.
_TINY, _HUGE = 1e-100, 1e100
# The width of a letter of a label, as a percentage of the narrowest plot.
_LETTER_WIDTH = 2.6
_ONSET_ROOM = 6 * _LETTER_WIDTH
_MARK_LABELS = {"requested_model": "model"}


@dataclass(frozen=True)
class Mark:
    x: float
    label: str
    """Empty where it would overlap the label of a later mark."""
    anchor: str
    text: str


@dataclass(frozen=True)
class Plot:
    dots: str
    trend: str
    """`dots` and `trend` are SVG path data."""
    band_top: float
    band_height: float
    baseline: float
    floor: str
    ceiling: str
    first: str
    last: str
    """The times at the ends. One is empty where the onset's label takes its place."""
    marks: list[Mark]
    onset: float | None


def plot(
    level: Level, changes: Iterable[Change], onset: float | None = None, span: tuple[float, float] | None = None
) -> Plot | None:
    """Without a `span` of time, runs are spaced evenly, since traffic comes in bursts that would heap them up."""
    points = sorted(point for point in level.points if abs(point[1]) < _HUGE)
    # Thinning the points, unlike dropping the oldest, keeps the onset in the plot.
    points = points[:: -math.ceil(len(points) / MAX_POINTS) or -1][::-1]
    if not points or not abs(level.low) + abs(level.baseline) + abs(level.high) < _HUGE:
        return None
    times, values = [at for at, _ in points], [value for _, value in points]
    floor, ceiling = _scale(level, values)
    step = 100 / len(points)
    start, end = span or (times[0], times[-1])

    def x(at: float) -> float:
        return round(min(100 * (at - start) / (end - start), 100) if span else step * bisect_left(times, at), 2)

    places = list(map(x, times)) if span else [step * (i + 0.5) for i in range(len(times))]

    def y(value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * min(1.0, (value - floor) / (ceiling - floor)), 1)

    def path(heights: list[float], joint: str) -> str:
        return "M" + joint.join(f"{place:.2f} {y(value):g}" for place, value in zip(places, heights, strict=True))

    window = max(3, len(values) // 10)
    means = [fmean(values[max(0, i + 1 - window) : i + 1]) for i in range(len(values))]
    # The first means would rest on a run or two, and swing.
    means[: window - 1] = [fmean(values[:window])] * min(window - 1, len(values))
    same_day = moment(start, "%F") == moment(end, "%F")
    pattern = "%b %d %H:%M" if not same_day else "%H:%M" if end - start > 600 else "%H:%M:%S"
    first, last = moment(start, pattern), moment(end, pattern) + " UTC"
    began = x(onset) if onset is not None and start <= onset <= end else None
    return Plot(
        dots=path(values, "h0M") + "h0",
        trend=path(means, " "),
        band_top=y(level.high),
        band_height=round(y(level.low) - y(level.high), 1),
        baseline=y(level.baseline),
        floor=amount(floor, level.unit),
        ceiling=amount(ceiling, level.unit) + ("+" if max(values) > ceiling else ""),
        first=first if began is None or began > _LETTER_WIDTH * len(first) + _ONSET_ROOM else "",
        last=last if began is None or 100 - began > _LETTER_WIDTH * len(last) + _ONSET_ROOM else "",
        onset=began,
        marks=_marks((change for change in changes if start <= change.at <= end), x),
    )


def _scale(level: Level, values: list[float]) -> tuple[float, float]:
    floor = min(0.0, level.low, level.baseline, *values)
    if level.unit == "share":
        return floor, max(1.0, *values)
    # One runaway run must not flatten the rest; it is drawn at the top edge.
    usual = sorted(values)[int(0.97 * (len(values) - 1))]
    top = max(min(max(values), 2 * usual) or max(values), level.high, level.baseline)
    if top < _TINY:
        return floor, 1.0
    decade = 10.0 ** math.floor(math.log10(top))
    return floor, next(decade * k for k in (1, 1.5, 2, 3, 4, 5, 6, 8, 10, 20) if decade * k >= top)


def _marks(changes: Iterable[Change], place_of: Callable[[float], float]) -> list[Mark]:
    by_place: dict[float, list[Change]] = {}
    for change in changes:
        by_place.setdefault(place_of(change.at), []).append(change)
    marks = []
    taken_from = math.inf
    for x, together in sorted(by_place.items(), reverse=True):
        label = " + ".join(dict.fromkeys(_MARK_LABELS.get(change.kind, change.kind) for change in together))
        width = _LETTER_WIDTH * len(label)
        start = max(0.0, min(x - width / 2, 100 - width))
        if start + width > taken_from:
            label = ""
        else:
            taken_from = start
        anchor = "start" if x < width / 2 else "end" if x > 100 - width / 2 else "middle"
        marks.append(Mark(x, label, anchor, " ".join(f"{moment(change.at)}: {change.text}" for change in together)))
    return marks
