"""The part of the JSON API that acts on alerts, and that keeps mutes."""

from __future__ import annotations

from collections.abc import Callable

from aiohttp import web

from spanwatch.edges.web import api_models, quiet
from spanwatch.edges.web.access import caller_name
from spanwatch.edges.web.actions import VERB_PATTERN, VERBS, Actions
from spanwatch.edges.web.api import checked_query, json_response
from spanwatch.edges.web.bodies import ActionBody, MuteBody, from_fields, read_json
from spanwatch.interfaces import Runtime
from spanwatch.pipeline.alerts.model import alert_as_json
from spanwatch.pipeline.alerts.mutes import mute_as_json
from spanwatch.rules.model import RuleSet


class ActionApi:
    def __init__(
        self, actions: Actions, runtime: Runtime, rules: Callable[[], RuleSet], clock: Callable[[], float]
    ) -> None:
        self._actions = actions
        self._runtime = runtime
        self._rules = rules
        self._clock = clock

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(f"/api/v1/alerts/{{id}}/{VERB_PATTERN}", self._act),
            web.post("/api/v1/incidents/{id}/ack", self._acknowledge_all),
            web.get("/api/v1/mutes", self._mutes),
            web.post("/api/v1/mutes", self._mute),
            web.delete("/api/v1/mutes/{id}", self._unmute),
        ]

    async def _act(self, request: web.Request) -> web.Response:
        kind = VERBS[request.match_info["verb"]]
        alert, shows = await self._actions.act(request.match_info["id"], kind, await _action_body(request))
        fields = api_models.alert_detail_as_json(alert, self._rules(), is_false_alarm=kind == "false_alarm")
        return json_response(fields, 200 if shows else 202)

    async def _acknowledge_all(self, request: web.Request) -> web.Response:
        alerts, shows = await self._actions.acknowledge_all(request.match_info["id"], await _action_body(request))
        return json_response({"alerts": [alert_as_json(alert) for alert in alerts]}, 200 if shows else 202)

    async def _mutes(self, request: web.Request) -> web.Response:
        checked_query(request)
        now = self._clock()
        windows = [api_models.maintenance_as_json(window, now) for window in quiet.windows(self._rules(), now)]
        return json_response({"mutes": list(map(mute_as_json, await self._runtime.mutes())), "maintenance": windows})

    async def _mute(self, request: web.Request) -> web.Response:
        body = (await read_json(request, MuteBody)).signed(caller_name(request))
        agents = await self._runtime.agents()
        mute = await self._actions.mute(body)
        matched = sum(quiet.is_about(mute, view.agent) for view in agents)
        return json_response(mute_as_json(mute) | {"matching_agents": matched}, 201)

    async def _unmute(self, request: web.Request) -> web.Response:
        by = from_fields(checked_query(request, "by"), ActionBody).signed(caller_name(request)).by
        return json_response(mute_as_json(await self._actions.unmute(request.match_info["id"], by)))


async def _action_body(request: web.Request) -> ActionBody:
    checked_query(request)
    return (await read_json(request, ActionBody) if request.body_exists else ActionBody()).signed(caller_name(request))
