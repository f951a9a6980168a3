"""The part of the JSON API that changes baselines. A 202 means that the change would survive `kill -9`."""

from __future__ import annotations

import asyncio

from aiohttp import web

from spanwatch.edges.web import lookup
from spanwatch.edges.web.access import caller_name
from spanwatch.edges.web.api import checked_query, json_response
from spanwatch.edges.web.api_models import key_as_json
from spanwatch.edges.web.bodies import AcceptBody, DrillEndBody, ResetBody, read_bytes, read_json
from spanwatch.edges.web.problem import Problem
from spanwatch.interfaces import Runtime
from spanwatch.pipeline.judging.inputs import Accept, DrillEnded, ImportBaseline, Reset
from spanwatch.pipeline.judging.saving import check_export
from spanwatch.pipeline.judging.views import AgentView
from spanwatch_detectors.facts import AgentKey

MAX_STATE_BYTES = 256 * 1024 * 1024


class ChangingApi:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/api/v1/baseline/accept", self._accept),
            web.post("/api/v1/baseline/reset", self._reset),
            web.post("/api/v1/drill/end", self._end_drill),
            web.put("/api/v1/state", self._import_baseline),
        ]

    async def _accept(self, request: web.Request) -> web.Response:
        body = (await read_json(request, AcceptBody)).signed(caller_name(request))
        view = await self._find_agent(body)
        if body.rule is not None and body.rule not in (names := [rule.rule for rule in view.rules]):
            raise lookup.unknown("rule", body.rule, names)
        # The version is not checked: a pipeline accepts it before its first run.
        return await self._send(
            Accept(agent=view.agent, task_type=body.task_type, rule=body.rule, version=body.version, by=body.by)
        )

    async def _reset(self, request: web.Request) -> web.Response:
        body = await read_json(request, ResetBody)
        return await self._send(Reset(agent=(await self._find_agent(body)).agent, task_type=body.task_type))

    async def _end_drill(self, request: web.Request) -> web.Response:
        body = await read_json(request, DrillEndBody)
        key = AgentKey(body.agent, body.environment or "", body.service_namespace or "")
        return await self._send(DrillEnded(agent=key, drill=body.drill, passed=body.passed))

    async def _import_baseline(self, request: web.Request) -> web.Response:
        query = checked_query(request, *lookup.AGENT_FILTERS)
        if not query.get("agent"):
            raise Problem(400, "the parameter 'agent' is required")
        key = AgentKey(*(query.get(part, "") for part in lookup.AGENT_FILTERS))
        state = await read_bytes(request, "application/octet-stream", MAX_STATE_BYTES)
        try:
            await asyncio.to_thread(check_export, state)
        except ValueError as error:
            raise Problem(400, f"the state for {key} cannot be used: {error}") from None
        return await self._send(ImportBaseline(agent=key, state=state))

    async def _find_agent(self, body: ResetBody) -> AgentView:
        view = await lookup.find_agent(self._runtime, body.agent_query())
        if body.task_type is not None and body.task_type not in (names := [known.name for known in view.task_types]):
            raise lookup.unknown("task type", body.task_type, names)
        return view

    async def _send(self, message: Accept | Reset | ImportBaseline | DrillEnded) -> web.Response:
        await self._runtime.send_command(message)
        return json_response(key_as_json(message.agent), 202)
