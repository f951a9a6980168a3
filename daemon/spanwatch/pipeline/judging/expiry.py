"""What the passing of time does to an agent: conditions lapse, trials end, and idle baselines are evicted."""

from __future__ import annotations

from spanwatch.pipeline.alerts.condition import Condition
from spanwatch.pipeline.judging import baseline_commands, present, run_sentinels, side_streams, time_limits
from spanwatch.pipeline.judging.agent import AgentJudge
from spanwatch.pipeline.judging.state import Stream

HOUR, DAY = 3600.0, 86400.0
ALERT_IDLE_SECONDS = 14 * DAY
EVICT_SECONDS = 35 * DAY
"""Long enough for a monthly job."""


def lapse(judge: AgentJudge, at: float) -> None:
    """End the conditions that have run out by this event time."""
    incidents, rollouts = judge.state.incidents, judge.state.learned.rollouts
    for condition in incidents.conditions():
        if condition.is_placeholder and condition.until is not None and condition.until <= at:
            judge.clear({condition.key}, "expired", condition.until + judge.delay)
        # The first lapse may only start a hold.
        while not condition.evidence.is_over and condition.until is not None and condition.until <= at:
            judge.recover({condition.key}, condition.until, is_lapse=True)
    baseline_commands.accept_overdue(judge, at)
    if any(condition.deploy for condition in incidents.conditions()):
        deploys = {key: shift.subset.deploy for key, (_, shift) in judge.shifts().items()}
        gone = {key for key, deploy in deploys.items() if deploy and rollouts.is_withdrawn(deploy, at)}
        judge.recover(gone, at)


def end_trials(judge: AgentJudge, at: float) -> None:
    learned = judge.state.learned
    if learned.rollouts.end_trials(at, {condition.deploy for condition in judge.state.incidents.conditions()}):
        for monitor in learned.monitors.values():
            monitor.retire(set(learned.rollouts.trials))


def sweep(judge: AgentJudge, uptime: float) -> None:
    state = judge.state
    if state.event_at is None:
        return
    # Without inputs, event time goes on from the last one at the pace of uptime.
    at = state.event_at + uptime - state.last_input_uptime
    if state.waiting:
        at = min(at, state.waiting[0][0])
    if state.incidents.open:
        lapse(judge, at)
        if state.refreshed_runs != state.runs:
            present.refresh(judge, state.event_at)
        judge.retell(at)
    time_limits.pass_time(judge, at, EVICT_SECONDS)
    if state.drill is None:
        run_sentinels.check_idle(judge, uptime, at)
    if uptime - state.last_cleanup >= HOUR:
        state.last_cleanup = uptime
        _expire_abandoned(judge, uptime, at)
        side_streams.follow_conditions(judge)
        _evict_idle(judge, uptime, at)


def _expire_abandoned(judge: AgentJudge, uptime: float, at: float) -> None:
    """End the alerts for which no run is left that could show a recovery."""
    state, rollouts, shifts = judge.state, judge.state.learned.rollouts, judge.shifts()

    def is_abandoned(condition: Condition) -> bool:
        if condition.key in shifts:
            stream, shift = shifts[condition.key]
            stream_at = state.learned.monitors[stream].last_run_at or at
            signal_at = stream_at if shift.is_fixed_limit else max(shift.last_measured_at or 0.0, condition.raised_at)
            running = {rollouts.baseline_version_of(run.version) for run in state.examples.recent}
            is_replaced = stream.baseline_version not in running | {rollouts.incumbent} and at - stream_at > HOUR
            has_left = state.learned.monitors[stream].has_left(shift, at - HOUR)
            if is_replaced or has_left or at - signal_at > ALERT_IDLE_SECONDS:
                return True
        inputs = [state.tasks[name].last_input_uptime for name in condition.evidence.task_types if name in state.tasks]
        return uptime - max(inputs, default=state.last_input_uptime) > ALERT_IDLE_SECONDS

    judge.clear({each.key for each in state.incidents.conditions() if is_abandoned(each)}, "expired", at + judge.delay)


def _evict_idle(judge: AgentJudge, uptime: float, at: float) -> None:
    state, learned = judge.state, judge.state.learned
    for name in [name for name, task in state.tasks.items() if uptime - task.last_input_uptime > EVICT_SECONDS]:
        del state.tasks[name]
        judge.counters["task_types_evicted"] += 1
        learned.forget_task_type(name)
    state.usage.evict(uptime - EVICT_SECONDS)
    for stream, monitor in list(learned.monitors.items()):
        # A shift or a command may have unpacked task types that have not run since.
        monitor.pack()
        is_main = stream == Stream(baseline_version=learned.rollouts.incumbent)
        if not is_main and not monitor.shifts and at - (monitor.last_run_at or at) > EVICT_SECONDS:
            del learned.monitors[stream]
