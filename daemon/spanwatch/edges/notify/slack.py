"""Slack incoming webhooks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from spanwatch.edges.notify.config import NotifierConfig, SecretSource, Variable, require_url
from spanwatch.edges.notify.links import Links
from spanwatch.edges.notify.message import Message, message_of, shorten
from spanwatch.edges.notify.outbox import Entry
from spanwatch.edges.notify.transport import Transport
from spanwatch.pipeline.alerts.model import AlertEvent
from spanwatch.secrets import Secret

MAX_HEADER = 150
MAX_SECTION = 3000
MAX_TEXT = 4000


class SlackConfig(NotifierConfig):
    kind = "slack"
    title = "Slack"

    url: Annotated[SecretSource, Variable("webhook_url")]
    """The URL of a Slack incoming webhook."""

    def build(self, secrets: Mapping[str, Secret], links: Links) -> Slack:
        return Slack(require_url(secrets["url"]), links)


@dataclass
class Slack:
    url: Secret
    links: Links
    spacing: float = 1.0
    # An incoming webhook cannot edit a message, and a second one would notify again.
    takes_updates: bool = False

    async def send(self, entry: Entry, transport: Transport, now: float) -> None:
        await transport.post(self.url.read(), msgspec.json.encode(self._payload(entry.event)))

    def _payload(self, event: AlertEvent) -> dict[str, Any]:
        alert, message = event.alert, message_of(event.alert, self.links)
        state = "Resolved" if event.status == "resolved" else alert.severity.capitalize()
        header = f"{'[DRILL] ' if alert.drill else ''}{state}: {alert.rule}"
        blocks = [{"type": "header", "text": _plain(header, MAX_HEADER)}, _section(message.title)]
        if event.status == "resolved":
            blocks += [_section(message.resolution)] if message.resolution else []
        else:
            blocks += _explanation(message)
        facts = [f"Since {message.since}", *([f"Task types: {message.task_types}"] if message.task_types else [])]
        blocks.append({"type": "context", "elements": [_plain(fact) for fact in facts]})
        if links := _links(message):
            blocks.append({"type": "context", "elements": links})
        return {
            "text": _escaped(f"{state}: {message.title}", MAX_TEXT),
            "blocks": blocks,
            "mrkdwn": False,
            "unfurl_links": False,
            "unfurl_media": False,
        }


def _explanation(message: Message) -> list[dict[str, Any]]:
    parts = {
        "What moved": [f"• {text}" for text in message.evidence if text not in message.title],
        "Quoted from its runs": [f"“{quote}”" for quote in message.quotes],
        "Changed just before": [f"• {text}" for text in message.changes],
        "What to check": [message.advice] if message.advice else [],
    }
    blocks: list[dict[str, Any]] = []
    for heading, lines in parts.items():
        if lines:
            blocks += [{"type": "context", "elements": [_markup(f"*{heading}*")]}, _section("\n".join(lines))]
    return blocks


def _links(message: Message) -> list[dict[str, Any]]:
    elements = [
        _link(url, f"Trace {trace_id[:8]}") if url else _plain(f"Trace {trace_id}")
        for trace_id, url in message.traces.items()
    ]
    pages = {"Runbook": message.runbook, "Details": message.alert_page}
    return elements + [_link(url, label) for label, url in pages.items() if url]


def _link(url: str, label: str) -> dict[str, Any]:
    text = f"<{_escape(url)}|{_escape(label)}>"
    return _markup(text) if len(text) <= MAX_SECTION else _plain(label)


def _section(text: str) -> dict[str, Any]:
    return {"type": "section", "text": _plain(text)}


def _plain(text: str, limit: int = MAX_SECTION) -> dict[str, Any]:
    """A text object in which Slack reads no mention, link or formatting."""
    return {"type": "plain_text", "text": shorten(text, limit), "emoji": False}


def _markup(text: str) -> dict[str, Any]:
    return {"type": "mrkdwn", "text": text, "verbatim": True}


def _escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _escaped(text: str, limit: int) -> str:
    cut = shorten(_escape(text), limit)
    head, ampersand, tail = cut.rpartition("&")
    return f"{head}…" if ampersand and ";" not in tail else cut
