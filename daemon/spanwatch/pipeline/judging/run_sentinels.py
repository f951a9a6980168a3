"""Run the sentinels on each event, and turn their alarms into conditions.

A sentinel that raises an exception is disabled for that agent until the next reload.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec

from spanwatch.pipeline.judging import conditions, history
from spanwatch.pipeline.judging.agent import AgentJudge
from spanwatch.pipeline.judging.plan import SentinelRule
from spanwatch.pipeline.judging.run_detectors import checked, failure, without_tools
from spanwatch.pipeline.judging.state import AgentState
from spanwatch.rules.base import matches
from spanwatch_detectors import arrays
from spanwatch_detectors.api import Alarm, Idle
from spanwatch_detectors.facts import LateOutcome, OpenRun, RunFacts
from spanwatch_detectors.needs import Gap, Need


def state_of(state: AgentState, bound: SentinelRule) -> Any:
    states, kind = state.learned.sentinels, bound.sentinel.state_type
    if isinstance(own := states.get(bound.key), kind):
        return own
    try:
        states[bound.key] = msgspec.convert(states[bound.key], kind)
    except (KeyError, msgspec.ValidationError):
        # There is none yet, or it was stored by another version of a plug-in.
        states[bound.key] = kind()
    return states[bound.key]


def drop_unstorable(state: AgentState) -> None:
    """One plug-in's state must not keep everything else from being saved."""
    for key, own in list(state.learned.sentinels.items()):
        try:
            arrays.encode(own)
        except Exception:
            del state.learned.sentinels[key]
            state.failures[key.partition(" ")[0]] = "its state holds something that cannot be stored"


def observe(judge: AgentJudge, event: RunFacts | OpenRun | LateOutcome, deploy: str | None = None) -> None:
    state = judge.state
    for bound in _taking(judge, event):
        rule = bound.rule
        if rule.detector in state.failures:
            continue
        try:
            seen = event
            if isinstance(event, RunFacts):
                state.last_run_uptime[rule.name] = state.last_input_uptime
                state.downtime.pop(rule.name, None)
                seen = without_tools(event, rule.exempt_tools) if rule.exempt_tools else event
            if alarms := bound.sentinel.observe(state_of(state, bound), seen, bound.options):
                _apply(judge, bound, [checked(alarm, Alarm) for alarm in alarms], deploy, event)
        except Exception as error:
            state.failures[rule.detector] = failure(error)


def _taking(judge: AgentJudge, event: RunFacts | OpenRun | LateOutcome) -> Sequence[SentinelRule]:
    if not isinstance(event, OpenRun):
        return judge.plan.sentinels_for(event.task_type)
    # Its task type has not arrived, so only rules for every task type apply.
    general = (each for each in judge.plan.sentinel_rules if each.rule.match.is_for_every_task_type)
    return [each for each in general if each.rule.enabled and not matches(event.tool, each.rule.exempt_tools)]


def show_uncovered(judge: AgentJudge, run: RunFacts) -> None:
    """Give the run, for context, to the sentinels that ask for those which their rules do not cover."""
    state, plan = judge.state, judge.plan
    covering = plan.sentinels_for(run.task_type)
    for bound in plan.sentinel_rules if len(covering) < len(plan.sentinel_rules) else ():
        show = bound.properties.on_uncovered_run
        if show and bound.rule.detector not in state.failures and all(each.key != bound.key for each in covering):
            with _disabled_on_error(state, bound):
                show(state_of(state, bound), run, bound.options)


def check_idle(judge: AgentJudge, uptime: float, at: float) -> None:
    state = judge.state
    for bound in judge.plan.sentinel_rules:
        rule, on_idle = bound.rule, bound.properties.on_idle
        if on_idle is None or rule.name not in state.last_run_uptime or rule.detector in state.failures:
            continue
        if (seconds := uptime - state.last_run_uptime[rule.name]) < rule.for_:
            continue
        idle = Idle(seconds, max(state.downtime.get(rule.name, 0.0), 0.0))
        waiting = (event for *_, event in state.waiting if isinstance(event, RunFacts))
        if any(bound.covers(run.task_type) for run in waiting):
            continue
        alarms = []
        with _disabled_on_error(state, bound):
            alarms = [checked(alarm, Alarm) for alarm in on_idle(state_of(state, bound), idle, bound.options) or ()]
        _apply(judge, bound, alarms)
        for condition in judge.found:
            condition.evidence = msgspec.structs.replace(condition.evidence, idle_seconds=idle.seconds)
        judge.announce(max([at, *(alarm.at for alarm in alarms)]))


def rewind(judge: AgentJudge, now: float) -> None:
    for bound in judge.plan.sentinel_rules:
        if bound.properties.rewind:
            with _disabled_on_error(judge.state, bound):
                bound.properties.rewind(state_of(judge.state, bound), now)


def progress(state: AgentState, bound: SentinelRule) -> float:
    if bound.properties.progress:
        with _disabled_on_error(state, bound):
            return min(1.0, max(0.0, float(bound.properties.progress(state_of(state, bound)))))
    return 1.0


def gap(state: AgentState, bound: SentinelRule) -> Gap | None:
    if bound.properties.gap:
        with _disabled_on_error(state, bound):
            found = bound.properties.gap(state_of(state, bound), bound.options)
            return found and Gap(Need(found.need), str(found.cure))
    return None


@contextmanager
def _disabled_on_error(state: AgentState, bound: SentinelRule) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        state.failures[bound.rule.detector] = failure(error)


def _apply(
    judge: AgentJudge,
    bound: SentinelRule,
    alarms: Sequence[Alarm],
    deploy: str | None = None,
    event: RunFacts | OpenRun | LateOutcome | None = None,
) -> None:
    learned = judge.state.learned
    trial = learned.rollouts.trials.get(deploy or "")
    for alarm in alarms:
        if alarm.until is not None and alarm.until <= alarm.at:
            judge.recover({conditions.alarm_key(bound.rule, alarm)}, alarm.at)
            continue
        # A deploy can ask for another model, but cannot change what an alias resolves to.
        deployed = alarm.swap and alarm.swap.kind == "requested_model" and trial and trial.settled_at is None
        blamed = deploy if deployed else None
        runs = [event] if isinstance(event, RunFacts) else judge.state.examples.recent
        judge.found.append(conditions.from_alarm(judge.plan.detectors, bound.rule, alarm, blamed, runs))
        if alarm.swap:
            history.note_swap(learned, alarm.swap, alarm.at, alarm.text)
