"""The public JSON form of agents, rules and runs. docs/api.md describes every field."""

from __future__ import annotations

from typing import Any

from spanwatch.edges.web.access import host_name
from spanwatch.edges.web.states import agent_state, rule_state
from spanwatch.formatting import rfc3339
from spanwatch.pipeline.alerts.model import Alert, alert_as_json, change_as_json
from spanwatch.pipeline.alerts.suggestion import suggest_change
from spanwatch.pipeline.extract.unread import Arrivals
from spanwatch.pipeline.judging.views import AgentView, Level, ModelView, RuleView, TaskTypeView
from spanwatch.rules.model import Maintenance, Rule, RuleSet
from spanwatch_detectors.facts import AgentKey, RunFacts, ToolCall

Json = dict[str, Any]


def key_as_json(key: AgentKey) -> Json:
    return {"agent": key.name, "environment": key.environment or None, "service_namespace": key.namespace or None}


def alert_detail_as_json(alert: Alert, rules: RuleSet, is_false_alarm: bool = False) -> Json:
    """`is_false_alarm` is for an alert that does not yet show that it was marked."""
    change = suggest_change(alert, rules) if is_false_alarm or alert.is_false_alarm else None
    return alert_as_json(alert) | {"suggestion": change and {"text": change.text, "yaml": change.yaml, "proven": False}}


def arrivals_as_json(arrivals: Arrivals, host_header: str) -> Json:
    return {"otlp_url": arrivals.otlp_url(host_name(host_header)), "spans": arrivals.spans, "notices": arrivals.notices}


def maintenance_as_json(window: Maintenance, now: float) -> Json:
    return {
        "match": window.match.model_dump(),
        "from": rfc3339(window.from_),
        "until": rfc3339(window.until),
        "comment": window.comment,
        "active": window.from_ <= now,
    }


def agent_as_json(view: AgentView) -> Json:
    return key_as_json(view.agent) | {
        "state": agent_state(view),
        "last_run_at": _time(view.last_run_at),
        "runs": sum(task_type.totals.runs for task_type in view.task_types),
        "task_type_count": len(view.task_types),
        "dialects": view.dialects,
        "models": [_model(model) for model in view.models],
        "not_measured": view.not_measured,
        "firing": [alert.id for alert in view.firing],
    }


def agent_detail_as_json(view: AgentView, task_types: list[TaskTypeView]) -> Json:
    return agent_as_json(view) | {
        "task_types": [_task_type(task_type) for task_type in task_types],
        "rules": [{"rule": rule.rule, "detector": rule.detector} | _rule_status(rule) for rule in view.rules],
        "changes": [change_as_json(change) for change in view.changes],
        "findings": [{"detector": each.detector, "text": each.text, "run": _run(each.run)} for each in view.findings],
        "examples": [_run(run) for run in view.examples],
    }


def rule_as_json(rule: Rule, agents: list[tuple[AgentView, RuleView]]) -> Json:
    return {
        "rule": rule.name,
        "detector": rule.detector,
        "severity": rule.severity,
        "mode": rule.mode,
        "state": rule_state((seen.state for _, seen in agents), rule.enabled),
        "evaluated_at": _time(max((seen.evaluated_at for _, seen in agents if seen.evaluated_at), default=None)),
        "false_alarms": sum(seen.false_alarms for _, seen in agents),
        "agents": [key_as_json(view.agent) | _rule_status(seen) for view, seen in agents],
    }


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else rfc3339(seconds)


def _rule_status(rule: RuleView) -> Json:
    return {
        "state": rule.state,
        "progress": rule.progress,
        "missing": rule.missing,
        "cure": rule.cure,
        "error": rule.error,
        "evaluated_at": _time(rule.evaluated_at),
        "nats": rule.nats,
        "threshold": rule.threshold,
        "findings": rule.findings,
        "false_alarms": rule.false_alarms,
    }


def _model(model: ModelView) -> Json:
    return {
        "requested": model.requested,
        "resolved": model.resolved,
        "first_seen": rfc3339(model.first_seen),
        "last_seen": rfc3339(model.last_seen),
    }


def _task_type(view: TaskTypeView) -> Json:
    return {
        "task_type": view.name,
        "runs": view.totals.runs,
        "baseline_runs": view.baseline_runs,
        "last_run_at": rfc3339(view.last_run_at),
        "signals": [_signal(level) for level in view.levels],
        "topics": [{"tools": topic.tools, "runs": topic.runs} for topic in view.topics],
    }


def _signal(level: Level) -> Json:
    return {
        "signal": level.signal,
        "detector": level.detector,
        "unit": level.unit,
        "baseline": level.baseline,
        "low": level.low,
        "high": level.high,
        "current": level.current,
        "points": [{"at": rfc3339(at), "value": value} for at, value in level.points],
    }


def _run(run: RunFacts) -> Json:
    answer = run.answer
    return {
        "trace_id": run.trace_id,
        "task_type": run.task_type,
        "started_at": rfc3339(run.started),
        "ended_at": rfc3339(run.ended),
        "complete": run.complete,
        "failed": run.failed,
        "error_excerpt": run.error_excerpt,
        "cost": run.cost,
        "answer_readable": run.answer_readable,
        "input_tokens": run.input_tokens,
        "output_tokens": run.output_tokens,
        "resolved_models": sorted({use.resolved for use in run.models if use.resolved}),
        "steps": [_step(call) for call in run.calls],
        "answer": answer.excerpt if answer else None,
        "flagged": [{"kind": said.kind, "sentence": said.sentence} for said in answer.admissions] if answer else [],
    }


def _step(call: ToolCall) -> Json:
    return {
        "tool": call.tool,
        "scope": call.scope,
        "sub_agent": call.sub_agent,
        "seconds": call.seconds,
        "retry": call.retry,
        "error": call.error,
        "hidden": call.hidden,
        "empty": call.empty,
        "dependency": call.dependency,
        "error_excerpt": call.error_excerpt,
    }
