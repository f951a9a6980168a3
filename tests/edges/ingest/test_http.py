import asyncio
import gzip
import json
import zlib

import cramjam
import pytest
import zstandard
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from spanwatch.interfaces import Overloaded
from tests.support.wire import START, agent_run, as_json, as_protobuf, log_request, request, span

RUN = agent_run(1, START)
BODY = as_protobuf(RUN)
STEPS = 4
JSON = {"content-type": "application/json"}
HEAD = b"POST /v1/traces HTTP/1.1\r\nHost: x\r\nContent-Type: application/x-protobuf\r\n"


def message(response):
    return Status.FromString(response.data).message


async def test_protobuf_is_answered_with_an_empty_protobuf_response(receivers):
    response = await receivers.post(BODY)
    assert (response.status, response.content_type, response.data) == (200, "application/x-protobuf", b"")
    assert (len(receivers.steps), receivers.requests("http", "accepted"), receivers.in_flight()) == (STEPS, 1, 0)


async def test_chunked_json_is_answered_with_an_empty_json_response(receivers):
    response = await receivers.post(
        as_json(RUN), headers={"content-type": "application/json; charset=utf-8"}, chunked=True
    )
    assert (response.status, response.content_type, response.data) == (200, "application/json", b"{}")
    assert len(receivers.steps) == STEPS


@pytest.mark.parametrize(("body", "headers", "answer"), [(b"", {}, b""), (b"{}", JSON, b"{}"), (b"", JSON, b"{}")])
async def test_an_empty_request_succeeds(receivers, body, headers, answer):
    response = await receivers.post(body, "/v1/logs", headers)
    assert (response.status, response.data) == (200, answer)


@pytest.mark.parametrize(
    ("codec", "compress"),
    [
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("zlib", zlib.compress),
        ("zstd", zstandard.compress),
        ("snappy", cramjam.snappy.compress_raw),
        ("snappy", cramjam.snappy.compress),
        ("x-snappy-framed", cramjam.snappy.compress),
        ("lz4", cramjam.lz4.compress),
    ],
)
async def test_a_compressed_body_is_read_unless_it_is_damaged_or_expands_too_far(start, codec, compress):
    receivers = await start(otlp_max_request_size="64KiB")
    whole, bomb = bytes(compress(BODY)), bytes(compress(bytes(65 << 10)))
    bodies = (whole, whole[:-20], whole[:12], b"\x05not compressed", bomb)
    statuses = [(await receivers.post(body, headers={"content-encoding": codec})).status for body in bodies]
    assert (statuses, len(receivers.steps)) == ([200, 400, 400, 400, 413], STEPS)


async def test_a_request_of_many_megabytes_is_read_whole(receivers):
    values = {"gen_ai.operation.name": "invoke_agent", "padding": "x" * 4000}
    body = as_protobuf(request(*(span(n + 1, values=values) for n in range(1500))))
    await receivers.post(gzip.compress(body, 1), headers={"content-encoding": "gzip"})
    assert len({step.trace_id for step in receivers.steps}) == 1500


async def test_invalid_spans_give_a_partial_success_and_are_counted(receivers):
    response = await receivers.post(as_protobuf(request(span(trace=0))) + BODY)
    partial = ExportTraceServiceResponse.FromString(response.data).partial_success
    assert (response.status, partial.rejected_spans, len(receivers.steps)) == (200, 1, STEPS)
    assert "trace id" in partial.error_message
    labels = {"signal": "traces", "result": "rejected"}
    assert receivers.registry.get_sample_value("spanwatch_otlp_records_total", labels) == 1


async def test_invalid_log_records_give_a_partial_success_in_json(receivers):
    response = await receivers.post(as_json(log_request({"timeUnixNano": "noon"})), "/v1/logs", JSON)
    partial = {"rejectedLogRecords": "1", "errorMessage": "timeUnixNano must be a whole number"}
    assert json.loads(response.data) == {"partialSuccess": partial}


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ({"body": BODY[:-3]}, 400, "cut off"),
        ({"body": BODY, "headers": {"content-encoding": "gzip"}}, 400, "not valid gzip"),
        ({"body": gzip.compress(BODY)[:-9], "headers": {"content-encoding": "gzip"}}, 400, "gzip data is cut off"),
        ({"body": BODY, "headers": {"content-encoding": "br"}}, 415, "Content-Encoding"),
        ({"body": BODY, "path": "/v1/metrics"}, 404, "/v1/traces"),
        ({"body": BODY, "method": "PUT"}, 405, "POST"),
    ],
    ids=range(6),
)
async def test_a_bad_request_gets_a_status_that_names_the_cause(receivers, options, status, cause):
    response = await receivers.post(**options)
    assert (response.status, receivers.steps) == (status, [])
    assert cause in message(response)
    assert (await receivers.post(BODY)).status == 200


async def test_bad_json_gets_a_status_in_json(receivers):
    response = await receivers.post(b"{oops", headers=JSON)
    assert (response.status, json.loads(response.data)["code"]) == (400, 3)


async def test_what_a_web_page_could_post_is_refused(receivers):
    assert (await receivers.post(as_json(RUN), headers={"content-type": "text/plain"})).status == 415


@pytest.mark.parametrize(
    "options",
    [
        {"body": bytes(5000)},
        {"body": bytes(5000), "chunked": True},
        {"body": gzip.compress(bytes(1 << 20)), "headers": {"content-encoding": "gzip"}},
        {"body": zstandard.compress(bytes(1 << 24)), "headers": {"content-encoding": "zstd"}},
    ],
    ids=["announced", "chunked", "gzip", "zstd"],
)
async def test_a_body_past_the_limit_gets_413(start, options):
    receivers = await start(otlp_max_request_size="4KiB")
    assert (await receivers.post(**options)).status == 413
    assert (receivers.requests("http", "too_large"), receivers.in_flight()) == (1, 0)


async def test_the_answer_waits_for_the_intake(receivers):
    receivers.flowing.clear()
    waiting = asyncio.create_task(receivers.post(BODY))
    await receivers.reached.wait()
    assert (await receivers.post(b"")).status == 200
    assert not waiting.done()
    receivers.flowing.set()
    assert (await waiting).status == 200


async def test_an_overloaded_intake_gives_503_with_its_delay(receivers):
    receivers.failure = Overloaded("the disk is full", 7)
    response = await receivers.post(BODY)
    assert (response.status, response.headers["Retry-After"], message(response)) == (503, "7", "the disk is full")


async def test_too_many_bytes_in_flight_give_503_until_they_drain(start):
    receivers = await start(otlp_max_request_size="1MiB", otlp_max_in_flight_size="1MiB")
    large = BODY + as_protobuf(request(span(2, values={"padding": "x" * 700_000})))
    receivers.flowing.clear()
    first = asyncio.create_task(receivers.post(large))
    await receivers.reached.wait()
    refused = await receivers.post(large)
    receivers.flowing.set()
    assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
    assert [(await first).status, (await receivers.post(large)).status] == [200, 200]


async def test_a_backlog_of_reading_gives_503(receivers, monkeypatch):
    monkeypatch.setattr("spanwatch.edges.ingest.handler.MAX_QUEUE_SECONDS", 0)
    monkeypatch.setattr("spanwatch.edges.ingest.handler._RECORDS_PER_SLICE", 1)
    responses = await asyncio.gather(*(receivers.post(BODY * 200) for _ in range(2)))
    assert sorted(response.status for response in responses) == [200, 503]


async def test_a_failure_inside_gives_500_and_reveals_nothing(receivers):
    receivers.failure = RuntimeError("secret")
    response = await receivers.post(BODY)
    assert (response.status, b"secret" in response.data, receivers.in_flight()) == (500, False, 0)


@pytest.mark.parametrize(
    ("sent", "answer"),
    [(b"", b""), (HEAD, b""), (HEAD + b"Content-Length: 99\r\n\r\nab", b"HTTP/1.1 504")],
    ids=range(3),
)
async def test_a_stalled_client_is_cut_off(start, sent, answer):
    receivers = await start(otlp_timeout=0.1)
    reader, writer = await asyncio.open_connection(*receivers.servers.http_address)
    writer.write(sent)
    assert (await asyncio.wait_for(reader.read(12), 20), receivers.in_flight()) == (answer, 0)
    writer.close()


async def test_a_client_that_waits_for_leave_to_send_gets_it(receivers):
    assert (await receivers.post(BODY, expect100=True)).status == 200


async def test_stopping_lets_a_request_in_flight_finish(receivers):
    receivers.flowing.clear()
    waiting = asyncio.create_task(receivers.post(BODY))
    await receivers.reached.wait()
    stopping = asyncio.create_task(receivers.servers.stop())
    await asyncio.sleep(0)
    receivers.flowing.set()
    await stopping
    assert (await waiting).status == 200


@pytest.mark.parametrize("path", ["/api/public/scores", "/api/public/ingestion"])
async def test_a_langfuse_score_becomes_an_outcome(receivers, path):
    score = {"traceId": "a" * 32, "name": "helpfulness", "value": 0.4}
    body = score if path.endswith("scores") else {"batch": [{"id": "1", "type": "score-create", "body": score}]}
    assert (await receivers.post(as_json(body), path, JSON)).ok
    assert [(step.trace_id, step.outcome.score) for step in receivers.steps] == [("a" * 32, 0.4)]


async def test_a_malformed_langfuse_score_gets_400(receivers):
    assert (await receivers.post(b"7", "/api/public/scores", JSON)).status == 400
