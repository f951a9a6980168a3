"""Play a drill to a judge of its own, with no daemon."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from spanwatch.pipeline.alerts.model import AlertEvent
from spanwatch.pipeline.judging.judge import Judge
from spanwatch.rules.model import RuleSet
from spanwatch.tools.drill.injections import Fault
from spanwatch.tools.drill.misses import explain
from spanwatch.tools.drill.plan import RUN_INTERVAL, Plan
from spanwatch.tools.drill.results import Firing, Result, conclude
from spanwatch_detectors.facts import RunFacts


class OfflineDrill:
    """A drill that learns the healthy runs once, and plays each fault from a snapshot of that state."""

    def __init__(self, plan: Plan, rules: RuleSet) -> None:
        self._plan, self._rules = plan, rules
        judge = Judge(rules)
        self._without_fault = list(self._play(judge, plan.healthy))
        self._snapshot = judge.snapshot()
        self._without_fault += self._play(judge, plan.control)
        self.reasons: list[str] = []
        """Lines that explain the misses so far."""

    def result(self, fault: Fault) -> Result:
        judge = Judge(self._rules)
        judge.restore(self._snapshot)
        firings = list(self._play(judge, self._plan.faulty(fault))) if self._plan.applies(fault) else []
        result = conclude(self._plan, fault, firings, self._without_fault)
        if result.result == "missed" and (view := judge.agent(self._plan.pool.agent, ())):
            self.reasons += explain(fault, result, self._rules, view)
        return result

    def _play(self, judge: Judge, runs: Sequence[RunFacts]) -> Iterator[Firing]:
        for run in runs:
            judge.add(run, run.ended)
            for event in judge.tick(run.ended + RUN_INTERVAL / 2):
                yield from _firings(event, self._plan.faulty_runs_by(run.ended))


def _firings(event: AlertEvent, after_runs: int) -> Iterator[Firing]:
    alert = event.alert
    if event.status != "resolved" and not alert.shadow:
        pages = alert.severity != "info"
        for rule, detector in ((alert.rule, alert.detector), *((each.rule, each.detector) for each in alert.evidence)):
            yield Firing(after_runs, rule, detector, pages, alert.headline)
