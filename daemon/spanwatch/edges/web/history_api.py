"""The part of the API that serves the kept runs. Callers judge them, so a backtest costs the daemon only reading."""

from __future__ import annotations

import math
from collections.abc import Callable

import msgspec
from aiohttp import web

from spanwatch.edges.web import lookup
from spanwatch.edges.web.api import checked_query, json_response
from spanwatch.edges.web.problem import Problem
from spanwatch.errors import UserError
from spanwatch.formatting import rfc3339
from spanwatch.interfaces import Runtime
from spanwatch.pipeline.history.paging import Wanted
from spanwatch.rules.model import RuleSet
from spanwatch.settings import CoreSettings
from spanwatch_detectors.facts import AgentKey

_JUDGING_SETTINGS = {"grace", "idle_timeout", "reorder_window"}


class HistoryApi:
    def __init__(
        self, runtime: Runtime, rules: Callable[[], RuleSet], core: CoreSettings, clock: Callable[[], float]
    ) -> None:
        self._runtime, self._rules, self._core, self._clock = runtime, rules, core, clock

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/api/v1/history", self._about), web.get("/api/v1/history/runs", self._runs)]

    async def _about(self, request: web.Request) -> web.Response:
        checked_query(request)
        extent = await self._runtime.history.extent()
        return json_response(
            {
                "now": rfc3339(self._clock()),
                "retention_seconds": extent.retention,
                "max_bytes": extent.max_bytes,
                "oldest": extent.oldest and rfc3339(extent.oldest),
                "cut_at": extent.cut_at and rfc3339(extent.cut_at),
                "warning": extent.warning,
                "unavailable": extent.unavailable,
                "rules": self._rules().as_file(),
                "settings": self._core.model_dump(include=_JUDGING_SETTINGS),
            }
        )

    async def _runs(self, request: web.Request) -> web.Response:
        query = checked_query(request, *lookup.AGENT_FILTERS, "since", "until", "cursor")
        agent = AgentKey(*(query.get(part, "") for part in lookup.AGENT_FILTERS)) if "agent" in query else None
        wanted = Wanted(agent, lookup.time_in(query, "since") or -math.inf, lookup.time_in(query, "until") or math.inf)
        parts = query["cursor"].split(",") if "cursor" in query else ()
        cursor = [lookup.whole_number({"cursor": part}, "cursor", 0) for part in parts]
        try:
            page = await self._runtime.history.page(wanted, cursor or None)
        except UserError as error:
            raise Problem(409, str(error)) from None
        return web.Response(body=msgspec.msgpack.encode(page), content_type="application/vnd.msgpack")
