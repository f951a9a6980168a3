"""Slack incoming webhooks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from spanwatch.edges.notify.config import NotifierConfig, SecretSource, Variable, require_url
from spanwatch.edges.notify.entry import Entry
from spanwatch.edges.notify.links import Links
from spanwatch.edges.notify.message import Message, message_of, shorten
from spanwatch.edges.notify.transport import Transport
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
    is_pager: bool = True
    takes_acknowledgements: bool = False

    async def time_to_page(self, transport: Transport, now: float) -> float:
        return 0.0

    async def send(self, entry: Entry, transport: Transport, now: float) -> None:
        await transport.post(self.url.read(), msgspec.json.encode(self._payload(entry)))

    def _payload(self, entry: Entry) -> dict[str, Any]:
        event, alert = entry.event, entry.event.alert
        message = message_of(alert, self.links, entry.fleet)
        ended = "Resolved as accepted" if alert.resolution == "accepted" else "Resolved"
        state = ended if event.status == "resolved" else alert.severity.capitalize()
        header = f"{'[DRILL] ' if alert.drill else ''}{state}: {'fleet incident' if entry.fleet else alert.rule}"
        blocks = [{"type": "header", "text": _plain(header, MAX_HEADER)}, _section(message.title)]
        if event.status == "resolved":
            blocks += [_section(message.resolution)] if message.resolution else []
            blocks += _part("Affected", [f"• {text}" for text in message.affected])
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
        "Affected": [f"• {text}" for text in message.affected],
        "What moved": [f"• {text}" for text in message.evidence if text not in message.title],
        "Figures": [f"• {text}" for text in message.figures],
        "Quoted from its runs": [f"“{quote}”" for quote in message.quotes],
        "Changed just before": [f"• {text}" for text in message.changes],
        "What to check": [message.advice] if message.advice else [],
        "If this is the new normal": [message.accept_command] if message.accept_command else [],
    }
    return [block for heading, lines in parts.items() for block in _part(heading, lines)]


def _part(heading: str, lines: list[str]) -> list[dict[str, Any]]:
    """A heading over lines of text, which take several sections if they do not fit in one."""
    texts: list[str] = []
    for text in lines:
        if texts and len(f"{texts[-1]}\n{text}".encode()) <= MAX_SECTION:
            texts[-1] += f"\n{text}"
        else:
            texts.append(text)
    return [{"type": "context", "elements": [_markup(f"*{heading}*")]}, *map(_section, texts)] if texts else []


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
