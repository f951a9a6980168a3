"""OpenLLMetry (Traceloop). Its model spans use the GenAI names, current or older."""

from __future__ import annotations

from typing import Any

from spanwatch.pipeline.extract.dialects import genai
from spanwatch.pipeline.extract.dialects.dialect import Dialect, Envelope, SpanFields, Unwrapped
from spanwatch.pipeline.extract.dialects.langchain import read_ends, read_last_reply, role_in_graph
from spanwatch.pipeline.extract.dialects.operations import embedding, guardrail
from spanwatch.pipeline.extract.reduced_span import AGENT, CHAIN, MODEL, PLAIN, TOOL
from spanwatch.pipeline.extract.values import as_text, first, numbered, parsed
from spanwatch.pipeline.otlp.model import Span
from spanwatch_detectors.needs import Need

_KINDS = {"workflow": AGENT, "agent": AGENT, "task": CHAIN, "tool": TOOL}
_CREW = "crewai.workflow"
_PROPERTY = "traceloop.association.properties."


def read(span: Span) -> SpanFields:
    attributes = span.attributes
    get = attributes.get
    role = _KINDS.get(as_text(get("traceloop.span.kind")))
    if role is None:
        if get("traceloop.span.kind") == "guardrail":
            return guardrail(span)
        return SpanFields(AGENT) if span.name == _CREW else _read_model(span)
    if role is CHAIN and "crewai" in span.scope:
        return SpanFields(CHAIN, "task", nested=True)  # Its own name is the task's prompt.
    fields = genai.read_as(role, span)
    fields.name = get("traceloop.entity.name") or fields.name or span.name
    if role is TOOL:
        fields.name = get("gen_ai.tool.name") or fields.name
        fields.call_id = fields.call_id or get(f"{_PROPERTY}lc_tool_call_id")
        fields.arguments = first(attributes, "traceloop.entity.input", "gen_ai.tool.call.arguments")
        fields.result = first(attributes, "traceloop.entity.output", "gen_ai.tool.call.result")
        return fields
    is_node = f"{_PROPERTY}langgraph_node" in attributes
    fields.nested = fields.nested or is_node or get("traceloop.workflow.name", fields.name) != fields.name
    if is_node:
        fields.role = role_in_graph(fields.name, get(f"{_PROPERTY}lc_agent_name"))
        is_older = "gen_ai.operation.name" not in attributes
        if is_older and fields.role is CHAIN and fields.name == get(f"{_PROPERTY}langgraph_node"):
            read_last_reply(fields, get("traceloop.entity.output"))
    elif role is AGENT:
        read_ends(fields, get("traceloop.entity.input"), get("traceloop.entity.output"))
    return fields


def _read_model(span: Span) -> SpanFields:
    attributes = span.attributes
    request_type = attributes.get("llm.request.type")
    if request_type is None:
        fields = genai.read(span)
    elif request_type in ("embedding", "rerank"):
        return embedding(span)
    else:
        fields = genai.read_as(MODEL if request_type in ("chat", "completion") else PLAIN, span)
    if "llm.request.functions.0.name" in attributes:
        fields.tools = numbered(attributes, "llm.request.functions")
    fields.total_tokens = fields.total_tokens or attributes.get("llm.usage.total_tokens")
    fields.finish = fields.finish or attributes.get("gen_ai.completion.0.finish_reason")
    return fields


def _unwrap_arguments(value: dict[str, Any]) -> Unwrapped:
    if "input_str" not in value or "kwargs" not in value:
        return None
    return value["inputs"] if value.get("inputs") is not None else parsed(value["input_str"]), False


def _unwrap_result(value: dict[str, Any]) -> Unwrapped:
    return (value["output"], False) if value.keys() == {"output", "kwargs"} else None


_CONTENT = "set TRACELOOP_TRACE_CONTENT=true"
DIALECT = Dialect(
    "openllmetry",
    read,
    markers=("traceloop.span.kind", "traceloop.workflow.name", "llm.request.type", "gen_ai.workflow.nodes"),
    span_names=(_CREW,),
    metadata_prefixes=(_PROPERTY,),
    own_attributes=("traceloop.*", "llm.*"),
    argument_envelopes=(Envelope(("input_str",), _unwrap_arguments),),
    result_envelopes=(Envelope(("output",), _unwrap_result),),
    cures={
        Need.TOOL_CALLS: _CONTENT,
        Need.TOOL_CONTENT: _CONTENT,
        Need.ANSWER: _CONTENT,
        Need.TOOL_TIMING: "decorate each tool with traceloop.sdk.decorators.tool",
    },
)
