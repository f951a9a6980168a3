"""The web port's server: its routes, who may call them, and the limits on its clients."""

from __future__ import annotations

import asyncio
import os
import time
import zlib
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Literal, Protocol

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry, Counter, Metric
from prometheus_client.exposition import choose_encoder

from spanwatch.edges.web.access import Access
from spanwatch.edges.web.action_api import ActionApi
from spanwatch.edges.web.actions import Actions
from spanwatch.edges.web.api import ReadingApi, json_response
from spanwatch.edges.web.changes import ChangingApi
from spanwatch.edges.web.forms import Forms
from spanwatch.edges.web.history_api import HistoryApi
from spanwatch.edges.web.outcomes import OutcomeApi
from spanwatch.edges.web.pages import Pages
from spanwatch.edges.web.problem import Problem
from spanwatch.edges.web.settings import WebSettings
from spanwatch.errors import UserError
from spanwatch.interfaces import Overloaded, Runtime
from spanwatch.pipeline.extract.unread import Arrivals
from spanwatch.rules.model import RuleSet
from spanwatch.settings import CoreSettings, HostPort

MAX_CONNECTIONS = 256

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    # Under "no-referrer", a browser would also hide the origin of our own forms.
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Server": "spanwatch",
}
_PROBES = ("/healthz", "/readyz")

_log = structlog.get_logger()


class Scraped(Protocol):
    def pieces(self, is_openmetrics: bool) -> Iterable[str]: ...


@dataclass(frozen=True)
class _Collected:
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


class WebServer:
    """The HTTP server of the status page, the API, the metrics and the probes.

    `rules` gives the rules now in force, and `trace_link` turns a trace id into a URL if it can.
    `scrape` gives the series that are not in the registry, and `external_url` is where people reach the port.
    """

    def __init__(
        self,
        settings: WebSettings,
        runtime: Runtime,
        registry: CollectorRegistry,
        rules: Callable[[], RuleSet],
        trace_link: Callable[[str], str | None] = lambda trace_id: None,
        clock: Callable[[], float] = time.time,
        scrape: Callable[[], Awaitable[Scraped]] | None = None,
        external_url: str | None = None,
        arrivals: Callable[[], Arrivals] = lambda: Arrivals("http", "127.0.0.1", 4318, 0, []),
        core: CoreSettings | None = None,
    ) -> None:
        self.address = settings.web_address
        """Once the server has started, this has the real port in place of a 0."""
        self._timeout = settings.web_timeout
        self._runtime = runtime
        self._registry = registry
        self._scrape = scrape
        self._access = Access(settings, external_url)
        self._listener: asyncio.Server | None = None
        self._requests = Counter(
            "spanwatch_web_requests", "Requests to the web port, by status code.", ["code"], registry=registry
        )
        self._dropped = Counter(
            "spanwatch_web_dropped_connections",
            "Connections to the web port that were cut, for being slow or too many.",
            ["reason"],
            registry=registry,
        )
        app = web.Application(middlewares=[self._serve])
        app.add_routes([web.get("/healthz", self._healthz), web.get("/readyz", self._readyz)])
        app.add_routes([web.get("/metrics", self._metrics)])
        self._pages = Pages(runtime, rules, trace_link, clock, self._access, external_url, arrivals)
        actions = Actions(runtime, rules, clock, patience=self._timeout / 3)
        api = ReadingApi(runtime, rules, arrivals), ChangingApi(runtime), OutcomeApi(runtime, clock)
        history = HistoryApi(runtime, rules, core or CoreSettings.model_construct(), clock)
        for part in (self._pages, Forms(actions), ActionApi(actions, runtime, rules, clock), history, *api):
            app.add_routes(part.routes())
        self._runner = web.AppRunner(
            app, access_log=None, keepalive_timeout=self._timeout, auto_decompress=False, shutdown_timeout=2
        )

    async def start(self) -> None:
        await self._runner.setup()
        try:
            self._listener = await asyncio.get_running_loop().create_server(self._connect, *self.address)
        except OSError as error:
            await self._runner.cleanup()
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or error
            raise UserError(
                f"the web port cannot listen on {self.address}: {reason}. Set SPANWATCH_WEB_ADDRESS to a free address"
            ) from None
        self.address = HostPort(self.address.host, self._listener.sockets[0].getsockname()[1])

    async def stop(self) -> None:
        if self._listener is not None:
            self._listener.close()
            self._listener = None
            await self._runner.cleanup()

    def _connect(self) -> asyncio.Protocol:
        server = self._runner.server
        assert server is not None
        # The oldest connections make room, so that idle connections cannot lock out a probe.
        transports = [c.transport for c in server.connections if c.transport and not c.transport.is_closing()]
        for transport in transports[: max(0, len(transports) + 1 - MAX_CONNECTIONS)]:
            self._drop(transport, "too_many")
        return server()

    def _drop(self, transport: asyncio.Transport | None, reason: Literal["slow", "too_many"]) -> None:
        self._dropped.labels(reason).inc()
        if transport is not None:
            transport.abort()

    @web.middleware
    async def _serve(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        response = await self._answer(request, handler)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        self._requests.labels(str(response.status)).inc()
        if request.transport is not None:
            # With no allowance for buffering, the timeout below covers the last byte.
            request.transport.set_write_buffer_limits(0)
        try:
            async with asyncio.timeout(self._timeout):
                await response.prepare(request)
                await response.write_eof()
        except TimeoutError:
            self._drop(request.transport, "slow")
        except ConnectionError:
            pass
        return response

    async def _answer(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            async with asyncio.timeout(self._timeout):
                self._authorise(request)
                return await handler(request)
        except Problem as raised:
            problem = raised
        except Overloaded as error:
            problem = Problem(503, str(error), {"Retry-After": str(error.retry_after)})
        except web.HTTPMethodNotAllowed as error:
            allowed = error.headers["Allow"]
            problem = Problem(405, f"{request.path[:100]} takes {allowed}", {"Allow": allowed})
        except web.HTTPNotFound:
            hint = "; spans go to the OTLP port" if request.path.endswith(("/v1/traces", "/v1/logs")) else ""
            problem = Problem(404, f"there is nothing at {request.path[:100]}{hint}")
        except TimeoutError:
            if request.content.is_eof():
                problem = Problem(503, "the daemon did not answer in time", {"Retry-After": "1"})
            else:
                problem = Problem(408, "the body did not arrive in time")
        except (ConnectionError, web.RequestPayloadError):
            problem = Problem(400, "the body was cut short")
        except Exception:
            _log.exception("web request failed", path=request.path[:100])
            problem = Problem(500, "spanwatch failed; its log has the cause")
        if "text/html" in request.headers.get("Accept", "") and not request.path.startswith("/api/"):
            response = self._pages.refusal(request, problem)
        else:
            response = json_response({"error": str(problem)}, problem.status)
        response.headers.update(problem.headers)
        return response

    def _authorise(self, request: web.Request) -> None:
        if request.path in _PROBES or request.match_info.http_exception is not None:
            return
        if request.method not in ("GET", "HEAD"):
            (self._access.check_change if request.path.startswith("/api/") else self._access.check_button)(request)
        elif request.path == "/metrics":
            # A Prometheus in a container scrapes loopback under names such as host.docker.internal.
            self._access.check_token(request)
        else:
            self._access.check_read(request)

    async def _healthz(self, request: web.Request) -> web.Response:
        return _probe(self._runtime.stuck())

    async def _readyz(self, request: web.Request) -> web.Response:
        return _probe(self._runtime.unready())

    async def _metrics(self, request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        # Collectors read state that only the event loop may touch; writing the text needs none of it.
        own, headers = await self._scrape() if self._scrape else None, {"Content-Type": content_type}
        collected = _Collected(list(self._registry.collect()))
        if is_compressed := "gzip" in request.headers.get("Accept-Encoding", ""):
            headers["Content-Encoding"] = "gzip"

        def write() -> bytes:
            texts = own.pieces("openmetrics" in content_type) if own else ()
            pieces = chain(map(str.encode, texts), [encode(collected)])
            return _gzipped(pieces) if is_compressed else b"".join(pieces)

        return web.Response(body=await asyncio.to_thread(write), headers=headers)


def _gzipped(pieces: Iterable[bytes]) -> bytes:
    # The text repeats itself so much that the fastest level shrinks it twentyfold.
    compressor = zlib.compressobj(level=1, wbits=16 + zlib.MAX_WBITS)
    return b"".join([*map(compressor.compress, pieces), compressor.flush()])


def _probe(trouble: str | None) -> web.Response:
    return web.Response(text=f"{trouble or 'ok'}\n", status=503 if trouble else 200)
