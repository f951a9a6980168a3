"""Strands Agents: the GenAI names, with content in span events."""

from __future__ import annotations

from spanwatch.pipeline.extract.dialects import genai
from spanwatch.pipeline.extract.dialects.dialect import Dialect, SpanFields
from spanwatch.pipeline.extract.messages import read_output
from spanwatch.pipeline.extract.reduced_span import AGENT, TOOL
from spanwatch.pipeline.otlp.model import Span
from spanwatch_detectors.needs import Need

_ORCHESTRATORS = ("invoke_graph", "invoke_swarm")


def read(span: Span) -> SpanFields:
    get = span.attributes.get
    if get("gen_ai.operation.name") in _ORCHESTRATORS:
        return SpanFields(AGENT, get("gen_ai.agent.name", span.name))
    seen = genai.read(span)
    if seen.role is TOOL:
        seen.failed = get("gen_ai.tool.status") == "error"
        _read_tool_events(seen, span)
    elif seen.role is AGENT:
        seen.tools = seen.tools or get("gen_ai.agent.tools")
        seen.system = seen.system or get("system_prompt")
        seen.led_by_model = True
        seen.paused = seen.finish in ("interrupt", ["interrupt"])
    return seen


def _read_tool_events(seen: SpanFields, span: Span) -> None:
    for name, fields in (("", span.attributes), *((event.name, event.attributes) for event in span.events)):
        if name == "gen_ai.tool.message":
            seen.arguments = fields.get("content")
        elif name == "gen_ai.choice":
            seen.result = fields.get("message")
        if (asked := read_output(fields.get("gen_ai.input.messages"))) and asked.asks:
            seen.arguments = asked.asks[0].arguments
        if (answered := read_output(fields.get("gen_ai.output.messages"))) and answered.replies:
            seen.result = answered.replies[0].result


DIALECT = Dialect(
    "strands",
    read,
    scopes=("strands",),
    cures={
        Need.RESOLVED_MODEL: "Strands records none; also instrument the model's client library, whose spans nest in its"
    },
)
