"""What both transports do with a request: check it, decode it, reduce its spans and wait until they are stored."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

import structlog
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from prometheus_client import CollectorRegistry, Counter, Gauge

from spanwatch.edges.ingest.connections import connection_limit
from spanwatch.edges.ingest.refusal import Cause, Refusal
from spanwatch.edges.ingest.settings import IngestSettings
from spanwatch.interfaces import Intake, Overloaded
from spanwatch.pipeline.extract.outcomes import langfuse_scores
from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.extract.reduced_span import ReducedSpan
from spanwatch.pipeline.otlp.compression import expand_within
from spanwatch.pipeline.otlp.decode import decode, parse_json
from spanwatch.pipeline.otlp.model import Batch, DecodeError, Encoding, Signal, TooLarge
from spanwatch.secrets import carries_token, read_token

Transport = Literal["http", "grpc"]
Reserve = Callable[[int], None]
"""Reserves more bytes of the in-flight budget for a request, or raises `Overloaded`."""

REQUEST_OVERHEAD = 32 << 10
"""What a request costs without its body, so that the budget also bounds the number of requests."""
MAX_QUEUE_SECONDS = 5.0
"""Half of the exporters' default deadline, which leaves them time to retry."""
MAX_SCORES_BYTES = 4 << 20
_THREAD_FROM_BYTES = 1 << 20
_RECORDS_PER_SLICE = 1000
_LOG_INTERVAL = 60.0

_log = structlog.get_logger()


class OtlpHandler:
    """The handler of OTLP requests that the HTTP and gRPC servers share, with its limits and its counters."""

    def __init__(
        self, settings: IngestSettings, reader: Callable[[], SpanReader], intake: Intake, registry: CollectorRegistry
    ) -> None:
        self.max_bytes = int(settings.otlp_max_request_size)
        self.timeout = settings.otlp_timeout
        self.max_connections = connection_limit()
        self._budget = max(settings.otlp_max_in_flight_size, self.max_bytes + REQUEST_OVERHEAD)
        self._token = read_token("SPANWATCH_OTLP_TOKEN", settings.otlp_token, settings.otlp_token_file)
        self._reader = reader
        self._intake = intake
        self._reserved = 0
        # One request is decoded at a time, which bounds memory and makes a backlog visible.
        self._decoding = asyncio.Lock()
        self._logged_at: dict[str, float] = {}
        self._requests = Counter(
            "spanwatch_otlp_requests",
            "Requests to the OTLP receivers, accepted or by the cause of their refusal.",
            ["transport", "result"],
            registry=registry,
        )
        self._records = Counter(
            "spanwatch_otlp_records",
            "Spans, log records and Langfuse scores in accepted requests: accepted, or rejected as invalid.",
            ["signal", "result"],
            registry=registry,
        )
        self.dropped_connections = Counter(
            "spanwatch_otlp_dropped_connections",
            "OTLP/HTTP connections that were cut to make room for new ones.",
            registry=registry,
        )
        self.free_grpc_connections = Gauge(
            "spanwatch_otlp_free_grpc_connections",
            "How many more OTLP/gRPC connections may open. At 0, new ones are refused.",
            registry=registry,
        )
        in_flight = Gauge("spanwatch_otlp_in_flight_bytes", "Held by unanswered OTLP requests.", registry=registry)
        in_flight.set_function(lambda: self._reserved)
        # A series that first appears at 1 shows no increase.
        for transport in ("http", "grpc"):
            for result in ("accepted", *(cause.name.lower() for cause in Cause)):
                self._requests.labels(transport, result)
        for signal in ("traces", "logs"):
            self._count(signal, 0, 0)

    @contextmanager
    def request(self, transport: Transport, authorization: str) -> Iterator[Reserve]:
        """Wraps the handling of one request. Whatever goes wrong inside comes out as a counted `Refusal`."""
        reserved = 0

        def reserve(size: int) -> None:
            nonlocal reserved
            if self._reserved + size > self._budget:
                raise Overloaded("too many requests are in flight")
            reserved += size
            self._reserved += size

        try:
            # Langfuse's SDK can only send Basic authentication, so its secret key may be the token.
            if self._token is not None and not carries_token(authorization, self._token):
                raise Refusal(Cause.UNAUTHENTICATED, "send the header 'Authorization: Bearer' with the OTLP token")
            reserve(REQUEST_OVERHEAD)
            yield reserve
        except Exception as error:
            refusal = _as_refusal(error)
            self.refused(transport, refusal)
            raise refusal from None
        finally:
            self._reserved -= reserved
        self._requests.labels(transport, "accepted").inc()

    def refused(self, transport: Transport, refusal: Refusal) -> None:
        self._requests.labels(transport, refusal.cause.name.lower()).inc()
        self._warn(f"{transport} {refusal.cause.name}", "OTLP request refused", transport=transport, cause=str(refusal))

    async def export(
        self, body: bytes, signal: Signal, encoding: Encoding, codec: str | None, reserve: Reserve
    ) -> Batch:
        """Returns a batch without records that says what was rejected."""
        await self._wait_to_decode()
        try:
            # The lock only forms a queue if its holder lets others reach it.
            await asyncio.sleep(0)
            if codec:
                packed, body = len(body), await self._expand(body, codec)
                reserve(max(0, len(body) - packed))
            selection = self._reader().selection
            if len(body) < _THREAD_FROM_BYTES:
                batch = decode(body, signal, encoding, selection)
            else:
                batch = await asyncio.to_thread(decode, body, signal, encoding, selection)
            spans = await self._reduce(batch)
        finally:
            self._decoding.release()
        accepted = len(batch.spans) + len(batch.logs)
        batch = Batch(rejected=batch.rejected, rejection=batch.rejection)
        if spans:
            await self._intake.submit(spans)
        self._count(signal, accepted, batch.rejected)
        if batch.rejection:
            self._warn("rejected", "OTLP records rejected", rejected=batch.rejected, cause=batch.rejection)
        return batch

    async def scores(self, body: bytes, codec: str | None) -> None:
        if codec:
            body = expand_within(body, codec, MAX_SCORES_BYTES)
        try:
            spans = langfuse_scores(parse_json(body), time.time())
        except ValueError as error:
            raise Refusal(Cause.MALFORMED, str(error)) from None
        if spans:
            await self._intake.submit(spans)
        self._count("scores", len(spans), 0)

    async def _wait_to_decode(self) -> None:
        try:
            async with asyncio.timeout(MAX_QUEUE_SECONDS):
                await self._decoding.acquire()
        except TimeoutError:
            raise Overloaded("requests arrive faster than they can be read") from None

    async def _expand(self, body: bytes, codec: str) -> bytes:
        try:
            return expand_within(body, codec, min(self.max_bytes, _THREAD_FROM_BYTES))
        except TooLarge:
            return await asyncio.to_thread(expand_within, body, codec, self.max_bytes)

    async def _reduce(self, batch: Batch) -> list[ReducedSpan]:
        """The reader belongs to the event loop, so it works in slices that let probes and ticks through."""
        reader = self._reader()
        spans: list[ReducedSpan] = []
        for start in range(0, max(len(batch.spans), len(batch.logs)), _RECORDS_PER_SLICE):
            if start:
                await asyncio.sleep(0)
            part = slice(start, start + _RECORDS_PER_SLICE)
            spans += reader.read(Batch(batch.spans[part], batch.logs[part]))
        return spans

    def _count(self, signal: str, accepted: int, rejected: int) -> None:
        self._records.labels(signal, "accepted").inc(accepted)
        self._records.labels(signal, "rejected").inc(rejected)

    def _warn(self, kind: str, event: str, **fields: object) -> None:
        """Log each kind of warning once a minute, since a sender repeats its mistake with every request."""
        now = time.monotonic()
        if now - self._logged_at.get(kind, -_LOG_INTERVAL) >= _LOG_INTERVAL:
            self._logged_at[kind] = now
            _log.warning(event, **fields)


def protobuf_response(result: Batch, signal: Signal) -> bytes:
    if not result.rejection:
        return b""
    if signal == "traces":
        partial = {"rejected_spans": result.rejected, "error_message": result.rejection}
        return ExportTraceServiceResponse(partial_success=partial).SerializeToString()  # type: ignore[arg-type]
    partial = {"rejected_log_records": result.rejected, "error_message": result.rejection}
    return ExportLogsServiceResponse(partial_success=partial).SerializeToString()  # type: ignore[arg-type]


def _as_refusal(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case Overloaded():
            return Refusal(Cause.OVERLOADED, str(error), error.retry_after)
        case TooLarge():
            return Refusal(Cause.TOO_LARGE, str(error))
        case DecodeError():
            return Refusal(Cause.MALFORMED, str(error))
    _log.error("OTLP request failed", exc_info=error)
    return Refusal(Cause.FAILED, "spanwatch failed; its log has the cause")
