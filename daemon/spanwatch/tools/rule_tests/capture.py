"""Turn an alert into a rule test, from the facts of the runs around it."""

from __future__ import annotations

import io
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from ruamel.yaml import YAML

from spanwatch.edges.web.client import Json
from spanwatch.errors import UserError
from spanwatch.formatting import printable
from spanwatch.rules.base import nearest
from spanwatch.rules.model import RuleSet
from spanwatch.tools.backtest.reported import ReportedAlert
from spanwatch.tools.rule_tests.expectations import with_final_alerts
from spanwatch.tools.rule_tests.model import MAX_RUNS, Case
from spanwatch.tools.rule_tests.recording import without_text
from spanwatch.tools.rule_tests.simulation import TICK, CaseRunner, Transition
from spanwatch_detectors.facts import RunFacts

BASELINE_SIZES = (300, 1500, 10_000, MAX_RUNS)
"""How many earlier runs to try. The fewest with which the alert fires as it did are kept."""
SPARE_RUNS = 20
"""The runs that are kept after the incident, in which a slower rule may yet fire."""
TOLERANCE_RUNS, TOLERANCE_SHARE = 3, 0.2
"""With fewer earlier runs, the alert may take this many runs more or less to fire, or this share if that is more."""


@dataclass(frozen=True)
class Window:
    """The runs of a candidate test: before the fault, then during it, then `wait` seconds without runs."""

    before: list[RunFacts]
    during: list[RunFacts]
    wait: int = 0
    delay: int | None = None
    """How many runs of `during` the alert took. None where the window lacks no run, and so needs no comparing."""

    def steps(self, recording: str) -> list[Json]:
        steps = [{"recorded": recording, "runs": len(part)} for part in (self.before, self.during) if part]
        return [*steps, {"wait": f"{self.wait}s"}] if self.wait else steps


def choose(alerts: Sequence[ReportedAlert], wanted: str) -> ReportedAlert:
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


def windows_around(captured: ReportedAlert, runs: Iterable[RunFacts], rules: RuleSet, end: float) -> Iterator[Window]:
    """The whole incident, with ever more earlier runs. `runs` are the agent's, in order of their end, up to `end`."""
    if captured.detector not in rules.detectors:
        raise UserError(f"the alert's detector {captured.detector!r} is not installed here, nor a signal of the rules")
    if captured.is_about_a_pause:
        before = list(deque(takewhile(lambda run: run.ended <= captured.fired_at, runs), MAX_RUNS))
        until = max(min(captured.resolved_at, end), captured.fired_at + 2 * TICK)
        whole = Window(before, [], wait=math.ceil(until - before[-1].ended) if before else 0)
    else:
        whole = _split_at_onset(captured, runs)
    for size in BASELINE_SIZES:
        is_all = size >= len(whole.before)
        yield Window(whole.before[-size:], whole.during, whole.wait, None if is_all else whole.delay)
        if is_all:
            return


def _split_at_onset(captured: ReportedAlert, runs: Iterable[RunFacts]) -> Window:
    before: deque[RunFacts] = deque(maxlen=MAX_RUNS)
    during: list[RunFacts] = []
    spare = 0
    for run in runs:
        # The public form has whole milliseconds.
        (during if run.ended >= captured.since - 0.001 else before).append(run)
        if len(during) > MAX_RUNS:
            raise UserError(f"the incident has over {MAX_RUNS:,} runs, too many for a test; use `spanwatch backtest`")
        if (spare := spare + (run.ended > captured.resolved_at)) >= SPARE_RUNS:
            break
    return Window(list(before), during, delay=sum(run.ended <= captured.fired_at for run in during))


def build_test(
    captured: ReportedAlert, windows: Iterator[Window], rules: RuleSet, recording: str, false_alarm: bool
) -> tuple[Json, list[RunFacts]] | None:
    """The test and its recording, from the first window that gives the alert again, as soon and as severe."""
    for window in windows:
        if not (window.during or (window.before and window.wait)):
            continue
        runs = [without_text(run) for run in (*window.before, *window.during)]
        steps = window.steps(recording)
        test = {"name": printable(f"{captured.agent}: {captured.headline}"), "steps": steps}
        # A step that expects an alert to resolve is played without holds, which may change what it then sees.
        for _ in range(2):
            seen = _play(Case.model_validate(test), rules, runs)
            for step, transitions in zip(steps, seen, strict=True):
                step["expect"] = _expectations(transitions, captured.rule, omitted=set())
            if not any(each["status"] == "resolved" for step in steps for each in step["expect"]):
                break
        again = [each for each in seen[-1] if _involves(each, captured.rule)]
        if any(_agrees(each, captured, window.delay) for each in again):
            if false_alarm:
                steps[-1]["expect"] = _expectations(seen[-1], captured.rule, {each.event.alert.id for each in again})
            return test, runs
    return None


def _agrees(seen: Transition, captured: ReportedAlert, delay: int | None) -> bool:
    is_as_soon = delay is None or abs(seen.runs - delay) <= max(TOLERANCE_RUNS, TOLERANCE_SHARE * delay)
    return is_as_soon and seen.event.alert.severity == captured.severity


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
