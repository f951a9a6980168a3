"""An alert and its transitions, as notifiers, the API and `replay` see them. Stored, so new fields need defaults."""

from __future__ import annotations

from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct, field
from msgspec.structs import force_setattr

from spanwatch.formatting import rfc3339
from spanwatch.rules.base import Severity
from spanwatch_detectors.facts import AgentKey

Status = Literal["firing", "updated", "resolved"]
Resolution = Literal["recovered", "accepted", "reset", "escalated", "expired", "rule_removed"]
_ReleasedKind = Literal["model", "requested_model", "prompt", "tools", "version"]
ChangeKind = Literal[_ReleasedKind, "reading"]
ActionKind = Literal["acknowledge", "accept", "false_alarm"]

SEVERITY_RANK: dict[Severity, int] = {"info": 0, "warning": 1, "critical": 2}


class AnswerPair(Struct, frozen=True, kw_only=True):
    """Excerpts of two answers of one task type, from before a shift and from during it."""

    task_type: str
    earlier: str
    recent: str
    earlier_trace_id: str
    recent_trace_id: str


class Evidence(Struct, frozen=True, kw_only=True):
    """What one rule sees. `text`, `subject`, `quotes` and `answers` hold agent text and are untrusted."""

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
    """The figure now. Once the evidence has recovered, it is the figure at its worst."""
    unit: str = ""
    nats: float | None = None
    threshold: float | None = None
    runs: int = 0
    task_types: tuple[str, ...] = ()
    trace_ids: tuple[str, ...] = ()
    quotes: tuple[str, ...] = ()
    recovered: bool = False
    resolution: Resolution | None = None
    """How it ended. Only `recovered` means that the runs are back to normal."""
    signal: str | None = None
    at_firing: float | None = None
    """The figure when the rule fired."""
    measured_at: float | None = None
    """When `current` was measured."""
    largest_change: float | None = None
    """The largest change so far, as `min_change` measures it. None where the baseline is zero."""
    dependency: str | None = None
    answers: AnswerPair | None = None
    idle_seconds: float | None = None
    """For a rule that fired while no run came, how long the pause had lasted by then."""

    @property
    def is_over(self) -> bool:
        return self.recovered or self.resolution is not None


class Change(Struct, frozen=True, kw_only=True):
    """Something that was deployed or swapped."""

    kind: ChangeKind | Literal[""] = field(default="", name="what")
    at: float
    old: str | None
    new: str
    text: str
    released_kind: _ReleasedKind = field(default="version", name="kind")
    """What release 0.1.0 reads as the kind. It refuses a whole snapshot for one that it does not know."""

    def __post_init__(self) -> None:
        if not self.kind:
            force_setattr(self, "kind", self.released_kind)
        elif self.kind in get_args(_ReleasedKind):
            force_setattr(self, "released_kind", self.kind)


class Action(Struct, frozen=True, kw_only=True):
    """Something that a person did about an alert. `by` and `comment` are untrusted."""

    kind: ActionKind
    by: str
    at: float
    comment: str = ""


class Alert(Struct, frozen=True, kw_only=True):
    """What people are told of one incident."""

    id: str
    """The same whenever the same spans are judged again, so a repeated delivery is recognised."""
    rule: str
    detector: str
    """The rule and detector that fired first, as in the labels. The text follows `lead`."""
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
    """The leading rule's own link. Without one, notifiers link to the entry of `lead_detector` in the runbook."""
    advice: str | None = None
    shadow: bool = False
    """Recorded, never sent."""
    drill: str | None = None
    dependency: str | None = None
    """The host, MCP server, model or tool that is blamed now. The label of this name is the one blamed at firing."""
    segment: dict[str, str] = field(default_factory=dict)
    """The attribute and value of the runs that it is confined to."""
    acknowledged: bool = False
    muted: bool = False
    """Set where alerts are sent and served, as the judge knows no mutes."""
    actions: tuple[Action, ...] = ()

    @property
    def lead(self) -> Evidence | None:
        """The likeliest cause now, which the headline, advice and runbook are about."""
        return self.evidence[0] if self.evidence else None

    @property
    def is_false_alarm(self) -> bool:
        return any(action.kind == "false_alarm" for action in self.actions)

    @property
    def lead_detector(self) -> str:
        return self.lead.detector if self.lead else self.detector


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
        evidence["measured_at"] = evidence["measured_at"] and rfc3339(evidence["measured_at"])
    for action in fields["actions"]:
        action["at"] = rfc3339(action["at"])
    return fields | {"changes": [change_as_json(change) for change in alert.changes]}


def change_as_json(change: Change) -> dict[str, Any]:
    return {"kind": change.kind, "at": rfc3339(change.at), "old": change.old, "new": change.new, "text": change.text}


def event_as_json(event: AlertEvent) -> dict[str, Any]:
    return alert_as_json(event.alert) | {"status": event.status, "at": rfc3339(event.at)}
