"""The text form of `spanwatch replay`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from spanwatch.formatting import TERMINAL_TIME, counted, duration, moment, paragraph, printable, words
from spanwatch.pipeline.alerts.model import Alert, AlertEvent
from spanwatch.pipeline.judging.views import AgentView
from spanwatch.runtime.replay.comparison import Comparison, Difference

_TRACES_SHOWN = 3


def describe_events(events: Sequence[AlertEvent], runs: int, agents: Sequence[AgentView]) -> Iterator[str]:
    for event in events:
        alert = event.alert
        yield _heading(event.at, event.status, alert)
        if event.status == "resolved":
            reason = words(alert.resolution or "recovered").capitalize()
            yield from paragraph(f"{reason} after {duration(event.at - alert.fired_at)}.")
        else:
            yield from _details(alert)
        yield ""
    alerts = {event.alert.id: event.alert for event in events}.values()
    totals = counted(len(alerts), "alert")
    if shadows := sum(alert.shadow for alert in alerts):
        totals += f" ({shadows} in shadow mode)"
    if firing := sum(alert.resolved_at is None for alert in alerts):
        totals += f", {firing} still firing"
    yield f"{counted(runs, 'run')} of {counted(len(agents), 'agent')}: {totals}."
    yield from _caveats(runs, agents)


def describe_comparison(comparison: Comparison) -> Iterator[str]:
    for difference in comparison.differences:
        yield _heading(difference.alert.fired_at, difference.kind, difference.alert)
        yield from paragraph(" ".join(_changes(difference)))
        yield from _details(difference.alert)
        yield ""
    yield count_changes(comparison)


def count_changes(comparison: Comparison) -> str:
    kinds = Counter(difference.kind for difference in comparison.differences)
    counts = ", ".join(f"{kinds[kind]} {kind}" for kind in ("added", "removed", "delayed", "earlier", "changed"))
    return f"Alerts under the new rules: {counts}, {comparison.unchanged} the same."


def _heading(at: float, what: str, alert: Alert) -> str:
    marks = " [shadow: not sent]" * alert.shadow + " [drill]" * bool(alert.drill)
    when = moment(at, TERMINAL_TIME)
    return printable(f"{when}  {what.upper():8}  {alert.severity:8}  {alert.agent}  {alert.rule}{marks}")


def _details(alert: Alert) -> Iterator[str]:
    yield from paragraph(alert.summary)
    if alert.trace_ids:
        yield printable(f"    Traces: {' '.join(alert.trace_ids[:_TRACES_SHOWN])}")


def _changes(difference: Difference) -> Iterator[str]:
    old, new, delay = difference.old, difference.alert, difference.delay
    if old is None or delay is None:
        return
    if difference.kind != "changed":
        yield f"Fires {duration(abs(delay))} {'later' if delay > 0 else 'earlier'}."
    if old.shadow != new.shadow:
        yield "Was in shadow mode." if old.shadow else "Was sent."
    if old.muted != new.muted:
        yield "Was in a maintenance window." if old.muted else "Is now in a maintenance window."
    if old.severity != new.severity:
        yield f"Was {old.severity}."
    if old.rule != new.rule:
        yield f"Was raised by {old.rule}."
    if set(old.detectors) != set(new.detectors):
        yield f"Detectors were {', '.join(old.detectors)}; now {', '.join(new.detectors)}."
    if old.labels != new.labels and (old.rule, old.severity, old.shadow) == (new.rule, new.severity, new.shadow):
        yield "Its labels differ."


def _caveats(runs: int, agents: Sequence[AgentView]) -> Iterator[str]:
    """Say where the rules could not judge, since the lack of alerts means little there."""
    if not runs:
        yield "No agent activity was recognised in these spans."
    states = [Counter(rule.state for rule in agent.rules) for agent in agents]
    if learning := sum(state["learning"] > state["watching"] for state in states):
        yield f"Still learning, with too few runs for most rules: {counted(learning, 'agent')}."
    if blind := sum(state["blind"] > 0 for state in states):
        yield f"Some rules are blind for {counted(blind, 'agent')}; `spanwatch runs` says why."
    for agent in agents:
        for rule in agent.rules:
            if rule.state == "failed":
                yield printable(f"The rule {rule.rule} failed for {agent.agent}: {rule.error}")
