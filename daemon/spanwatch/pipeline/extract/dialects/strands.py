"""Strands Agents: the GenAI names, with content in span events."""

from __future__ import annotations

from spanwatch.pipeline.extract.dialects import genai
from spanwatch.pipeline.extract.dialects.dialect import Dialect, SpanFields
from spanwatch.pipeline.extract.messages import MessageReader
from spanwatch.pipeline.extract.reduced_span import AGENT, MODEL, TOOL
from spanwatch.pipeline.extract.values import from_milliseconds
from spanwatch.pipeline.otlp.model import Span
from spanwatch_detectors.needs import Need

_ORCHESTRATORS = ("invoke_graph", "invoke_swarm")
_MESSAGES = MessageReader()


def read(span: Span) -> SpanFields:
    get = span.attributes.get
    if get("gen_ai.operation.name") in _ORCHESTRATORS:
        return SpanFields(AGENT, get("gen_ai.agent.name", span.name))
    fields = genai.read(span)
    if fields.role is TOOL:
        fields.failed = get("gen_ai.tool.status") == "error"
        _read_tool_events(fields, span)
    elif fields.role is MODEL:
        fields.first_token_seconds = from_milliseconds(get("gen_ai.server.time_to_first_token") or None)
    elif fields.role is AGENT:
        fields.tools = fields.tools or get("gen_ai.agent.tools")
        fields.system = fields.system or get("system_prompt")
        fields.led_by_model = True
        fields.paused = fields.finish in ("interrupt", ["interrupt"])
    return fields


def _read_tool_events(fields: SpanFields, span: Span) -> None:
    for name, attributes in (("", span.attributes), *((event.name, event.attributes) for event in span.events)):
        if name == "gen_ai.tool.message":
            fields.arguments = attributes.get("content")
        elif name == "gen_ai.choice":
            fields.result = attributes.get("message")
        if (asked := _MESSAGES.read_output(attributes.get("gen_ai.input.messages"))) and asked.tool_requests:
            fields.arguments = asked.tool_requests[0].arguments
        if (answered := _MESSAGES.read_output(attributes.get("gen_ai.output.messages"))) and answered.tool_results:
            fields.result = answered.tool_results[0].result


DIALECT = Dialect(
    "strands",
    read,
    libraries=("strands",),
    unscoped_markers=("gen_ai.event.start_time",),
    runs_tools=("*strands*",),
    interrupts=(r"\bInterruptException\b",),
    cures={
        Need.RESOLVED_MODEL: "Strands records none; also instrument the model's client library, whose spans nest in its"
    },
)
