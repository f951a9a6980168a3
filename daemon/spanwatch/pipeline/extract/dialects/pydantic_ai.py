"""pydantic-ai: the GenAI conventions, with the result and token totals under names of its own."""

from __future__ import annotations

from spanwatch.pipeline.extract.dialects import genai
from spanwatch.pipeline.extract.dialects.dialect import Dialect, SpanFields
from spanwatch.pipeline.extract.reduced_span import AGENT, TOOL
from spanwatch.pipeline.otlp.model import Span
from spanwatch_detectors.needs import Need


def read(span: Span) -> SpanFields:
    fields = genai.read_as(AGENT, span) if "agent_name" in span.attributes else genai.read(span)
    get = span.attributes.get
    if fields.role is TOOL:
        if fields.arguments is None:
            fields.arguments, fields.result = get("tool_arguments"), get("tool_response")
    elif fields.role is AGENT:
        fields.name = get("agent_name", fields.name)
        result = get("final_result")
        fields.paused = type(result) is str and result.startswith('{"calls":') and '"approvals":' in result
        fields.answer = None if fields.paused else result
        fields.led_by_model = True
        fields.input_tokens = get("gen_ai.aggregated_usage.input_tokens", fields.input_tokens)
        fields.output_tokens = get("gen_ai.aggregated_usage.output_tokens", fields.output_tokens)
    return fields


_CONTENT = "pass InstrumentationSettings(include_content=True)"
DIALECT = Dialect(
    "pydantic-ai",
    read,
    libraries=("pydantic-ai",),
    runs_tools=("*pydantic-ai*",),
    own_attributes=("logfire.*", "pydantic_ai.*", "final_result", "model_name"),
    interrupts=(r"\b(?:ApprovalRequired|CallDeferred)\b",),
    answer_tools=("final_result",),
    cures={Need.TOOL_CONTENT: _CONTENT, Need.ANSWER: _CONTENT},
)
