"""The Langfuse SDK."""

from __future__ import annotations

from typing import Any

from spanwatch.pipeline.extract.dialects.dialect import Dialect, SpanFields
from spanwatch.pipeline.extract.dialects.langchain import read_ends, role_in_graph
from spanwatch.pipeline.extract.reduced_span import AGENT, CHAIN, EVALUATOR, MODEL, PLAIN, TOOL
from spanwatch.pipeline.extract.values import as_count, as_text, first, is_true, members, parsed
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
    seen = SpanFields(_TYPES.get(as_text(get("langfuse.observation.type")).lower(), PLAIN), span.name)
    given, returned = get("langfuse.observation.input"), get("langfuse.observation.output")
    seen.entry = is_true(get("langfuse.internal.is_app_root"))
    seen.failed = get("langfuse.observation.level") == "ERROR"
    seen.error_text = get("langfuse.observation.status_message")
    if seen.role is TOOL:
        seen.call_id = parsed(get(f"{_METADATA}tool_call_id"))
        seen.arguments, seen.result = given, returned
    elif seen.role is MODEL:
        _read_model(seen, span, given, returned)
    elif f"{_METADATA}langgraph_node" in attributes:
        seen.role, seen.nested = role_in_graph(span.name, parsed(get(f"{_METADATA}lc_agent_name"))), True
    elif seen.role is not EVALUATOR:
        if is_true(get(f"{_METADATA}is_langchain_root")):
            seen.role = AGENT
        if seen.entry or not span.parent_id:
            seen.name = get("langfuse.trace.name", span.name)
        if seen.role is AGENT or seen.entry:
            read_ends(seen, given, returned)
    return seen


def _read_model(seen: SpanFields, span: Span, given: Any, returned: Any) -> None:
    attributes = span.attributes
    seen.requested = parsed(attributes.get(f"{_METADATA}ls_model_name"))
    seen.has_tool_spans = seen.requested is not None
    model = attributes.get("langfuse.observation.model.name")
    if seen.failed or span.error:
        seen.requested = seen.requested or model
    else:
        seen.resolved = model
    _read_usage(seen, members(attributes.get("langfuse.observation.usage_details")))
    seen.outputs = returned
    seen.inputs = request = parsed(given)
    if type(request) is dict:
        seen.tools = request.get("tools")
    elif type(request) is list:
        # Under LangChain the tool definitions follow the messages, dressed as tool results.
        seen.tools = [item["content"] for item in request if _is_definition(item)] or None
        seen.inputs = [item for item in request if not _is_definition(item)]


def _is_definition(item: Any) -> bool:
    return (
        type(item) is dict
        and item.get("role") == "tool"
        and "tool_call_id" not in item
        and type(item.get("content")) is dict
    )


def _read_usage(seen: SpanFields, usage: Attributes) -> None:
    if "prompt_tokens" in usage or "input_tokens" in usage:
        details = members(first(usage, "prompt_tokens_details", "input_tokens_details"))
        seen.input_tokens = first(usage, "prompt_tokens", "input_tokens")
        seen.output_tokens = first(usage, "completion_tokens", "output_tokens")
        seen.cached_tokens = details.get("cached_tokens")
    else:
        # Each key counts tokens that no other key does.
        seen.input_tokens = _total(usage, "input")
        seen.output_tokens = _total(usage, "output")
        seen.cached_tokens = first(usage, "input_cache_read", "input_cached_tokens", "cache_read_input_tokens")


def _total(usage: Attributes, side: str) -> int | None:
    counts = [count for key, value in usage.items() if side in key and (count := as_count(value)) is not None]
    return sum(counts) if counts else None


_CONTENT = "unset LANGFUSE_OBSERVE_DECORATOR_IO_CAPTURE_ENABLED and drop capture_input/capture_output=False"
_TOOLS = 'decorate each tool with @observe(as_type="tool")'
DIALECT = Dialect(
    "langfuse",
    read,
    markers=("langfuse.observation.type",),
    cures={
        Need.TOOL_CALLS: _TOOLS,
        Need.TOOL_TIMING: _TOOLS,
        Need.TOOL_CONTENT: _CONTENT,
        Need.ANSWER: _CONTENT,
        Need.OUTCOMES: "call score_current_trace(), with LANGFUSE_BASE_URL set to spanwatch's OTLP/HTTP address",
    },
)
