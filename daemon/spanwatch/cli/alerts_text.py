"""Describe the API's alerts and fleet incidents for a terminal."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from spanwatch.formatting import figure, paragraph, words

Json = dict[str, Any]

_DONE = {"acknowledge": "Acknowledged", "accept": "Accepted", "false_alarm": "Marked as a false alarm"}


def time_of(rfc3339: str) -> str:
    return f"{rfc3339[:10]} {rfc3339[11:19]}Z"


def title(alert: Json) -> str:
    return f"{alert['id']} ({_rule(alert)} on {_agent(alert)})"


def listing(alerts: list[Json], incidents: list[Json], status: str) -> Iterator[str]:
    if not alerts:
        yield "No alert is firing." if status == "firing" else "There is no such alert."
    for incident in _incidents_of(alerts, incidents):
        yield _incident_heading(incident)
    for alert in alerts:
        yield _heading(alert)
        yield from paragraph(alert["headline"])


def details(alert: Json, incidents: list[Json], url: str) -> Iterator[str]:
    yield _heading(alert)
    yield from paragraph(alert["summary"])
    yield ""
    for name, text in _facts(alert, incidents, url):
        yield from paragraph(f"{name}: {text}", hanging=2) if text else ()
    for evidence in alert["evidence"]:
        yield ""
        yield from _evidence(evidence, alert)
    if alert["actions"]:
        yield ""
    for action in alert["actions"]:
        comment = f": {action['comment']}" if action["comment"] else ""
        by = f" by {action['by']}" if action["by"] else ""
        yield from paragraph(f"{_DONE[action['kind']]}{by} at {time_of(action['at'])}{comment}", hanging=2)
    yield from suggestion(alert)


def incident_details(incident: Json) -> Iterator[str]:
    yield _incident_heading(incident)
    for member in incident["members"]:
        split = f" [{member['split']}]" if member["split"] else ""
        yield f"    {member['alert_id']}  {member['status']}  {_agent(member)}{split}"


def false_alarm(alert: Json) -> Iterator[str]:
    yield f"Marked {title(alert)} as a false alarm."
    if alert["status"] == "firing":
        yield "It keeps firing until it recovers or is accepted."
    if not alert["suggestion"]:
        yield "Its rules are no longer in force, so there is nothing to change."


def _agent(fields: Json) -> str:
    # The import brings numpy, which `--help` is spared.
    from spanwatch_detectors.facts import AgentKey

    return str(AgentKey(fields["agent"], fields["environment"] or "", fields["service_namespace"] or ""))


def _rule(alert: Json) -> str:
    """The rule that the headline is about, which need not be the one that fired first."""
    return str((alert["evidence"] or [alert])[0]["rule"])


def _heading(alert: Json) -> str:
    marks = [name for name in ("acknowledged", "muted", "shadow", "drill") if alert[name]]
    marks += ["false alarm"] * any(action["kind"] == "false_alarm" for action in alert["actions"])
    state = words(alert["resolution"] or alert["status"])
    columns = [alert["id"], time_of(alert["fired_at"]), state, alert["severity"], _agent(alert), _rule(alert)]
    return "  ".join(columns + [f"[{mark}]" for mark in marks])


def _incident_heading(incident: Json) -> str:
    columns = [incident["id"], time_of(incident["fired_at"]), incident["status"], incident["severity"]]
    return "  ".join([*columns, f"fleet incident: {incident['title']}"])


def _incidents_of(alerts: list[Json], incidents: list[Json]) -> list[Json]:
    ids = {alert["id"] for alert in alerts}
    return [each for each in incidents if any(member["alert_id"] in ids for member in each["members"])]


def _facts(alert: Json, incidents: list[Json], url: str) -> Iterator[tuple[str, str | None]]:
    yield "Began", time_of(alert["since"])
    yield "Ended", alert["resolved_at"] and time_of(alert["resolved_at"])
    yield "Dependency", alert["dependency"]
    yield "Only where", ", ".join(f"{name} = {value}" for name, value in alert["segment"].items())
    for incident in _incidents_of([alert], incidents):
        yield "Fleet incident", f"{incident['id']}, {incident['title']}"
    yield "Task types", ", ".join(alert["task_types"])
    yield "Check first", alert["advice"]
    yield "Runbook", alert["runbook"]
    yield "Traces", " ".join(alert["trace_ids"])
    yield "Page", f"{url}/alerts/{alert['id']}"


def _evidence(evidence: Json, alert: Json) -> Iterator[str]:
    ending = evidence["resolution"] or ((alert["resolution"] or "recovered") if evidence["recovered"] else None)
    yield from paragraph(f"{evidence['rule']}{f' ({words(ending)})' if ending else ''}: {evidence['text']}", hanging=2)
    latest = "at its worst" if ending == "recovered" else "at the end" if ending else "now"
    figures = {"baseline": evidence["baseline"], "at firing": evidence["at_firing"], latest: evidence["current"]}
    shown = [f"{name} {figure(value, evidence['unit'])}" for name, value in figures.items() if value is not None]
    yield from paragraph(", ".join(shown), indent=6)
    for quote in evidence["quotes"]:
        yield from paragraph(f'"{quote}"', indent=6)
    for name in ("earlier", "recent") if evidence["answers"] else ():
        yield from paragraph(f'{name.capitalize()} answer: "{evidence["answers"][name]}"', indent=6, hanging=2)


def suggestion(alert: Json) -> Iterator[str]:
    if change := alert["suggestion"]:
        yield from ("", "This rule file would have avoided it:", "", *change["yaml"].splitlines(), "")
        yield from paragraph(change["text"], indent=0)
