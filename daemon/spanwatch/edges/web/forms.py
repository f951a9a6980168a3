"""The routes of the status page's buttons. Each answers with a redirect, so that a reload repeats nothing."""

from __future__ import annotations

from urllib.parse import quote, unquote

from aiohttp import web

from spanwatch.edges.web.access import caller_name
from spanwatch.edges.web.actions import VERB_PATTERN, VERBS, Actions
from spanwatch.edges.web.bodies import MAX_NAME, ActionBody, MuteBody, from_fields, read_form
from spanwatch.edges.web.links import ServedLinks

_NAME_COOKIE = "spanwatch_name"
_NAME_KEPT_SECONDS = 365 * 86400


def remembered_name(request: web.Request) -> str:
    """The name that this browser last gave. It only fills in a field."""
    return unquote(request.cookies.get(_NAME_COOKIE, ""))[:MAX_NAME]


class Forms:
    def __init__(self, actions: Actions) -> None:
        self._actions = actions

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(f"/alerts/{{id}}/{VERB_PATTERN}", self._act),
            web.post("/alerts/{id}/mute", self._mute),
            web.post("/incidents/{id}/ack", self._acknowledge_all),
            web.post("/mutes", self._mute),
            web.post("/mutes/{id}/remove", self._unmute),
        ]

    async def _act(self, request: web.Request) -> web.Response:
        fields, kind = await read_form(request), VERBS[request.match_info["verb"]]
        _, shows = await self._actions.act(request.match_info["id"], kind, _action_body(request, fields))
        return _redirect(request, fields, "alerts", shows)

    async def _acknowledge_all(self, request: web.Request) -> web.Response:
        fields = await read_form(request)
        _, shows = await self._actions.acknowledge_all(request.match_info["id"], _action_body(request, fields))
        return _redirect(request, fields, "incidents", shows)

    async def _mute(self, request: web.Request) -> web.Response:
        fields = await read_form(request)
        await self._actions.mute(from_fields(fields, MuteBody).signed(caller_name(request)))
        return _redirect(request, fields, "alerts" if "id" in request.match_info else "mutes")

    async def _unmute(self, request: web.Request) -> web.Response:
        fields = await read_form(request)
        await self._actions.unmute(request.match_info["id"], _action_body(request, fields).by)
        return _redirect(request, fields, "mutes")


def _action_body(request: web.Request, fields: dict[str, str]) -> ActionBody:
    """One form serves all of an alert's buttons, so it also holds the fields of a mute."""
    own = {name: value for name, value in fields.items() if name in ActionBody.model_fields}
    return from_fields(own, ActionBody).signed(caller_name(request))


def _redirect(request: web.Request, fields: dict[str, str], page: str, shows: bool = True) -> web.Response:
    if page != "mutes":
        page += f"/{quote(request.match_info['id'], safe='')}"
    location = ServedLinks(request.rel_url.raw_path).page(page) + ("" if shows else "?pending")
    response = web.Response(status=303, headers={"Location": location})
    if name := fields.get("by", "").strip():
        response.set_cookie(_NAME_COOKIE, quote(name), max_age=_NAME_KEPT_SECONDS, httponly=True, samesite="Lax")
    return response
