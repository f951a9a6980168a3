"""OpenLLMetry (Traceloop). Its model spans use the GenAI names, current or older."""

from __future__ import annotations

from spanwatch.pipeline.extract.dialects import genai
from spanwatch.pipeline.extract.dialects.dialect import Dialect, SpanFields
from spanwatch.pipeline.extract.dialects.langchain import read_ends, role_in_graph
from spanwatch.pipeline.extract.reduced_span import AGENT, CHAIN, MODEL, PLAIN, TOOL
from spanwatch.pipeline.extract.values import as_text, first, numbered
from spanwatch.pipeline.otlp.model import Span
from spanwatch_detectors.needs import Need

_KINDS = {"workflow": AGENT, "agent": AGENT, "task": CHAIN, "tool": TOOL}
_PROPERTY = "traceloop.association.properties."


def read(span: Span) -> SpanFields:
    attributes = span.attributes
    get = attributes.get
    role = _KINDS.get(as_text(get("traceloop.span.kind")))
    if role is None:
        return _read_model(span)
    seen = genai.read_as(role, span)
    seen.name = get("traceloop.entity.name") or seen.name or span.name
    if role is TOOL:
        seen.name = get("gen_ai.tool.name") or seen.name
        seen.call_id = seen.call_id or get(f"{_PROPERTY}lc_tool_call_id")
        seen.arguments = first(attributes, "traceloop.entity.input", "gen_ai.tool.call.arguments")
        seen.result = first(attributes, "traceloop.entity.output", "gen_ai.tool.call.result")
        return seen
    is_node = f"{_PROPERTY}langgraph_node" in attributes
    seen.nested = seen.nested or is_node or get("traceloop.workflow.name", seen.name) != seen.name
    if is_node:
        seen.role = role_in_graph(seen.name, get(f"{_PROPERTY}lc_agent_name"))
    elif role is AGENT:
        read_ends(seen, get("traceloop.entity.input"), get("traceloop.entity.output"))
    return seen


def _read_model(span: Span) -> SpanFields:
    attributes = span.attributes
    request_type = attributes.get("llm.request.type")
    if request_type is None:
        seen = genai.read(span)
    else:
        seen = genai.read_as(MODEL if request_type in ("chat", "completion") else PLAIN, span)
    if "llm.request.functions.0.name" in attributes:
        seen.tools = numbered(attributes, "llm.request.functions")
    seen.finish = seen.finish or attributes.get("gen_ai.completion.0.finish_reason")
    return seen


_CONTENT = "set TRACELOOP_TRACE_CONTENT=true"
DIALECT = Dialect(
    "openllmetry",
    read,
    markers=("traceloop.span.kind", "traceloop.workflow.name", "llm.request.type", "gen_ai.workflow.nodes"),
    cures={
        Need.TOOL_CALLS: _CONTENT,
        Need.TOOL_CONTENT: _CONTENT,
        Need.ANSWER: _CONTENT,
        Need.TOOL_TIMING: "decorate each tool with traceloop.sdk.decorators.tool",
    },
)
