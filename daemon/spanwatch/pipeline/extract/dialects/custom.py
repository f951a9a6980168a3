"""A home-made vocabulary, or corrections to a known one, as the `mapping.spans` section of the rules describes it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from spanwatch.pipeline.extract.dialects.dialect import Dialect, SpanFields
from spanwatch.pipeline.extract.paths import found_at, unquoted
from spanwatch.pipeline.extract.reduced_span import Role
from spanwatch.pipeline.extract.values import as_text
from spanwatch.pipeline.otlp.model import Span
from spanwatch.rules.base import matches
from spanwatch.rules.reading import SpanMapping
from spanwatch_detectors.needs import Need

_NO_ERROR = ("", "false", "0", "null", "none", "ok", "success")
MATCHED_LENGTH = 1000
_FIELDS = {
    "name": "name",
    "arguments": "arguments",
    "result": "result",
    "requested_model": "requested",
    "resolved_model": "resolved",
    "input_tokens": "input_tokens",
    "cached_tokens": "cached_tokens",
    "cache_write_tokens": "cache_write_tokens",
    "output_tokens": "output_tokens",
    "finish_reason": "finish",
    "input_messages": "inputs",
    "output_messages": "outputs",
    "system_prompt": "system",
    "answer": "answer",
}
"""For each key of an entry, the field of `SpanFields` that it fills."""


def entry_for(span: Span, entries: Sequence[SpanMapping]) -> SpanMapping | None:
    return next((entry for entry in entries if _fits(span, entry)), None)


def attributes_in(entry: SpanMapping) -> list[str]:
    """The attributes that an entry names, some perhaps with a path into their values."""
    return [*(entry.where or ()), *entry.error, *(name for key in _FIELDS for name in getattr(entry, key))]


def read(span: Span, entry: SpanMapping, entries: Sequence[SpanMapping]) -> SpanFields | None:
    """Read a span by an entry that gives it a role."""
    if entry.role is None or entry.role == "ignore":
        return None
    fields = SpanFields(Role[entry.role.upper()], span.name)
    fields.has_tool_spans = any(other.role == "tool" for other in entries)
    correct(fields, span, entry)
    return fields


def correct(fields: SpanFields, span: Span, entry: SpanMapping) -> None:
    """Overwrite the fields that the entry names and the span has."""
    for key, field in _FIELDS.items():
        if (value := _first(span, entry, getattr(entry, key))) is not None and (value or key != "name"):
            setattr(fields, field, value)
    if (error := _first(span, entry, entry.error)) is not None:
        text = as_text(error)
        fields.failed = text.lower() not in _NO_ERROR
        fields.error_text = text if fields.failed and text.lower() != "true" else None


def _first(span: Span, entry: SpanMapping, names: Sequence[str]) -> Any:
    for name in names:
        value = found_at(span.attributes, name)
        if (value := unquoted(value) if entry.unquote else value) is not None:
            return value
    return None


def _fits(span: Span, entry: SpanMapping) -> bool:
    if entry.match and not matches(span.name[:MATCHED_LENGTH], entry.match):
        return False
    return all(
        (value := _first(span, entry, [name])) is not None and matches(as_text(value)[:MATCHED_LENGTH], patterns)
        for name, patterns in (entry.where or {}).items()
    )


_MAPPED_KEYS = {
    Need.TOOL_CALLS: "an entry with role: tool",
    Need.TOOL_TIMING: "an entry with role: tool",
    Need.TOOL_CONTENT: "'arguments' and 'result'",
    Need.RESOLVED_MODEL: "'resolved_model'",
    Need.TOKENS: "'input_tokens' and 'output_tokens'",
    Need.ANSWER: "'answer'",
    Need.MODEL_CALLS: "an entry with role: model",
    Need.FINISH_REASONS: "'finish_reason'",
    Need.CACHED_TOKENS: "'cached_tokens'",
}
DIALECT = Dialect(
    "custom", cures={need: f"add {keys} to mapping.spans in the rules" for need, keys in _MAPPED_KEYS.items()}
)
