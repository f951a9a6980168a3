"""The wording that all notifiers share. Everything here is plain text, and may hold an agent's words."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from spanwatch.edges.notify.links import Links
from spanwatch.formatting import figure, moment, printable
from spanwatch.pipeline.alerts.fleet import FleetIncident
from spanwatch.pipeline.alerts.model import Alert, Evidence

MAX_LINE = 1000
MAX_LINES = 10
MAX_TRACES = 5
MAX_AFFECTED = 100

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
    affected: list[str]
    """The members of a fleet incident."""
    evidence: list[str]
    figures: list[str]
    """For each signal that moved, its usual figure and those at firing and now."""
    quotes: list[str]
    changes: list[str]
    task_types: str
    since: str
    traces: dict[str, str | None]
    """Links by trace id."""
    advice: str | None
    accept_command: str | None
    acknowledged_by: str | None
    resolution: str | None
    runbook: str | None
    alert_page: str | None


def message_of(alert: Alert, links: Links, fleet: FleetIncident | None = None) -> Message:
    """With `fleet`, the message is about that incident, and the alert is its example."""
    mark = "[DRILL] " if alert.drill else ""
    if fleet:
        mark += f"{line(fleet.title, 400)}. For example, "
    acknowledgements = [action.by or "someone" for action in alert.actions if action.kind == "acknowledge"]
    return Message(
        title=line(f"{mark}{line(str(alert.agent), 200)}: {alert.headline}"),
        summary=line(mark + (f"{line(str(alert.agent), 200)}: " if fleet else "") + alert.summary, 3 * MAX_LINE),
        affected=_affected(fleet, alert) if fleet else [],
        evidence=_lines(item.text + _ending(item) for item in alert.evidence),
        figures=_lines(filter(None, map(_figures, alert.evidence))),
        quotes=_lines(quote for item in alert.evidence for quote in item.quotes),
        changes=_lines(f"{moment(change.at)}: {change.text}" for change in alert.changes),
        task_types=line(", ".join(alert.task_types)),
        since=moment((fleet or alert).since),
        traces={line(trace_id, 64): links.trace(trace_id) for trace_id in alert.trace_ids[:MAX_TRACES]},
        advice=line(alert.advice.strip()) if alert.advice else None,
        accept_command=None if fleet or alert.drill or alert.resolution else line(links.accept_command(alert)),
        acknowledged_by=line(acknowledgements[-1]) if acknowledgements else None,
        resolution=_resolution(alert, fleet),
        runbook=links.runbook(alert),
        alert_page=links.incident_page(fleet) if fleet else links.alert_page(alert),
    )


def _affected(fleet: FleetIncident, example: Alert) -> list[str]:
    """A member's symptom is named where the example does not show it."""
    members = sorted(fleet.members, key=lambda member: (member.resolved_at is not None, member.name))
    texts = (
        line(each.name, 100) + ("" if each.detector in example.detectors else f": {each.detector}") for each in members
    )
    names = list(dict.fromkeys(texts))
    return names[:MAX_AFFECTED] + ([f"and {len(names) - MAX_AFFECTED} more"] if len(names) > MAX_AFFECTED else [])


def _ending(item: Evidence) -> str:
    return f" ({(item.resolution or 'recovered').replace('_', ' ')})" if item.is_over else ""


def _figures(item: Evidence) -> str | None:
    values = {"usually": item.baseline, "at firing": item.at_firing, "now": None if item.is_over else item.current}
    shown = [f"{name} {figure(value, item.unit)}" for name, value in values.items() if value is not None]
    return None if item.at_firing is None else f"{item.rule}: {', '.join(shown)}"


def _resolution(alert: Alert, fleet: FleetIncident | None) -> str | None:
    text = _RESOLUTIONS.get(alert.resolution or "")
    if fleet:
        return text if alert.resolution == "escalated" else "The last of its alerts has ended."
    if (last := alert.actions[-1] if alert.actions else None) and alert.resolution and last.kind != "acknowledge":
        done = "marked as a false alarm" if last.kind == "false_alarm" else "accepted"
        if alert.resolution == "accepted" or last.kind == "false_alarm":
            return line(f"{text} The alert was {done} by {last.by or 'someone'}.")
    return text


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
