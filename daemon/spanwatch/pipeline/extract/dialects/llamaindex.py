"""LlamaIndex under OpenInference, which types every method of a model's class as a model call."""

from __future__ import annotations

import re
from typing import Any

from spanwatch.pipeline.extract.dialects import openinference
from spanwatch.pipeline.extract.dialects.dialect import (
    Dialect,
    Envelope,
    SpanFields,
    Unwrapped,
)
from spanwatch.pipeline.extract.reduced_span import CHAIN, MODEL
from spanwatch.pipeline.extract.values import as_text, first
from spanwatch.pipeline.otlp.model import Span
from spanwatch_detectors.needs import Need

_RAW_REPLY = ", raw={"
_MODEL_ID = re.compile(r"'(?:model|model_version|modelId)': '([^'\\]{1,200})'")


def read(span: Span) -> SpanFields:
    if span.name.rpartition(".")[2].startswith("_prepare_"):
        return SpanFields()
    fields = openinference.read_framework(span)
    if fields.role is MODEL:
        fields.ends_early = "stream" in span.name
        if type(fields.outputs) is str:
            text = fields.outputs.removeprefix("assistant: ")
            fields.outputs = None if text == "None" else text
    elif fields.role is CHAIN and span.name.endswith(".parse_agent_output"):
        # Only the step after a model call is given the raw reply.
        _, has_reply, reply = as_text(span.attributes.get("input.value")).partition(_RAW_REPLY)
        if has_reply and (found := _MODEL_ID.search(reply)):
            fields.resolved = found[1]
    return fields


def _unwrap_result(value: dict[str, Any]) -> Unwrapped:
    if "tool_name" not in value or "raw_output" not in value:
        return None
    output = value["raw_output"]
    is_plain = type(output) in (str, dict, list) and not value.get("is_error")
    return output if is_plain else first(value, "blocks", "content"), value.get("is_error") is True


_USAGE = 'streams report no usage; give the model additional_kwargs={"stream_options": {"include_usage": True}}'
DIALECT = Dialect(
    "llamaindex",
    read,
    libraries=("openinference.instrumentation.llama_index",),
    unscoped_names=("*._prepare_chat_with_tools", "*.parse_agent_output", "*.achat", "*.astream_chat"),
    result_envelopes=(Envelope(("blocks", "content"), _unwrap_result),),
    cures=openinference.CURES | dict.fromkeys((Need.TOKENS, Need.CACHED_TOKENS), _USAGE),
)
