"""Take the outcome of a run over HTTP."""

from __future__ import annotations

from collections.abc import Callable

from aiohttp import web

from spanwatch.edges.web import lookup
from spanwatch.edges.web.api import json_response
from spanwatch.edges.web.bodies import OutcomeBody, read_json
from spanwatch.edges.web.problem import Problem
from spanwatch.interfaces import Runtime
from spanwatch.pipeline.extract.reduced_span import outcome_span
from spanwatch_detectors.facts import AgentKey, LateOutcome

# Listing the fleet for each of a stream of outcomes would cost more than judging them.
_KNOWN_NAME_SECONDS = 60
_UNKNOWN_NAME_SECONDS = 1


class OutcomeApi:
    def __init__(self, runtime: Runtime, clock: Callable[[], float]) -> None:
        self._runtime = runtime
        self._clock = clock
        self._task_types: dict[AgentKey, set[str]] = {}
        self._listed_at = float("-inf")

    def routes(self) -> list[web.RouteDef]:
        return [web.post("/api/v1/outcomes", self._take)]

    async def _take(self, request: web.Request) -> web.Response:
        body = await read_json(request, OutcomeBody)
        now, outcome = self._clock(), body.outcome()
        at = min(now, body.at.timestamp()) if body.at else now
        if body.agent and body.task_type:
            try:
                key = await self._agent(body, body.agent, body.task_type)
            except Problem as problem:
                # The first run of its kind may not have been judged yet; its trace still finds it.
                if problem.status != 404 or body.trace_id is None:
                    raise
            else:
                late = LateOutcome(
                    agent=key, task_type=body.task_type, at=at, outcome=outcome, trace_id=body.trace_id, trap=body.trap
                )
                await self._runtime.send_command(late)
                return json_response({"matched_by": "agent"}, 202)
        assert body.trace_id is not None
        await self._runtime.submit([outcome_span(body.trace_id, outcome, at)])
        return json_response({"matched_by": "trace_id"}, 202)

    async def _agent(self, body: OutcomeBody, name: str, task_type: str) -> AgentKey:
        await self._list_fleet(_KNOWN_NAME_SECONDS)
        try:
            return self._listed_agent(body, name, task_type)
        except Problem:
            await self._list_fleet(_UNKNOWN_NAME_SECONDS)
            return self._listed_agent(body, name, task_type)

    def _listed_agent(self, body: OutcomeBody, name: str, task_type: str) -> AgentKey:
        key = lookup.choose_agent(self._task_types, name, body.environment, body.service_namespace)
        if task_type not in self._task_types[key]:
            raise lookup.unknown("task type", task_type, self._task_types[key])
        return key

    async def _list_fleet(self, if_older_than: float) -> None:
        if abs(self._clock() - self._listed_at) >= if_older_than:
            views = await self._runtime.agents()
            self._task_types = {view.agent: {known.name for known in view.task_types} for view in views}
            self._listed_at = self._clock()
