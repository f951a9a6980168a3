"""The Model Context Protocol conventions. A call may be recorded by the framework, the client and the server."""

from __future__ import annotations

from typing import Any

from spanwatch.pipeline.extract.dialects import genai
from spanwatch.pipeline.extract.dialects.dialect import Dialect, Envelope, SpanFields, Unwrapped
from spanwatch.pipeline.extract.reduced_span import TOOL
from spanwatch.pipeline.extract.values import first
from spanwatch.pipeline.otlp.model import Span
from spanwatch_detectors.needs import Need

_RESULT_KEYS = ("content", "isError", "is_error", "structuredContent", "structured_content", "_meta", "meta")


def read(span: Span) -> SpanFields:
    attributes = span.attributes
    if attributes["mcp.method.name"] != "tools/call":
        return SpanFields()
    fields = genai.read_as(TOOL, span)
    fields.name = first(attributes, "gen_ai.tool.name", "mcp.tool.name") or span.name.rpartition(" ")[2]
    fields.failed = first(attributes, "rpc.status_code", "rpc.response.status_code") not in (None, 0, "0", "OK")
    return fields


def _unwrap_result(value: dict[str, Any]) -> Unwrapped:
    if type(value.get("content")) is list and all(key in _RESULT_KEYS for key in value):
        return value["content"], value.get("isError") is True or value.get("is_error") is True
    return None


DIALECT = Dialect(
    "mcp",
    read,
    markers=("mcp.method.name",),
    has_server_spans=True,
    result_envelopes=(Envelope(_RESULT_KEYS, _unwrap_result),),
    cures={Need.TOOL_CONTENT: "record the opt-in attributes gen_ai.tool.call.arguments and gen_ai.tool.call.result"},
)
