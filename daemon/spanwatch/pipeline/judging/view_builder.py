"""Build the views of an agent's state."""

from __future__ import annotations

from collections.abc import Callable

from spanwatch.pipeline.alerts.condition import Condition
from spanwatch.pipeline.judging import coverage, history, run_sentinels, time_limits
from spanwatch.pipeline.judging.agent import AgentJudge
from spanwatch.pipeline.judging.illustrations import as_level, as_means
from spanwatch.pipeline.judging.plan import PLAIN, RUNS, VERDICTS
from spanwatch.pipeline.judging.run_detectors import unit_error_key
from spanwatch.pipeline.judging.state import AgentState, Stream
from spanwatch.pipeline.judging.views import AgentView, Level, Means, RuleView, TaskTypeView, TopicView
from spanwatch_detectors.stats import Monitor

_RECENT_EXAMPLES = 20


def agent_view(judge: AgentJudge, has_levels: Callable[[str], bool], detailed: bool) -> AgentView:
    state, learned = judge.state, judge.state.learned
    main = learned.monitors.get(Stream(baseline_version=learned.rollouts.incumbent))
    firing = {each.evidence.detector for each in state.incidents.conditions()}
    blind = [
        name for name in judge.plan.detectors.of_runs if name not in firing and coverage.gap_of(state, judge.plan, name)
    ]
    plotted = _plotted(state, blind)
    tasks, topics = [], _topics(main) if main and detailed else {}
    for name, record in state.tasks.items():
        levels: list[Level] = []
        means: list[Means] = []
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
    view = AgentView(
        agent=state.agent,
        last_run_at=state.last_run_at,
        dialects=list(learned.dialects),
        task_types=tasks,
        rules=_rule_views(judge),
        models=list(learned.models),
        changes=list(learned.changes),
        firing=[incident.alert for incident in state.incidents.open],
        not_measured=[judge.plan.detectors.of_runs[name].signals[0].name for name in blind],
    )
    if detailed:
        cited = [run for runs in reversed(state.examples.cited.values()) for run in runs]
        view.findings = state.examples.findings[::-1]
        view.alert_details, view.past_plots = dict(state.examples.details), dict(state.examples.past_plots)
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


def _rule_views(judge: AgentJudge) -> list[RuleView]:
    state, plan = judge.state, judge.plan
    views = {
        name: RuleView(rule=name, detector=rule.detector, state="watching", shadow=rule.mode == "shadow")
        for name, rule in plan.rules.items()
    }
    for name, gap in coverage.gaps(state, plan).items():
        views[name].missing, views[name].cure = gap
    with_signals = plan.detectors.of_runs.keys() | plan.detectors.of_outcomes.keys()
    tested = {name: view for name, view in views.items() if view.detector in with_signals}
    _add_test_status(judge, tested)
    for bound in plan.sentinel_rules:
        if (name := bound.rule.name) not in tested:
            views[name].evaluated_at = state.last_run_at if name in state.last_run_uptime else None
            views[name].progress = run_sentinels.progress(state, bound)
    conditions = state.incidents.conditions()
    for view in views.values():
        _add_state(view, state, conditions)
    return list(views.values())


def _add_test_status(judge: AgentJudge, tested: dict[str, RuleView]) -> None:
    """Fill in the warm-up and evidence of the rules with signals, each from whichever of its streams is furthest on."""
    state, plan = judge.state, judge.plan
    for view in tested.values():
        view.progress = 0.0
    for timed, _, limit in time_limits.limits(judge):
        view = tested[timed.rule.name]
        view.progress = max(view.progress, limit.window.progress(state.event_at or 0.0, timed.limits))
        view.evaluated_at = max(view.evaluated_at or 0.0, limit.window.latest)
    for stream, monitor in state.learned.monitors.items():
        groups = plan.run_groups if stream.channel == RUNS else plan.outcome_groups
        threshold, last_run_at = monitor.threshold, monitor.last_run_at or 0.0
        for group in groups.get(stream.baseline_key, ()):
            evidence = monitor.evidence(group)
            for detector, grouped in group.rules.items():
                view = tested[grouped.name]
                view.progress = max(view.progress, monitor.progress(group, detector))
                view.nats = max(view.nats, evidence[detector])
                view.threshold = None if plan.rules[view.rule].threshold else threshold
                view.evaluated_at = max(view.evaluated_at or 0.0, last_run_at) or None


def _add_state(view: RuleView, state: AgentState, conditions: list[Condition]) -> None:
    if state.failures:
        view.error = state.failures.get(view.detector) or state.failures.get(unit_error_key(view.detector))
    view.findings = state.examples.finding_counts.get(view.detector, 0)
    view.false_alarms = state.false_alarms.get(view.rule, 0)
    is_firing = False
    for each in conditions:
        # The `info` alert of a blind rule says that it is blind, which is no finding.
        if each.evidence.rule == view.rule and not (view.missing and each.severity == "info" and not each.is_shift):
            view.nats, is_firing = max(view.nats, each.evidence.nats or 0.0), True
    if is_firing and view.detector not in state.failures:
        view.state = "firing"
    elif view.error:
        view.state = "failed"
    elif view.missing:
        view.state = "blind"
    elif view.progress < 1:
        view.state = "learning"
