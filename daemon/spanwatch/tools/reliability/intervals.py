"""Estimates with 95% intervals."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, stdev

from msgspec import Struct

Z = NormalDist().inv_cdf(0.975)
_STUDENT = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)

Interval = tuple[float, float]


class Estimate(Struct, frozen=True):
    """A measured value with its 95% interval."""

    value: float
    interval: Interval | None
    """The interval is None where a single task leaves the spread unknown."""


def student(degrees: int) -> float:
    """The 97.5th percentile of Student's t: tabled, then by Fisher's expansion."""
    if degrees <= len(_STUDENT):
        return _STUDENT[degrees - 1]
    return Z + (Z**3 + Z) / (4 * degrees) + (5 * Z**5 + 16 * Z**3 + 3 * Z) / (96 * degrees**2)


def wilson(share: float, trials: float) -> Interval:
    weight = Z * Z / trials
    half = math.sqrt(weight * share * (1 - share) + weight * weight / 4)
    low, high = ((share + weight / 2 + side * half) / (1 + weight) for side in (-1, 1))
    return (0.0 if share == 0 else low, 1.0 if share == 1 else high)


def mean_share(values: Sequence[float]) -> Estimate | None:
    """The mean of one number from 0 to 1 per task.

    Wilson's interval, at the number of coin tosses that would vary as much, stays within bounds and keeps a width
    when every task passes.
    """
    if not values:
        return None
    mean = fmean(values)
    variance = fmean((value - mean) ** 2 for value in values)
    # One pseudo-task of the greatest variance keeps a few similar tasks from looking certain.
    most = mean * (1 - mean)
    variance = (variance * len(values) + most) / (len(values) + 1)
    return Estimate(mean, wilson(mean, len(values) * (most / variance if variance else 1)))


def mean_size(values: Sequence[float]) -> Estimate | None:
    """The mean of one number per task that cannot be negative."""
    if len(values) < 2:
        return Estimate(values[0], None) if values else None
    mean, half = fmean(values), student(len(values) - 1) * stdev(values) / math.sqrt(len(values))
    return Estimate(mean, (max(0.0, mean - half), mean + half))


def ratio(pairs: Sequence[tuple[float, float]]) -> Estimate | None:
    """The ratio of two sums over tasks, with the delta method's interval."""
    below = sum(pair[1] for pair in pairs)
    if not below:
        return None
    value, count = sum(pair[0] for pair in pairs) / below, len(pairs)
    if count < 2:
        return Estimate(value, None)
    residuals = sum((top - value * bottom) ** 2 for top, bottom in pairs)
    half = student(count - 1) * math.sqrt(residuals * count / (count - 1)) / below
    return Estimate(value, (max(0.0, value - half), value + half))
