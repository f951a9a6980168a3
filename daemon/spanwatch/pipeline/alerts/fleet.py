"""A fleet incident: the alerts of several agents or tenants that have one cause."""

from __future__ import annotations

from typing import Any, Self

from msgspec import Struct

from spanwatch.formatting import rfc3339
from spanwatch.pipeline.alerts.model import SEVERITY_RANK, Alert
from spanwatch.rules.base import Severity
from spanwatch_detectors.facts import AgentKey

SAME_FAULT_SECONDS = 900.0
"""Two alerts of one detector began together if neither's onset is more than this long after the other fired."""
OTHER_FAULT_SECONDS = 300.0
"""The same, for alerts of different detectors."""
OTHER_ENVIRONMENT_SECONDS = 60.0
"""The same, across environments. A bad deploy that moves on from staging to production must page again."""
MAX_MEMBERS = 5000
_MAX_HEADLINE = 300


class Member(Struct, frozen=True, kw_only=True):
    """One alert of a fleet incident, as it was when it fired."""

    alert_id: str
    agent: AgentKey
    split: str
    severity: Severity
    detector: str
    headline: str
    since: float
    fired_at: float
    resolved_at: float | None = None
    dependency: str | None = None
    symptoms: tuple[tuple[str, str], ...] = ()
    """Each detector that fired, with the tool or model that it names. The likeliest cause comes first."""

    @classmethod
    def of(cls, alert: Alert) -> Self:
        return cls(
            alert_id=alert.id,
            agent=alert.agent,
            split=alert.labels.get("split", ""),
            severity=alert.severity,
            detector=alert.detector,
            headline=alert.headline[:_MAX_HEADLINE],
            since=alert.since,
            fired_at=alert.fired_at,
            dependency=alert.dependency or alert.labels.get("dependency"),
            symptoms=tuple(dict.fromkeys((item.detector, item.subject or "") for item in alert.evidence))
            or ((alert.detector, ""),),
        )

    def shares_cause(self, other: Member) -> bool:
        """Without a dependency to go by, only the tenants of one agent are grouped, and only for the same symptom."""
        if self.dependency and other.dependency:
            return self.dependency == other.dependency
        is_sibling = self.agent == other.agent and self.split != other.split
        return is_sibling and (self.symptoms[0] in other.symptoms or other.symptoms[0] in self.symptoms)

    def began_with(self, other: Member) -> bool:
        margin = SAME_FAULT_SECONDS if self.detector == other.detector else OTHER_FAULT_SECONDS
        if self.agent.environment != other.agent.environment:
            margin = OTHER_ENVIRONMENT_SECONDS
        return other.since <= self.fired_at + margin and self.since <= other.fired_at + margin

    @property
    def name(self) -> str:
        return f"{self.agent} [{self.split}]" if self.split else str(self.agent)


class FleetIncident(Struct, kw_only=True):
    """Alerts that share a cause and began together."""

    id: str
    members: list[Member]
    drill: str | None = None

    def admits(self, new: Member, drill: str | None) -> bool:
        """Whether this incident explains an alert. In doubt it does not, so that the alert pages by itself."""
        if not any(old.shares_cause(new) and old.began_with(new) for old in self.members):
            return False
        is_note = self.members[0].severity == "info"
        if (drill, new.severity == "info") != (self.drill, is_note) or len(self.members) >= MAX_MEMBERS:
            return False
        if new.dependency and self.dependency not in (None, new.dependency):
            return False
        # In a backlog, a member can arrive after the others have resolved although they overlapped in event time.
        if (ended := self.resolved_at) is not None and new.since >= ended:
            return False
        own = [old for old in self.members if old.agent == new.agent and old.split == new.split]
        # The judge kept a later fault apart from its agent's firing alert, so that fault has another cause.
        is_later_fault = any(old.resolved_at is None and new.since > old.fired_at for old in own)
        return len(own) < len(self.members) and not is_later_fault

    @property
    def dependency(self) -> str | None:
        return next((member.dependency for member in self.members if member.dependency), None)

    @property
    def cause(self) -> str:
        """The dependency, or else the symptom that the tenants share."""
        detector, subject = self.members[0].symptoms[0]
        return self.dependency or (f"{detector} ({subject})" if subject else detector)

    @property
    def severity(self) -> Severity:
        return max((member.severity for member in self.members), key=SEVERITY_RANK.__getitem__)

    @property
    def since(self) -> float:
        return min(member.since for member in self.members)

    @property
    def fired_at(self) -> float:
        return min(member.fired_at for member in self.members)

    @property
    def resolved_at(self) -> float | None:
        if any(member.resolved_at is None for member in reversed(self.members)):
            return None
        return max(member.resolved_at or 0.0 for member in self.members)

    @property
    def title(self) -> str:
        agents = {member.agent for member in self.members}
        who = str(self.members[0].agent) if len(agents) == 1 else f"{len(agents)} agents"
        if splits := {(member.agent, member.split) for member in self.members if member.split}:
            who += f" in {len(splits)} {'split' if len(splits) == 1 else 'splits'}"
        return f"{self.cause} affects {who}"


def fleet_incident_as_json(incident: FleetIncident) -> dict[str, Any]:
    members = [
        {
            "alert_id": member.alert_id,
            "agent": member.agent.name,
            "environment": member.agent.environment or None,
            "service_namespace": member.agent.namespace or None,
            "split": member.split or None,
            "headline": member.headline,
        }
        | _state(member)
        for member in incident.members
    ]
    names = {"id": incident.id, "dependency": incident.dependency, "title": incident.title, "drill": incident.drill}
    return names | _state(incident) | {"members": members}


def _state(item: FleetIncident | Member) -> dict[str, Any]:
    return {
        "status": "firing" if item.resolved_at is None else "resolved",
        "severity": item.severity,
        "since": rfc3339(item.since),
        "fired_at": rfc3339(item.fired_at),
        "resolved_at": None if item.resolved_at is None else rfc3339(item.resolved_at),
    }
