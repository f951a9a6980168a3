"""PagerDuty's Events API v2."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
from pydantic import Field

from spanwatch.edges.notify.config import NotifierConfig, SecretSource
from spanwatch.edges.notify.links import Links, Url
from spanwatch.edges.notify.message import line, message_of, shorten
from spanwatch.edges.notify.outbox import Entry
from spanwatch.edges.notify.transport import Transport
from spanwatch.errors import UserError
from spanwatch.formatting import rfc3339
from spanwatch.pipeline.alerts.model import AlertEvent
from spanwatch.secrets import Secret

KEY_LENGTH = 32
MAX_SUMMARY = 1024
MAX_NAME = 255


class PagerDutyConfig(NotifierConfig):
    kind = "pagerduty"
    title = "PagerDuty"
    default_min_severity = "warning"

    routing_key: SecretSource
    """The integration key of a PagerDuty service, for the Events API v2."""
    url: Annotated[Url, Field(repr=False)] = "https://events.pagerduty.com/v2/enqueue"
    """For an EU account, `https://events.eu.pagerduty.com/v2/enqueue`."""

    def build(self, secrets: Mapping[str, Secret], links: Links) -> PagerDuty:
        key = secrets["routing_key"]
        if (length := len(key.read())) != KEY_LENGTH:
            raise UserError(f"{key.origin}: an Events API v2 integration key has {KEY_LENGTH} characters, not {length}")
        return PagerDuty(key, self.url, links)


@dataclass
class PagerDuty:
    routing_key: Secret
    url: str = field(repr=False)
    links: Links
    spacing: float = 0.5
    # A second trigger would page again if someone had already resolved the incident by hand.
    takes_updates: bool = False

    async def send(self, entry: Entry, transport: Transport, now: float) -> None:
        event = entry.event
        body = {"routing_key": self.routing_key.read(), "dedup_key": line(f"spanwatch-{event.alert.id}", MAX_NAME)}
        action = {"event_action": "resolve"} if event.status == "resolved" else self._trigger(event)
        await transport.post(self.url, msgspec.json.encode(body | action))

    def _trigger(self, event: AlertEvent) -> dict[str, Any]:
        alert, message = event.alert, message_of(event.alert, self.links)
        details = {
            "summary": message.summary,
            "evidence": message.evidence,
            "quotes": message.quotes,
            "changes": message.changes,
            "advice": message.advice,
            "since": message.since,
            "task_types": message.task_types,
            "trace_ids": list(message.traces),
            "labels": {name: line(value) for name, value in alert.labels.items()},
        }
        payload = {
            "summary": shorten(message.title, MAX_SUMMARY),
            "source": line(str(alert.agent), MAX_NAME) or "spanwatch",
            "severity": alert.severity,
            "timestamp": rfc3339(event.at),
            "component": line(alert.agent.name, MAX_NAME),
            "group": line(alert.agent.environment, MAX_NAME),
            "class": alert.detector,
            "custom_details": {name: value for name, value in details.items() if value},
        }
        links = {"Runbook": message.runbook} | {f"Trace {trace_id}": url for trace_id, url in message.traces.items()}
        return {
            "event_action": "trigger",
            "payload": {name: value for name, value in payload.items() if value},
            "links": [{"href": url, "text": text} for text, url in links.items() if url],
            "client": "spanwatch",
        } | ({"client_url": message.alert_page} if message.alert_page else {})
