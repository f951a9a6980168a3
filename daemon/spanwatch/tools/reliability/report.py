"""Everything that `spanwatch reliability` says of one agent. The task is the unit of every mean and interval."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean, median_high

from msgspec import Struct

from spanwatch.tools.reliability.agreement import Agreement, agreement
from spanwatch.tools.reliability.comparison import Comparison
from spanwatch.tools.reliability.consistency import Consistency, consistency
from spanwatch.tools.reliability.intervals import Estimate, Interval, mean_share, ratio
from spanwatch.tools.reliability.suite import Suite
from spanwatch_detectors.facts import OutcomeSource, RunFacts
from spanwatch_detectors.features.verdicts import verified

MAX_K = 100
MAX_SEVERITIES = 100

Measure = Callable[[RunFacts], float | None]


class Rewordings(Struct):
    tasks: int
    spread: Estimate
    """The success rate of a task's best wording minus that of its worst."""


class Failures(Struct):
    severity: str | None
    runs: int
    share: Estimate
    """The fraction of scored runs that failed with this severity."""


class Report(Struct, kw_only=True):
    """The reliability of one agent. Its fields are those of `--format json`."""

    agent: str
    environment: str | None
    service_namespace: str | None
    tasks: int
    runs: int
    unscored_runs: int
    runs_without_task: int
    pass_hat_k: list[float]
    pass_hat_k_intervals: list[Interval | None]
    pass_hat_k_tasks: list[int]
    """How many tasks had k scored runs."""
    consistency: Consistency
    rewordings: Rewordings | None
    failures: list[Failures]
    claimed_but_failed: int
    tokens_per_success: Estimate | None
    cost_per_success: Estimate | None
    judge_agreement: Agreement | None
    against: Comparison | None = None


def report(suite: Suite, cost: Measure, against: Comparison | None = None) -> Report:
    scored = [[run for run in runs if verified(run.outcomes) is not None] for runs in suite.tasks.values()]
    scored = [runs for runs in scored if runs]
    chances = _chances_by_k([(sum(map(_passed, runs)), len(runs)) for runs in scored])
    estimates = [estimate for values in chances if (estimate := mean_share(values))]
    runs = list(suite.runs)
    return Report(
        agent=suite.agent.name,
        environment=suite.agent.environment or None,
        service_namespace=suite.agent.namespace or None,
        tasks=len(suite.tasks),
        runs=len(runs),
        unscored_runs=len(runs) - sum(map(len, scored)),
        runs_without_task=suite.runs_without_task,
        pass_hat_k=[estimate.value for estimate in estimates],
        pass_hat_k_intervals=[estimate.interval for estimate in estimates],
        pass_hat_k_tasks=list(map(len, chances)),
        consistency=consistency(suite),
        rewordings=_rewordings(scored),
        failures=_failures(scored),
        claimed_but_failed=sum(_claimed(run) and not _passed(run) for task in scored for run in task),
        tokens_per_success=_per_success(scored, lambda run: run.tokens),
        cost_per_success=_per_success(scored, cost),
        judge_agreement=agreement(runs),
        against=against,
    )


def _passed(run: RunFacts) -> bool:
    return verified(run.outcomes) is True


def _claimed(run: RunFacts) -> bool:
    claims = [outcome.success for outcome in run.outcomes if outcome.source is OutcomeSource.AGENT_CLAIM]
    return all(claims) if claims else run.answer is not None and run.answer.claims_success


def _chances_by_k(counts: Sequence[tuple[int, int]]) -> list[list[float]]:
    """Each task's unbiased chance that k tries all pass, for every k that at least half of the tasks reach."""
    deepest = min(MAX_K, median_high(tries for _, tries in counts)) if counts else 0
    return [
        [math.comb(passes, k) / math.comb(tries, k) for passes, tries in counts if tries >= k]
        for k in range(1, deepest + 1)
    ]


def _rewordings(tasks: Sequence[Sequence[RunFacts]]) -> Rewordings | None:
    spreads = []
    for runs in tasks:
        by_wording = defaultdict(list)
        for run in runs:
            by_wording[run.task_variant].append(_passed(run))
        if len(rates := list(map(fmean, by_wording.values()))) > 1:
            spreads.append(max(rates) - min(rates))
    spread = mean_share(spreads)
    return Rewordings(len(spreads), spread) if spread else None


def _failures(tasks: Sequence[Sequence[RunFacts]]) -> list[Failures]:
    by_task = [Counter(_severity(run) for run in runs if not _passed(run)) for runs in tasks]
    failures = []
    for severity, count in sum(by_task, Counter()).most_common(MAX_SEVERITIES):
        if share := mean_share([own[severity] / len(runs) for own, runs in zip(by_task, tasks, strict=True)]):
            failures.append(Failures(severity, count, share))
    return failures


def _severity(run: RunFacts) -> str | None:
    return next((outcome.severity for outcome in run.outcomes if outcome.severity), None)


def _per_success(tasks: Sequence[Sequence[RunFacts]], measure: Measure) -> Estimate | None:
    """Failed runs are paid for too. A run whose spending is unknown counts on neither side."""
    known = [[(spent, _passed(run)) for run in runs if (spent := measure(run)) is not None] for runs in tasks]
    return ratio([(sum(spent for spent, _ in task), sum(passed for _, passed in task)) for task in known if task])
