"""Build the views of an agent's state."""

from __future__ import annotations

from collections.abc import Callable
from itertools import product

from spanwatch.pipeline.judging import coverage, history, run_sentinels, time_limits
from spanwatch.pipeline.judging.agent import AgentJudge
from spanwatch.pipeline.judging.illustrations import as_level, as_means
from spanwatch.pipeline.judging.plan import PLAIN, RUNS, VERDICTS
from spanwatch.pipeline.judging.run_detectors import unit_error_key
from spanwatch.pipeline.judging.state import AgentState, Stream
from spanwatch.pipeline.judging.views import AgentView, Level, Means, RuleState, RuleView, TaskTypeView, TopicView
from spanwatch.rules.model import Rule
from spanwatch_detectors.needs import Gap
from spanwatch_detectors.stats import Monitor

_RECENT_EXAMPLES = 20

_EvidenceCache = dict[tuple[Stream, str], dict[str, float]]
"""Each detector's nats by stream and rule group, so that they are worked out once for all rules of a group."""


def agent_view(judge: AgentJudge, has_levels: Callable[[str], bool], detailed: bool) -> AgentView:
    state, learned = judge.state, judge.state.learned
    main = learned.monitors.get(Stream(baseline_version=learned.rollouts.incumbent))
    gaps = coverage.gaps(state, judge.plan)
    firing = {each.evidence.detector for each in state.incidents.conditions()}
    blind = [
        name for name in judge.plan.detectors.of_runs if name not in firing and coverage.gap_of(state, judge.plan, name)
    ]
    plotted = _plotted(state, blind)
    tasks, topics = [], _topics(main) if main and detailed else {}
    for name, record in state.tasks.items():
        levels, means = list[Level](), list[Means]()
        for channel, monitor, signals in plotted if has_levels(name) else ():
            if detailed:
                levels += [as_level(channel, level) for level in monitor.levels(name, signals)]
            else:
                means += as_means(channel, monitor, name, signals)
        runs = round(main.baseline_runs(name)) if main else 0
        tasks.append(
            TaskTypeView(
                name=name,
                totals=record.totals,
                baseline_runs=runs,
                last_run_at=record.last_run_at,
                levels=levels,
                means=means,
                topics=topics.get(name, []),
            )
        )
    cache: _EvidenceCache = {}
    view = AgentView(
        agent=state.agent,
        last_run_at=state.last_run_at,
        dialects=list(learned.dialects),
        task_types=tasks,
        rules=[_rule_view(judge, rule, gaps.get(rule.name), cache) for rule in judge.plan.rules.values()],
        models=list(learned.models),
        changes=list(learned.changes),
        firing=[incident.alert for incident in state.incidents.open],
        not_measured=[judge.plan.detectors.of_runs[name].signals[0].name for name in blind],
    )
    if detailed:
        cited = [run for runs in reversed(state.examples.cited.values()) for run in runs]
        view.findings = state.examples.findings[::-1]
        view.alert_details = dict(state.examples.details)
        view.examples = history.distinct([*cited, *state.examples.recent[: -_RECENT_EXAMPLES - 1 : -1]])
    return view


def totals_view(judge: AgentJudge) -> AgentView:
    state = judge.state
    tasks = [
        TaskTypeView(name=name, totals=record.totals, baseline_runs=0, last_run_at=record.last_run_at, levels=[])
        for name, record in state.tasks.items()
    ]
    return AgentView(
        agent=state.agent,
        last_run_at=state.last_run_at,
        dialects=[],
        task_types=tasks,
        rules=[],
        models=[],
        changes=[],
        firing=[],
    )


def _topics(monitor: Monitor) -> dict[str, list[TopicView]]:
    found: dict[str, list[TopicView]] = {}
    for topic in sorted(monitor.topics(), key=lambda topic: -topic.runs):
        if topic.runs > 1:
            found.setdefault(topic.task_type, []).append(TopicView(tools=list(topic.usual_tools()), runs=topic.runs))
    return found


def _plotted(state: AgentState, blind: list[str]) -> list[tuple[str, Monitor, list[str]]]:
    """By channel, the signals to show: each detector's main one, after any other that is firing, unless blind."""
    learned, firing = state.learned, dict[str, list[str]]()
    for stream, monitor in learned.monitors.items():
        for shift in monitor.shifts:
            firing.setdefault(stream.channel, []).append(shift.signal)
    plotted = []
    for channel in dict.fromkeys((*firing, RUNS, VERDICTS)):
        if main := learned.monitors.get(Stream(PLAIN, "", learned.rollouts.incumbent, channel)):
            signals = dict.fromkeys((*firing.get(channel, ()), *main.layout.main_signals.values()))
            owners, index = main.layout.owners, main.layout.index
            plotted.append((channel, main, [name for name in signals if owners[index[name]] not in blind]))
    return plotted


def _rule_view(judge: AgentJudge, rule: Rule, gap: Gap | None, cache: _EvidenceCache) -> RuleView:
    state, plan = judge.state, judge.plan
    view = RuleView(rule=rule.name, detector=rule.detector, state="watching", shadow=rule.mode == "shadow")
    if rule.detector in plan.detectors.of_runs or rule.detector in plan.detectors.of_outcomes:
        _add_test_status(view, judge, rule, cache)
    else:
        view.evaluated_at = state.last_run_at if rule.name in state.last_run_uptime else None
        view.progress = run_sentinels.progress(state, next(each for each in plan.sentinel_rules if each.rule is rule))
    if gap:
        view.missing, view.cure = gap
    view.error = state.failures.get(rule.detector) or state.failures.get(unit_error_key(rule.detector))
    view.findings = state.examples.finding_counts.get(rule.detector, 0)
    view.false_alarms = state.false_alarms.get(rule.name, 0)
    own = [each for each in state.incidents.conditions() if each.evidence.rule == rule.name]
    # The `info` alert of a blind rule says that it is blind, which is no finding.
    firing = [each.evidence for each in own if not (gap and each.severity == "info" and not each.is_shift)]
    view.nats = max([view.nats, *(found.nats or 0.0 for found in firing)])
    states: list[tuple[RuleState, object]] = [
        ("firing", firing and rule.detector not in state.failures),
        ("failed", view.error),
        ("blind", view.missing),
        ("learning", view.progress < 1),
    ]
    view.state = next((name for name, applies in states if applies), "watching")
    return view


def _add_test_status(view: RuleView, judge: AgentJudge, rule: Rule, cache: _EvidenceCache) -> None:
    """Fill in the warm-up and evidence of a rule with signals, from whichever of its streams is furthest on."""
    plan = judge.plan
    is_outcome = rule.detector in plan.detectors.of_outcomes
    view.progress = 0.0
    for timed, _, limit in time_limits.limits(judge):
        if timed.rule.name == rule.name:
            view.progress = max(view.progress, limit.window.progress(judge.state.event_at or 0.0, timed.limits))
            view.evaluated_at = max(view.evaluated_at or 0.0, limit.window.latest)
    for (key, group), (stream, monitor) in product(plan.groups_of(rule), judge.state.learned.monitors.items()):
        if stream.baseline_key == key and (stream.channel != RUNS) == is_outcome:
            view.progress = max(view.progress, monitor.progress(group, rule.detector))
            if (stream, group.key) not in cache:
                cache[stream, group.key] = monitor.evidence(group)
            view.nats = max(view.nats, cache[stream, group.key][rule.detector])
            view.threshold = None if rule.threshold else monitor.threshold
            view.evaluated_at = max(view.evaluated_at or 0.0, monitor.last_run_at or 0.0) or None
