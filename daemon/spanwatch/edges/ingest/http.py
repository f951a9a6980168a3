"""OTLP/HTTP, and the paths to which Langfuse's SDK sends."""

from __future__ import annotations

import asyncio
import json
import logging
import ssl
from operator import itemgetter
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from spanwatch.edges.ingest.handler import MAX_SCORES_BYTES, OtlpHandler, Reserve, protobuf_response
from spanwatch.edges.ingest.refusal import Cause, Refusal
from spanwatch.pipeline.otlp.compression import CODECS
from spanwatch.pipeline.otlp.model import Batch, Encoding, Signal
from spanwatch.settings import HostPort

_PROTOBUF = "application/x-protobuf"
_JSON = "application/json"
# A page in a browser cannot send any of these to another site without its consent.
_ENCODINGS: dict[str, Encoding] = {_PROTOBUF: "protobuf", "application/protobuf": "protobuf", _JSON: "json"}
_SIGNALS: dict[str, Signal] = {"/v1/traces": "traces", "/v1/logs": "logs", "/api/public/otel/v1/traces": "traces"}
# By path: the status and body that Langfuse's clients expect.
_SCORES: dict[str, tuple[int, Any]] = {
    "/api/public/scores": (200, {"id": ""}),
    "/api/public/ingestion": (207, {"successes": [], "errors": []}),
}

# aiohttp would log a traceback, with the bytes received, for everything that is not HTTP.
_protocol_log = logging.getLogger(__name__)
_protocol_log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


class HttpServer:
    def __init__(self, handler: OtlpHandler) -> None:
        self._handler = handler
        self._listener: asyncio.Server | None = None
        self._busy: set[web.RequestHandler] = set()
        self._server = web.Server(
            self._handle,
            access_log=None,
            logger=_protocol_log,
            auto_decompress=False,
            keepalive_timeout=2 * handler.timeout,
        )

    async def start(self, address: HostPort, tls: ssl.SSLContext | None) -> int:
        """Returns the port. Raises OSError."""
        self._listener = await asyncio.get_running_loop().create_server(self._accept, *address, ssl=tls, backlog=1024)
        return int(self._listener.sockets[0].getsockname()[1])

    async def stop(self, grace: float) -> None:
        if self._listener is not None:
            self._listener.close()
            self._listener = None
            self._server.pre_shutdown()
            await self._server.shutdown(grace)

    def _accept(self) -> asyncio.Protocol:
        """At the limit, close the oldest idle connections, then the oldest busy ones, to let new senders in."""
        limit = self._handler.max_connections
        if len(connections := self._server.connections) >= limit:
            live = [(c in self._busy, c.transport) for c in connections if c.transport and not c.transport.is_closing()]
            for _, transport in sorted(live, key=itemgetter(0))[: max(0, len(live) + 1 - limit)]:
                self._handler.dropped_connections.inc()
                transport.abort()
        return self._server()

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        self._busy.add(request.protocol)
        # An endpoint that ends in a slash gives a double one.
        path = "/" + request.path.strip("/")
        try:
            with self._handler.request("http", request.headers.get("Authorization", "")) as reserve:
                encoding, codec = _check(request, path)
                if signal := _SIGNALS.get(path):
                    body = await self._read(request, self._handler.max_bytes, reserve)
                    return _exported(
                        await self._handler.export(body, signal, encoding, codec, reserve), signal, encoding
                    )
                await self._handler.scores(await self._read(request, MAX_SCORES_BYTES, reserve), codec)
                return _json(*_SCORES[path])
        except Refusal as refusal:
            return _refused(refusal, request)
        finally:
            self._busy.discard(request.protocol)

    async def _read(self, request: web.BaseRequest, limit: int, reserve: Reserve) -> bytes:
        """Bytes are reserved as they arrive, so announcing a large body reserves nothing."""
        too_large = Refusal(Cause.TOO_LARGE, f"larger than {limit} bytes; send smaller batches")
        if (request.content_length or 0) > limit:
            raise too_large
        chunks, size = [], 0
        try:
            async with asyncio.timeout(self._handler.timeout):
                if request.headers.get("Expect", "").lower() == "100-continue":
                    await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                    request.writer.output_size = 0
                while chunk := await request.content.readany():
                    if (size := size + len(chunk)) > limit:
                        raise too_large
                    reserve(len(chunk))
                    chunks.append(chunk)
        except TimeoutError:
            raise Refusal(Cause.TOO_SLOW, f"the body took over {self._handler.timeout:g} s") from None
        except (ConnectionError, web.RequestPayloadError, HttpProcessingError):
            raise Refusal(Cause.MALFORMED, "the body is cut off, or its chunks are broken") from None
        return b"".join(chunks)


def _check(request: web.BaseRequest, path: str) -> tuple[Encoding, str | None]:
    if path not in _SIGNALS and path not in _SCORES:
        raise Refusal(
            Cause.UNKNOWN_PATH, f"nothing is at {path[:100]!a}; post spans to /v1/traces and logs to /v1/logs"
        )
    if request.method != "POST":
        raise Refusal(Cause.WRONG_METHOD, f"{path} takes only POST")
    if request.content_type not in _ENCODINGS:
        raise Refusal(Cause.UNSUPPORTED, f"the Content-Type must be {_PROTOBUF} or {_JSON}")
    codec = request.headers.get("Content-Encoding", "").strip().lower().removeprefix("x-")
    if codec not in ("", "identity", "none", *CODECS):
        raise Refusal(Cause.UNSUPPORTED, f"the Content-Encoding must be one of {', '.join(CODECS)}")
    return _ENCODINGS[request.content_type], codec if codec in CODECS else None


def _json(status: int, body: Any) -> web.Response:
    return web.Response(status=status, body=json.dumps(body).encode(), content_type=_JSON)


def _exported(result: Batch, signal: Signal, encoding: Encoding) -> web.Response:
    if encoding == "protobuf":
        return web.Response(body=protobuf_response(result, signal), content_type=_PROTOBUF)
    count = "rejectedSpans" if signal == "traces" else "rejectedLogRecords"
    partial = {"partialSuccess": {count: str(result.rejected), "errorMessage": result.rejection}}
    return _json(200, partial if result.rejection else {})


def _refused(refusal: Refusal, request: web.BaseRequest) -> web.Response:
    cause = refusal.cause
    if _ENCODINGS.get(request.content_type) == "protobuf":
        response = web.Response(status=cause.http_status, body=refusal.status(), content_type=_PROTOBUF)
    else:
        response = _json(cause.http_status, {"code": cause.grpc_code, "message": str(refusal)})
    if refusal.retry_after is not None:
        response.headers["Retry-After"] = str(refusal.retry_after)
    if cause is Cause.UNAUTHENTICATED:
        response.headers["WWW-Authenticate"] = "Bearer"
    elif cause is Cause.WRONG_METHOD:
        response.headers["Allow"] = "POST"
    elif cause is Cause.TOO_SLOW:
        response.force_close()
    return response
