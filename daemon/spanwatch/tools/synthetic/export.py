"""Hand built spans to the OpenTelemetry SDK, for its exporters or as the body of a request."""

from __future__ import annotations

from collections.abc import Iterable

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, Status, StatusCode

from spanwatch.pipeline.otlp.model import Span


def to_sdk(span: Span) -> ReadableSpan:
    trace_id = int(span.trace_id, 16)
    return ReadableSpan(
        span.name,
        context=SpanContext(trace_id, int(span.span_id, 16), is_remote=False),
        parent=SpanContext(trace_id, int(span.parent_id, 16), is_remote=False) if span.parent_id else None,
        resource=Resource(span.resource),
        attributes=span.attributes,
        events=[Event(event.name, event.attributes, round(event.time * 1e9)) for event in span.events],
        status=Status(StatusCode.ERROR, span.status_message) if span.error else Status(),
        start_time=round(span.start * 1e9),
        end_time=round(span.end * 1e9),
        instrumentation_scope=InstrumentationScope(span.scope),
    )


def to_protobuf(spans: Iterable[Span]) -> bytes:
    return encode_spans([to_sdk(span) for span in spans]).SerializeToString()
