"""OpenInference, as Arize Phoenix's instrumentations write it."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from spanwatch.pipeline.extract.dialects import operations
from spanwatch.pipeline.extract.dialects.dialect import Dialect, Evaluation, SpanFields
from spanwatch.pipeline.extract.dialects.langchain import read_ends, read_generations, read_graph_span
from spanwatch.pipeline.extract.dialects.replies import read_reply
from spanwatch.pipeline.extract.provider_tools import is_result_part
from spanwatch.pipeline.extract.reduced_span import AGENT, CHAIN, EVALUATOR, MODEL, PLAIN, TOOL
from spanwatch.pipeline.extract.values import as_count, as_text, first, members, numbered
from spanwatch.pipeline.otlp.model import Attributes, Span
from spanwatch.pipeline.otlp.selection import History
from spanwatch_detectors.needs import Need

_KINDS = {"AGENT": AGENT, "CHAIN": CHAIN, "LLM": MODEL, "TOOL": TOOL, "EVALUATOR": EVALUATOR}
_REDACTED = "__REDACTED__"
_FEEDBACK = {
    f"{scope}{word}s.0.{word}.name": (f"{scope}{word}s", f"{word}.")
    for scope in ("", "trace.")
    for word in ("evaluation", "annotation")
}
_PROVIDER_CALL_IDS = ("srvtoolu_", "mcptoolu_", "mcp_", "ws_")
_PROVIDER_ITEM = re.compile(r'"type": ?"(?:(?:server|mcp)_tool_use|(?:mcp|\w{1,10}_search|code_interpreter)_call)"')


def read(span: Span) -> SpanFields:
    attributes = span.attributes
    kind = as_text(attributes.get("openinference.span.kind")).upper()
    fields = SpanFields(_KINDS[kind]) if kind in _KINDS else _read_other(kind, span)
    if kind == "LLM":
        _read_model(fields, span)
    elif kind == "TOOL":
        fields.name = attributes.get("tool.name") or span.name
        fields.call_id = first(attributes, "tool.id", "tool_call.id")
        fields.arguments, fields.result = _shown(attributes.get("input.value")), _shown(attributes.get("output.value"))
        if "openai_agents" in span.scope and span.name.startswith("handoff to "):
            fields.role = PLAIN
    elif fields.role in (AGENT, CHAIN):
        _read_agent(fields, span)
    for key, (prefix, word) in _FEEDBACK.items():
        if key in attributes:
            fields.evaluations += tuple(
                Evaluation(item.get("name"), item.get("score"), item.get("label"), item.get("annotator_kind"))
                for item in numbered(attributes, prefix, (word,))
            )
    return fields


def read_framework(span: Span) -> SpanFields:
    """A framework's instrumentor names the model that was asked for. Only a raw reply tells which one answered."""
    fields = read(span)
    if fields.role is MODEL and fields.resolved == (alias := span.attributes.get("llm.model_name")):
        fields.requested = fields.requested or alias
        fields.resolved = span.attributes.get("llm.response.model_name")
    return fields


def _shown(value: Any) -> Any:
    return None if value == _REDACTED else value


def _read_other(kind: str, span: Span) -> SpanFields:
    get = span.attributes.get
    if kind == "RETRIEVER":
        output = numbered(span.attributes, "retrieval.documents") or get("output.value")
        fields = operations.lookup(span.name, _shown(get("input.value")), output)
        if output is None and not (span.error or span.dropped_attributes):
            fields.documents = 0  # An empty list leaves no attribute once it is flattened.
        return fields
    if kind in ("EMBEDDING", "RERANKER"):
        return operations.embedding(span)
    # Guardrails AI puts its span round the agent's own model call.
    if kind == "GUARDRAIL" and "guardrails" not in span.scope:
        return operations.guardrail(span, operations.has_tripped(get("output.value")))
    return SpanFields()


def _read_agent(fields: SpanFields, span: Span) -> None:
    attributes = span.attributes
    fields.name = attributes.get("agent.name") or span.name
    if "openai_agents" in span.scope:
        fields.nested = fields.role is CHAIN or "agent.name" in attributes or "graph.node.id" in attributes
        fields.led_by_model = fields.nested
    elif "langchain" in span.scope or not span.scope:
        read_graph_span(fields, span.name, members(attributes.get("metadata")))
    if fields.role is AGENT:
        fields.resolved = attributes.get("llm.model_name")
        _read_tokens(fields, attributes)
    if not fields.nested and (fields.role is AGENT or not span.parent_id):
        read_ends(fields, attributes.get("input.value"), _shown(attributes.get("output.value")))


def _read_tokens(fields: SpanFields, attributes: Attributes) -> None:
    get = attributes.get
    fields.input_tokens = get("llm.token_count.prompt")
    fields.cached_tokens = get("llm.token_count.prompt_details.cache_read")
    fields.cache_write_tokens = get("llm.token_count.prompt_details.cache_write")
    fields.output_tokens = get("llm.token_count.completion")
    fields.total_tokens = get("llm.token_count.total")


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
    _read_tokens(fields, attributes)
    fields.finish = get("llm.finish_reason")
    fields.provider = as_text(get("llm.provider") or get("llm.system")).lower()
    if span.events:
        fields.first_token_seconds = operations.seconds_until_event(span, "First Token Stream Event")
    fields.tools = [tool.get("tool.json_schema") for tool in numbered(attributes, "llm.tools")] or parameters.get(
        "tools"
    )
    if get("llm.input_messages.0.message.role") == "system":
        fields.system = _shown(get("llm.input_messages.0.message.content"))
    fields.inputs = partial(_messages, attributes, "llm.input_messages")
    _read_output(fields, attributes, parameters)


def _read_output(fields: SpanFields, attributes: Attributes, parameters: Attributes) -> None:
    messages, whole = _messages(attributes, "llm.output_messages"), _shown(attributes.get("output.value"))
    # The SDK's cap on attributes drops the oldest, and the response is set ahead of a long history.
    fields.outputs = messages or whole
    if type(whole) is not str:
        return
    if _PROVIDER_ITEM.search(whole) and _REDACTED not in as_text(messages):
        fields.outputs = whole  # The flattened messages leave out the errors of the provider's own tools.
    if len(messages) > 1:
        count = as_count(first(parameters, "n", "candidate_count")) or 0
        fields.has_choices = fields.outputs is messages and (count > 1 or "choices" in members(whole))
    if not messages or fields.finish is None or fields.input_tokens is None or fields.resolved == fields.requested:
        reply, outputs = members(whole), fields.outputs
        if "generations" in reply:
            read_generations(fields, reply)
            fields.outputs = outputs if messages else fields.outputs
        elif "usage" in reply or "usage_metadata" in reply or "choices" in reply:
            read_reply(fields, reply)


def _messages(attributes: Attributes, prefix: str) -> list[dict[str, Any]]:
    messages = []
    for fields in numbered(attributes, prefix, ("message.",)):
        content = fields.get("content")
        calls = numbered(fields, "tool_calls", ("tool_call.", "function."))
        if content is None:
            parts = numbered(fields, "contents", ("message_content.", "tool_call.", "function."))
            content = [_part(part) for part in parts]
            if any(part.get("text") == _REDACTED for part in parts):
                content, calls = _REDACTED, calls or [part for part in parts if part.get("type") == "tool_use"]
        if by_provider := [call for call in calls if _is_run_by_provider(call)]:
            calls = [call for call in calls if not _is_run_by_provider(call)]
            content = _after_calls(by_provider, content)
        if content != _REDACTED or fields.get("role") not in ("tool", "system", "user"):
            messages.append({"role": "assistant", **fields, "content": content, "tool_calls": calls})
    return messages


def _is_run_by_provider(call: dict[str, Any]) -> bool:
    return as_text(call.get("id")).startswith(_PROVIDER_CALL_IDS)


def _part(part: dict[str, Any]) -> dict[str, Any]:
    if is_result_part(part.get("type")):
        return members(part.get("text")) or part
    return part | {"type": "server_tool_use"} if _is_run_by_provider(part) else part


def _after_calls(calls: list[dict[str, Any]], content: Any) -> list[Any]:
    """The content as parts, led by the provider's calls that are not among them."""
    parts = content if type(content) is list else [content]
    listed = [part.get("id") for part in parts if type(part) is dict]
    return [*(_part(call) for call in calls if call["id"] not in listed), *parts]


CONTENT_CURE = (
    "unset OPENINFERENCE_HIDE_INPUTS, OPENINFERENCE_HIDE_OUTPUTS and the other OPENINFERENCE_HIDE_* variables"
)
CLIENT_CURE = "also instrument the model's client, as with OpenInference's OpenAIInstrumentor().instrument()"
CURES = {
    Need.TOOL_CALLS: CONTENT_CURE,
    Need.TOOL_CONTENT: CONTENT_CURE,
    Need.ANSWER: f"{CONTENT_CURE}; for long runs set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=10000",
    Need.TOOL_TIMING: "decorate each tool with @tracer.tool",
    **dict.fromkeys((Need.RESOLVED_MODEL, Need.MODEL_CALLS, Need.FINISH_REASONS), CLIENT_CURE),
}
DIALECT = Dialect(
    "openinference",
    read,
    markers=("openinference.span.kind",),
    metadata_prefixes=("metadata.",),
    metadata_objects=("metadata",),
    histories=(History("llm.input_messages", "message.role"),),
    own_attributes=("llm.*", "openinference.*", "input.*", "output.*", "metadata"),
    cures=CURES,
)
