"""Match the words of a search box."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from spanwatch.pipeline.alerts.fleet import FleetIncident
from spanwatch.pipeline.alerts.model import Alert

_SHORTEST_ID = 4
"""A shorter word, such as a status code, would start some id by chance."""


def matches(search: str, texts: Iterable[str], ids: Collection[str] = ()) -> bool:
    """Whether each word occurs in a text or starts an id, in any order and any case."""
    if not (wanted := search.casefold().split()):
        return True
    text = " ".join(texts).casefold()
    return all(word in text or _starts_an_id(word, ids) for word in wanted)


def _starts_an_id(word: str, ids: Iterable[str]) -> bool:
    return any(each.casefold()[: max(len(word), _SHORTEST_ID)] == word for each in ids)


def find_alerts(search: str, alerts: Iterable[Alert], incidents: Iterable[FleetIncident]) -> list[Alert]:
    """The id of a fleet incident finds its alerts."""
    incident_of = {member.alert_id: incident.id for incident in incidents for member in incident.members}
    return [
        alert
        for alert in alerts
        if matches(search, _texts_of(alert), (alert.id, incident_of.get(alert.id, ""), *alert.trace_ids))
    ]


def _texts_of(alert: Alert) -> Iterable[str]:
    yield from (str(alert.agent), alert.severity, alert.headline, alert.summary)
    yield "firing" if alert.resolved_at is None else f"resolved {alert.resolution}"
    yield from (alert.rule, *alert.detectors, *alert.task_types, *alert.labels.values())
    yield from (alert.dependency or "", *alert.segment.values(), "muted" * alert.muted)
    yield from ("acknowledged" * alert.acknowledged, "false alarm" * alert.is_false_alarm)
    for action in alert.actions:
        yield from (action.by, action.comment)
    for evidence in alert.evidence:
        yield from (evidence.rule, evidence.text, evidence.subject or "", *evidence.quotes)
