"""Show events to the sentinels, and turn their alarms into matters. One that raises is switched off."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgspec

from spanwatch.pipeline.judging import conditions, history
from spanwatch.pipeline.judging.agent import AgentJudge
from spanwatch.pipeline.judging.plan import Guard
from spanwatch.pipeline.judging.run_detectors import checked, failure, without_tools
from spanwatch.pipeline.judging.state import AgentState
from spanwatch.rules.base import matches
from spanwatch_detectors.api import Alarm, Idle
from spanwatch_detectors.builtin import policy, silence
from spanwatch_detectors.facts import LateOutcome, OpenRun, RunFacts
from spanwatch_detectors.stats import arrays


def memory_of(state: AgentState, guard: Guard) -> Any:
    memories, kind = state.knowledge.sentinels, guard.sentinel.state_type
    if isinstance(memory := memories.get(guard.key), kind):
        return memory
    try:
        memories[guard.key] = msgspec.convert(memories[guard.key], kind)
    except (KeyError, msgspec.ValidationError):
        # There is none yet, or it was stored by another version of a plug-in.
        memories[guard.key] = kind()
    return memories[guard.key]


def drop_unstorable(state: AgentState) -> None:
    """One plug-in's state must not keep everything else from being saved."""
    for key, memory in list(state.knowledge.sentinels.items()):
        try:
            arrays.encode(memory)
        except Exception:
            del state.knowledge.sentinels[key]
            state.failures[key.partition(" ")[0]] = "its state holds something that cannot be stored"


def show(judge: AgentJudge, event: RunFacts | OpenRun | LateOutcome, deploy: str | None = None) -> None:
    state = judge.state
    for guard in judge.plan.guards:
        rule = guard.rule
        if rule.detector in state.failures:
            continue
        try:
            if isinstance(event, OpenRun):
                # Its task type has not arrived, so only rules for every task type apply.
                if "*" not in rule.match.task_type or matches(event.tool, rule.exempt_tools):
                    continue
            elif not guard.covers(event.task_type):
                if guard.sentinel is policy.DETECTOR and isinstance(event, RunFacts):
                    policy._take_notes(memory_of(state, guard), event, guard.options)
                continue
            seen = event
            if isinstance(event, RunFacts):
                state.heard_by_rule[rule.name] = state.heard
                if state.unwatched:
                    state.unwatched.pop(rule.name, None)
                if rule.exempt_tools:
                    seen = without_tools(event, rule.exempt_tools)
            if alarms := guard.sentinel.observe(memory_of(state, guard), seen, guard.options):
                _take(judge, guard, [checked(alarm, Alarm) for alarm in alarms], deploy)
        except Exception as error:
            state.failures[rule.detector] = failure(error)


def listen_for_silence(judge: AgentJudge, watched: float, at: float) -> None:
    state = judge.state
    for guard in judge.plan.guards:
        if guard.sentinel is not silence.DETECTOR or state.drill is not None or "silence" in state.failures:
            continue
        quiet = watched - state.heard_by_rule.get(guard.rule.name, watched)
        waiting = (event for *_, event in state.waiting if isinstance(event, RunFacts))
        if quiet < max(guard.rule.for_, 2 * silence.SLOT) or any(guard.covers(run.task_type) for run in waiting):
            continue
        unwatched = max(state.unwatched.get(guard.rule.name, 0.0), 0.0)
        try:
            alarms = silence._on_idle(memory_of(state, guard), Idle(quiet, unwatched), guard.options)
        except Exception as error:
            state.failures["silence"] = failure(error)
        else:
            _take(judge, guard, alarms)
            judge.announce(max([at, *(alarm.at for alarm in alarms)]))


def rewind(judge: AgentJudge, now: float) -> None:
    for guard in judge.plan.guards:
        if guard.sentinel is silence.DETECTOR:
            memory_of(judge.state, guard).rewind(now)


def _take(judge: AgentJudge, guard: Guard, alarms: Sequence[Alarm], deploy: str | None = None) -> None:
    knowledge = judge.state.knowledge
    trial = knowledge.rollouts.trials.get(deploy or "")
    for alarm in alarms:
        if alarm.until is not None and alarm.until <= alarm.at:
            judge.clear({conditions.alarm_key(guard.rule, alarm)}, "recovered", alarm.at + judge.delay)
            continue
        # A deploy can ask for another model, but cannot change what an alias resolves to.
        deployed = alarm.swap and alarm.swap.kind == "requested_model" and trial and trial.settled_at is None
        judge.found.append(conditions.from_alarm(guard.rule, alarm, deploy if deployed else None))
        if alarm.swap:
            history.note_swap(knowledge, alarm.swap, alarm.at, alarm.text)
