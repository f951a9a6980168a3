"""Keep an agent's state sound when the daemon was down, or its clock jumped."""

from __future__ import annotations

from spanwatch.pipeline.judging import run_sentinels, time_limits
from spanwatch.pipeline.judging.agent import AgentJudge

_FAR_AHEAD_SECONDS = 3600.0


def skip_time(judge: AgentJudge, seconds: float, now: float) -> None:
    """Account for time that is not uptime. `seconds` is negative when the clock was set back."""
    state = judge.state
    state.downtime = {name: state.downtime.get(name, 0.0) + seconds for name in state.last_run_uptime}
    time_limits.skip_time(judge, now)
    if seconds < 0 and state.event_at is not None and state.event_at > now + _FAR_AHEAD_SECONDS:
        _rewind(judge, state.event_at - now, now)


def _rewind(judge: AgentJudge, seconds: float, now: float) -> None:
    """Dates from a clock that was far ahead would make all that follows look overdue, or never due."""
    state = judge.state
    state.event_at = now
    state.last_run_at = state.last_run_at and min(state.last_run_at, now)
    for record in state.tasks.values():
        record.last_run_at = min(record.last_run_at, now)
    for condition in state.incidents.conditions():
        condition.raised_at = min(condition.raised_at, now)
        if condition.until is not None and condition.until > now + seconds:
            condition.until -= seconds
    for monitor in state.learned.monitors.values():
        monitor.rewind(now)
    run_sentinels.rewind(judge, now)
