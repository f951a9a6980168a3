"""Find the agents and alerts that a request names."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from datetime import UTC, datetime
from itertools import islice
from typing import TypeVar

from spanwatch.edges.web.problem import Problem
from spanwatch.interfaces import Fleet
from spanwatch.pipeline.alerts.fleet import FleetIncident
from spanwatch.pipeline.alerts.model import SEVERITY_RANK, Alert
from spanwatch.pipeline.judging.views import AgentView, TaskTypeView
from spanwatch.rules.base import nearest
from spanwatch_detectors.facts import AgentKey

AGENT_FILTERS = ("agent", "environment", "service_namespace")
ALERT_FILTERS = (*AGENT_FILTERS, "status", "severity", "rule", "detector", "task_type", "since", "until")
STATUSES = ("firing", "resolved", "all")

_MAX_SUGGESTED_FROM = 2000

Answer = TypeVar("Answer")


def unknown(what: str, name: str, names: Iterable[str], status: int = 404) -> Problem:
    # Comparing spellings is slow, and both sides come from outside.
    known = [known[:100] for known in islice(names, _MAX_SUGGESTED_FROM)]
    hint = nearest(name[:100], known) if known else "none is known yet"
    return Problem(status, f"unknown {what} {name[:100]!r}; {hint}")


def check_names(what: str, given: Iterable[str], valid: Collection[str]) -> None:
    """Refuse an unknown name, since a misspelt filter would give a wrong answer that looks right."""
    for name in given:
        if name not in valid:
            raise unknown(what, name, valid, 400) if valid else Problem(400, f"unexpected {what} {name[:100]!r}")


def covers(key: AgentKey, agent: str | None, environment: str | None, namespace: str | None) -> bool:
    """None matches anything; the empty string matches an agent that lacks the part."""
    return agent in (None, key.name) and environment in (None, key.environment) and namespace in (None, key.namespace)


def covered_by(key: AgentKey, query: Mapping[str, str]) -> bool:
    return covers(key, *(query.get(name) for name in AGENT_FILTERS))


async def ask_about_agent(
    fleet: Fleet, query: Mapping[str, str], ask: Callable[[AgentKey], Awaitable[Answer | None]]
) -> Answer:
    """Call `ask` for the one agent that the query names. With a full key, the fleet need not be listed."""
    name, environment, namespace = (query.get(part) for part in AGENT_FILTERS)
    if name is None:
        raise Problem(400, "the parameter 'agent' is required")
    if environment is not None and namespace is not None:
        answer = await ask(AgentKey(name, environment, namespace))
        if answer is not None:
            return answer
    key = choose_agent([view.agent for view in await fleet.agents()], name, environment, namespace)
    if (answer := await ask(key)) is None:
        raise Problem(503, f"{key} is moving between workers; try again", {"Retry-After": "1"})
    return answer


async def find_agent(fleet: Fleet, query: Mapping[str, str]) -> AgentView:
    """The view has no signal levels, since computing those for thousands of task types would hold up the stream."""
    return await ask_about_agent(fleet, query, lambda key: fleet.agent(key, ()))


async def with_levels(fleet: Fleet, view: AgentView, task_types: Iterable[TaskTypeView]) -> AgentView:
    return await fleet.agent(view.agent, {task_type.name for task_type in task_types}) or view


def choose_agent(keys: Collection[AgentKey], name: str, environment: str | None, namespace: str | None) -> AgentKey:
    found = [key for key in keys if covers(key, name, environment, namespace)]
    if len(found) == 1:
        return found[0]
    namesakes = sorted(key for key in keys if key.name == name)
    if not namesakes:
        raise unknown("agent", name, (key.name for key in keys))
    listed = ", ".join(str(key) for key in (sorted(found) or namesakes)[:10])
    if found:
        raise Problem(409, f"several agents are named {name!r}; give the environment or namespace of one: {listed}")
    raise Problem(404, f"{name!r} is not known in that environment or namespace; there is {listed}")


async def find_alert(fleet: Fleet, alert_id: str) -> Alert:
    for alert in await fleet.alerts():
        if alert.id == alert_id:
            return alert
    for incident in await fleet.fleet_incidents():
        if incident.id == alert_id:
            members = ", ".join(member.alert_id for member in incident.members[:20])
            raise Problem(404, f"{alert_id!r} is a fleet incident; name one of its alerts: {members}")
    raise Problem(
        404, f"no alert has the id {alert_id[:100]!r}; it may be a test notification, or have left the history"
    )


async def find_incident(fleet: Fleet, incident_id: str) -> FleetIncident:
    for incident in await fleet.fleet_incidents():
        if incident.id == incident_id:
            return incident
    raise Problem(404, f"no fleet incident has the id {incident_id[:100]!r}; it may have left the history")


def filter_alerts(alerts: Iterable[Alert], query: Mapping[str, str]) -> list[Alert]:
    """`since` and `until` keep the alerts that were firing at any time between them."""
    status = query.get("status", "firing")
    check_names("status", [status], STATUSES)
    check_names("severity", [query.get("severity", "info")], SEVERITY_RANK)
    since, until = time_in(query, "since"), time_in(query, "until")
    return [
        alert
        for alert in alerts
        if status in ("all", "firing" if alert.resolved_at is None else "resolved")
        and covered_by(alert.agent, query)
        and query.get("severity") in (None, alert.severity)
        and query.get("rule") in (None, alert.rule, *(evidence.rule for evidence in alert.evidence))
        and query.get("detector") in (None, *alert.detectors)
        and query.get("task_type") in (None, *alert.task_types)
        and (since is None or alert.resolved_at is None or alert.resolved_at >= since)
        and (until is None or alert.fired_at <= until)
    ]


def whole_number(query: Mapping[str, str], name: str, default: int) -> int:
    text = query.get(name, str(default))
    if not (text.isdecimal() and len(text) < 12):
        raise Problem(400, f"{name}: {text[:100]!r} is not a whole number")
    return int(text)


def time_in(query: Mapping[str, str], name: str) -> float | None:
    if name not in query:
        return None
    text = query[name]
    try:
        # The plus of an offset arrives as a space unless it was escaped.
        moment = datetime.fromisoformat(text.replace(" ", "+") if "T" in text else text)
    except ValueError:
        raise Problem(400, f"{name}: {text[:100]!r} is not a time; write it like 2026-03-01T08:00:00Z") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
