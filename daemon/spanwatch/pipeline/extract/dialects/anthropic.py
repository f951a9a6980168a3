"""The Anthropic SDK's own spans: the GenAI conventions, with tool results under a name of its own."""

from __future__ import annotations

from spanwatch.pipeline.extract.dialects import genai
from spanwatch.pipeline.extract.dialects.dialect import Dialect, SpanFields
from spanwatch.pipeline.extract.reduced_span import MODEL, TOOL
from spanwatch.pipeline.otlp.model import Span
from spanwatch_detectors.needs import Need


def read(span: Span) -> SpanFields:
    seen = genai.read(span)
    if seen.role is TOOL:
        seen.result = span.attributes.get("anthropic.tool_result.content", seen.result)
    elif seen.role is MODEL:
        seen.finish = span.attributes.get("anthropic.message.stop_reason", seen.finish)
    return seen


_CONTENT = "set ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content"
DIALECT = Dialect(
    "anthropic-sdk",
    read,
    scopes=("com.anthropic.sdk",),
    cures={
        Need.TOOL_CALLS: _CONTENT,
        Need.TOOL_CONTENT: _CONTENT,
        Need.ANSWER: _CONTENT,
        Need.CONFIGURATION: f"{_CONTENT}, or set service.version",
        Need.TOOL_TIMING: "run the tools through the SDK's tool_runner",
    },
)
