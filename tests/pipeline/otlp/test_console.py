import io
import json

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context

from spanwatch.pipeline.otlp.decode import decode
from spanwatch.pipeline.otlp.files import read_batches


def printed(between="", **options):
    """What the real exporter prints for two spans, and the same spans as OTLP gives them."""
    out, memory = io.StringIO(), InMemorySpanExporter()
    provider = TracerProvider(resource=Resource({"service.name": "shop"}), shutdown_on_exit=False)
    for exporter in (ConsoleSpanExporter(out=out, **options), memory):
        provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("app")
    root = tracer.start_span("handle", kind=SpanKind.SERVER, start_time=10**18)
    tool = tracer.start_span("tool", set_span_in_context(root), start_time=10**18 + 10**9)
    tool.set_attributes({"text": 'Zoë said {"a": 1}\n', "count": 3, "share": 0.5, "ok": True, "list": ["a", "b"]})
    tool.add_event("exception", {"exception.type": "Timeout"}, 10**18)
    tool.set_status(StatusCode.ERROR, "timed out")
    for span in (tool, root):
        out.write(between)
        span.end(10**18 + 2_500_000_000)
    spans = decode(encode_spans(memory.get_finished_spans()).SerializeToString()).spans
    for span in spans:
        span.scope = ""
    return out.getvalue(), spans


def read(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "out.txt").write_text(text, encoding)
    problems = []
    batches = list(read_batches([path], problems.append))
    records = [record for batch in batches for record in (*batch.spans, *batch.logs)]
    return records, [problem.removeprefix(str(path)) for problem in problems]


@pytest.mark.parametrize(
    "between",
    [
        "",
        "Step [1/2] {started}\n",
        "a streamed answer without a newline",
        '{"level": "info"}\n{"cut\n',
        ("x" * 99 + "\n") * 3000,
    ],
    ids=["alone", "prints", "same line", "json logs", "long"],
)
def test_printed_spans_are_read_as_otlp_gives_them(tmp_path, between):
    text, spans = printed(between)
    assert read(tmp_path, text) == (spans, [])


def test_spans_on_one_line_each_and_in_powershells_encoding_are_read(tmp_path):
    text, spans = printed(formatter=lambda span: span.to_json(indent=None) + "\r\n")
    assert read(tmp_path, text, "utf-16") == (spans, [])


def test_a_span_that_was_cut_off_is_reported_and_the_next_is_read(tmp_path):
    text, spans = printed()
    lines = text.splitlines(keepends=True)
    records, (problem,) = read(tmp_path, "".join([*lines[:8], "Killed\n", *lines[lines.index("}\n") + 1 :]]))
    assert records == spans[1:] and problem.startswith(":9: not valid JSON")


def test_a_printed_log_record_keeps_its_body_and_its_span(tmp_path):
    record = {"body": {"message": {"content": "Done."}}, "severity_number": None, "event_name": "gen_ai.choice"}
    record |= {"trace_id": "0x" + "a" * 32, "span_id": "0x" + "b" * 16, "timestamp": "1970-01-01T00:00:02.500000Z"}
    (log,), problems = read(tmp_path, json.dumps(record, indent=4))
    assert (log.name, log.body, log.span_id, log.time, problems) == ("gen_ai.choice", record["body"], "b" * 16, 2.5, [])


@pytest.mark.parametrize(
    "text",
    [
        "trace,span\n" + "a,b\n" * 50,
        '[{"traceId": "ab", "localEndpoint": {"serviceName": "shop"}}]',
        '{"run_type": "llm", "name": "chat"}\n' * 50,
        "{\n  traceId: 'ab',\n  name: 'chat'\n}\n" * 50,
    ],
    ids=["csv", "zipkin", "other json lines", "node console"],
)
def test_another_form_gets_one_message_that_names_those_that_work(tmp_path, text):
    records, (problem,) = read(tmp_path, text)
    assert not records and all(form in problem for form in ("OTLP", "Jaeger", "ConsoleSpanExporter"))
