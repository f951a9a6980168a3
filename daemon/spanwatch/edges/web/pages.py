"""The routes of the status page."""

from __future__ import annotations

import shlex
from asyncio import gather
from collections.abc import Callable, Iterable
from functools import partial
from urllib.parse import urlencode

from aiohttp import web

from spanwatch.edges.web import alert_page, lookup, page_models, quiet, search
from spanwatch.edges.web.access import Access
from spanwatch.edges.web.api_models import arrivals_as_json
from spanwatch.edges.web.forms import remembered_name
from spanwatch.edges.web.links import ServedLinks
from spanwatch.edges.web.periods import PeriodPlotter
from spanwatch.edges.web.problem import Problem
from spanwatch.edges.web.rendering import Renderer, TraceLink, content_security_policy
from spanwatch.edges.web.runbook import runbook_html
from spanwatch.interfaces import Runtime
from spanwatch.pipeline.alerts.fleet import FleetIncident
from spanwatch.pipeline.extract.unread import Arrivals
from spanwatch.rules.model import RuleSet

ROWS_PER_PAGE = 50
PANELS_PER_PAGE = 4
RELOAD_SECONDS = 60

_OVERVIEW_FILTERS = ("q", "rule", "state")
_INCIDENTS_ABOVE_ALERTS = 5
_NO_FILTER = (("q", ""), ("status", "all"))


class Pages:
    def __init__(
        self,
        runtime: Runtime,
        rules: Callable[[], RuleSet],
        trace_link: TraceLink | None,
        clock: Callable[[], float],
        access: Access,
        external_url: str | None,
        arrivals: Callable[[], Arrivals],
    ) -> None:
        self._arrivals = arrivals
        self._access = access
        self._external_url = external_url
        self._runtime = runtime
        self._rules = rules
        self._trace_link = trace_link
        self._clock = clock
        self._plotter = PeriodPlotter(runtime)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", self._overview),
            web.get("/alerts", self._alerts),
            web.get("/alerts/{id}", self._alert),
            web.get("/incidents/{id}", self._incident),
            web.get("/mutes", self._mutes),
            web.get("/agent", self._agent),
            web.get("/rules", self._rule_states),
            web.get("/runbook", self._runbook),
        ]

    def refusal(self, request: web.Request, problem: Problem) -> web.Response:
        response = self._page(request, "refusal", str(problem.status), {"problem": problem})
        response.set_status(problem.status)
        return response

    async def _overview(self, request: web.Request) -> web.Response:
        runtime = self._runtime
        # On Kafka each of these is a question to every worker.
        views, alerts, incidents, in_force = await gather(
            runtime.agents(), runtime.alerts(), runtime.fleet_incidents(), self._quiet()
        )
        rule, state = request.query.get("rule"), request.query.get("state")
        shown = page_models.overview(
            views, alerts, ROWS_PER_PAGE, _offset(request), _search(request), rule, state, incidents
        )
        shown["quiet"] = in_force
        # A reload would wipe what is being typed, so the overview has either a reload or a search box.
        shown["searching"] = any(name in request.query for name in _OVERVIEW_FILTERS)
        shown["filters"] = _filters(request, _OVERVIEW_FILTERS)
        shown["arrivals"] = arrivals_as_json(self._arrivals(), request.host)
        shown["trouble"] = self._runtime.stuck() or self._runtime.unready()
        title = f"{len(shown['notified'])} firing" if shown["notified"] else "Overview"
        return self._page(
            request, "overview", title, shown, reload_after=None if shown["searching"] else RELOAD_SECONDS
        )

    async def _alerts(self, request: web.Request) -> web.Response:
        alerts, incidents = await gather(self._runtime.alerts(), self._runtime.fleet_incidents())
        alerts = lookup.filter_alerts(alerts, {"status": "all", **request.query})
        found = search.find_alerts(_search(request), alerts, incidents)
        listed = page_models.window(found, ROWS_PER_PAGE, _offset(request))
        ids = {alert.id for alert in listed.shown}
        shown = {
            "alerts": listed,
            "incidents": _having(incidents, ids)[:_INCIDENTS_ABOVE_ALERTS],
            "search": _search(request),
            "filters": _filters(request, ("q", *lookup.ALERT_FILTERS)),
        }
        return self._page(request, "alerts", "Alerts", shown)

    async def _alert(self, request: web.Request) -> web.Response:
        alert = await lookup.find_alert(self._runtime, request.match_info["id"])
        view, incidents, in_force = await gather(
            self._runtime.agent(alert.agent, alert.task_types[:ROWS_PER_PAGE]),
            self._runtime.fleet_incidents(),
            self._quiet(),
        )
        url = self._external_url or f"{request.scheme}://{request.host}"
        shown = alert_page.content(alert, view, self._rules()) | {
            "incident": next(iter(_having(incidents, {alert.id})), None),
            "quiet": in_force.of_alert(alert),
            "accept_command": shlex.join(["spanwatch", "alerts", "accept", alert.id, "--url", url]),
            "suggest_command": shlex.join(["spanwatch", "alerts", "suggest", alert.id, "--url", url]),
        }
        return self._page(request, "alert", f"{alert.rule} on {alert.agent}", shown)

    async def _incident(self, request: web.Request) -> web.Response:
        incident = await lookup.find_incident(self._runtime, request.match_info["id"])
        shown = page_models.fleet_incident(incident, await self._runtime.alerts(), ROWS_PER_PAGE, _offset(request))
        return self._page(request, "incident", incident.title, shown)

    async def _mutes(self, request: web.Request) -> web.Response:
        shown = {
            "mutes": page_models.window(await self._runtime.mutes(), ROWS_PER_PAGE, _offset(request)),
            "windows": quiet.windows(self._rules(), self._clock()),
            "rule_names": sorted(rule.name for rule in self._rules().enabled),
        }
        return self._page(request, "mutes", "Mutes", shown)

    async def _quiet(self) -> quiet.Quiet:
        return quiet.Quiet.at(self._clock(), await self._runtime.mutes(), self._rules())

    async def _agent(self, request: web.Request) -> web.Response:
        choose = partial(
            page_models.agent,
            alerts=await self._runtime.alerts(),
            panels=PANELS_PER_PAGE,
            size=ROWS_PER_PAGE,
            offset=_offset(request),
            search=_search(request),
            task_type=request.query.get("task_type"),
        )
        view = await lookup.find_agent(self._runtime, request.query)
        listed = choose(view)["task_types"].shown
        view, period = await lookup.with_levels(self._runtime, view, listed), None
        if name := request.query.get("period"):
            plotted = {each.name for each in listed[:PANELS_PER_PAGE]}
            period = await self._plotter.replot(view, plotted, name, self._rules(), self._clock())
        shown = choose(view) | {"period": period}
        shown["filters"] = _filters(request, ("q", "task_type"))
        shown["quiet"] = (await self._quiet()).of_agent(view.agent)
        return self._page(request, "agent", str(view.agent), shown)

    async def _rule_states(self, request: web.Request) -> web.Response:
        return self._page(request, "rules", "Rules", page_models.rules(self._rules(), await self._runtime.agents()))

    async def _runbook(self, request: web.Request) -> web.Response:
        return self._page(request, "runbook", "Runbook", {"runbook": runbook_html()})

    def _page(
        self, request: web.Request, name: str, title: str, shown: page_models.Content, reload_after: int | None = None
    ) -> web.Response:
        renderer = Renderer(ServedLinks(request.rel_url.raw_path), self._trace_link, self._clock())
        caller = {"may_act": self._access.offers_buttons(request), "caller_name": remembered_name(request)}
        body = renderer.view(name, shown | caller | {"query": dict(request.query)})
        return web.Response(
            text=str(
                renderer.view("served", {"name": name, "title": title, "body": body, "reload_after": reload_after})
            ),
            content_type="text/html",
            headers={"Content-Security-Policy": f"{content_security_policy()}; frame-ancestors 'none'"},
        )


def _having(incidents: list[FleetIncident], alert_ids: set[str]) -> list[FleetIncident]:
    return [each for each in incidents if any(member.alert_id in alert_ids for member in each.members)]


def _offset(request: web.Request) -> int:
    return lookup.whole_number(request.query, "offset", 0)


def _filters(request: web.Request, names: Iterable[str]) -> list[tuple[str, str, str]]:
    """The name and value of each filter in force, and the query that lacks it."""
    query = {name: value for name, value in request.query.items() if name != "offset"}
    active = [name for name in names if name in query and (name, query[name].strip()) not in _NO_FILTER]
    return [(name, query[name], urlencode({k: v for k, v in query.items() if k != name})) for name in active]


def _search(request: web.Request) -> str:
    return request.query.get("q", "").strip()
