"""PagerDuty's Events API v2."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
from pydantic import Field

from spanwatch.edges.notify.config import MinDuration, NotifierConfig, SecretSource
from spanwatch.edges.notify.entry import Entry
from spanwatch.edges.notify.links import Links, Url
from spanwatch.edges.notify.message import line, message_of, shorten
from spanwatch.edges.notify.transport import Transport
from spanwatch.errors import UserError
from spanwatch.formatting import rfc3339
from spanwatch.secrets import Secret

KEY_LENGTH = 32
MAX_SUMMARY = 1024
MAX_NAME = 255
_ACTIONS = {"updated": "acknowledge", "resolved": "resolve"}


class PagerDutyConfig(NotifierConfig):
    kind = "pagerduty"
    title = "PagerDuty"
    default_min_severity = "warning"

    routing_key: SecretSource
    """The integration key of a PagerDuty service, for the Events API v2."""
    url: Annotated[Url, Field(repr=False)] = "https://events.pagerduty.com/v2/enqueue"
    """For an EU account, `https://events.eu.pagerduty.com/v2/enqueue`."""
    min_duration: MinDuration = 20.0
    """The least time between an alert's trigger and its resolve, so that a phone has time to ring."""

    def build(self, secrets: Mapping[str, Secret], links: Links) -> PagerDuty:
        key = secrets["routing_key"]
        if (length := len(key.read())) != KEY_LENGTH:
            raise UserError(f"{key.origin}: an Events API v2 integration key has {KEY_LENGTH} characters, not {length}")
        return PagerDuty(key, self.url, links, self.min_duration)


@dataclass
class PagerDuty:
    routing_key: Secret
    url: str = field(repr=False)
    links: Links
    min_duration: float
    spacing: float = 0.5
    # A second trigger would page again if someone had already resolved the incident by hand.
    is_pager: bool = True
    takes_acknowledgements: bool = True

    async def time_to_page(self, transport: Transport, now: float) -> float:
        return self.min_duration

    async def send(self, entry: Entry, transport: Transport, now: float) -> None:
        body = {"routing_key": self.routing_key.read(), "dedup_key": line(f"spanwatch-{entry.key}", MAX_NAME)}
        status = entry.event.status
        action = self._trigger(entry) if status == "firing" else {"event_action": _ACTIONS[status]}
        await transport.post(self.url, msgspec.json.encode(body | action))

    def _trigger(self, entry: Entry) -> dict[str, Any]:
        event, alert = entry.event, entry.event.alert
        message = message_of(alert, self.links, entry.fleet)
        details = {
            "summary": message.summary,
            "affected": message.affected,
            "evidence": message.evidence,
            "figures": message.figures,
            "quotes": message.quotes,
            "changes": message.changes,
            "advice": message.advice,
            "accept": message.accept_command,
            "since": message.since,
            "task_types": message.task_types,
            "trace_ids": list(message.traces),
            "labels": {name: line(value) for name, value in alert.labels.items()},
        }
        payload = {
            "summary": shorten(message.title, MAX_SUMMARY),
            "source": line(entry.fleet.cause if entry.fleet else str(alert.agent), MAX_NAME) or "spanwatch",
            "severity": alert.severity,
            "timestamp": rfc3339(event.at),
            "component": "" if entry.fleet else line(alert.agent.name, MAX_NAME),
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
