"""Turn an alert into a rule test, from the facts of the runs around it."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import cycle, islice
from typing import Self

from msgspec.structs import replace
from ruamel.yaml import YAML

from spanwatch.edges.web.client import Json, key_of
from spanwatch.errors import UserError
from spanwatch.formatting import printable
from spanwatch.rules.base import nearest
from spanwatch.rules.model import RuleSet
from spanwatch.tools.rule_tests.expectations import with_final_alerts
from spanwatch.tools.rule_tests.model import MAX_RUNS, Case
from spanwatch.tools.rule_tests.recording import without_text
from spanwatch.tools.rule_tests.simulation import START, CaseRunner, Transition
from spanwatch_detectors.facts import AgentKey, RunFacts
from spanwatch_detectors.registry import properties_of

BASELINE_SIZES = (300, 1500, 10_000, MAX_RUNS)
"""How many earlier runs to try. The fewest that give the alert again are kept."""
SPARE_RUNS = 20
"""Runs kept after the alert fired, so that the test survives a rule that is a little slower."""
CYCLED_BEFORE, CYCLED_AFTER = 300, (60, 300, 1500)
CYCLED_TWO_DAYS = 2 * 1440
"""A detector of missing runs may first have to learn the agent's daily rhythm."""


@dataclass(frozen=True)
class CapturedAlert:
    """The alert that is to become a test."""

    id: str
    rule: str
    detector: str
    severity: str
    agent: AgentKey
    since: float
    fired_at: float
    resolved_at: float
    trace_ids: Sequence[str]
    headline: str

    @classmethod
    def of(cls, alert: Json) -> Self:
        """Reads the public JSON form, which replay and the API share."""
        times: Json = {
            key: datetime.fromisoformat(alert[key]).timestamp() if alert[key] else math.inf
            for key in ("since", "fired_at", "resolved_at")
        }
        texts = {key: alert[key] for key in ("id", "rule", "detector", "severity", "headline")}
        return cls(agent=key_of(alert), trace_ids=alert["trace_ids"], **texts, **times)

    def is_about_idleness(self, rules: RuleSet) -> bool:
        if self.detector not in rules.detectors:
            raise UserError(f"the alert's detector {self.detector!r} is not installed here, nor a signal of the rules")
        return properties_of(rules.detectors[self.detector]).on_idle is not None

    def began_by(self, run: RunFacts) -> bool:
        # The public form has whole milliseconds.
        return run.ended >= self.since - 0.001


@dataclass(frozen=True)
class Window:
    """The runs of a candidate test: before the fault, then during it, then `wait` seconds without runs."""

    before: list[RunFacts]
    during: list[RunFacts]
    wait: int = 0

    def steps(self, recording: str) -> list[Json]:
        steps = [{"recorded": recording, "runs": len(part)} for part in (self.before, self.during) if part]
        return [*steps, {"wait": f"{self.wait}s"}] if self.wait else steps


def choose(alerts: Sequence[CapturedAlert], wanted: str) -> CapturedAlert:
    """Finds an alert by id, by the start of an id, or by a rule that has only one alert."""
    found = [each for each in alerts if each.id == wanted] or [
        each for each in alerts if each.id.startswith(wanted) or each.rule == wanted
    ]
    if len(found) == 1:
        return found[0]
    if not alerts:
        raise UserError("there is no alert to capture")
    hint = nearest(wanted, (name for each in alerts for name in (each.id, each.rule)))
    problem = f"{len(found)} alerts fit {wanted!r}; give one id" if found else f"no alert fits {wanted!r}; {hint}"
    listed = (f"  {each.id}  {each.rule}  {printable(str(each.agent))}" for each in (found or alerts)[:20])
    raise UserError("\n".join([problem, *listed]))


def as_recorded(captured: CapturedAlert, runs: Sequence[RunFacts], rules: RuleSet) -> Iterator[Window]:
    """Windows with ever more of the agent's earlier runs. `runs` are in order of their end."""
    if captured.is_about_idleness(rules):
        before = [run for run in runs if run.ended <= captured.fired_at]
        whole = Window(before, [], wait=math.ceil(1.5 * (captured.fired_at - before[-1].ended)) if before else 0)
    else:
        whole = _split_at_onset(captured, runs)
    for size in BASELINE_SIZES:
        yield Window(whole.before[-size:], whole.during, whole.wait)
        if size >= len(whole.before):
            return


def _split_at_onset(captured: CapturedAlert, runs: Sequence[RunFacts]) -> Window:
    before = [run for run in runs if not captured.began_by(run)]
    later = runs[len(before) :]
    until_fired = sum(run.ended <= captured.fired_at for run in later)
    during = [run for run in later[: min(until_fired + SPARE_RUNS, MAX_RUNS)] if run.ended < captured.resolved_at]
    # A runaway run pages long before it ends.
    during = during or [run for run in runs if run.trace_id in captured.trace_ids]
    return Window([run for run in before if not during or run.ended < during[0].ended], during)


def as_sampled(captured: CapturedAlert, samples: Sequence[RunFacts], rules: RuleSet) -> Iterator[Window]:
    """A daemon keeps only samples of its runs, so they are repeated, one a minute."""
    samples = sorted(samples, key=lambda run: run.ended)
    if captured.is_about_idleness(rules):
        healthy = [run for run in samples if run.ended <= captured.fired_at]
        for count in (CYCLED_BEFORE, CYCLED_TWO_DAYS):
            yield Window(_cycled(healthy, count, 0), [], wait=3 * 3600)
        return
    # What a single run proves needs no baseline, and repeating its predecessors would change what they mean.
    if not rules.signals_of(captured.detector):
        yield from as_recorded(captured, samples, rules)
    before = _cycled([run for run in samples if not captured.began_by(run)], CYCLED_BEFORE, 0)
    during = [run for run in samples if captured.began_by(run) and run.ended < captured.resolved_at]
    cited = [run for run in samples if run.trace_id in captured.trace_ids]
    for faulty in (during, cited):
        for count in (len(faulty), *CYCLED_AFTER):
            yield Window(before, _cycled(faulty, count, len(before)))


def _cycled(runs: Sequence[RunFacts], count: int, first: int) -> list[RunFacts]:
    return [
        # Copies of one conversation would count as one piece of evidence.
        replace(
            run,
            trace_id=f"{number + 1:032x}",
            conversation=None if run.conversation is None else run.conversation ^ (number - first) // len(runs),
            started=START + 60 * number - (run.ended - run.started),
            ended=START + 60 * number,
        )
        for number, run in enumerate(islice(cycle(runs), count), first)
    ]


def build_test(
    captured: CapturedAlert, windows: Iterator[Window], rules: RuleSet, recording: str, false_alarm: bool
) -> tuple[Json, list[RunFacts]] | None:
    """The test and its recording, from the first window that gives the alert again."""
    for window in windows:
        if not (window.during or (window.before and window.wait)):
            continue
        runs = [without_text(run) for run in (*window.before, *window.during)]
        steps = window.steps(recording)
        test = {"name": printable(f"{captured.agent}: {captured.headline}"), "steps": steps}
        seen = _play(Case.model_validate(test), rules, runs)
        again = {each.event.alert.id for each in seen[-1] if _involves(each, captured.rule)}
        if any(each.event.alert.id in again and each.event.alert.severity == captured.severity for each in seen[-1]):
            for step, transitions in zip(steps, seen, strict=True):
                step["expect"] = _expectations(transitions, captured.rule, omitted=again if false_alarm else set())
            return test, runs
    return None


def _play(case: Case, rules: RuleSet, runs: list[RunFacts]) -> list[list[Transition]]:
    runner = CaseRunner(rules, case, lambda name: runs)
    return [with_final_alerts(runner.play(step)) for step in case.steps]


def _involves(seen: Transition, rule: str) -> bool:
    alert = seen.event.alert
    return seen.event.status == "firing" and rule in (alert.rule, *(evidence.rule for evidence in alert.evidence))


def _expectations(transitions: Sequence[Transition], rule: str, omitted: set[str]) -> list[Json]:
    expected = []
    for seen in transitions:
        alert, status = seen.event.alert, seen.event.status
        if status != "updated" and alert.id not in omitted:
            name = rule if _involves(seen, rule) else alert.rule
            shadow = {"shadow": True} if alert.shadow else {}
            expected.append({"status": status, "rule": name, "severity": alert.severity} | shadow)
    return expected


def as_yaml(test: Json, rules: str | None, note: str) -> str:
    text, yaml = io.StringIO(), YAML()
    yaml.indent(sequence=4, offset=2)
    yaml.width = 120
    yaml.dump({"version": 1} | ({"rules": rules} if rules else {}) | {"tests": [test]}, text)
    return f"# {printable(note)}\n{text.getvalue()}"
