"""Play a drill to a judge of its own, with no daemon."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from spanwatch.pipeline.alerts.model import AlertEvent
from spanwatch.pipeline.judging.judge import Judge
from spanwatch.rules.model import RuleSet
from spanwatch.tools.drill.fault import Fault
from spanwatch.tools.drill.misses import could_page, explain
from spanwatch.tools.drill.plan import RUN_INTERVAL, Plan
from spanwatch.tools.drill.results import Firing, Result, conclude
from spanwatch.tools.drill.silent_faults import unchanged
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

    def result(self, fault: Fault, by_name: bool = True) -> Result:
        """`by_name` says that the user asked for this fault."""
        judge = Judge(self._rules)
        judge.restore(self._snapshot)
        firings = list(self._play(judge, self._plan.faulty(fault), fault.pace)) if self._plan.applies(fault) else []
        result = conclude(self._plan, fault, firings, self._without_fault)
        if result.result == "missed" and (view := judge.agent(self._plan.pool.agent, ())):
            if fault.optional and not by_name and not (could_page(fault, self._rules, view) and self._changes(fault)):
                return replace(result, result="not_applicable")
            self.reasons += explain(fault, result, self._rules, view)
        return result

    def _changes(self, fault: Fault) -> bool:
        """It may not, as when a cache that never hit goes cold."""
        return self._plan.faulty(fault) != self._plan.faulty(
            dataclasses.replace(fault, inject=unchanged, token_factor=1)
        )

    def _play(self, judge: Judge, runs: Sequence[RunFacts], pace: int = 1) -> Iterator[Firing]:
        for run in runs:
            judge.add(run, run.ended)
            for event in judge.tick(run.ended + RUN_INTERVAL / pace / 2):
                yield from _firings(event, self._plan.faulty_runs_by(run.ended, pace))


def _firings(event: AlertEvent, after_runs: int) -> Iterator[Firing]:
    alert = event.alert
    if event.status != "resolved" and not alert.shadow:
        pages = alert.severity != "info"
        for rule, detector in ((alert.rule, alert.detector), *((each.rule, each.detector) for each in alert.evidence)):
            yield Firing(after_runs, rule, detector, pages, alert.headline)
