"""The life of an agent's baselines and alerts: resetting, lapsing, eviction, and following the rules."""

from __future__ import annotations

from spanwatch.pipeline.alerts.incidents import Matter
from spanwatch.pipeline.judging import baseline_commands, run_sentinels
from spanwatch.pipeline.judging.agent import AgentJudge
from spanwatch.pipeline.judging.plan import PLAIN, RUNS, Lens, Plan, layout_of, score_name
from spanwatch.pipeline.judging.state import Knowledge, Stream, TaskRecord
from spanwatch.rules.model import Rule
from spanwatch_detectors.stats.shift import Shift

HOUR, DAY = 3600.0, 86400.0
ALERT_IDLE_SECONDS = 14 * DAY
EVICT_SECONDS = 35 * DAY
"""Long enough for a monthly job."""


def reset(judge: AgentJudge, task_type: str | None, at: float) -> None:
    state = judge.state
    if task_type is None:
        judge.clear_all("reset", at)
        old = state.knowledge
        # A policy's notes are facts about conversations, not a baseline.
        notes = {key: value for key, value in old.sentinels.items() if key.startswith("policy ")}
        state.knowledge = Knowledge(sentinels=notes, models=old.models, changes=old.changes, dialects=old.dialects)
        return
    judge.clear({m.key for m in state.incidents.matters() if set(m.evidence.task_types) == {task_type}}, "reset", at)
    _forget_task_type(state.knowledge, task_type)


def adopt(judge: AgentJudge, knowledge: Knowledge, at: float) -> None:
    state = judge.state
    reset(judge, None, at)
    knowledge.sentinels |= state.knowledge.sentinels
    state.knowledge = knowledge
    state.heard_by_rule.clear()
    for stream, monitor in knowledge.monitors.items():
        monitor.adapt(layout_of(stream.channel))
        # Their alerts did not come along. If the fault lasts, it fires again.
        for shift in list(monitor.shifts):
            monitor.close(layout_of(stream.channel), shift)
        for name, rows in monitor.task_rows.items():
            state.tasks.setdefault(name, TaskRecord(last_run_at=rows[-1].at)).heard = state.heard
    follow_rules(judge, at)


def follow_rules(judge: AgentJudge, at: float) -> None:
    """Let go of whatever the rules no longer ask for."""
    plan, state, knowledge = judge.plan, judge.state, judge.state.knowledge
    shifts = judge.shifts()

    def is_orphan(matter: Matter) -> bool:
        rule, evidence = plan.rules.get(matter.evidence.rule), matter.evidence
        if rule is None or rule.detector != evidence.detector or (rule.mode == "shadow") != matter.shadow:
            return True
        if evidence.task_types and not any(rule.covers(state.agent, name) for name in evidence.task_types):
            return True
        return matter.is_shift and not (matter.key in shifts and _would_fire(plan, rule, *shifts[matter.key]))

    judge.clear({matter.key for matter in state.incidents.matters() if is_orphan(matter)}, "rule_removed", at)
    for stream, monitor in list(knowledge.monitors.items()):
        wanted = plan.run_watches if stream.channel == RUNS else plan.outcome_watches
        if _is_turned_round(plan, stream):
            del knowledge.monitors[stream]
        elif stream.lens in wanted:
            monitor.keep_only(layout_of(stream.channel), wanted[stream.lens])
        elif stream.lens != PLAIN:
            if stream.twin().lens in wanted:
                judge.monitor(stream.twin())
            del knowledge.monitors[stream]
    guarded = {guard.key for guard in plan.guards}
    knowledge.sentinels = {key: value for key, value in knowledge.sentinels.items() if key in guarded}
    state.heard_by_rule = {name: heard for name, heard in state.heard_by_rule.items() if name in plan.rules}


def _would_fire(plan: Plan, rule: Rule, stream: Stream, shift: Shift) -> bool:
    if stream.lens != Lens.of(rule) or _is_turned_round(plan, stream):
        return False
    if shift.score is None or rule.threshold is not None:
        return shift.score is None and rule.threshold is not None
    return rule.min_change is None or shift.step >= rule.min_change * abs(shift.typical)


def _is_turned_round(plan: Plan, stream: Stream) -> bool:
    """Whether this is a score that has joined or left `lower_is_better`."""
    name = score_name(stream.channel)
    return name is not None and plan.score_channel(name) != stream.channel


def lapse(judge: AgentJudge, at: float) -> None:
    """End what has run out by this event time."""
    knowledge = judge.state.knowledge
    for matter in judge.state.incidents.matters():
        if matter.until is not None and matter.until <= at:
            judge.clear({matter.key}, "recovered", matter.until + judge.delay)
    baseline_commands.accept_overdue(judge, at)
    if any(matter.deploy for matter in judge.state.incidents.matters()):
        deploys = {key: shift.scope.deploy for key, (_, shift) in judge.shifts().items()}
        gone = {key for key, deploy in deploys.items() if deploy and knowledge.rollouts.is_withdrawn(deploy, at)}
        judge.clear(gone, "recovered", at + judge.delay)


def end_trials(judge: AgentJudge, at: float) -> None:
    knowledge = judge.state.knowledge
    if knowledge.rollouts.end_trials(at, {matter.deploy for matter in judge.state.incidents.matters()}):
        for monitor in knowledge.monitors.values():
            monitor.retire(set(knowledge.rollouts.trials))


def skip_time(judge: AgentJudge, seconds: float, now: float) -> None:
    """Nobody was watching for this long, or the clock jumped by it."""
    state = judge.state
    state.unwatched = {name: state.unwatched.get(name, 0.0) + seconds for name in state.heard_by_rule}
    if seconds < 0 and state.event_at is not None and state.event_at > now + HOUR:
        _rewind(judge, state.event_at - now, now)


def _rewind(judge: AgentJudge, seconds: float, now: float) -> None:
    """Dates from a clock that was far ahead would make all that follows look overdue, or never due."""
    state = judge.state
    state.event_at = now
    state.last_run_at = state.last_run_at and min(state.last_run_at, now)
    for record in state.tasks.values():
        record.last_run_at = min(record.last_run_at, now)
    for matter in state.incidents.matters():
        matter.raised_at = min(matter.raised_at, now)
        if matter.until is not None and matter.until > now + seconds:
            matter.until -= seconds
    for monitor in state.knowledge.monitors.values():
        monitor.rewind(now)
    run_sentinels.rewind(judge, now)


def sweep(judge: AgentJudge, watched: float) -> None:
    """What the mere passing of time does. Event time goes on from the last input, at the watch clock's pace."""
    state = judge.state
    if state.event_at is None:
        return
    at = state.event_at + watched - state.heard
    if state.waiting:
        at = min(at, state.waiting[0][0])
    if state.incidents.open:
        lapse(judge, at)
    run_sentinels.listen_for_silence(judge, watched, at)
    if watched - state.tidied >= HOUR:
        state.tidied = watched
        _expire_abandoned(judge, watched, at)
        _evict_idle(judge, watched, at)


def _expire_abandoned(judge: AgentJudge, watched: float, at: float) -> None:
    """End the alerts for which no run is left that could show a recovery."""
    state, knowledge, shifts = judge.state, judge.state.knowledge, judge.shifts()

    def is_abandoned(matter: Matter) -> bool:
        if matter.key in shifts:
            stream, shift = shifts[matter.key]
            stream_at = knowledge.monitors[stream].traffic.last_at or at
            signal_at = max(shift.recovery.last_at or 0.0, matter.raised_at) if shift.score else stream_at
            running = {knowledge.rollouts.lineage_of(run.version) for run in state.kept.recent}
            is_replaced = stream.lineage not in running | {knowledge.rollouts.incumbent} and at - stream_at > HOUR
            if is_replaced or at - signal_at > ALERT_IDLE_SECONDS:
                return True
        heard = [state.tasks[name].heard for name in matter.evidence.task_types if name in state.tasks]
        return watched - max(heard, default=state.heard) > ALERT_IDLE_SECONDS

    judge.clear({m.key for m in state.incidents.matters() if is_abandoned(m)}, "expired", at + judge.delay)


def _evict_idle(judge: AgentJudge, watched: float, at: float) -> None:
    state, knowledge = judge.state, judge.state.knowledge
    for name in [name for name, task in state.tasks.items() if watched - task.heard > EVICT_SECONDS]:
        del state.tasks[name]
        judge.counters["task_types_evicted"] += 1
        _forget_task_type(knowledge, name)
    for stream, monitor in list(knowledge.monitors.items()):
        is_main = stream == Stream(lineage=knowledge.rollouts.incumbent)
        if not is_main and not monitor.shifts and at - (monitor.traffic.last_at or at) > EVICT_SECONDS:
            del knowledge.monitors[stream]


def _forget_task_type(knowledge: Knowledge, name: str) -> None:
    knowledge.spending.unpaid.pop(name, None)
    for monitor in knowledge.monitors.values():
        monitor.evict(name)
