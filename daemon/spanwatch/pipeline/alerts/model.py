"""An alert and its transitions, as notifiers, the API and `replay` see them. Stored, so new fields need defaults."""

from __future__ import annotations

from typing import Any, Literal

import msgspec
from msgspec import Struct

from spanwatch.formatting import rfc3339
from spanwatch.rules.base import Severity
from spanwatch_detectors.facts import AgentKey

Status = Literal["firing", "updated", "resolved"]
Resolution = Literal["recovered", "accepted", "reset", "escalated", "expired", "rule_removed"]
ChangeKind = Literal["model", "requested_model", "prompt", "tools", "version"]

SEVERITY_RANK: dict[Severity, int] = {"info": 0, "warning": 1, "critical": 2}


class Evidence(Struct, frozen=True, kw_only=True):
    """What one rule saw. `text`, `subject` and `quotes` hold agent text and are untrusted."""

    rule: str
    detector: str
    text: str
    since: float
    statement: str = ""
    """The text without when, where and why."""
    subject: str | None = None
    """The tool, model or sub-agent concerned."""
    baseline: float | None = None
    current: float | None = None
    unit: str = ""
    nats: float | None = None
    threshold: float | None = None
    runs: int = 0
    task_types: tuple[str, ...] = ()
    trace_ids: tuple[str, ...] = ()
    quotes: tuple[str, ...] = ()
    recovered: bool = False


class Change(Struct, frozen=True, kw_only=True):
    """Something that was deployed or swapped."""

    kind: ChangeKind
    at: float
    old: str | None
    new: str
    text: str


class Alert(Struct, frozen=True, kw_only=True):
    """What people are told of one incident."""

    id: str
    """The same whenever the same spans are judged again, so a repeated delivery is recognised."""
    rule: str
    detector: str
    detectors: tuple[str, ...]
    severity: Severity
    agent: AgentKey
    labels: dict[str, str]
    """Fixed when the alert first fires; no two firing alerts share them. Includes `alertname` and `severity`."""
    task_types: tuple[str, ...]
    headline: str
    """The likeliest cause in one sentence."""
    summary: str
    """The headline, then what else moved and what changed just before."""
    trace_ids: tuple[str, ...]
    since: float
    fired_at: float
    resolved_at: float | None = None
    resolution: Resolution | None = None
    evidence: tuple[Evidence, ...] = ()
    changes: tuple[Change, ...] = ()
    runbook: str | None = None
    """The rule's own link. Without one, notifiers link to the detector's entry in the runbook."""
    advice: str | None = None
    shadow: bool = False
    """Recorded, never sent."""
    drill: str | None = None


class AlertEvent(Struct, frozen=True):
    """An alert that has fired, changed or resolved."""

    status: Status
    at: float
    """Event time."""
    alert: Alert


def alert_as_json(alert: Alert) -> dict[str, Any]:
    """The public JSON form, shared by `replay`, the API, the webhook and the Kafka topic."""
    fields: dict[str, Any] = msgspec.to_builtins(alert)
    fields |= {
        "status": "firing" if alert.resolved_at is None else "resolved",
        "agent": alert.agent.name,
        "environment": alert.agent.environment or None,
        "service_namespace": alert.agent.namespace or None,
        "since": rfc3339(alert.since),
        "fired_at": rfc3339(alert.fired_at),
        "resolved_at": None if alert.resolved_at is None else rfc3339(alert.resolved_at),
    }
    for evidence in fields["evidence"]:
        evidence["since"] = rfc3339(evidence["since"])
    for change in fields["changes"]:
        change["at"] = rfc3339(change["at"])
    return fields


def event_as_json(event: AlertEvent) -> dict[str, Any]:
    return alert_as_json(event.alert) | {"status": event.status, "at": rfc3339(event.at)}
