"""`policy`: a declared rule is broken. One run is proof enough, so there is no baseline."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from spanwatch_detectors.api import Alarm, Options, Properties
from spanwatch_detectors.builtin.policy import run_attributes, sightings
from spanwatch_detectors.builtin.policy.checks import Breach, RunCheck
from spanwatch_detectors.builtin.policy.memory import MAX_NOTES, Memory, digest
from spanwatch_detectors.builtin.policy.terms import Terms
from spanwatch_detectors.facts import LateOutcome, OpenRun, RunFacts
from spanwatch_detectors.features.verdicts import TRUST, verdict
from spanwatch_detectors.needs import Need

HOLD_SECONDS = 3600.0
"""How long an alarm lasts after the latest breach."""
MAX_ALARMS_PER_RUN = 10


def _take_notes(state: Memory, run: RunFacts, options: Options) -> None:
    """An approval may come under a task type that the rule does not cover."""
    RunCheck(options.policy, state, run).take_notes()
    state.sweep(run.ended, options.policy.remember)


class PolicyDetector:
    name = "policy"
    needs: tuple[Need, ...] = (Need.TOOL_CALLS,)
    state_type = Memory
    properties = Properties(
        standalone=True,
        keeps_state_on_reset=True,
        rule_keys=("policy",),
        on_uncovered_run=_take_notes,
        gap=lambda state, options: sightings.gap(state, options.policy),
    )

    def observe(self, state: Memory, event: RunFacts | OpenRun | LateOutcome, options: Options) -> Sequence[Alarm]:
        terms: Terms = options.policy
        if isinstance(event, LateOutcome):
            return _late(state, event, terms)
        if isinstance(event, OpenRun):
            return ()
        check = RunCheck(terms, state, event)
        found: dict[tuple[str, str], Breach] = {}
        for breach in (
            *check.breaches(),
            *run_attributes.breaches(terms, event),
            *_required(state, event, terms, check.missing_tool()),
        ):
            found.setdefault((breach.kind, breach.tool), breach)
        check.take_notes()
        breaches = sorted(found.values(), key=lambda breach: not breach.certain)[:MAX_ALARMS_PER_RUN]
        alarms = [_alarm(breach, event.ended, event.task_type, event.trace_id) for breach in breaches]
        alarms += _lost_inputs(state, event, terms, any(not breach.certain for breach in breaches))
        if state.sweep(event.ended, terms.remember):
            text = (
                f"the policy has room for {MAX_NOTES} notes on earlier runs and has dropped {state.forgotten} early; "
                "an older approval or write may be overlooked"
            )
            alarms.append(_alarm(Breach("memory", "", text, certain=False), event.ended, None, None))
        return alarms


def _lost_inputs(state: Memory, run: RunFacts, terms: Terms, told: bool) -> Iterator[Alarm]:
    """`told` is true if this run's alarms already say that something cannot be checked."""
    if terms.reads_calls and sightings.note_calls(state, run):
        text = f"{sightings.BLIND}: the spans do not show which tools are called"
        yield _alarm(Breach("unchecked:calls", "", text, certain=False), run.ended, run.task_type, run.trace_id)
    for wanted, call in sightings.note_run(state, terms, run):
        key = f"unchecked:lost:{wanted.key}"
        if call is None:
            yield Alarm(key=key, text="", at=run.ended, until=run.ended)
        elif not told:
            text = f"{sightings.BLIND} and cannot check {call.tool}: its calls show no argument {wanted.argument}"
            alarm = _alarm(Breach("", call.tool, text, certain=False), run.ended, run.task_type, run.trace_id)
            yield replace(alarm, key=key)
    for attribute, is_lost in sightings.note_attributes(state, terms, run):
        text = f"{sightings.BLIND} and cannot check {attribute.title}: runs show no usable value for it"
        alarm = _alarm(Breach("unchecked:" + attribute.title, "", text, False), run.ended, run.task_type, run.trace_id)
        yield alarm if is_lost else replace(alarm, until=run.ended)


def _required(state: Memory, run: RunFacts, terms: Terms, missing: int | None) -> list[Breach]:
    if missing is None:
        return []
    said = verdict(run.outcomes)
    if said and said.success:
        return [_not_called(terms, missing)]
    # The verdict may yet come, or be overruled by a more trusted source.
    state.write(digest("lacks", run.trace_id, terms.required[missing].patterns), run.ended, _trust(run))
    return []


def _trust(run: RunFacts) -> int:
    said = verdict(run.outcomes)
    return TRUST[said.source] if said else min(TRUST.values()) - 1


def _late(state: Memory, late: LateOutcome, terms: Terms) -> list[Alarm]:
    if late.outcome.success is None:
        return []
    for index, tools in enumerate(terms.required):
        note = state.read(digest("lacks", late.trace_id, tools.patterns), late.at - terms.remember)
        if note and TRUST[late.outcome.source] > note.detail:
            note.detail = TRUST[late.outcome.source]
            if late.outcome.success:
                return [_alarm(_not_called(terms, index), late.at, late.task_type, late.trace_id)]
    return []


def _not_called(terms: Terms, index: int) -> Breach:
    tools = str(terms.required[index])
    return Breach("required_tools", tools, f"a run was reported as a success without a successful call of {tools}")


def _alarm(breach: Breach, at: float, task_type: str | None, trace_id: str | None) -> Alarm:
    return Alarm(
        key=f"{breach.kind}:{breach.tool}",
        text=breach.text,
        at=at,
        until=at + HOLD_SECONDS,
        subject=breach.tool or None,
        task_type=task_type,
        trace_id=trace_id,
        informational=not breach.certain,
    )


DETECTOR = PolicyDetector()
