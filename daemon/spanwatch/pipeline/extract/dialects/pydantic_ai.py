"""pydantic-ai: the GenAI conventions, with the result and token totals under names of its own."""

from __future__ import annotations

from spanwatch.pipeline.extract.dialects import genai
from spanwatch.pipeline.extract.dialects.dialect import Dialect, SpanFields
from spanwatch.pipeline.extract.reduced_span import AGENT, TOOL
from spanwatch.pipeline.otlp.model import Span
from spanwatch_detectors.needs import Need


def read(span: Span) -> SpanFields:
    seen = genai.read_as(AGENT, span) if "agent_name" in span.attributes else genai.read(span)
    get = span.attributes.get
    if seen.role is TOOL:
        if seen.arguments is None:
            seen.arguments, seen.result = get("tool_arguments"), get("tool_response")
    elif seen.role is AGENT:
        seen.name = get("agent_name", seen.name)
        result = get("final_result")
        seen.paused = type(result) is str and result.startswith('{"calls":') and '"approvals":' in result
        seen.answer = None if seen.paused else result
        seen.led_by_model = True
        seen.input_tokens = get("gen_ai.aggregated_usage.input_tokens", seen.input_tokens)
        seen.output_tokens = get("gen_ai.aggregated_usage.output_tokens", seen.output_tokens)
    return seen


_CONTENT = "pass InstrumentationSettings(include_content=True)"
DIALECT = Dialect(
    "pydantic-ai",
    read,
    scopes=("pydantic-ai",),
    cures={Need.TOOL_CONTENT: _CONTENT, Need.ANSWER: _CONTENT},
)
