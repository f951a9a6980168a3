"""Play a test's steps through the daemon's own reader, assembler and judge, on a simulated clock."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from spanwatch.errors import UserError
from spanwatch.pipeline.alerts.model import AlertEvent
from spanwatch.pipeline.assembly.assembler import Assembler
from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.judging.inputs import Accept
from spanwatch.pipeline.judging.judge import Judge
from spanwatch.rules.model import RuleSet
from spanwatch.tools.rule_tests.model import Case, Run, Step, Variant
from spanwatch.tools.rule_tests.spans import RunSampler
from spanwatch_detectors.facts import RunFacts

START = 1_767_571_200.0
"""Monday 5 January 2026, midnight UTC."""
TICK = 60.0
LONGEST_GAP = 30 * 86400.0


@dataclass(frozen=True)
class Transition:
    """An alert that fired, changed or resolved during a step."""

    event: AlertEvent
    runs: int
    """How many of the step's runs had been played."""
    summaries: tuple[str, ...] = ()
    """What else the alert said during the step, since its figures follow the runs."""


class CaseRunner:
    """A player of one test. It has no grace period or reorder window, so that each alert falls in its own step."""

    def __init__(self, rules: RuleSet, case: Case, load: Callable[[str], Sequence[RunFacts]]) -> None:
        self._case = case
        self._load = load
        self._sampler = RunSampler()
        self._reader = SpanReader(rules)
        self._assembler = Assembler(rules, grace=0.0)
        self._judge = Judge(rules, grace=0.0, reorder_window=0.0)
        self._now = START
        self._begun = False
        self._unplayed: dict[str, list[RunFacts]] = {}

    def play(self, step: Step) -> list[Transition]:
        seen: list[Transition] = []
        # A step that waits for a threshold to resolve need not also wait out the hold that keeps it from flapping.
        self._judge.damp_flapping(all(each.status != "resolved" for each in step.expect))
        if step.accept:
            for key in self._judge.keys():  # noqa: SIM118 - not a dict
                self._judge.add(Accept(agent=key), self._now)
            seen += [Transition(event, 0) for event in self._tick(self._now)]
        played = 0
        events_by_run = self._recorded(step, step.recorded) if step.recorded else self._generated(step)
        for played, events in enumerate(events_by_run, 1):
            seen += [Transition(event, played) for event in events]
        return seen + [Transition(event, played) for event in self._pass_time(self._now + (step.wait or 0.0))]

    def failed_rules(self) -> list[str]:
        """A detector that raised is silent, which must not pass for a quiet test."""
        views = (rule for agent in self._judge.agents() for rule in agent.rules if rule.state == "failed")
        return sorted({f"the rule {view.rule} failed: {view.error}" for view in views})

    def _generated(self, step: Step) -> Iterator[list[AlertEvent]]:
        kinds = self._kinds(step)
        weights = [weight for _, weight in kinds]
        for _ in range(step.runs or 0):
            events = self._pass_time(self._now + (step.every or self._case.every))
            run, _ = kinds[self._sampler.pick(weights)]
            self._assembler.add(self._reader.read(self._sampler.sample(run, self._now)), self._now)
            yield events + self._tick(self._now)

    def _kinds(self, step: Step) -> list[tuple[Run, int]]:
        """The most specific wins: the step's mix, the step, the test's mix, the test's `run`."""
        base = self._case.run
        if step.mix is not None:
            return [(base.overlaid(step).overlaid(kind), kind.weight) for kind in step.mix or [Variant()]]
        return [(base.overlaid(kind).overlaid(step), kind.weight) for kind in self._case.mix or [Variant()]]

    def _recorded(self, step: Step, name: str) -> Iterator[list[AlertEvent]]:
        if name not in self._unplayed:
            self._unplayed[name] = self._from_now_on(self._load(name))
        left = self._unplayed[name]
        count = step.runs or len(left)
        if not 0 < count <= len(left):
            raise UserError(f"{name} has only {len(left)} runs left to play")
        self._unplayed[name] = left[count:]
        for run in left[:count]:
            if run.ended - self._now > LONGEST_GAP:
                self._now = run.ended
            events = self._pass_time(run.ended)
            self._judge.add(run, self._now)
            yield events + self._tick(self._now)

    def _from_now_on(self, runs: Sequence[RunFacts]) -> list[RunFacts]:
        """A recording that opens a test keeps its dates, since traffic may follow the time of day."""
        if runs and not self._begun:
            self._now = runs[0].ended
            return list(runs)
        shift = self._now + self._case.every - runs[0].ended if runs else 0.0
        return [replace(run, started=run.started + shift, ended=run.ended + shift) for run in runs]

    def _pass_time(self, until: float) -> list[AlertEvent]:
        events = []
        while self._now < until:
            events += self._tick(min(self._now + TICK, until))
        return events

    def _tick(self, now: float) -> list[AlertEvent]:
        self._now, self._begun = now, True
        for closed in self._assembler.tick(now):
            self._judge.add(closed, now)
        return self._judge.tick(now)
