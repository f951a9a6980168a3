"""The Vercel AI SDK: its own names up to version 6, the GenAI conventions from version 7."""

from __future__ import annotations

from spanwatch.pipeline.extract.dialects import genai
from spanwatch.pipeline.extract.dialects.dialect import Dialect, SpanFields
from spanwatch.pipeline.extract.reduced_span import AGENT, MODEL, TOOL
from spanwatch.pipeline.extract.values import as_text, first, parsed
from spanwatch.pipeline.otlp.model import Span
from spanwatch_detectors.needs import Need

_GENERATIONS = ("ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject")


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
        return SpanFields()
    text = first(attributes, "ai.response.text", "ai.response.object")
    calls = parsed(get("ai.response.toolCalls"))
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
        finish=get("ai.response.finishReason"),
        inputs=get("ai.prompt.messages"),
        outputs=[{"role": "assistant", "content": text, "tool_calls": calls}] if text is not None or calls else None,
        tools=get("ai.prompt.tools"),
        has_tool_spans=True,
    )


def _read_version_7(span: Span) -> SpanFields:
    seen = genai.read(span)
    if seen.role is AGENT:
        seen.led_by_model = True
        seen.paused = '"type":"tool_approval_request"' in as_text(seen.outputs)
        if seen.name == seen.requested:
            seen.name = "invoke_agent"  # Named after the model, a change of which must not start a new task type.
    return seen


_CONTENT = "leave recordInputs and recordOutputs on in the call's telemetry settings"
DIALECT = Dialect(
    "vercel-ai",
    read,
    markers=("ai.operationId",),
    scopes=("gen_ai",),
    cures={Need.TOOL_CONTENT: _CONTENT, Need.ANSWER: _CONTENT},
)
