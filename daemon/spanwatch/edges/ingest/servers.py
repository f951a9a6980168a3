"""Both OTLP servers, started and stopped together."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable

from prometheus_client import CollectorRegistry

from spanwatch.edges.ingest.certificate import Certificate
from spanwatch.edges.ingest.grpc import GrpcServer
from spanwatch.edges.ingest.handler import OtlpHandler
from spanwatch.edges.ingest.http import HttpServer
from spanwatch.edges.ingest.settings import IngestSettings
from spanwatch.errors import UserError
from spanwatch.interfaces import Intake
from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.extract.unread import Arrivals
from spanwatch.settings import HostPort

_STOP_GRACE = 3.0


class OtlpServers:
    """The HTTP and gRPC servers, to be made inside the event loop. `reader` gives the current rules' span reader."""

    def __init__(
        self, settings: IngestSettings, reader: Callable[[], SpanReader], intake: Intake, registry: CollectorRegistry
    ) -> None:
        self.http_address = settings.otlp_http_address
        self.grpc_address = settings.otlp_grpc_address
        """Once started, both have the real port in place of a 0."""
        chain, key = settings.otlp_tls_cert_file, settings.otlp_tls_key_file
        self._certificate = Certificate.load(chain, key) if chain and key else None
        self._reader = reader
        handler = OtlpHandler(settings, reader, intake, registry)
        self._http = HttpServer(handler)
        self._grpc = GrpcServer(handler)

    def arrivals(self) -> Arrivals:
        reader, scheme = self._reader(), "https" if self._certificate else "http"
        return Arrivals(scheme, *self.http_address, reader.counters["spans"], reader.unread.notices())

    async def start(self) -> None:
        http, grpc, tls = self.http_address, self.grpc_address, self._certificate
        self.http_address = await self._listen("HTTP", http, self._http.start(http, tls.context if tls else None))
        self.grpc_address = await self._listen("gRPC", grpc, self._grpc.start(grpc, tls))

    async def stop(self) -> None:
        """Lets requests in flight finish for a moment. Senders retry the rest."""
        await asyncio.gather(self._http.stop(_STOP_GRACE), self._grpc.stop(_STOP_GRACE))

    async def _listen(self, transport: str, address: HostPort, starting: Awaitable[int]) -> HostPort:
        try:
            return HostPort(address.host, await starting)
        except OSError as error:
            await self.stop()
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or error
            raise UserError(
                f"OTLP/{transport} cannot listen on {address}: {reason}. "
                f"Set SPANWATCH_OTLP_{transport.upper()}_ADDRESS to a free address"
            ) from None
