"""Mastra's OpenTelemetry exporter: the GenAI conventions, with the answer and the roles under names of its own."""

from __future__ import annotations

import re

from spanwatch.pipeline.extract.dialects import genai, operations
from spanwatch.pipeline.extract.dialects.dialect import CONTENT_NEEDS, Dialect, SpanFields
from spanwatch.pipeline.extract.reduced_span import AGENT, MODEL, TOOL
from spanwatch.pipeline.extract.values import as_text, first, members, seconds_until
from spanwatch.pipeline.otlp.model import Span
from spanwatch_detectors.needs import Need

_GUARDS = re.compile(r"moderat|injection|pii|guard|scrubber|language.?detector", re.I)


def read(span: Span) -> SpanFields:
    attributes = span.attributes
    get = attributes.get
    kind = as_text(get("mastra.span.type"))[:100]
    given, returned = get(f"mastra.{kind}.input"), get(f"mastra.{kind}.output")
    if kind == "processor_run" and _GUARDS.search(span.name[:200]):
        return operations.guardrail(span, span.error or "tripwire" in members(returned))
    if kind in ("memory_operation", "rag_vector_operation"):
        return operations.lookup(kind, given)
    fields = genai.read_as(AGENT, span) if kind == "workflow_run" else genai.read(span)
    if fields.role is MODEL:
        fields.has_tool_spans = True
        fields.first_token_seconds = seconds_until(get("mastra.completion_start_time"), span.start)
    elif fields.role is TOOL:
        fields.arguments = given if fields.arguments is None else fields.arguments
        fields.result = returned if fields.result is None else fields.result
        fields.server = get("server.address") or get("mastra.mcp_tool_call.mcp_server")
    elif kind == "agent_run":
        output = members(returned)
        fields.answer = output.get("text") or output.get("object")
        fields.request, fields.refused = given, bool(first(output, "tripwire") or get("mastra.agent_run.tripwire"))
    return fields


_CONTENT = "remove hideInput and hideOutput from the call's tracingOptions"
_MODEL = (
    "Mastra exports only the alias; copy response.modelId from onStepFinish to the model span's "
    "attributes.responseModel in a span output processor, as docs/stacks.md shows"
)
DIALECT = Dialect(
    "mastra",
    read,
    libraries=("@mastra/",),
    unscoped_markers=("mastra.span.type",),
    metadata_prefixes=("mastra.metadata.",),
    own_attributes=("mastra.*", "runId"),
    cures=dict.fromkeys(CONTENT_NEEDS, _CONTENT) | {Need.RESOLVED_MODEL: _MODEL},
)
