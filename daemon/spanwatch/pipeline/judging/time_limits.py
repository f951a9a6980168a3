"""Judge the rules whose threshold is over a stretch of time. They see every run, and need no baseline."""

from __future__ import annotations

import math
from collections.abc import Iterator

from msgspec.structs import replace

from spanwatch.formatting import figure
from spanwatch.pipeline.alerts import wording
from spanwatch.pipeline.alerts.condition import MAX_TASK_TYPES, MAX_TRACES, Condition, united
from spanwatch.pipeline.alerts.model import Evidence
from spanwatch.pipeline.judging import blame, conditions
from spanwatch.pipeline.judging.agent import MAX_SPLIT_VALUES, OTHER, AgentJudge
from spanwatch.pipeline.judging.plan import PLAIN, TimeRule
from spanwatch.pipeline.judging.run_detectors import main_value, without_tools
from spanwatch.pipeline.judging.state import RunRecord, TimeLimit
from spanwatch.rules.base import duration_text
from spanwatch_detectors.api import Explanation, Verdict
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.stats import TimeWindow


def observe_run(judge: AgentJudge, run: RunFacts) -> None:
    for timed in judge.plan.time_rules:
        detector = judge.plan.detectors.of_runs.get(timed.rule.detector)
        if detector and timed.covers(run.task_type):
            _, monitor = judge.monitor(judge.stream_of(PLAIN, run))
            seen = without_tools(run, timed.rule.exempt_tools)
            if not run.is_whole_task and timed.signal.unit != "share" and timed.limits.below is None:
                # Part of a task cannot be compared with a baseline, but its tokens and seconds are spent all the same.
                seen = replace(seen, complete=True, paused=False, small_talk=False, cancelled=False)
            value = main_value(detector, seen, monitor, judge.state.failures)
            _add(judge, timed, value, run, run.task_type, run.trace_id, run.ended)


def observe_verdict(
    judge: AgentJudge, verdict: Verdict, record: RunRecord, task_type: str, trace_id: str, at: float
) -> None:
    """A verdict counts from when it is known, since its run may have left the window long before."""
    for timed in judge.plan.time_rules:
        detector = judge.plan.detectors.of_outcomes.get(timed.rule.detector)
        if detector and timed.covers(task_type):
            _add(judge, timed, detector.measure(verdict)[0], record, task_type, trace_id, at)


def pass_time(judge: AgentJudge, at: float, idle_seconds: float) -> None:
    """Judge the windows without a new run, and forget those that have had none for `idle_seconds`."""
    for timed, split, limit in list(limits(judge)):
        if at - limit.window.latest > idle_seconds and limit.side is None:
            del judge.state.time_limits[timed.key][split]
        else:
            _check(judge, timed, split, limit, max(at, limit.window.latest))
    judge.announce(at)
    refresh(judge, at)


def refresh(judge: AgentJudge, at: float) -> None:
    """Give the firing conditions the present figures of their windows."""
    firing = {each.key: each for each in judge.state.incidents.conditions()} if judge.plan.time_rules else {}
    for timed, split, limit in limits(judge) if firing else ():
        if (condition := firing.get(_key(timed.key, split))) is None:
            continue
        old, worst = condition.evidence, condition.worst or condition.evidence
        condition.is_easing = limit.side is None
        if condition.is_easing:
            value = limit.window.value(timed.limits)
            statement, text = wording.eased(worst, value)
            condition.worst = worst
            condition.evidence = replace(worst, statement=statement, text=text, current=value, measured_at=at)
        else:
            new = _condition(judge, timed, split, limit, at, old).evidence
            condition.worst = worst if ((worst.current or 0.0) > (new.current or 0.0)) == limit.side else None
            condition.evidence = new


def skip_time(judge: AgentJudge, now: float) -> None:
    """The runs of a downtime may never come, so a window that lacks them proves no lower limit."""
    for timed, _, limit in limits(judge):
        window = limit.window
        if window.latest > now + timed.limits.over:
            window.slices.clear()
            window.began = window.latest = now
        elif limit.side is None and timed.limits.of in ("sum", "max"):
            window.began = now


def follow_rules(judge: AgentJudge) -> set[str]:
    """Drop the windows that no rule asks for. Returns the keys of their conditions."""
    stored, wanted = judge.state.time_limits, {timed.key for timed in judge.plan.time_rules}
    judge.state.time_limits = {key: by_split for key, by_split in stored.items() if key in wanted}
    for timed, _, limit in limits(judge):
        limit.window.follow(timed.limits)
    return {_key(key, split) for key in stored.keys() - wanted for split in stored[key]}


def limits(judge: AgentJudge) -> Iterator[tuple[TimeRule, str, TimeLimit]]:
    for timed in judge.plan.time_rules:
        for split, limit in judge.state.time_limits.get(timed.key, {}).items():
            yield timed, split, limit


def _key(rule_key: str, split: str) -> str:
    return f"{rule_key} {split}"


def _add(
    judge: AgentJudge,
    timed: TimeRule,
    value: float | None,
    source: RunFacts | RunRecord,
    task_type: str,
    trace_id: str,
    at: float,
) -> None:
    if value is None or math.isnan(value):
        return
    by_split, split_by = judge.state.time_limits.setdefault(timed.key, {}), timed.rule.split_by
    split = (source.splits or {}).get(split_by, "(none)") if split_by else ""
    if split not in by_split and len(by_split) >= MAX_SPLIT_VALUES:
        judge.counters["split_values_overflow"] += 1
        split = OTHER
    limit = by_split.get(split)
    if limit and limit.is_firing and all(c.key != _key(timed.key, split) for c in judge.state.incidents.conditions()):
        # Its alert was accepted or reset, so the runs that raised it must not raise it again.
        limit = None
    if limit is None:
        limit = by_split[split] = TimeLimit(TimeWindow(at, at))
        limit.window.follow(timed.limits)
    limit.window.add(at, float(value), task_type, trace_id, timed.limits)
    _check(judge, timed, split, limit, limit.window.latest)


def _check(judge: AgentJudge, timed: TimeRule, split: str, limit: TimeLimit, now: float) -> None:
    limit.window.expire(now, timed.limits)
    if (side := limit.window.side(now, timed.limits)) != limit.side:
        if limit.is_firing:
            judge.recover({_key(timed.key, split)}, now, may_flap=limit.window.runs > 0)
        limit.side, limit.since, limit.is_firing = side, now, False
    if side is not None and not limit.is_firing and now - limit.since >= timed.rule.for_:
        limit.is_firing = True
        judge.found.append(_condition(judge, timed, split, limit, now))


def _condition(
    judge: AgentJudge, timed: TimeRule, split: str, limit: TimeLimit, at: float, old: Evidence | None = None
) -> Condition:
    """With `old`, it is that evidence as it stands now."""
    window, limits, is_up = limit.window, timed.limits, bool(limit.side)
    worst, value = window.extremes(is_up), window.value(limits)
    bound = (limits.above if is_up else limits.below) or 0.0
    # A percentile's figure is the top of its bin, which may lie across the limit.
    value = value if is_up else min(value, math.nextafter(bound, -math.inf))
    task_types = united(run.task_type for run in worst)[:MAX_TASK_TYPES]
    rule = judge.plan.rule_for(timed.rule.name, task_types) if task_types else timed.rule
    label, unit = conditions.statistic_of(limits.of, timed.signal)
    where = f"{rule.split_by}={split}" if rule.split_by else ""
    statement = (
        f"{label[0].upper()}{label[1:]} over the last {duration_text(limits.over)} was {_figure(value, bound, unit)}, "
        f"{'above' if is_up else 'below'} the limit of {_figure(bound, value, unit)}{where and f', for {where}'}"
    )
    trace_ids, since = united(run.trace_id for run in worst if run.trace_id), old.since if old else limit.since
    runs = [run for run in judge.state.examples.recent if run.trace_id in trace_ids]
    explanation = _explain(judge, timed, is_up, runs)
    dependency = None
    if blame.can_blame(judge.plan.detectors.properties[rule.detector], timed.signal):
        dependency = blame.dependency_of(explanation.subject, runs)
    elif timed.signal.unit == "s":
        # A window keeps only its worst runs. They show where time went, but not why a budget was spent.
        dependency = blame.dependency_behind_symptom(judge.state, timed.signal, runs, since)
    evidence = Evidence(
        rule=rule.name,
        detector=rule.detector,
        statement=statement,
        text=wording.sentence(f"{statement},", since, task_types, explanation.detail),
        since=since,
        subject=explanation.subject,
        current=value,
        unit=unit,
        runs=window.runs,
        task_types=task_types,
        trace_ids=trace_ids[:MAX_TRACES],
        quotes=explanation.quotes,
        signal=timed.signal.name,
        at_firing=old.at_firing if old else value,
        measured_at=at,
        dependency=dependency,
    )
    condition = conditions.condition_of(judge.plan.detectors, rule, _key(timed.key, split), evidence, None, at)
    condition.split = where
    return condition


def _figure(value: float, other: float, unit: str) -> str:
    """A value with enough digits to tell it from the other."""
    is_share = unit in ("share", "fraction")
    if figure(value, unit) != figure(other, unit) and (not is_share or value >= 0.1):
        return figure(value, unit)
    return f"{value * 100:.3g}%" if is_share else f"{value:,.6g}" + " s" * (unit == "s")


def _explain(judge: AgentJudge, timed: TimeRule, is_up: bool, runs: list[RunFacts]) -> Explanation:
    if not runs:
        return Explanation()
    _, monitor = judge.monitor(judge.stream_of(PLAIN, runs[-1]))
    seen = [without_tools(run, timed.rule.exempt_tools) for run in runs]
    return conditions.explain(judge.plan.detectors.of_runs.get(timed.rule.detector), monitor, is_up, timed.signal, seen)
