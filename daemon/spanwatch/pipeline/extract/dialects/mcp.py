"""The Model Context Protocol conventions. A call may be recorded by the framework, the client and the server."""

from __future__ import annotations

from spanwatch.pipeline.extract.dialects import genai
from spanwatch.pipeline.extract.dialects.dialect import Dialect, SpanFields
from spanwatch.pipeline.extract.reduced_span import TOOL
from spanwatch.pipeline.extract.values import first
from spanwatch.pipeline.otlp.model import Span
from spanwatch_detectors.needs import Need


def read(span: Span) -> SpanFields:
    attributes = span.attributes
    if attributes["mcp.method.name"] != "tools/call":
        return SpanFields()
    seen = genai.read_as(TOOL, span)
    seen.name = first(attributes, "gen_ai.tool.name", "mcp.tool.name") or span.name.rpartition(" ")[2]
    seen.failed = "rpc.response.status_code" in attributes
    return seen


DIALECT = Dialect(
    "mcp",
    read,
    markers=("mcp.method.name",),
    cures={Need.TOOL_CONTENT: "record the opt-in attributes gen_ai.tool.call.arguments and gen_ai.tool.call.result"},
)
