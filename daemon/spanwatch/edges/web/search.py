"""Match the words of a search box."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain

from spanwatch.pipeline.alerts.fleet import FleetIncident
from spanwatch.pipeline.alerts.model import Alert


def matches(search: str, texts: Iterable[str]) -> bool:
    """Whether each word occurs somewhere, in any order and any case."""
    if not (wanted := search.casefold().split()):
        return True
    text = " ".join(texts).casefold()
    return all(word in text for word in wanted)


def find_alerts(search: str, alerts: Iterable[Alert], incidents: Iterable[FleetIncident]) -> list[Alert]:
    """The id of a fleet incident finds its alerts."""
    incident_of = {member.alert_id: incident.id for incident in incidents for member in incident.members}
    return [alert for alert in alerts if matches(search, chain([incident_of.get(alert.id, "")], _texts_of(alert)))]


def _texts_of(alert: Alert) -> Iterable[str]:
    yield from (alert.id, str(alert.agent), alert.severity, alert.headline, alert.summary)
    yield "firing" if alert.resolved_at is None else f"resolved {alert.resolution}"
    yield from (alert.rule, *alert.detectors, *alert.task_types, *alert.trace_ids, *alert.labels.values())
    yield from (alert.dependency or "", *alert.segment.values(), "muted" * alert.muted)
    yield from ("acknowledged" * alert.acknowledged, "false alarm" * alert.is_false_alarm)
    for action in alert.actions:
        yield from (action.by, action.comment)
    for evidence in alert.evidence:
        yield from (evidence.rule, evidence.text, evidence.subject or "", *evidence.quotes)
