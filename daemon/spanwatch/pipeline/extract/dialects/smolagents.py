"""smolagents under OpenInference. The provider's reply is a repr inside the model's output."""

from __future__ import annotations

from typing import Any

from spanwatch.pipeline.extract.dialects import openinference
from spanwatch.pipeline.extract.dialects.dialect import REPLY_NEEDS, Dialect, SpanFields
from spanwatch.pipeline.extract.dialects.replies import read_reply
from spanwatch.pipeline.extract.reduced_span import AGENT, CHAIN, MODEL, TOOL
from spanwatch.pipeline.extract.reprs import fields_of
from spanwatch.pipeline.extract.values import members
from spanwatch.pipeline.otlp.model import Span


def read(span: Span) -> SpanFields:
    fields = openinference.read_framework(span)
    get = span.attributes.get
    if fields.role is MODEL:
        read_reply(fields, fields_of(members(get("output.value")).get("raw")))
    elif fields.role is TOOL:
        fields.arguments = _by_name(members(fields.arguments), get("tool.parameters")) or fields.arguments
    elif fields.role is CHAIN:
        fields.nested = span.name.startswith("Step ")
    elif fields.role is AGENT:
        # An agent that keeps its memory between runs keeps its totals too, and its model spans have the counts.
        fields.input_tokens = fields.output_tokens = None
    return fields


def _by_name(call: dict[str, Any], parameters: Any) -> dict[str, Any] | None:
    """Code that a model writes may pass arguments by position, and a policy knows them by name."""
    positional = call.get("args")
    if type(positional) is not list or not positional or type(positional[0]) is dict:
        return None
    names = members(parameters)
    named = dict(zip(names, positional, strict=False)) | members(call.get("kwargs"))
    return named if len(names) >= len(positional) else None


DIALECT = Dialect(
    "smolagents",
    read,
    libraries=("openinference.instrumentation.smolagents",),
    unscoped_markers=("smolagents.max_steps",),
    unscoped_names=("*Model.generate", "*Model.generate_stream", "SimpleTool"),
    runs_tools=("*.smolagents",),
    own_attributes=("smolagents.*",),
    answer_tools=("final_answer",),
    cures=openinference.CURES
    | dict.fromkeys(REPLY_NEEDS, f"{openinference.CONTENT_CURE}, or {openinference.CLIENT_CURE}"),
)
