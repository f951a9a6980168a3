"""OTLP/gRPC."""

from __future__ import annotations

import asyncio
from functools import partial
from typing import Any

import grpc

from spanwatch.edges.ingest.certificate import Certificate
from spanwatch.edges.ingest.connections import connections_to
from spanwatch.edges.ingest.handler import OtlpHandler, protobuf_response
from spanwatch.edges.ingest.refusal import Cause, Refusal
from spanwatch.pipeline.otlp.model import Signal
from spanwatch.settings import HostPort

_SERVICES: dict[Signal, str] = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
}
_CODES = {code.value[0]: code for code in grpc.StatusCode}
_DEADLINE_MARGIN = 0.25
"""A sender's deadline passes this much sooner at most than the copy that it sent."""
_ENDED_UNREAD = (
    "a call ended before its message was read. gRPC does that for a compression other than gzip or deflate: "
    "set the sender's compression to gzip, or use OTLP/HTTP, which also takes zstd, snappy and lz4"
)


class GrpcServer:
    def __init__(self, handler: OtlpHandler) -> None:
        self._handler = handler
        self._server: grpc.aio.Server | None = None

    async def start(self, address: HostPort, certificate: Certificate | None) -> int:
        """Returns the port. Raises OSError."""
        # gRPC does not say why it cannot bind, so a plain socket tries first.
        (await asyncio.get_running_loop().create_server(asyncio.Protocol, *address)).close()
        options = {
            # By default a second daemon would share the port and get half of every trace.
            "grpc.so_reuseport": 0,
            "grpc.max_receive_message_length": self._handler.max_bytes,
            "grpc.server_handshake_timeout_ms": int(self._handler.timeout * 1000),
            "grpc.max_allowed_incoming_connections": self._handler.max_connections,
            "grpc.max_connection_idle_ms": int(2 * self._handler.timeout * 1000),
            # Senders that set keep-alive pings would otherwise be sent away.
            "grpc.keepalive_permit_without_calls": 1,
            "grpc.http2.min_ping_interval_without_data_ms": 5000,
        }
        server = grpc.aio.server(options=list(options.items()))
        for signal, service in _SERVICES.items():
            # On the wire a unary call is a stream of one. As a stream, it can be refused before its body is read.
            export: Any = grpc.stream_unary_rpc_method_handler(partial(self._export, signal))
            server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, {"Export": export})])
        try:
            if certificate:
                credentials = grpc.ssl_server_credentials([(certificate.key, certificate.chain)])
                port = server.add_secure_port(str(address), credentials)
            else:
                port = server.add_insecure_port(str(address))
        except RuntimeError:
            raise OSError("gRPC cannot bind it, or cannot use the certificate") from None
        await server.start()
        self._server = server
        most = self._handler.max_connections
        self._handler.free_grpc_connections.set_function(lambda: max(0, most - connections_to(port)))
        return port

    async def stop(self, grace: float) -> None:
        if self._server is not None:
            server, self._server = self._server, None
            await server.stop(grace)

    async def _export(self, signal: Signal, _: object, context: grpc.aio.ServicerContext[bytes, bytes]) -> bytes:
        authorization = next(
            (value for key, value in context.invocation_metadata() or () if key == "authorization"), ""
        )
        try:
            with self._handler.request("grpc", str(authorization)) as reserve:
                body = await self._read(context)
                reserve(len(body))
                return protobuf_response(await self._handler.export(body, signal, "protobuf", None, reserve), signal)
        except Refusal as refusal:
            details = (("grpc-status-details-bin", refusal.status()),)
            await context.abort(_CODES[refusal.cause.grpc_code], str(refusal), details)

    async def _read(self, context: grpc.aio.ServicerContext[bytes, bytes]) -> bytes:
        try:
            async with asyncio.timeout(self._handler.timeout):
                body = await context.read()
        except TimeoutError:
            raise Refusal(Cause.TOO_SLOW, f"the request took over {self._handler.timeout:g} s") from None
        except asyncio.CancelledError:
            # The library has answered already, and does not tell us why.
            if self._server is not None:
                self._handler.refused("grpc", _missed_deadline(context) or Refusal(Cause.UNSUPPORTED, _ENDED_UNREAD))
            raise
        if not isinstance(body, bytes):
            # The library has refused it already, and tells us only that nothing came.
            too_large = f"the request is larger than {self._handler.max_bytes} bytes, or missing"
            raise _missed_deadline(context) or Refusal(Cause.TOO_LARGE, too_large)
        return body


def _missed_deadline(context: grpc.aio.ServicerContext[bytes, bytes]) -> Refusal | None:
    left = context.time_remaining()
    missed = left is not None and left < _DEADLINE_MARGIN
    return Refusal(Cause.TOO_SLOW, "the request missed its sender's deadline") if missed else None
