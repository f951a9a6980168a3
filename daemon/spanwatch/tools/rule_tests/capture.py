"""Turn an alert into a rule test, from the facts of the runs around it."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import cycle, islice
from typing import Any, Self

from msgspec.structs import replace
from ruamel.yaml import YAML

from spanwatch.errors import UserError
from spanwatch.formatting import printable
from spanwatch.rules.base import nearest
from spanwatch.rules.model import RuleSet
from spanwatch.tools.rule_tests.expectations import as_grown
from spanwatch.tools.rule_tests.model import MAX_RUNS, Case
from spanwatch.tools.rule_tests.recording import without_text
from spanwatch.tools.rule_tests.simulation import START, Seen, Simulation
from spanwatch_detectors.facts import AgentKey, RunFacts
from spanwatch_detectors.registry import signals_of

BASELINE_SIZES = (300, 1500, 10_000, MAX_RUNS)
"""The smallest that gives the alert again is used."""
SPARE_RUNS = 20
"""After the alert fired, so that the test survives a rule that is a little slower."""
CYCLED_BEFORE, CYCLED_AFTER = 300, (60, 300, 1500)
CYCLED_DAYS = 2 * 1440
"""Silence pages only for an agent whose daily rhythm is known."""

Json = dict[str, Any]


@dataclass(frozen=True)
class Incident:
    id: str
    rule: str
    detector: str
    severity: str
    agent: AgentKey
    since: float
    fired_at: float
    resolved_at: float
    trace_ids: tuple[str, ...]
    headline: str

    @classmethod
    def of(cls, alert: Json) -> Self:
        """From the public JSON form, which replay and the API share."""
        agent = AgentKey(alert["agent"], alert["environment"] or "", alert["service_namespace"] or "")
        since, fired_at, resolved_at = (
            datetime.fromisoformat(alert[key]).timestamp() if alert[key] else math.inf
            for key in ("since", "fired_at", "resolved_at")
        )
        return cls(
            id=alert["id"],
            rule=alert["rule"],
            detector=alert["detector"],
            severity=alert["severity"],
            agent=agent,
            since=since,
            fired_at=fired_at,
            resolved_at=resolved_at,
            trace_ids=tuple(alert["trace_ids"]),
            headline=alert["headline"],
        )

    def began_by(self, run: RunFacts) -> bool:
        # The public form has whole milliseconds.
        return run.ended >= self.since - 0.001


@dataclass(frozen=True)
class Stretch:
    before: list[RunFacts]
    during: list[RunFacts]
    wait: int = 0


def choose(incidents: Sequence[Incident], wanted: str) -> Incident:
    """By id, by the start of an id, or by a rule that has only one alert."""
    found = [each for each in incidents if each.id == wanted] or [
        each for each in incidents if each.id.startswith(wanted) or each.rule == wanted
    ]
    if len(found) == 1:
        return found[0]
    if not incidents:
        raise UserError("there is no alert to capture")
    hint = nearest(wanted, (name for each in incidents for name in (each.id, each.rule)))
    problem = f"{len(found)} alerts fit {wanted!r}; give one id" if found else f"no alert fits {wanted!r}; {hint}"
    listed = (f"  {each.id}  {each.rule}  {printable(str(each.agent))}" for each in (found or incidents)[:20])
    raise UserError("\n".join([problem, *listed]))


def as_recorded(incident: Incident, runs: Sequence[RunFacts]) -> Iterator[Stretch]:
    """Ever longer stretches of the agent's runs, in order of their end."""
    before = [run for run in runs if not incident.began_by(run)]
    later = runs[len(before) :]
    until_fired = sum(run.ended <= incident.fired_at for run in later)
    during = [run for run in later[: min(until_fired + SPARE_RUNS, MAX_RUNS)] if run.ended < incident.resolved_at]
    # A runaway run pages long before it ends.
    during = during or [run for run in runs if run.trace_id in incident.trace_ids]
    if during and before and during[0].ended <= before[-1].ended:
        before = [run for run in before if run.ended < during[0].ended]
    wait = 0
    if incident.detector == "silence":
        before, during = [run for run in runs if run.ended <= incident.fired_at], []
        wait = math.ceil(1.5 * (incident.fired_at - before[-1].ended)) if before else 0
    for size in BASELINE_SIZES:
        yield Stretch(before[-size:], during, wait)
        if size >= len(before):
            return


def as_sampled(incident: Incident, samples: Sequence[RunFacts]) -> Iterator[Stretch]:
    """A daemon keeps only samples of its runs, so they are repeated, one a minute."""
    samples = sorted(samples, key=lambda run: run.ended)
    if incident.detector == "silence":
        healthy = [run for run in samples if run.ended <= incident.fired_at]
        for count in (CYCLED_BEFORE, CYCLED_DAYS):
            yield Stretch(_cycled(healthy, count, 0), [], wait=3 * 3600)
        return
    # What a single run proves needs no baseline, and repeating its predecessors would change what they mean.
    if not signals_of(incident.detector):
        yield from as_recorded(incident, samples)
    before = _cycled([run for run in samples if not incident.began_by(run)], CYCLED_BEFORE, 0)
    during = [run for run in samples if incident.began_by(run) and run.ended < incident.resolved_at]
    cited = [run for run in samples if run.trace_id in incident.trace_ids]
    for faulty in (during, cited):
        for count in (len(faulty), *CYCLED_AFTER):
            yield Stretch(before, _cycled(faulty, count, len(before)))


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
    incident: Incident, stretches: Iterator[Stretch], rules: RuleSet, recording: str, false_alarm: bool
) -> tuple[Json, list[RunFacts]] | None:
    """The test and its recording, from the first stretch that gives the alert again."""
    for stretch in stretches:
        runs = [without_text(run) for run in (*stretch.before, *stretch.during)]
        steps: list[Json] = [
            {"recorded": recording, "runs": len(part)} for part in (stretch.before, stretch.during) if part
        ]
        steps += [{"wait": f"{stretch.wait}s"}] if stretch.wait else []
        if not runs or not (stretch.during or stretch.wait):
            continue
        test = {"name": printable(f"{incident.agent}: {incident.headline}"), "steps": steps}
        seen = _play(Case.model_validate(test), rules, runs)
        again = {each.event.alert.id for each in seen[-1] if _involves(each, incident.rule)}
        if incident.severity not in {each.event.alert.severity for each in seen[-1] if each.event.alert.id in again}:
            continue
        for step, transitions in zip(steps, seen, strict=True):
            step["expect"] = [
                _expectation(each, incident)
                for each in transitions
                if each.event.status != "updated" and not (false_alarm and each.event.alert.id in again)
            ]
        return test, runs
    return None


def _play(case: Case, rules: RuleSet, runs: list[RunFacts]) -> list[list[Seen]]:
    simulation = Simulation(rules, case, lambda name: runs)
    return [as_grown(simulation.play(step)) for step in case.steps]


def _involves(seen: Seen, rule: str) -> bool:
    alert = seen.event.alert
    return seen.event.status == "firing" and rule in (alert.rule, *(evidence.rule for evidence in alert.evidence))


def _expectation(seen: Seen, incident: Incident) -> Json:
    alert = seen.event.alert
    rule = incident.rule if _involves(seen, incident.rule) else alert.rule
    shadow = {"shadow": True} if alert.shadow else {}
    return {"status": seen.event.status, "rule": rule, "severity": alert.severity} | shadow


def as_yaml(test: Json, rules: str | None, note: str) -> str:
    text, yaml = io.StringIO(), YAML()
    yaml.indent(sequence=4, offset=2)
    yaml.width = 120
    yaml.dump({"version": 1} | ({"rules": rules} if rules else {}) | {"tests": [test]}, text)
    return f"# {printable(note)}\n{text.getvalue()}"
