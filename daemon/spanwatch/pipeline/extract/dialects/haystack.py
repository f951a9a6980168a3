"""Haystack: its own tracing, and OpenInference's, which shows an agent's work only as the messages that it returns."""

from __future__ import annotations

from typing import Any

from spanwatch.pipeline.extract import clipping
from spanwatch.pipeline.extract.dialects import openinference, operations
from spanwatch.pipeline.extract.dialects.dialect import CONTENT_NEEDS, REPLY_NEEDS, Dialect, SpanFields
from spanwatch.pipeline.extract.dialects.replies import read_reply, read_usage
from spanwatch.pipeline.extract.messages import MAX_TRAILING_MESSAGES
from spanwatch.pipeline.extract.provider_tools import FinishedCall
from spanwatch.pipeline.extract.reduced_span import AGENT, CHAIN, MODEL, TOOL
from spanwatch.pipeline.extract.reprs import fields_of
from spanwatch.pipeline.extract.values import as_text, at_path, first, is_true, members
from spanwatch.pipeline.otlp.model import Span
from spanwatch_detectors.needs import Need

_STEP = "haystack.agent.step."


def read(span: Span) -> SpanFields:
    if "openinference.span.kind" in span.attributes:
        return _read_openinference(span)
    get = span.attributes.get
    match span.name.removeprefix("haystack."):
        case "pipeline.run" | "async_pipeline.run":
            return SpanFields(CHAIN)
        case "agent.run":
            return SpanFields(AGENT, tools=get("haystack.agent.tools"))
        case "agent.step.llm":
            return _read_model(get(f"{_STEP}llm.input"), get(f"{_STEP}llm.output"), has_tool_spans=True)
        case "agent.step.tool":
            arguments, result = get(f"{_STEP}tool.input"), get(f"{_STEP}tool.output")
            failed = is_true(get("haystack.tool.error"))
            said = members(result).get("error") if failed else None
            name = get("haystack.tool.name")
            return SpanFields(TOOL, name, arguments=arguments, result=result, failed=failed, error_text=said)
    return _read_component(span)


def _read_component(span: Span) -> SpanFields:
    get = span.attributes.get
    kind, name = as_text(get("haystack.component.type")), get("haystack.component.name")
    given, returned = get("haystack.component.input"), get("haystack.component.output")
    if kind.endswith("Generator"):
        return _read_model(given, returned, has_tool_spans=False)
    if kind.endswith(("Retriever", "WebSearch")):
        return operations.lookup(name, members(given).get("query"), returned)
    return operations.embedding(span) if kind.endswith(("Embedder", "Ranker")) else SpanFields(name=name)


def _read_model(given: Any, returned: Any, has_tool_spans: bool) -> SpanFields:
    fields = SpanFields(MODEL, has_tool_spans=has_tool_spans)
    output, history = members(returned), members(given).get("messages")
    if type(history) is list:
        ends = [*history[:1], *clipping.last(history[1:], MAX_TRAILING_MESSAGES)]
        fields.inputs = [_message(message) for message in ends]
    if type(reply := at_path(output, "replies.0")) is str and not fields_of(reply):
        fields.outputs = [{"role": "assistant", "content": reply}]
        read_reply(fields, members(at_path(output, "meta.0")))
    elif reply is not None:
        fields.outputs = [message := _message(reply)]
        read_reply(fields, message["meta"])
    return fields


def _read_openinference(span: Span) -> SpanFields:
    fields = openinference.read(span)
    if fields.role in (CHAIN, AGENT) and span.name.startswith("Agent.run"):
        fields.role = AGENT
        given = members(span.attributes.get("input.value")).get("messages")
        if type(given) is list and given and (last := _message(given[-1]))["role"] == "user":
            fields.request = last["parts"]
        output = members(span.attributes.get("output.value"))
        if type(history := output.get("messages")) is list:
            _read_account(fields, history)
        read_usage(fields, members(output.get("token_usage")))
    return fields


def _read_account(fields: SpanFields, history: list[Any]) -> None:
    """Read this turn of the conversation that an agent returned, which is all that follows the user's message."""
    turn = []
    for message in map(_message, reversed(clipping.last(history, MAX_TRAILING_MESSAGES))):
        if message["role"] == "user":
            break
        turn.append(message)
    results = [part for message in reversed(turn) for part in message["parts"] if "origin" in part]
    fields.finished_calls = tuple(map(_finished, results))
    if turn and turn[0]["role"] == "assistant":
        fields.outputs, fields.resolved = turn[:1], turn[0]["meta"].get("model")


def _finished(part: dict[str, Any]) -> FinishedCall:
    tool, arguments = as_text(part["origin"].get("tool_name")), part["origin"].get("arguments")
    return FinishedCall(as_text(part["id"]), tool, arguments, part["result"], "" if part["is_error"] else None)


def _message(raw: Any) -> dict[str, Any]:
    """A `ChatMessage` as JSON or as a repr, in the shape of the GenAI conventions."""
    message = {key.lstrip("_"): value for key, value in fields_of(raw).items()}
    content = message.get("content")
    parts = [_part(members(part)) for part in content] if type(content) is list else [{"text": content}]
    return {"role": message.get("role"), "parts": parts, "meta": members(message.get("meta"))}


def _part(part: dict[str, Any]) -> dict[str, Any]:
    part = members(first(part, "tool_call", "tool_call_result")) or part
    if "origin" in part:
        origin, failed = members(part["origin"]), part.get("error") is True
        result = {"id": origin.get("id"), "result": part.get("result"), "is_error": failed, "origin": origin}
        return {"type": "tool_call_response", **result}
    if "tool_name" in part:
        return {**part, "type": "tool_call"}
    return part if "text" in part else {"type": "reasoning"}


_OWN_TRACER = (
    "use Haystack's own OpenTelemetryTracer in place of OpenInference, with HAYSTACK_CONTENT_TRACING_ENABLED=true"
)
_CONTENT = "set HAYSTACK_CONTENT_TRACING_ENABLED=true, and use Haystack's own OpenTelemetryTracer"
DIALECT = Dialect(
    "haystack",
    read,
    libraries=("haystack", "openinference.instrumentation.haystack"),
    # The application names the tracer that it hands to Haystack, so the scope can be any.
    span_names=("haystack.",),
    unscoped_names=("Agent.run", "Agent.run_async"),
    metadata_objects=("haystack.pipeline.metadata",),
    own_attributes=("haystack.*",),
    cures=dict.fromkeys((*CONTENT_NEEDS, *REPLY_NEEDS), _CONTENT)
    | dict.fromkeys((Need.TOOL_TIMING, Need.MODEL_CALLS), _OWN_TRACER),
)
