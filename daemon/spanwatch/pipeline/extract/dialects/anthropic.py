"""The Anthropic SDK's own spans: the GenAI conventions, with tool results under a name of its own."""

from __future__ import annotations

from spanwatch.pipeline.extract.dialects import genai
from spanwatch.pipeline.extract.dialects.dialect import Dialect, SpanFields
from spanwatch.pipeline.extract.reduced_span import MODEL, TOOL
from spanwatch.pipeline.otlp.model import Span
from spanwatch_detectors.needs import Need


def read(span: Span) -> SpanFields:
    fields = genai.read(span)
    if fields.role is TOOL:
        fields.result = span.attributes.get("anthropic.tool_result.content", fields.result)
    elif fields.role is MODEL:
        fields.finish = span.attributes.get("anthropic.message.stop_reason", fields.finish)
    return fields


_CONTENT = "set ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content"
DIALECT = Dialect(
    "anthropic-sdk",
    read,
    libraries=("com.anthropic.sdk",),
    unscoped_markers=("anthropic.tool_result.content", "anthropic.message.stop_reason"),
    cures={
        Need.TOOL_CALLS: _CONTENT,
        Need.TOOL_CONTENT: _CONTENT,
        Need.ANSWER: _CONTENT,
        Need.CONFIGURATION: f"{_CONTENT}, or set service.version",
        Need.TOOL_TIMING: "run the tools through the SDK's tool_runner",
    },
)
