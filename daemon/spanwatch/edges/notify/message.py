"""The wording that all notifiers share. Everything here is plain text, and may hold an agent's words."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from spanwatch.edges.notify.links import Links
from spanwatch.formatting import moment, printable
from spanwatch.pipeline.alerts.model import Alert

MAX_LINE = 1000
MAX_LINES = 10
MAX_TRACES = 5

_RESOLUTIONS = {
    "recovered": "Behaviour is back to normal.",
    "accepted": "The new behaviour was accepted as normal.",
    "reset": "The baseline was reset.",
    "escalated": "A more severe alert has replaced this one.",
    "expired": "The alert has expired.",
    "rule_removed": "Its rule was removed.",
}


@dataclass(frozen=True)
class Message:
    """The parts of a notification. Each text is one line, and the whole is bounded whatever the alert holds."""

    title: str
    """The agent and the headline; a drill says so first."""
    summary: str
    evidence: list[str]
    quotes: list[str]
    changes: list[str]
    task_types: str
    since: str
    traces: dict[str, str | None]
    """Links by trace id."""
    advice: str | None
    resolution: str | None
    runbook: str | None
    alert_page: str | None


def message_of(alert: Alert, links: Links) -> Message:
    mark = "[DRILL] " if alert.drill else ""
    return Message(
        title=line(f"{mark}{line(str(alert.agent), 200)}: {alert.headline}"),
        summary=line(mark + alert.summary, 3 * MAX_LINE),
        evidence=_lines(item.text + (" (recovered)" if item.recovered else "") for item in alert.evidence),
        quotes=_lines(quote for item in alert.evidence for quote in item.quotes),
        changes=_lines(f"{moment(change.at)}: {change.text}" for change in alert.changes),
        task_types=line(", ".join(alert.task_types)),
        since=moment(alert.since),
        traces={line(trace_id, 64): links.trace(trace_id) for trace_id in alert.trace_ids[:MAX_TRACES]},
        advice=line(alert.advice.strip()) if alert.advice else None,
        resolution=_RESOLUTIONS.get(alert.resolution or ""),
        runbook=links.runbook(alert),
        alert_page=links.alert_page(alert),
    )


def line(text: str, limit: int = MAX_LINE) -> str:
    return shorten(printable(text[: limit + 1]), limit)


def shorten(text: str, limit: int) -> str:
    """Cut a text to a number of UTF-8 bytes, which is safe however a receiver counts characters."""
    encoded = text.encode()
    return text if len(encoded) <= limit else encoded[: limit - 3].decode(errors="ignore") + "…"


def _lines(texts: Iterable[str]) -> list[str]:
    distinct = list(dict.fromkeys(texts))
    more = [f"and {len(distinct) - MAX_LINES} more"] if len(distinct) > MAX_LINES else []
    return [line(text) for text in distinct[:MAX_LINES]] + more
