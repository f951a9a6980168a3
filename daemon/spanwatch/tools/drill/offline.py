"""Play a drill to a judge of its own, with no daemon."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from spanwatch.pipeline.alerts.model import AlertEvent
from spanwatch.pipeline.judging.judge import Judge
from spanwatch.rules.model import RuleSet
from spanwatch.tools.drill.injections import Fault
from spanwatch.tools.drill.misses import explain
from spanwatch.tools.drill.plan import RUN_INTERVAL, Plan
from spanwatch.tools.drill.results import Result, Sighting, conclude
from spanwatch_detectors.facts import RunFacts


class Rehearsal:
    def __init__(self, plan: Plan, rules: RuleSet) -> None:
        self._plan, self._rules = plan, rules
        judge = Judge(rules)
        self._unprovoked = list(self._play(judge, plan.healthy))
        self._learnt = judge.snapshot()
        self._unprovoked += self._play(judge, plan.unharmed)
        self.reasons: list[str] = []
        """Lines that explain the misses so far."""

    def result(self, fault: Fault) -> Result:
        judge = Judge(self._rules)
        judge.restore(self._learnt)
        sightings = list(self._play(judge, self._plan.harmed(fault))) if self._plan.suits(fault) else []
        result = conclude(self._plan, fault, sightings, self._unprovoked)
        if result.result == "missed" and (view := judge.agent(self._plan.pool.agent, ())):
            self.reasons += explain(fault, result, self._rules, view)
        return result

    def _play(self, judge: Judge, runs: Sequence[RunFacts]) -> Iterator[Sighting]:
        for run in runs:
            judge.add(run, run.ended)
            for event in judge.tick(run.ended + RUN_INTERVAL / 2):
                yield from _sightings(event, self._plan.faulty_runs_by(run.ended))


def _sightings(event: AlertEvent, after_runs: int) -> Iterator[Sighting]:
    alert = event.alert
    if event.status != "resolved" and not alert.shadow:
        pages = alert.severity != "info"
        for rule, detector in ((alert.rule, alert.detector), *((each.rule, each.detector) for each in alert.evidence)):
            yield Sighting(after_runs, rule, detector, pages, alert.headline)
