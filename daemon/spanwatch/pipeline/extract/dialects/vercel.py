"""The Vercel AI SDK: its own names up to version 6, the GenAI conventions from version 7."""

from __future__ import annotations

from typing import Any

from spanwatch.pipeline.extract.dialects import genai
from spanwatch.pipeline.extract.dialects.dialect import Dialect, Envelope, SpanFields, Unwrapped
from spanwatch.pipeline.extract.dialects.operations import embedding
from spanwatch.pipeline.extract.messages import MAX_PARTS, MessageShape
from spanwatch.pipeline.extract.provider_tools import FinishedCall
from spanwatch.pipeline.extract.reduced_span import AGENT, MODEL, TOOL
from spanwatch.pipeline.extract.values import as_text, first, from_milliseconds, members, parsed
from spanwatch.pipeline.otlp.model import Span
from spanwatch_detectors.needs import Need

_GENERATIONS = ("ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject")
_RESULT_TYPES = ("text", "json", "error-text", "error-json", "content")


def read(span: Span) -> SpanFields:
    attributes = span.attributes
    get = attributes.get
    operation = as_text(get("ai.operationId"))
    if not operation:
        return _read_version_7(span)
    if operation == "ai.toolCall":
        return SpanFields(
            TOOL,
            get("ai.toolCall.name"),
            call_id=get("ai.toolCall.id"),
            arguments=first(attributes, "ai.toolCall.args", "ai.toolCall.input"),
            result=first(attributes, "ai.toolCall.result", "ai.toolCall.output"),
        )
    if not operation.startswith(_GENERATIONS):
        return embedding(span) if operation.startswith(("ai.embed", "ai.rerank")) else SpanFields()
    text = first(attributes, "ai.response.text", "ai.response.object")
    calls = parsed(get("ai.response.toolCalls"))
    if finished := _run_by_provider(calls):
        calls = [call for call in calls if not members(call).get("providerExecuted")]
    return SpanFields(
        AGENT if operation in _GENERATIONS else MODEL,
        get("ai.telemetry.functionId", operation),
        requested=first(attributes, "ai.model.id", "gen_ai.request.model"),
        resolved=first(attributes, "ai.response.model", "gen_ai.response.model"),
        response_id=get("ai.response.id"),
        input_tokens=first(attributes, "ai.usage.inputTokens", "ai.usage.promptTokens", "gen_ai.usage.input_tokens"),
        output_tokens=first(
            attributes, "ai.usage.outputTokens", "ai.usage.completionTokens", "gen_ai.usage.output_tokens"
        ),
        cached_tokens=first(attributes, "ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens"),
        cache_write_tokens=get("ai.usage.inputTokenDetails.cacheWriteTokens"),
        total_tokens=get("ai.usage.totalTokens"),
        provider=get("ai.model.provider"),
        first_token_seconds=from_milliseconds(get("ai.response.msToFirstChunk")),
        finished_calls=finished,
        finish=get("ai.response.finishReason"),
        inputs=get("ai.prompt.messages"),
        outputs=[{"role": "assistant", "content": text, "tool_calls": calls}] if text is not None or calls else None,
        tools=get("ai.prompt.tools"),
        has_tool_spans=True,
    )


def _run_by_provider(calls: Any) -> tuple[FinishedCall, ...]:
    return tuple(
        FinishedCall(as_text(call.get("toolCallId")), as_text(call.get("toolName")), call.get("input"))
        for call in map(members, calls[:MAX_PARTS] if type(calls) is list else ())
        if call.get("providerExecuted")
    )


def _read_version_7(span: Span) -> SpanFields:
    fields = genai.read(span)
    if fields.role is AGENT:
        fields.led_by_model = True
        fields.paused = '"type":"tool_approval_request"' in as_text(fields.outputs)
        if fields.name == fields.requested:
            fields.name = "invoke_agent"  # Named after the model, a change of which must not start a new task type.
    return fields


def _unwrap_result(value: dict[str, Any]) -> Unwrapped:
    if value.get("type") in _RESULT_TYPES and len(value) == 2 and "value" in value:
        return value["value"], value["type"].startswith("error")
    return None


_CONTENT = "leave recordInputs and recordOutputs on in the call's telemetry settings"
DIALECT = Dialect(
    "vercel-ai",
    read,
    markers=("ai.operationId",),
    libraries=("gen_ai",),
    runs_tools=("gen_ai",),
    metadata_prefixes=("ai.telemetry.metadata.", "ai.settings.context."),
    own_attributes=("ai.*",),
    messages=MessageShape(
        request_parts=("tool-call",), result_parts=("tool-result",), id_keys=("toolCallId",), name_keys=("toolName",)
    ),
    result_envelopes=(Envelope(("type", "value"), _unwrap_result),),
    cures={Need.TOOL_CONTENT: _CONTENT, Need.ANSWER: _CONTENT},
)
