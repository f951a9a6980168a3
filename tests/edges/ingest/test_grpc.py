import asyncio

import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from spanwatch.interfaces import Overloaded
from tests.edges.ingest.conftest import METHODS
from tests.support.wire import START, agent_run, as_protobuf, request, span

BODY = as_protobuf(agent_run(1, START))


def retry_delays(error):
    details = Status.FromString(error.trailing_metadata().get("grpc-status-details-bin") or b"").details
    return [RetryInfo.FromString(detail.value).retry_delay.seconds for detail in details]


async def test_the_official_exporter_is_understood(receivers):
    exporter = OTLPSpanExporter(str(receivers.servers.grpc_address), insecure=True, compression=grpc.Compression.Gzip)
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    sent = provider.get_tracer("tests").start_span("run", attributes={"gen_ai.operation.name": "invoke_agent"})
    await asyncio.to_thread(sent.end)
    provider.shutdown()
    assert [step.trace_id for step in receivers.steps] == [f"{sent.get_span_context().trace_id:032x}"]


@pytest.mark.parametrize("signal", METHODS)
async def test_an_empty_request_succeeds(receivers, signal):
    assert await receivers.call(b"", signal) == b""


async def test_a_request_beyond_the_librarys_default_of_4_mib_is_taken(receivers):
    assert await receivers.call(BODY + as_protobuf(request(span(2, values={"padding": "x" * (5 << 20)})))) == b""


async def test_invalid_spans_give_a_partial_success(receivers):
    answer = await receivers.call(as_protobuf(request(span(trace=0))) + BODY)
    assert (ExportTraceServiceResponse.FromString(answer).partial_success.rejected_spans, len(receivers.steps)) == (
        1,
        4,
    )


async def test_an_undecodable_request_is_an_invalid_argument(receivers):
    error = await receivers.refused_call(BODY[:-3])
    assert error.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert "cut off" in error.details()


@pytest.mark.parametrize("compression", [None, grpc.Compression.Gzip])
async def test_a_request_past_the_limit_is_counted_and_not_to_be_retried(start, compression):
    receivers = await start(otlp_max_request_size="4KiB")
    error = await receivers.refused_call(bytes(1 << 20), compression=compression)
    assert (error.code(), retry_delays(error)) == (grpc.StatusCode.RESOURCE_EXHAUSTED, [])
    assert await receivers.call(BODY) == b""
    assert (receivers.requests("grpc", "too_large"), receivers.in_flight()) == (1, 0)


async def test_overload_is_unavailable_with_a_delay(receivers):
    receivers.failure = Overloaded("the disk is full", 7)
    error = await receivers.refused_call(BODY)
    assert (error.code(), error.details(), retry_delays(error)) == (
        grpc.StatusCode.UNAVAILABLE,
        "the disk is full",
        [7],
    )


async def test_a_call_that_never_sends_its_request_is_ended(start):
    receivers = await start(otlp_timeout=0.5)
    async with grpc.aio.insecure_channel(str(receivers.servers.grpc_address)) as channel:
        call = channel.stream_unary(METHODS["traces"])(wait_for_ready=True)
        assert (await call.code(), receivers.requests("grpc", "too_slow")) == (grpc.StatusCode.DEADLINE_EXCEEDED, 1)


async def call_compressed_with(address, encoding):
    """Python's client cannot name another compression, so this writes the frames of HTTP/2 itself."""

    def frame(kind, flags, stream, payload):
        return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload

    headers = {":method": "POST", ":scheme": "http", ":path": METHODS["traces"], ":authority": "spanwatch"}
    headers |= {"content-type": "application/grpc", "user-agent": "tests", "te": "trailers", "grpc-encoding": encoding}
    block = "".join(f"\0{chr(len(name))}{name}{chr(len(value))}{value}" for name, value in headers.items()).encode()
    reader, writer = await asyncio.open_connection(*address)
    writer.write(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0, b""))
    writer.write(frame(1, 4, 1, block) + frame(0, 1, 1, bytes(5)))
    await asyncio.wait_for(reader.readuntil(b"'grpc-encoding'"), 20)
    writer.close()


async def test_a_compression_that_the_library_lacks_is_counted_as_that_and_a_missed_deadline_is_not(receivers):
    for encoding in ("zstd", "snappy"):
        await call_compressed_with(receivers.servers.grpc_address, encoding)
    async with grpc.aio.insecure_channel(str(receivers.servers.grpc_address)) as channel:
        await channel.channel_ready()
        await channel.stream_unary(METHODS["traces"])(timeout=1).code()
    async with asyncio.timeout(20):
        while receivers.in_flight():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    assert [receivers.requests("grpc", result) for result in ("unsupported", "too_slow")] == [2, 1]
