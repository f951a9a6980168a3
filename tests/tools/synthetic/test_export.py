from msgspec.structs import replace

from spanwatch.pipeline.otlp.decode import decode
from spanwatch.tools.synthetic.builder import AgentSpan, ModelSpan, ToolSpan, build_trace
from spanwatch.tools.synthetic.export import to_protobuf
from spanwatch_detectors.facts import AgentKey


def test_exported_spans_decode_to_those_that_were_built():
    run = AgentSpan(
        agent=AgentKey("support", "prod", "shop"),
        task_type="refund",
        calls=[
            ToolSpan("get_order", 1.0, {"id": 7}, error="503"),
            ModelSpan(requested="large", seconds=2.0, answer=""),
        ],
        min_seconds=5.0,
        scores={"quality": 0.5},
        attributes={"count": 3, "ratio": 1.5, "flag": False},
    )
    built = build_trace(run, f"{7:032x}", 100.0, "library")
    decoded = decode(to_protobuf(built), "traces", "protobuf").spans
    assert decoded == [replace(span, kind=1) for span in built]
    assert [(span.start, span.end) for span in decoded] == [(95.0, 96.0), (96.0, 98.0), (95.0, 100.0)]
