"""How far a model judge agrees with people."""

from __future__ import annotations

from collections.abc import Iterable
from statistics import fmean

from msgspec import Struct

from spanwatch.tools.reliability.intervals import Estimate, wilson
from spanwatch_detectors.facts import OutcomeSource, RunFacts
from spanwatch_detectors.features.verdicts import verdict


class Agreement(Struct):
    """The agreement between a model judge and people, over the runs that both labelled."""

    runs: int
    agreement: Estimate
    kappa: Estimate | None
    """Cohen's kappa, which is undefined where both gave every run the same label."""
    judge_passed_human_failed: int
    judge_failed_human_passed: int


def agreement(runs: Iterable[RunFacts]) -> Agreement | None:
    pairs = [pair for run in runs if (pair := _pair(run))]
    if not pairs:
        return None
    observed = fmean(human == judge for human, judge in pairs)
    human_passes, judge_passes = (fmean(labels) for labels in zip(*pairs, strict=True))
    chance = human_passes * judge_passes + (1 - human_passes) * (1 - judge_passes)
    interval = wilson(observed, len(pairs))

    def beyond_chance(share: float) -> float:
        return max(-1.0, (share - chance) / (1 - chance))

    kappa = None
    if chance < 1:
        kappa = Estimate(beyond_chance(observed), (beyond_chance(interval[0]), beyond_chance(interval[1])))
    return Agreement(
        len(pairs), Estimate(observed, interval), kappa, pairs.count((False, True)), pairs.count((True, False))
    )


def _pair(run: RunFacts) -> tuple[bool, bool] | None:
    """Return the human's and the judge's verdicts, else the first pass-or-fail score that both gave under one name."""
    human, judge = _labels(run, OutcomeSource.HUMAN), _labels(run, OutcomeSource.MODEL_JUDGE)
    name = min(human.keys() & judge.keys(), default=None)
    return None if name is None else (human[name], judge[name])


def _labels(run: RunFacts, source: OutcomeSource) -> dict[str, bool]:
    own = [outcome for outcome in run.outcomes if outcome.source is source]
    labels = {outcome.name: outcome.score == 1 for outcome in own if outcome.name and outcome.score in (0, 1)}
    said = verdict(own)
    return labels | {"": bool(said.success)} if said else labels
