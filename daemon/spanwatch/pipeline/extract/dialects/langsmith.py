"""LangSmith's export, in which `gen_ai.prompt` and `gen_ai.completion` hold the input and output of any span."""

from __future__ import annotations

from typing import Any

from spanwatch.pipeline.extract.dialects import genai, operations
from spanwatch.pipeline.extract.dialects.dialect import CONTENT_NEEDS, Dialect, SpanFields
from spanwatch.pipeline.extract.dialects.langchain import read_ends, read_generations, read_graph_span
from spanwatch.pipeline.extract.dialects.replies import read_reply, read_usage
from spanwatch.pipeline.extract.reduced_span import AGENT, CHAIN, MODEL, TOOL
from spanwatch.pipeline.extract.values import as_text, members
from spanwatch.pipeline.otlp.model import Span
from spanwatch_detectors.needs import Need

_METADATA = "langsmith.metadata."
_GRAPH_KEYS = ("langgraph_node", "lc_agent_name", "ls_integration")


def read(span: Span) -> SpanFields:
    fields = _read_by_kind(span)
    fields.failed = fields.failed or _has_raised(span)
    return fields


def _has_raised(span: Span) -> bool:
    """LangSmith sets the status OK on work that is still running, and the SDK lets no later error replace that."""
    return any(event.name == "exception" for event in span.events)


def _read_by_kind(span: Span) -> SpanFields:
    attributes = span.attributes
    given, returned = attributes.get("gen_ai.prompt"), attributes.get("gen_ai.completion")
    match as_text(attributes.get("langsmith.span.kind")).lower():
        case "llm":
            return _read_model(span, members(returned))
        case "tool":
            fields = genai.read_as(TOOL, span)
            # With LANGSMITH_HIDE_OUTPUTS, and after an error, the output is an empty object; so are hidden inputs.
            fields.result = None if returned == "{}" else _only(returned, "output")
            fields.arguments = None if given == "{}" and fields.result is None else _only(given, "input")
            return fields
        case "retriever":
            return operations.lookup(span.name, given, returned)
        case "embedding":
            return operations.embedding(span, _has_raised(span))
        case "chain":
            fields = SpanFields(CHAIN)
            metadata = {key: attributes[_METADATA + key] for key in _GRAPH_KEYS if _METADATA + key in attributes}
            read_graph_span(fields, span.name, metadata)
            if not fields.nested and (fields.role is AGENT or not span.parent_id):
                read_ends(fields, given, returned)
            return fields
        case "":
            return genai.read(span)
    return SpanFields()


def _only(value: Any, key: str) -> Any:
    """LangSmith puts anything but a dict under a key of its own."""
    wrapper = members(value)
    return wrapper[key] if wrapper.keys() == {key} else value


def _read_model(span: Span, output: dict[str, Any]) -> SpanFields:
    get = span.attributes.get
    fields = genai.read_as(MODEL, span)
    fields.requested = get(f"{_METADATA}ls_model_name") or fields.requested
    fields.provider = get(f"{_METADATA}ls_provider") or fields.provider
    fields.first_token_seconds = operations.seconds_until_event(span, "new_token")
    fields.has_tool_spans = f"{_METADATA}langgraph_node" in span.attributes
    read_usage(fields, members(get(f"{_METADATA}usage_metadata")))
    if "generations" in output:
        read_generations(fields, output)
    else:
        fields.outputs = _only(output, "output") or None
        read_reply(fields, members(fields.outputs))
    return fields


_CONTENT = "unset LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS, and the client's hide_inputs and hide_outputs"
DIALECT = Dialect(
    "langsmith",
    read,
    libraries=("langsmith",),
    unscoped_markers=("langsmith.span.kind",),
    metadata_prefixes=(_METADATA,),
    own_attributes=("langsmith.*", "LANGSMITH_*", "LANGCHAIN_*"),
    cures=dict.fromkeys((*CONTENT_NEEDS, Need.RESOLVED_MODEL, Need.FINISH_REASONS), _CONTENT),
)
