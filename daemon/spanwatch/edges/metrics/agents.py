"""The gauges of one agent: its baselines, rules, models and alerts."""

from __future__ import annotations

from collections.abc import Container

from spanwatch.edges.metrics import catalogue
from spanwatch.edges.metrics.exposition import Scrape
from spanwatch.edges.metrics.totals import agent_labels
from spanwatch.pipeline.alerts.model import Alert
from spanwatch.pipeline.judging.views import AgentView

MAX_MODELS = 20
MAX_CHANGES = 20
_MODEL_IN_USE_SECONDS = 86400
_MAX_CAUSE = 150


def export_agent(view: AgentView, task_types: Container[str], scrape: Scrape) -> None:
    agent = agent_labels(view.agent)
    if view.last_run_at is not None:
        scrape.set(catalogue.LAST_RUN, agent, view.last_run_at)
    baselines, currents = scrape.samples(catalogue.SIGNAL_BASELINE), scrape.samples(catalogue.SIGNAL_CURRENT)
    for task_type in view.task_types:
        if task_type.name in task_types:
            scrape.set(catalogue.BASELINE_RUNS, task := (*agent, task_type.name), task_type.baseline_runs)
            for signal, detector, baseline, current in task_type.means:
                labels = (*task, signal, detector)
                baselines[labels] = baseline
                if current is not None:
                    currents[labels] = current
    _export_rules(view, agent, scrape)
    for model in sorted(view.models, key=lambda model: model.last_seen)[-MAX_MODELS:]:
        if model.last_seen >= (view.last_run_at or 0) - _MODEL_IN_USE_SECONDS:
            scrape.set(catalogue.MODEL, (*agent, model.requested or "", model.resolved or ""), 1)
    for change in sorted(view.changes, key=lambda change: change.at)[-MAX_CHANGES:]:
        scrape.set(catalogue.CHANGE, (*agent, change.kind, change.old or "", change.new), change.at)


def _export_rules(view: AgentView, agent: tuple[str, ...], scrape: Scrape) -> None:
    states, warmups = scrape.samples(catalogue.RULE_STATE), scrape.samples(catalogue.RULE_WARMUP)
    findings, false_alarms = scrape.samples(catalogue.FINDINGS), scrape.samples(catalogue.FALSE_ALARMS)
    evidence, thresholds = scrape.samples(catalogue.RULE_EVIDENCE), scrape.samples(catalogue.RULE_THRESHOLD)
    for rule in view.rules:
        labels = (*agent, rule.rule, rule.detector)
        states[*labels, rule.state] = 1
        warmups[labels], findings[labels], false_alarms[labels] = rule.progress, rule.findings, rule.false_alarms
        if rule.threshold is not None:
            evidence[labels], thresholds[labels] = rule.nats, rule.threshold
        if rule.state == "blind":
            scrape.set(catalogue.BLIND, (*labels, str(rule.missing or ""), ",".join(sorted(view.dialects))), 1)


def export_alert(alert: Alert, is_muted: bool, url: str | None, scrape: Scrape) -> None:
    if alert.shadow:
        return
    agent, lead = agent_labels(alert.agent), alert.lead
    detector, subject = (lead.detector, lead.subject) if lead else (alert.detector, None)
    cause = ": ".join(filter(None, [detector, alert.dependency or subject]))[:_MAX_CAUSE]
    state = "muted" if is_muted else "acknowledged" if alert.acknowledged else "firing"
    scrape.set(catalogue.ALERT_INFO, (*agent, alert.rule, alert.detector, alert.severity, cause, state, url or ""), 1)
    # Prometheus pages from this series for those who pull their alerts, so a mute must hold here too.
    if not is_muted:
        extra = dict(alert.labels)
        # Prometheus sets `alertname` itself on the alerts that a rule makes, so here it goes by another name.
        name = extra.pop("alertname", alert.rule)
        labels = (*agent, alert.rule, alert.detector, extra.pop("severity", alert.severity), name)
        scrape.set_with(catalogue.ALERT_FIRING, labels, extra, 1)
