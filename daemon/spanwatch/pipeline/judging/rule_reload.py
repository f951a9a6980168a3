"""Bring an agent's state into line with its rules, after a reload, a restart or an import."""

from __future__ import annotations

from spanwatch.pipeline.alerts.condition import Condition
from spanwatch.pipeline.judging import rereading, time_limits
from spanwatch.pipeline.judging.agent import AgentJudge
from spanwatch.pipeline.judging.plan import PLAIN, RUNS, BaselineKey, Plan, score_name
from spanwatch.pipeline.judging.state import Stream
from spanwatch.rules.model import Rule
from spanwatch_detectors.stats import Shift


def follow_rules(judge: AgentJudge, at: float) -> None:
    """Fit the monitors to the plan's signals, and drop whatever the rules no longer ask for."""
    plan, state, learned = judge.plan, judge.state, judge.state.learned
    plan.admit(state.tasks)
    for stream, monitor in learned.monitors.items():
        monitor.adapt(plan.detectors.layout(stream.channel))
    shifts = judge.shifts()
    orphans = {each.key for each in state.incidents.conditions() if _is_orphan(judge, each, shifts.get(each.key))}
    judge.clear(orphans | time_limits.follow_rules(judge), "rule_removed", at)
    _follow_labels(judge)
    _drop_unused_monitors(judge)
    rereading.forget_false_runs(judge)
    wanted = {bound.key for bound in plan.sentinel_rules}
    learned.sentinels = {key: own for key, own in learned.sentinels.items() if key in wanted}
    state.last_run_uptime = {name: uptime for name, uptime in state.last_run_uptime.items() if name in plan.rules}


def _is_orphan(judge: AgentJudge, condition: Condition, source: tuple[Stream, Shift] | None) -> bool:
    plan, evidence = judge.plan, condition.evidence
    if evidence.rule not in plan.rules or (condition.is_shift and source is None and not condition.is_held):
        return True

    def holds(rule: Rule) -> bool:
        is_same = rule.detector == evidence.detector and (rule.mode == "shadow") == condition.shadow
        return is_same and (source is None or _would_fire(plan, rule, *source))

    if not evidence.task_types:
        return not holds(plan.rules[evidence.rule])
    covered = (name for name in evidence.task_types if plan.variants.covers(evidence.rule, name))
    left = tuple(name for name in covered if holds(plan.variants.of(evidence.rule, name)))
    if source and left and source[1].judged_in not in left:
        source[1].judged_in = left[0]
    return not left


def _would_fire(plan: Plan, rule: Rule, stream: Stream, shift: Shift) -> bool:
    if stream.baseline_key != BaselineKey.of(rule) or _is_reversed(plan, stream):
        return False
    if shift.is_fixed_limit or rule.threshold is not None:
        return shift.is_fixed_limit and rule.threshold is not None and rule.threshold.over is None
    return shift.step >= max(rule.min_step or 0.0, (rule.min_change or 0.0) * abs(shift.typical))


def _follow_labels(judge: AgentJudge) -> None:
    """A firing alert keeps its labels. More of the same fault must not page again for lack of those added since."""
    for incident in judge.state.incidents.open:
        first = incident.first
        if first.evidence.rule in judge.plan.rules:
            first.labels = first.labels | judge.plan.rule_for(first.evidence.rule, first.evidence.task_types).labels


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
