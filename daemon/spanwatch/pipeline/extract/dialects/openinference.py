"""OpenInference, as Arize Phoenix's instrumentations write it."""

from __future__ import annotations

from functools import partial
from typing import Any

from spanwatch.pipeline.extract.dialects.dialect import Dialect, Evaluation, SpanFields
from spanwatch.pipeline.extract.dialects.langchain import read_ends, role_in_graph
from spanwatch.pipeline.extract.reduced_span import AGENT, CHAIN, EVALUATOR, MODEL, PLAIN, TOOL
from spanwatch.pipeline.extract.values import as_text, first, members, numbered
from spanwatch.pipeline.otlp.model import Attributes, Span
from spanwatch_detectors.needs import Need

_KINDS = {"AGENT": AGENT, "CHAIN": CHAIN, "LLM": MODEL, "TOOL": TOOL, "EVALUATOR": EVALUATOR}
_GRAPH_NAMES = ("LangGraph", "AgentExecutor")


def read(span: Span) -> SpanFields:
    attributes = span.attributes
    fields = SpanFields(_KINDS.get(as_text(attributes.get("openinference.span.kind")).upper(), PLAIN))
    if fields.role is MODEL:
        _read_model(fields, span)
    elif fields.role is TOOL:
        fields.name = attributes.get("tool.name") or span.name
        fields.call_id = first(attributes, "tool.id", "tool_call.id")
        fields.arguments, fields.result = _shown(attributes.get("input.value")), _shown(attributes.get("output.value"))
        if "openai_agents" in span.scope and span.name.startswith("handoff to "):
            fields.role = PLAIN
    elif fields.role in (AGENT, CHAIN):
        _read_agent(fields, span)
    for prefix in ("evaluations", "trace.evaluations"):
        if f"{prefix}.0.evaluation.name" in attributes:
            fields.evaluations += tuple(
                Evaluation(item.get("name"), item.get("score"), item.get("label"), item.get("annotator_kind"))
                for item in numbered(attributes, prefix, ("evaluation.",))
            )
    return fields


def _shown(value: Any) -> Any:
    return None if value == "__REDACTED__" else value


def _read_agent(fields: SpanFields, span: Span) -> None:
    attributes = span.attributes
    fields.name = attributes.get("agent.name") or span.name
    if "openai_agents" in span.scope:
        fields.nested = fields.role is CHAIN or "agent.name" in attributes or "graph.node.id" in attributes
        fields.led_by_model = fields.nested
    elif "langchain" in span.scope:
        metadata = members(attributes.get("metadata"))
        if "langgraph_node" in metadata:
            fields.role, fields.nested = role_in_graph(span.name, metadata.get("lc_agent_name")), True
        elif span.name in _GRAPH_NAMES or "ls_integration" in metadata or "thread_id" in metadata:
            fields.role = AGENT
    if not fields.nested and (fields.role is AGENT or not span.parent_id):
        read_ends(fields, attributes.get("input.value"), _shown(attributes.get("output.value")))


def _read_model(fields: SpanFields, span: Span) -> None:
    attributes = span.attributes
    get = attributes.get
    parameters = members(get("llm.invocation_parameters"))
    is_response = "created_at" in parameters
    fields.requested = get("llm.request.model_name") or (
        None if is_response else first(parameters, "model", "model_name")
    )
    if span.error or (span.name == "generation" and "openai_agents" in span.scope):
        fields.requested = fields.requested or get("llm.model_name")
    else:
        fields.resolved = get("llm.response.model_name") or get("llm.model_name")
    fields.response_id = parameters.get("id")
    fields.input_tokens = get("llm.token_count.prompt")
    fields.cached_tokens = get("llm.token_count.prompt_details.cache_read")
    fields.output_tokens = get("llm.token_count.completion")
    fields.finish = get("llm.finish_reason")
    fields.tools = [tool.get("tool.json_schema") for tool in numbered(attributes, "llm.tools")] or parameters.get(
        "tools"
    )
    if get("llm.input_messages.0.message.role") == "system":
        fields.system = _shown(get("llm.input_messages.0.message.content"))
    fields.inputs = partial(_messages, attributes, "llm.input_messages")
    # The SDK's cap on attributes drops the oldest, and the response is set ahead of a long history.
    fields.outputs = _messages(attributes, "llm.output_messages") or _whole_response(get("output.value"))


def _whole_response(value: Any) -> Any:
    response = members(value)
    if "generations" in response:
        generations = response["generations"]
        return generations[0][:1] if generations and type(generations[0]) is list else None
    return _shown(value)


def _messages(attributes: Attributes, prefix: str) -> list[dict[str, Any]]:
    messages = []
    for fields in numbered(attributes, prefix, ("message.",)):
        content = fields.get("content")
        if content is None:
            content = numbered(fields, "contents", ("message_content.",))
        calls = numbered(fields, "tool_calls", ("tool_call.", "function."))
        if content != "__REDACTED__":
            messages.append({"role": "assistant", **fields, "content": content, "tool_calls": calls})
    return messages


_CONTENT = "unset OPENINFERENCE_HIDE_INPUTS, OPENINFERENCE_HIDE_OUTPUTS and the other OPENINFERENCE_HIDE_* variables"
DIALECT = Dialect(
    "openinference",
    read,
    markers=("openinference.span.kind",),
    metadata_prefixes=("metadata.",),
    metadata_objects=("metadata",),
    own_attributes=("llm.*", "openinference.*", "input.*", "output.*", "metadata"),
    cures={
        Need.TOOL_CALLS: _CONTENT,
        Need.TOOL_CONTENT: _CONTENT,
        Need.ANSWER: f"{_CONTENT}; for long runs set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=10000",
        Need.RESOLVED_MODEL: "also instrument the model's client, as with OpenAIInstrumentor().instrument()",
        Need.TOOL_TIMING: "decorate each tool with @tracer.tool",
    },
)
