"""The part of the JSON API that reads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import msgspec
from aiohttp import web

from spanwatch.edges.web import api_models, lookup
from spanwatch.edges.web.problem import Problem
from spanwatch.edges.web.states import by_rule
from spanwatch.interfaces import Fleet
from spanwatch.pipeline.alerts.fleet import fleet_incident_as_json
from spanwatch.pipeline.alerts.model import alert_as_json
from spanwatch.pipeline.extract.unread import Arrivals
from spanwatch.rules.model import RuleSet

TASK_TYPES_PER_ANSWER = 100


def json_response(body: Any, status: int = 200) -> web.Response:
    # msgspec writes a number that is not finite as null, where `json` would write something that is not JSON.
    return web.Response(body=msgspec.json.encode(body), status=status, content_type="application/json")


class ReadingApi:
    def __init__(self, fleet: Fleet, rules: Callable[[], RuleSet], arrivals: Callable[[], Arrivals]) -> None:
        self._arrivals = arrivals
        self._fleet = fleet
        self._rules = rules

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/v1/alerts", self._alerts),
            web.get("/api/v1/alerts/{id}", self._alert),
            web.get("/api/v1/alerts/{id}/runs", self._alert_runs),
            web.get("/api/v1/incidents", self._incidents),
            web.get("/api/v1/incidents/{id}", self._incident),
            web.get("/api/v1/agents", self._agents),
            web.get("/api/v1/agent", self._agent),
            web.get("/api/v1/rules", self._rule_states),
            web.get("/api/v1/state", self._state),
            web.get("/api/v1/status", self._status),
        ]

    async def _alerts(self, request: web.Request) -> web.Response:
        query = checked_query(request, *lookup.ALERT_FILTERS, "limit", "offset")
        alerts = lookup.filter_alerts(await self._fleet.alerts(), query)
        shown = alerts[_window(query, len(alerts))]
        return json_response({"alerts": [alert_as_json(alert) for alert in shown], "total": len(alerts)})

    async def _alert(self, request: web.Request) -> web.Response:
        alert = await lookup.find_alert(self._fleet, request.match_info["id"])
        return json_response(api_models.alert_detail_as_json(alert, self._rules()))

    async def _incidents(self, request: web.Request) -> web.Response:
        status = checked_query(request, "status").get("status", "firing")
        lookup.check_names("status", [status], lookup.STATUSES)
        incidents = map(fleet_incident_as_json, await self._fleet.fleet_incidents())
        return json_response({"incidents": [each for each in incidents if status in ("all", each["status"])]})

    async def _incident(self, request: web.Request) -> web.Response:
        return json_response(fleet_incident_as_json(await lookup.find_incident(self._fleet, request.match_info["id"])))

    async def _alert_runs(self, request: web.Request) -> web.Response:
        """The runs are in their stored form, since `rules capture` needs every fact."""
        alert = await lookup.find_alert(self._fleet, request.match_info["id"])
        view = await self._fleet.agent(alert.agent, ())
        return json_response({"version": 1, "runs": view.examples if view else []})

    async def _agents(self, request: web.Request) -> web.Response:
        query = checked_query(request, *lookup.AGENT_FILTERS)
        views = [view for view in await self._fleet.agents() if lookup.covered_by(view.agent, query)]
        return json_response(
            {"agents": [api_models.agent_as_json(view) for view in sorted(views, key=lambda v: v.agent)]}
        )

    async def _agent(self, request: web.Request) -> web.Response:
        query = checked_query(request, *lookup.AGENT_FILTERS, "task_type", "limit", "offset")
        view = await lookup.find_agent(self._fleet, query)
        chosen = sorted((t for t in view.task_types if query.get("task_type") in (None, t.name)), key=lambda t: t.name)
        if "task_type" in query and not chosen:
            raise lookup.unknown("task type", query["task_type"], (known.name for known in view.task_types))
        chosen = chosen[_window(query, TASK_TYPES_PER_ANSWER)]
        view = await lookup.with_levels(self._fleet, view, chosen)
        plotted = {known.name: known for known in view.task_types}
        return json_response(
            api_models.agent_detail_as_json(view, [plotted.get(known.name, known) for known in chosen])
        )

    async def _rule_states(self, request: web.Request) -> web.Response:
        query = checked_query(request, *lookup.AGENT_FILTERS)
        seen = by_rule(view for view in await self._fleet.agents() if lookup.covered_by(view.agent, query))
        return json_response(
            {"rules": [api_models.rule_as_json(rule, seen[rule.name]) for rule in self._rules().rules]}
        )

    async def _status(self, request: web.Request) -> web.Response:
        return json_response(api_models.arrivals_as_json(self._arrivals(), request.host))

    async def _state(self, request: web.Request) -> web.Response:
        query = checked_query(request, *lookup.AGENT_FILTERS)
        state = await lookup.ask_about_agent(self._fleet, query, self._fleet.export_agent)
        return web.Response(body=state, content_type="application/octet-stream")


def checked_query(request: web.Request, *names: str) -> dict[str, str]:
    lookup.check_names("parameter", request.query, names)
    query = dict(request.query)
    if len(query) < len(request.query):
        raise Problem(400, "a parameter can be given only once")
    return query


def _window(query: dict[str, str], limit: int) -> slice:
    offset = lookup.whole_number(query, "offset", 0)
    return slice(offset, offset + lookup.whole_number(query, "limit", limit))
