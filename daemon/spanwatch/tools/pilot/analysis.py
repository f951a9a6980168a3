"""Weigh the failures that an intervention recovers against the successes that it disrupts.

After Vasudev et al. (2026), "Accurate Failure Prediction in Agents Does Not Imply Effective Failure Prevention".
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import NormalDist, fmean
from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from spanwatch.tools.pilot.trials import Trial
from spanwatch.tools.reliability.intervals import Interval, Z, wilson

SIGNIFICANCE = 0.05
POWER = 0.8
_SCALE = 2.0**500
"""Chances are held times this, so that the product of two is never a subnormal float, which is slow."""


class TryingTwice(Struct):
    """The baseline's success if a perfect judge sent each failure back for one more try."""

    tasks: int
    once: float
    ceiling: float
    gain: float


class Pilot(Struct, kw_only=True):
    """The result of a pilot. Its fields are those of `--format json`."""

    tasks: int
    pairs: int
    baseline_failures: int
    recovered: int
    disrupted: int
    failure_rate: float
    failure_rate_interval: Interval
    recovery_rate: float | None
    recovery_rate_interval: Interval | None
    disruption_rate: float | None
    disruption_rate_interval: Interval | None
    threshold: float | None
    """The failure rate above which the intervention pays."""
    delta: float
    delta_interval: Interval
    p_value: float
    verdict: Literal["helps", "harms", "inconclusive"]
    more_tasks: int | None
    """How many more tasks would decide it, or None if it is decided or there is no difference to confirm."""
    trying_twice: TryingTwice | None


def analyse(trials: Sequence[Trial]) -> Pilot:
    by_task: dict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        by_task[trial.task].append(trial)
    tasks = list(by_task.values())
    # Repeats of a task resemble each other, so the task is the unit of evidence.
    gains = [sum(trial.intervention - trial.baseline for trial in task) for task in tasks]
    failures = sum(not trial.baseline for trial in trials)
    successes = len(trials) - failures
    recovered = sum(trial.intervention and not trial.baseline for trial in trials)
    disrupted = sum(trial.baseline and not trial.intervention for trial in trials)
    tasks_per_trial = len(tasks) / len(trials)
    recovery, recovery_interval = _rate(recovered, failures, tasks_per_trial)
    disruption, disruption_interval = _rate(disrupted, successes, tasks_per_trial)
    p_value = sign_flip_test(gains)
    decided = p_value < SIGNIFICANCE
    return Pilot(
        tasks=len(tasks),
        pairs=len(trials),
        baseline_failures=failures,
        recovered=recovered,
        disrupted=disrupted,
        failure_rate=failures / len(trials),
        failure_rate_interval=wilson(failures / len(trials), len(tasks)),
        recovery_rate=recovery,
        recovery_rate_interval=recovery_interval,
        disruption_rate=disruption,
        disruption_rate_interval=disruption_interval,
        threshold=_threshold(recovery, disruption),
        # p·r - (1-p)·d reduces to this, which also holds where r or d is undefined.
        delta=(recovered - disrupted) / len(trials),
        delta_interval=_delta_interval(gains, [len(task) for task in tasks]),
        p_value=p_value,
        verdict="inconclusive" if not decided else "helps" if recovered > disrupted else "harms",
        more_tasks=None if decided else _more_tasks(gains),
        trying_twice=_trying_twice(tasks),
    )


def sign_flip_test(gains: Sequence[int]) -> float:
    """The exact chance of a total this far from zero if each task's gain were as likely a loss.

    With one pair a task this is McNemar's exact test.
    """
    chances, first = np.array([_SCALE]), 0
    for size, count in Counter(abs(gain) for gain in gains if gain).items():
        whole = math.lgamma(count + 1) - count * math.log(2)
        binomial = [math.exp(whole - math.lgamma(k + 1) - math.lgamma(count - k + 1)) for k in range(count + 1)]
        weights, skipped = _without_tails(np.array(binomial) * _SCALE)
        combined = np.zeros(len(chances) + size * (len(weights) - 1))
        for k, weight in enumerate(weights):
            combined[k * size : k * size + len(chances)] += weight * chances
        chances, cut = _without_tails(combined / _SCALE)
        first += skipped * size + cut
    smaller_side = min(sum(gain for gain in gains if gain > 0), -sum(gain for gain in gains if gain < 0))
    return min(1.0, float(f"{2 * chances[: max(0, smaller_side + 1 - first)].sum() / _SCALE:.12g}"))


def _without_tails(scaled: NDArray[np.float64]) -> tuple[NDArray[np.float64], int]:
    """Drop the ends whose chances are too small for a float, and say how many values went from the front."""
    kept = np.flatnonzero(scaled * _SCALE >= 1)
    return scaled[kept[0] : kept[-1] + 1], int(kept[0])


def _rate(count: int, total: int, tasks_per_trial: float) -> tuple[float | None, Interval | None]:
    return (count / total, wilson(count / total, total * tasks_per_trial)) if total else (None, None)


def _threshold(recovery: float | None, disruption: float | None) -> float | None:
    if recovery is None or disruption is None or recovery + disruption == 0:
        return None
    return disruption / (recovery + disruption)


def _delta_interval(gains: Sequence[int], sizes: Sequence[int]) -> Interval:
    """Bonett and Price's interval, which is Wald's after adding one recovered and one disrupted task."""
    gains, sizes = [*gains, 1, -1], [*sizes, 1, 1]
    centre = sum(gains) / sum(sizes)
    half = Z * math.sqrt(sum((gain - centre * size) ** 2 for gain, size in zip(gains, sizes, strict=True))) / sum(sizes)
    return (max(-1.0, centre - half), min(1.0, centre + half))


def _more_tasks(gains: Sequence[int]) -> int | None:
    """Connor's sample size for paired proportions, with a continuity correction since the test is exact."""
    effect, square = abs(fmean(gains)), fmean(gain * gain for gain in gains)
    if not effect:
        return None
    spread = Z * math.sqrt(square) + NormalDist().inv_cdf(POWER) * math.sqrt(max(0.0, square - effect**2))
    return max(1, math.ceil((spread / effect) ** 2 + 2 * (square / fmean(map(abs, gains))) / effect) - len(gains))


def _trying_twice(tasks: Sequence[Sequence[Trial]]) -> TryingTwice | None:
    retried = (task for task in tasks if len(task) > 1 or task[0].more_baselines)
    tries = [[result for trial in task for result in (trial.baseline, *trial.more_baselines)] for task in retried]
    if not tries:
        return None
    once = fmean(fmean(results) for results in tries)
    ceiling = fmean(1 - math.comb(results.count(False), 2) / math.comb(len(results), 2) for results in tries)
    return TryingTwice(len(tries), once, ceiling, ceiling - once)
