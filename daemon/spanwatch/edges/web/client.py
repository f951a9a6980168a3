"""Call a running daemon's API from the command line. Imports nothing heavy."""

from __future__ import annotations

import json
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import Request

from spanwatch.edges.web.http_client import base_url, opener_for, reachable
from spanwatch.edges.web.settings import WebSettings
from spanwatch.errors import UserError
from spanwatch.settings import load_settings
from spanwatch_detectors.facts import AgentKey

Json = dict[str, Any]

_API = "/api/v1"


class NotListening(UserError):
    """Nothing listens at the address."""


class NotFound(UserError):
    """The answer was 404."""


class ApiClient:
    """A client of the JSON API, which raises `UserError`. An environment or namespace of None matches any."""

    def __init__(self, url: str | None = None, settings: WebSettings | None = None) -> None:
        settings = settings or load_settings(WebSettings)
        self.url = base_url(url or str(reachable(settings.web_address)), "the daemon's address", 9464)
        self._token = settings.change_token() or settings.read_token()
        self._opener = opener_for(self.url)

    def alerts(self, **filters: str | None) -> list[Json]:
        """Return the firing alerts, unless `status` is `resolved` or `all`."""
        return list(self._json("GET", "alerts", filters)["alerts"])

    def alert(self, alert_id: str) -> Json:
        return self._json("GET", f"alerts/{_escaped(alert_id)}")

    def incidents(self, status: str = "firing") -> list[Json]:
        return list(self._json("GET", "incidents", {"status": status})["incidents"])

    def act(self, alert_id: str, verb: str, by: str = "", comment: str = "") -> Json:
        """`verb` is `ack`, `accept` or `false-alarm`. Returns the alert."""
        return self._json("POST", f"alerts/{_escaped(alert_id)}/{verb}", body={"by": by, "comment": comment})

    def acknowledge_incident(self, incident_id: str, by: str = "", comment: str = "") -> list[Json]:
        body = {"by": by, "comment": comment}
        return list(self._json("POST", f"incidents/{_escaped(incident_id)}/ack", body=body)["alerts"])

    def mutes(self) -> Json:
        """Return the `mutes` that hold now, and the current and coming `maintenance`."""
        return self._json("GET", "mutes")

    def add_mute(self, fields: Json) -> Json:
        return self._json("POST", "mutes", body=fields)

    def remove_mute(self, mute_id: str, by: str = "") -> Json:
        return self._json("DELETE", f"mutes/{_escaped(mute_id)}", {"by": by})

    def history(self) -> Json:
        """Return how far back the kept runs reach, and the rules and settings in force."""
        return self._json("GET", "history")

    def history_page(self, key: AgentKey | None, since: str | None, cursor: list[int] | None) -> bytes:
        query = _agent_query(key.name, key.environment, key.namespace) if key else {}
        query |= {"since": since, "cursor": cursor and ",".join(map(str, cursor))}
        return self._call("GET", f"{_API}/history/runs", query)

    def agents(self) -> list[AgentKey]:
        return [key_of(agent) for agent in self._json("GET", "agents")["agents"]]

    def accept(
        self,
        agent: str,
        environment: str | None = None,
        namespace: str | None = None,
        *,
        task_type: str | None = None,
        rule: str | None = None,
        version: str | None = None,
    ) -> AgentKey:
        body = _agent_query(agent, environment, namespace) | {"task_type": task_type, "rule": rule, "version": version}
        return key_of(self._json("POST", "baseline/accept", body=body))

    def reset(
        self, agent: str, environment: str | None = None, namespace: str | None = None, *, task_type: str | None = None
    ) -> AgentKey:
        body = _agent_query(agent, environment, namespace) | {"task_type": task_type}
        return key_of(self._json("POST", "baseline/reset", body=body))

    def export_agent(self, key: AgentKey) -> bytes:
        return self._call("GET", f"{_API}/state", _agent_query(key.name, key.environment, key.namespace))

    def import_agent(self, key: AgentKey, state: bytes) -> None:
        query = _agent_query(key.name, key.environment, key.namespace)
        self._call("PUT", f"{_API}/state", query, state, "application/octet-stream")

    def end_drill(self, key: AgentKey, drill: str, passed: bool) -> None:
        body = _agent_query(key.name, key.environment, key.namespace) | {"drill": drill, "passed": passed}
        self._json("POST", "drill/end", body=body)

    def metrics(self) -> str:
        """Return the metrics in Prometheus's text format."""
        return self._call("GET", "/metrics", None).decode(errors="replace")

    def _json(self, method: str, path: str, query: Json | None = None, body: Json | None = None) -> Json:
        answer = self._call(method, f"{_API}/{path}", query, None if body is None else json.dumps(body).encode())
        try:
            return dict(json.loads(answer))
        except (ValueError, TypeError):
            raise UserError(f"{self.url} did not answer with JSON; is it spanwatch's web port?") from None

    def _call(
        self, method: str, path: str, query: Json | None, body: bytes | None = None, kind: str = "application/json"
    ) -> bytes:
        given = urlencode({name: value for name, value in (query or {}).items() if value is not None}, errors="replace")
        headers = {"Content-Type": kind} | ({"Authorization": f"Bearer {self._token}"} if self._token else {})
        request = Request(f"{self.url}{path}?{given}".removesuffix("?"), body, headers, method=method)
        try:
            with self._opener.open(request, timeout=60) as response:
                return bytes(response.read())
        except HTTPError as error:
            with error:
                raise (NotFound if error.code == 404 else UserError)(self._reason(error)) from None
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            failure = NotListening if isinstance(cause, ConnectionRefusedError) else UserError
            raise failure(f"cannot reach spanwatch at {self.url}: {cause}. Is `spanwatch serve` running?") from None

    def _reason(self, error: HTTPError) -> str:
        try:
            return str(json.loads(error.read(65536))["error"])
        except (ValueError, TypeError, KeyError, OSError, HTTPException):
            return f"{self.url} answered {error.code} {error.reason}; is it spanwatch's web port?"


def key_of(fields: Json) -> AgentKey:
    """The agent that an alert or another answer names."""
    return AgentKey(fields["agent"], fields["environment"] or "", fields["service_namespace"] or "")


def _escaped(identifier: str) -> str:
    if not identifier.strip():
        raise UserError("the id is empty")
    return quote(identifier.strip(), safe="", errors="replace")


def _agent_query(agent: str, environment: str | None, namespace: str | None) -> Json:
    return {"agent": agent, "environment": environment, "service_namespace": namespace}
