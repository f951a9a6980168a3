"""Warm up what a change of rules has added to an agent, from runs that it has already had.

New baselines, windows and sentinels learn in a scratch copy of the agent, whose alerts go nowhere, and are then moved
over. A new signal learns in place, beside the signals of its baseline.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from zlib import crc32

from msgspec.structs import replace

from spanwatch.pipeline.judging import expiry, run_sentinels
from spanwatch.pipeline.judging.agent import AgentJudge, TaskTypeCount
from spanwatch.pipeline.judging.events import judge_event
from spanwatch.pipeline.judging.inputs import AgentEvent, time_of
from spanwatch.pipeline.judging.plan import RUNS, Plan, plan_for
from spanwatch.pipeline.judging.run_detectors import measure, without_tools
from spanwatch.pipeline.judging.state import AgentState, TimeLimit
from spanwatch.rules.model import Maintenance, RuleSet
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.stats import fill_windows, learn_late_signals

WARM_UP_RUNS = 2000
"""The most runs of an agent that are played. A monitor tests this many in a row before it samples."""
SIGNAL_RUNS = 300
"""A new signal learns the first of them, so that a fault in the latest ones still shows."""

_NO_SPLIT = "(none)"


def parts_of(plan: Plan) -> list[int]:
    """A checksum of each part of a plan that has to learn."""
    return sorted({*_signal_parts(plan).values(), *_other_parts(plan)})


def is_cold(judge: AgentJudge) -> bool:
    return judge.state.warmed is not None and not set(judge.state.warmed).issuperset(parts_of(judge.plan))


def follow_rules(judge: AgentJudge) -> None:
    """Forget the parts that are gone, so that one which returns is warmed up again."""
    parts, warmed = parts_of(judge.plan), judge.state.warmed
    judge.state.warmed = parts if warmed is None else sorted(set(warmed).intersection(parts))


def warm_up(judge: AgentJudge, rules: RuleSet, events: Sequence[AgentEvent], now: float) -> Iterator[None]:
    """It pauses after each event, and the agent may be judged meanwhile. `events` are in order of time."""
    state, plan, relearnt_at = judge.state, judge.plan, judge.state.relearnt_at
    events = [event for event in events if relearnt_at <= time_of(event) <= (state.event_at or 0)]
    for _ in _steps(judge, rules, events, now):
        yield
        # After new rules or an accepted change, what has been learnt so far no longer holds.
        if judge.plan is not plan or state.relearnt_at != relearnt_at:
            return
    state.warmed = parts_of(plan)


def _checksum(*parts: object) -> int:
    return crc32(repr(parts).encode(errors="replace"))


def _signal_parts(plan: Plan) -> dict[str, int]:
    """By detector."""
    layout = plan.detectors.layout(RUNS)
    signals: dict[str, list[tuple[str, int, int]]] = {}
    for owner, name in zip(layout.owners, layout.names, strict=True):
        definition = layout.definitions[name]
        signals.setdefault(owner, []).append((name, definition.measurement, definition.scoring))
    return {owner: _checksum(own) for owner, own in signals.items()}


def _other_parts(plan: Plan) -> set[int]:
    by_baseline = [*plan.run_groups.items(), *plan.outcome_groups.items()]
    rules = [(key, rule) for key, groups in by_baseline for group in groups for rule in group.rules.values()]
    return {
        *(_checksum(key.exempt_tools, key.split_by) for key, _ in by_baseline),
        *(
            _checksum(key.exempt_tools, key.split_by, rule.window, rule.limits.runs)
            for key, rule in rules
            if rule.limits
        ),
        *(_checksum(timed.key, timed.limits.over) for timed in plan.time_rules),
        *(_checksum(bound.key) for bound in plan.sentinel_rules if bound.properties.progress),
    }


def _steps(judge: AgentJudge, rules: RuleSet, events: Sequence[AgentEvent], now: float) -> Iterator[None]:
    if not events:
        return
    warmed, rollouts = set(judge.state.warmed or ()), judge.state.learned.rollouts
    # A version that was accepted with a baseline of its own does not behave like the others.
    events = [
        event
        for event in events
        if not isinstance(event, RunFacts) or rollouts.baseline_version_of(event.version) == rollouts.incumbent
    ]
    scratch = _scratch(judge, rules)
    for detector in (name for name, part in _signal_parts(judge.plan).items() if part not in warmed):
        for run in events:
            if isinstance(run, RunFacts) and not (run.trap or scratch.in_maintenance(run.ended, run.task_type)):
                _learn_signal(judge, detector, run)
                yield
    if events and not warmed.issuperset(_other_parts(judge.plan)):
        for event in events:
            _play(scratch, event)
            yield
        for run in judge.state.examples.recent:
            if run.ended > time_of(events[-1]):
                _play(scratch, run)
        _move_baselines(judge, scratch)
        _move_windows_and_sentinels(judge, scratch, now)


def _scratch(judge: AgentJudge, rules: RuleSet) -> AgentJudge:
    """The times of the agent's incidents count as maintenance, so that no fault is learnt as normal."""
    state = judge.state
    plan = plan_for(rules, judge.plan.detectors, state.agent)
    plan.maintenance += tuple(
        Maintenance.model_construct(from_=alert.since, until=alert.resolved_at or math.inf)
        for alert in (*state.incidents.history, *(incident.alert for incident in state.incidents.open))
        if alert.severity != "info" and not (alert.shadow or alert.drill or alert.resolution == "accepted")
        if any(evidence.nats is not None for evidence in alert.evidence)
    )
    return AgentJudge(AgentState(state.agent), plan, Counter(), [], judge.delay, TaskTypeCount())


def _play(scratch: AgentJudge, event: AgentEvent) -> None:
    expiry.lapse(scratch, time_of(event))
    judge_event(scratch, event, time_of(event), 0.0)
    scratch.events.clear()


def _learn_signal(judge: AgentJudge, detector: str, run: RunFacts) -> None:
    for key in judge.plan.run_groups:
        monitor = judge.state.learned.monitors.get(judge.stream_of(key, run))
        if monitor and monitor.baseline_runs(run.task_type):
            seen = without_tools(run, key.exempt_tools)
            topic = monitor.recall(seen).topic
            observation = measure(judge.plan.detectors, seen, monitor, judge.state.failures, topic, only=detector)
            learn_late_signals(monitor, observation, SIGNAL_RUNS)


def _move_baselines(judge: AgentJudge, scratch: AgentJudge) -> None:
    learned, warmed = judge.state.learned, judge.state.warmed or ()
    for stream, monitor in scratch.state.learned.monitors.items():
        # Runs that were read before the rule asked for its attribute say nothing of those that lack it now.
        if stream.rule or stream.split == _NO_SPLIT:
            continue
        key, stream = stream.baseline_key, replace(stream, baseline_version=learned.rollouts.incumbent)
        own = learned.monitors.get(stream)
        is_new = _checksum(key.exempt_tools, key.split_by) not in warmed
        if is_new and (own is None or (not own.shifts and own.baseline_runs() < monitor.baseline_runs())):
            # Nobody was told of these shifts. If the fault lasts, it fires again.
            for shift in list(monitor.shifts):
                monitor.close(shift)
            monitor.retire(set(learned.rollouts.trials))
            learned.monitors[stream] = monitor
        elif own:
            fill_windows(own, monitor)


def _move_windows_and_sentinels(judge: AgentJudge, scratch: AgentJudge, now: float) -> None:
    state, warmed = judge.state, judge.state.warmed or ()
    for timed in (each for each in judge.plan.time_rules if _checksum(each.key, each.limits.over) not in warmed):
        own = state.time_limits.setdefault(timed.key, {})
        for split, limit in scratch.state.time_limits.get(timed.key, {}).items():
            if timed.limits.of in ("sum", "max"):
                # The kept runs do not show when the daemon was down, so they prove no lower limit.
                limit.window.began = now
            if split not in own or (not own[split].is_firing and own[split].window.runs < limit.window.runs):
                own |= {split: TimeLimit(limit.window)} if split != _NO_SPLIT else {}
    firing = {each.evidence.rule for agent in (state, scratch.state) for each in agent.incidents.conditions()}
    for bound in judge.plan.sentinel_rules:
        is_behind = run_sentinels.progress(state, bound) < run_sentinels.progress(scratch.state, bound)
        if is_behind and _checksum(bound.key) not in warmed and bound.rule.name not in firing:
            state.learned.sentinels[bound.key] = run_sentinels.state_of(scratch.state, bound)
