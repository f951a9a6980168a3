"""Build the views of an agent's state."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from spanwatch.pipeline.judging import history, run_sentinels
from spanwatch.pipeline.judging.agent import AgentJudge
from spanwatch.pipeline.judging.plan import (
    LOW_SCORE,
    PLAIN,
    RUNS,
    VERDICTS,
    Lens,
    layout_of,
    score_name,
    shift_detectors,
)
from spanwatch.pipeline.judging.state import AgentState, Stream
from spanwatch.pipeline.judging.views import AgentView, Level, RuleState, RuleView, TaskTypeView
from spanwatch.rules.model import Rule
from spanwatch_detectors.builtin import model_change, silence
from spanwatch_detectors.needs import Need
from spanwatch_detectors.registry import detectors
from spanwatch_detectors.stats.layout import Layout
from spanwatch_detectors.stats.monitor import Monitor

_CURRENT_RUNS = 10
_OUTCOME_SECONDS = 7 * 86400.0
_RECENT_EXAMPLES = 20
_USUAL_DEVIATIONS = 1.645
"""Nine in ten normal values lie this near their mean."""

_Evidence = dict[tuple[Stream, str], dict[str, float]]
"""The nats of each stream and watch by detector, which the watch's rules share."""


def agent_view(judge: AgentJudge, has_levels: Callable[[str], bool], detailed: bool) -> AgentView:
    state, knowledge = judge.state, judge.state.knowledge
    main, plotted = knowledge.monitors.get(Stream(lineage=knowledge.rollouts.incumbent)), _plotted(state)
    tasks = []
    for name, record in state.tasks.items():
        learnt = main.baseline.tasks.get(name) if main else None
        shown = plotted if has_levels(name) else ()
        tasks.append(
            TaskTypeView(
                name=name,
                totals=record.totals,
                baseline_runs=round(learnt.runs) if learnt else 0,
                last_run_at=record.last_run_at,
                levels=[level for plot in shown for level in _levels(*plot, name, detailed)],
            )
        )
    evidence: _Evidence = {}
    view = AgentView(
        agent=state.agent,
        last_run_at=state.last_run_at,
        dialects=list(knowledge.dialects),
        task_types=tasks,
        rules=[_rule_view(judge, rule, evidence) for rule in judge.plan.rules.values()],
        models=list(knowledge.models),
        changes=list(knowledge.changes),
        firing=[incident.alert for incident in state.incidents.open],
    )
    if detailed:
        cited = [run for runs in reversed(state.kept.cited.values()) for run in runs]
        view.findings = state.kept.findings[::-1]
        view.examples = history.distinct([*cited, *state.kept.recent[: -_RECENT_EXAMPLES - 1 : -1]])
    return view


def _plotted(state: AgentState) -> list[tuple[str, Monitor, list[int]]]:
    """By channel, the signals to show: each detector's main one, after any other that is firing."""
    knowledge, firing = state.knowledge, dict[str, list[int]]()
    for stream, monitor in knowledge.monitors.items():
        for shift in monitor.shifts:
            firing.setdefault(stream.channel, []).append(layout_of(stream.channel).index[shift.signal])
    plotted = []
    for channel in dict.fromkeys((*firing, RUNS, VERDICTS)):
        if main := knowledge.monitors.get(Stream(PLAIN, "", knowledge.rollouts.incumbent, channel)):
            layout = layout_of(channel)
            signals = [layout.main_signal(name) for name in shift_detectors()] if channel == RUNS else [0]
            plotted.append((channel, main, list(dict.fromkeys((*firing.get(channel, ()), *signals)))))
    return plotted


def _levels(channel: str, monitor: Monitor, signals: list[int], task_type: str, detailed: bool) -> list[Level]:
    task, layout = monitor.baseline.tasks.get(task_type), layout_of(channel)
    rows = monitor.task_rows.get(task_type)
    if task is None or not rows:
        return []
    if detailed:
        rows = max(rows, [row for row in monitor.rows if row.task_type == task_type], key=len)
    values = np.array([row.values for row in (rows if detailed else rows[-_CURRENT_RUNS:])])
    recent = values[-_CURRENT_RUNS:]
    seen, sums = (recent == recent).sum(0).tolist(), np.nansum(recent, 0).tolist()
    means, counts = monitor.baseline.expected(task).tolist(), task.admitted[0].tolist()
    variance = monitor.baseline.variance(layout, *task.admitted).tolist()
    score, sign = score_name(channel), -1 if channel.startswith(LOW_SCORE) else 1
    levels = []
    for index in signals:
        if not counts[index]:
            continue
        signal = layout.signals[index]
        low, high = _usual_range(layout, index, means, variance)
        low = low if score or signal.features else max(low, 0.0)
        points = zip(rows, values[:, index].tolist(), strict=True) if detailed else ()
        levels.append(
            Level(
                signal=f"score:{score}" if score else signal.name,
                detector=layout.owners[index],
                unit=signal.unit,
                baseline=sign * means[index],
                low=min(sign * low, sign * high, sign * means[index]),
                high=max(sign * low, sign * high, sign * means[index]),
                current=sign * sums[index] / seen[index] if seen[index] else None,
                points=[(row.at, sign * value) for row, value in points if value == value],
            )
        )
    return levels


def _usual_range(layout: Layout, index: int, means: list[float], variance: list[float]) -> tuple[float, float]:
    if index not in layout.level_of:
        # One run is 0 or 1, so a share's range is that of the mean which is shown beside it.
        share = min(max(means[index], 0.0), 1.0)
        reach = _USUAL_DEVIATIONS * math.sqrt(share * (1 - share) / _CURRENT_RUNS)
        return share - reach, min(share + reach, 1.0)
    level, offset = layout.level_of[index], layout.signals[index].log_offset
    reach = _USUAL_DEVIATIONS * math.sqrt(max(variance[level - layout.levels.start], 0.0))
    low, high = means[level] - reach, means[level] + reach
    return (low, high) if offset is None else (math.exp(min(low, 30)) - offset, math.exp(min(high, 30)) - offset)


def _missing(state: AgentState, rule: Rule) -> Need | None:
    for need in detectors()[rule.detector].needs:
        if need is Need.OUTCOMES:
            if rule.detector != "outcome":
                continue
            if state.outcome_at is None or (state.last_run_at or 0) - state.outcome_at > _OUTCOME_SECONDS:
                return need
        elif state.knowledge.lacking.get(need, 0) >= history.BLIND_RUNS:
            return need
    return None


def _rule_view(judge: AgentJudge, rule: Rule, evidence: _Evidence) -> RuleView:
    state, plan = judge.state, judge.plan
    view = RuleView(
        rule=rule.name,
        detector=rule.detector,
        state="watching",
        shadow=rule.mode == "shadow",
        missing=_missing(state, rule),
        error=state.failures.get(rule.detector),
        findings=state.kept.finding_counts.get(rule.detector, 0),
    )
    lens, is_outcome = Lens.of(rule), rule.detector == "outcome"
    watches = (plan.outcome_watches if is_outcome else plan.run_watches).get(lens, ())
    watch = next((w for w in watches if rule.detector in w.rules and w.rules[rule.detector].name == rule.name), None)
    if watch is None:
        view.evaluated_at = state.last_run_at if rule.name in state.heard_by_rule else None
        view.progress = _sentinel_progress(judge, rule)
    else:
        view.progress = 0.0
        for stream, monitor in state.knowledge.monitors.items():
            if stream.lens == lens and (stream.channel != RUNS) == is_outcome:
                layout = layout_of(stream.channel)
                view.progress = max(view.progress, monitor.progress(layout, watch, rule.detector))
                if (stream, watch.key) not in evidence:
                    evidence[stream, watch.key] = monitor.nats(layout, watch)
                view.nats = max(view.nats, evidence[stream, watch.key][rule.detector])
                view.threshold = monitor.limit if math.isfinite(monitor.limit) and not rule.threshold else None
                view.evaluated_at = max(view.evaluated_at or 0.0, monitor.traffic.last_at or 0.0) or None
    firing = [matter.evidence for matter in state.incidents.matters() if matter.evidence.rule == rule.name]
    view.nats = max([view.nats, *(found.nats or 0.0 for found in firing)])
    states: list[tuple[RuleState, object]] = [
        ("failed", view.error),
        ("firing", firing),
        ("blind", view.missing),
        ("learning", view.progress < 1),
    ]
    view.state = next((name for name, applies in states if applies), "watching")
    return view


def _sentinel_progress(judge: AgentJudge, rule: Rule) -> float:
    guard = next(guard for guard in judge.plan.guards if guard.rule is rule)
    if guard.sentinel is model_change.DETECTOR or guard.sentinel is silence.DETECTOR:
        return float(run_sentinels.memory_of(judge.state, guard).progress())
    return 1.0
