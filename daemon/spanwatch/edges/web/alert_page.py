"""Choose what the page of one alert shows."""

from __future__ import annotations

import glob
from collections.abc import Iterator
from operator import itemgetter

from spanwatch.edges.web.page_models import Content, is_flat
from spanwatch.edges.web.steps import compare
from spanwatch.pipeline.alerts.model import Alert, Evidence
from spanwatch.pipeline.alerts.mutes import muted_rule
from spanwatch.pipeline.alerts.suggestion import suggest_change
from spanwatch.pipeline.judging.illustrations import unpacked
from spanwatch.pipeline.judging.views import AgentView, AlertDetail, AlertPlot, RunPair
from spanwatch.rules.model import RuleSet
from spanwatch_detectors.registry import detectors, properties_of

_EXAMPLES = 5
_PLOTS = 6


def content(alert: Alert, view: AgentView | None, rules: RuleSet | None = None) -> Content:
    """`view` is None once the agent has been evicted."""
    detail = (view and view.alert_details.get(alert.id)) or AlertDetail()
    if view and alert.id in view.past_plots:
        detail = AlertDetail(plots=unpacked(view.past_plots[alert.id]))
    cited = dict.fromkeys([*alert.trace_ids, *(trace for evidence in alert.evidence for trace in evidence.trace_ids)])
    kept = {run.trace_id: run for run in [*(each.run for each in view.findings), *view.examples]} if view else {}
    pairs = detail.runs or [RunPair(bad=kept[trace], healthy=None) for trace in cited if trace in kept]
    shown = {pair.bad.trace_id for pair in pairs[:_EXAMPLES]}
    is_present = alert.resolved_at is None and alert.drill is None
    plots = detail.plots or (list(_present_plots(alert, view)) if view and is_present else [])
    detector = (rules.detectors if rules else detectors()).get(alert.lead_detector)
    return {
        "alert": alert,
        "view": view,
        "reports_change": detector is not None and properties_of(detector).marks_change,
        "moved": [(plot, _evidence_of(plot, alert)) for plot in _fairly_chosen(plots)],
        "answers": [evidence.answers for evidence in alert.evidence if evidence.answers],
        "runs": [compare(pair.bad, pair.healthy) for pair in pairs[:_EXAMPLES]],
        "other_traces": [trace for trace in cited if trace not in shown][:_EXAMPLES],
        "false_alarms": sum(rule.false_alarms for rule in view.rules if rule.rule == alert.rule) if view else 0,
        "suggestion": suggest_change(alert, rules) if rules and alert.is_false_alarm else None,
        # A mute takes patterns, and an agent may call itself "*".
        "mute_rule": muted_rule(alert),
        "mute_fields": {"agent": glob.escape(alert.agent.name), "environment": glob.escape(alert.agent.environment)},
    }


def _evidence_of(plot: AlertPlot, alert: Alert) -> Evidence | None:
    own = [evidence for evidence in alert.evidence if evidence.rule == plot.rule]
    return max(own, key=lambda e: (e.signal == plot.level.signal, plot.task_type in e.task_types), default=None)


def _fairly_chosen(plots: list[AlertPlot]) -> list[AlertPlot]:
    """The first two plots of each rule come before any third."""
    rules = [plot.rule for plot in plots]
    ranked = [(max(1, rules[:place].count(plot.rule)), plot) for place, plot in enumerate(plots)]
    return [plot for _, plot in sorted(ranked, key=itemgetter(0))[:_PLOTS]]


def _present_plots(alert: Alert, view: AgentView) -> Iterator[AlertPlot]:
    """The agent's recent runs, for a firing alert that keeps no plot of its own."""
    levels = {known.name: known.levels for known in view.task_types}
    for evidence in alert.evidence:
        for name in evidence.task_types or alert.task_types:
            # A detector's firing signal is listed before its main one.
            level = next((level for level in levels.get(name, ()) if level.detector == evidence.detector), None)
            if level and level.points and not is_flat(level):
                yield AlertPlot(rule=evidence.rule, task_type=name, level=level)
