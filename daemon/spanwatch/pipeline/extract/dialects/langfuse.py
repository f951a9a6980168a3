"""The Langfuse SDK."""

from __future__ import annotations

from typing import Any

from spanwatch.pipeline.extract.dialects.dialect import Dialect, SpanFields
from spanwatch.pipeline.extract.dialects.langchain import read_ends, read_last_reply, role_in_graph
from spanwatch.pipeline.extract.dialects.operations import embedding, guardrail, has_tripped, lookup
from spanwatch.pipeline.extract.dialects.replies import read_usage
from spanwatch.pipeline.extract.reduced_span import AGENT, CHAIN, EVALUATOR, MODEL, PLAIN, TOOL
from spanwatch.pipeline.extract.values import as_count, as_text, first, is_true, members, parsed, seconds_until
from spanwatch.pipeline.otlp.model import Attributes, Span
from spanwatch_detectors.needs import Need

_TYPES = {
    "agent": AGENT,
    "chain": CHAIN,
    "generation": MODEL,
    "tool": TOOL,
    "evaluator": EVALUATOR,
}
_METADATA = "langfuse.observation.metadata."


def read(span: Span) -> SpanFields:
    attributes = span.attributes
    get = attributes.get
    kind = as_text(get("langfuse.observation.type")).lower()
    given, returned = get("langfuse.observation.input"), get("langfuse.observation.output")
    failed = get("langfuse.observation.level") == "ERROR"
    if kind == "retriever":
        fields = lookup(span.name, given, returned)
    elif kind == "embedding":
        fields = embedding(span, failed)
    elif kind == "guardrail" and span.parent_id:
        fields = guardrail(span, has_tripped(returned))
    else:
        fields = SpanFields(_TYPES.get(kind, PLAIN), span.name)
    fields.entry = is_true(get("langfuse.internal.is_app_root"))
    fields.failed = failed
    fields.error_text = get("langfuse.observation.status_message")
    if fields.lookup or kind == "embedding":
        return fields
    if fields.role is TOOL:
        fields.call_id = parsed(get(f"{_METADATA}tool_call_id"))
        fields.arguments, fields.result = given, returned
    elif fields.role is MODEL:
        _read_model(fields, span, given, returned)
    elif f"{_METADATA}langgraph_node" in attributes and kind != "guardrail":
        fields.role, fields.nested = role_in_graph(span.name, parsed(get(f"{_METADATA}lc_agent_name"))), True
        if fields.role is CHAIN and span.name == parsed(get(f"{_METADATA}langgraph_node")):
            read_last_reply(fields, returned)
    elif fields.role is not EVALUATOR:
        if is_true(get(f"{_METADATA}is_langchain_root")):
            fields.role = AGENT
        if fields.entry or not span.parent_id:
            fields.name = get("langfuse.trace.name", span.name)
        if fields.role is AGENT or fields.entry:
            read_ends(fields, given, returned)
    return fields


def _read_model(fields: SpanFields, span: Span, given: Any, returned: Any) -> None:
    attributes = span.attributes
    fields.requested = parsed(attributes.get(f"{_METADATA}ls_model_name"))
    fields.has_tool_spans = fields.requested is not None
    model = attributes.get("langfuse.observation.model.name")
    if fields.failed or span.error:
        fields.requested = fields.requested or model
    else:
        fields.resolved = model
    _read_usage(fields, members(attributes.get("langfuse.observation.usage_details")))
    fields.provider = parsed(attributes.get(f"{_METADATA}ls_provider"))
    fields.first_token_seconds = seconds_until(attributes.get("langfuse.observation.completion_start_time"), span.start)
    fields.outputs = returned
    fields.inputs = request = parsed(given)
    if type(request) is dict:
        fields.tools = request.get("tools")
    elif type(request) is list:
        # Under LangChain the tool definitions follow the messages, dressed as tool results.
        fields.tools = [item["content"] for item in request if _is_definition(item)] or None
        fields.inputs = [item for item in request if not _is_definition(item)]


def _is_definition(item: Any) -> bool:
    return (
        type(item) is dict
        and item.get("role") == "tool"
        and "tool_call_id" not in item
        and type(item.get("content")) is dict
    )


def _read_usage(fields: SpanFields, usage: Attributes) -> None:
    if "prompt_tokens" in usage or "input_tokens" in usage:
        read_usage(fields, usage)
    else:
        # Each key counts tokens that no other key does.
        fields.input_tokens = _total(usage, "input")
        fields.output_tokens = _total(usage, "output")
        fields.cached_tokens = first(usage, "input_cache_read", "input_cached_tokens", "cache_read_input_tokens")
        fields.cache_write_tokens = first(usage, "input_cache_creation", "cache_creation_input_tokens")


def _total(usage: Attributes, side: str) -> int | None:
    counts = [count for key, value in usage.items() if side in key and (count := as_count(value)) is not None]
    return sum(counts) if counts else None


_CONTENT = "unset LANGFUSE_OBSERVE_DECORATOR_IO_CAPTURE_ENABLED and drop capture_input/capture_output=False"
_TOOLS = 'decorate each tool with @observe(as_type="tool")'
DIALECT = Dialect(
    "langfuse",
    read,
    markers=("langfuse.observation.type",),
    labels={
        "environment": ("langfuse.environment",),
        "conversation": ("langfuse.session.id",),
        "version": ("langfuse.version", "langfuse.release"),
    },
    metadata_prefixes=("langfuse.trace.metadata.", _METADATA),
    own_attributes=("langfuse.*",),
    cures={
        Need.TOOL_CALLS: _TOOLS,
        Need.TOOL_TIMING: _TOOLS,
        Need.TOOL_CONTENT: _CONTENT,
        Need.ANSWER: _CONTENT,
        Need.FINISH_REASONS: "Langfuse records none; put it in the generation's metadata, and name that attribute as "
        "'finish_reason' in mapping.spans",
        Need.OUTCOMES: "call score_current_trace(), with LANGFUSE_BASE_URL set to spanwatch's OTLP/HTTP address",
    },
)
