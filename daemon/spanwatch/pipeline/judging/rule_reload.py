"""Bring an agent's state into line with its rules, after a reload, a restart or an import."""

from __future__ import annotations

from spanwatch.pipeline.alerts.incidents import Condition
from spanwatch.pipeline.judging.agent import AgentJudge
from spanwatch.pipeline.judging.plan import PLAIN, RUNS, BaselineKey, Plan, score_name
from spanwatch.pipeline.judging.state import Stream
from spanwatch.rules.model import Rule
from spanwatch_detectors.stats import Shift


def follow_rules(judge: AgentJudge, at: float) -> None:
    """Fit the monitors to the plan's signals, and drop whatever the rules no longer ask for."""
    plan, state, learned = judge.plan, judge.state, judge.state.learned
    for stream, monitor in learned.monitors.items():
        monitor.adapt(plan.detectors.layout(stream.channel))
    shifts = judge.shifts()
    orphans = {each.key for each in state.incidents.conditions() if _is_orphan(judge, each, shifts.get(each.key))}
    judge.clear(orphans, "rule_removed", at)
    _drop_unused_monitors(judge)
    wanted = {bound.key for bound in plan.sentinel_rules}
    learned.sentinels = {key: own for key, own in learned.sentinels.items() if key in wanted}
    state.last_run_uptime = {name: uptime for name, uptime in state.last_run_uptime.items() if name in plan.rules}


def _is_orphan(judge: AgentJudge, condition: Condition, source: tuple[Stream, Shift] | None) -> bool:
    rule, evidence = judge.plan.rules.get(condition.evidence.rule), condition.evidence
    if rule is None or rule.detector != evidence.detector or (rule.mode == "shadow") != condition.shadow:
        return True
    if evidence.task_types and not any(rule.covers(judge.state.agent, name) for name in evidence.task_types):
        return True
    return condition.is_shift and not (source and _would_fire(judge.plan, rule, *source))


def _would_fire(plan: Plan, rule: Rule, stream: Stream, shift: Shift) -> bool:
    if stream.baseline_key != BaselineKey.of(rule) or _is_reversed(plan, stream):
        return False
    if shift.is_fixed_limit or rule.threshold is not None:
        return shift.is_fixed_limit and rule.threshold is not None
    return rule.min_change is None or shift.step >= rule.min_change * abs(shift.typical)


def _drop_unused_monitors(judge: AgentJudge) -> None:
    plan, monitors = judge.plan, judge.state.learned.monitors
    for stream, monitor in list(monitors.items()):
        wanted = plan.run_groups if stream.channel == RUNS else plan.outcome_groups
        if _is_reversed(plan, stream):
            del monitors[stream]
        elif stream.baseline_key in wanted:
            monitor.keep_only(wanted[stream.baseline_key])
        elif stream.baseline_key != PLAIN:
            # A rule that enters or leaves shadow mode takes its baseline along.
            if stream.in_other_mode().baseline_key in wanted:
                judge.monitor(stream.in_other_mode())
            del monitors[stream]


def _is_reversed(plan: Plan, stream: Stream) -> bool:
    """Whether this is a score that has joined or left `lower_is_better`."""
    name = score_name(stream.channel)
    return name is not None and plan.score_channel(name) != stream.channel
