"""Keep firing alerts true: their figures, culprit and examples follow the latest runs."""

from __future__ import annotations

from collections.abc import Collection

from msgspec.structs import replace

from spanwatch.pipeline.alerts import wording
from spanwatch.pipeline.alerts.condition import Condition
from spanwatch.pipeline.alerts.model import Evidence
from spanwatch.pipeline.judging import baseline_commands, conditions, side_streams, time_limits
from spanwatch.pipeline.judging.agent import AgentJudge
from spanwatch.pipeline.judging.state import Stream
from spanwatch_detectors.parameters import active
from spanwatch_detectors.stats import Observation, Shift

REFRESH_SECONDS = 30.0
REFRESH_RUNS = 20
"""Alerts are renewed after this many seconds of event time, or after a second and this many runs for each."""


def refresh_if_due(judge: AgentJudge, at: float) -> None:
    state = judge.state
    seconds, runs = abs(at - state.refreshed_at), state.runs - state.refreshed_runs
    if seconds >= REFRESH_SECONDS or (seconds >= 1 and runs >= REFRESH_RUNS * len(state.incidents.open)):
        refresh(judge, at)


def refresh(judge: AgentJudge, at: float) -> None:
    state, shifts = judge.state, judge.shifts()
    state.refreshed_at, state.refreshed_runs = at, state.runs

    def has_new_runs(condition: Condition) -> bool:
        last_run_at = state.learned.monitors[shifts[condition.key][0]].last_run_at
        return (last_run_at or 0.0) > (condition.evidence.measured_at or 0.0)

    firing = [each for each in state.incidents.conditions() if each.key in shifts and has_new_runs(each)]
    gone = [each for each in firing if not _follow(judge, each, *shifts[each.key], at)]
    judge.recover({each.key for each in gone}, at)
    for stream, shift in (shifts[each.key] for each in gone if each.excused):
        baseline_commands.relearn_latest(judge, stream, shift)
    time_limits.refresh(judge, at)
    judge.retell(at)
    judge.illustrate({each.key for each in state.incidents.conditions() if each.evidence.measured_at == at})
    side_streams.follow_conditions(judge)


def _follow(judge: AgentJudge, condition: Condition, stream: Stream, shift: Shift, at: float) -> bool:
    """Returns False if nothing is left of the shift but the faults that other conditions report."""
    p, group = active(), judge.group_of(stream, shift)
    others = side_streams.blamed_by_others(judge, stream, condition) if condition.culprits else set()
    others.update(condition.excused)
    runs = _remeasured(judge, stream, shift, others | set(stream.without)) if others else None
    now = group and judge.state.learned.monitors[stream].present(group, shift, runs)
    if not now:
        return True
    old = condition.evidence
    at_firing = old.current if old.at_firing is None else old.at_firing
    condition.is_easing = not shift.is_fixed_limit and now.step < p.fading_size * shift.step
    if condition.is_easing:
        worst = condition.worst = condition.worst or old
        current = conditions.as_shown(stream, now.current)
        statement, text = wording.eased(worst, current)
        condition.evidence = replace(
            worst, statement=statement, text=text, current=current, at_firing=at_firing, measured_at=at
        )
        return not (others and now.runs >= p.recovery_runs and now.step < p.rare_fault_remainder * shift.step)
    fresh = conditions.from_shift(judge.state, judge.plan, stream, now, at, condition, others)
    worst = condition.worst or old
    condition.worst = worst if _distance(worst) > _distance(fresh.evidence) else None
    condition.evidence, condition.runbook, condition.advice = fresh.evidence, fresh.runbook, fresh.advice
    condition.detail, condition.rank = fresh.detail, fresh.rank
    condition.segment = fresh.segment
    shift.task_types = fresh.evidence.task_types
    if not condition.culprits:
        condition.culprits, condition.blamed_at = fresh.culprits, at
    return True


def _distance(evidence: Evidence) -> float:
    return abs((evidence.current or 0.0) - (evidence.baseline or 0.0))


def _remeasured(judge: AgentJudge, stream: Stream, shift: Shift, culprits: Collection[str]) -> list[Observation]:
    state, found = judge.state, []
    for run in state.examples.recent[-active().present_runs[-1] :]:
        if not run.trap and judge.stream_of(stream.baseline_key, run) == stream.main:
            found.append(side_streams.measure_without(judge, stream, shift.detector, run, culprits))
            found[-1].deploy = state.learned.rollouts.trial_of(run)
    return found
