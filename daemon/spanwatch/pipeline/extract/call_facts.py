"""The facts that are read from each model or tool call, whatever its dialect.

To add one, give `ModelCall` or `ToolCall` a field that defaults to None, and add its line to a table here. The tables
drive both the reading and the merging of all the spans, logs and messages that describe one call.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from spanwatch.pipeline.extract.dialects.dialect import SpanFields
from spanwatch.pipeline.extract.endings import finish_of
from spanwatch.pipeline.extract.names import host_name
from spanwatch.pipeline.extract.results import shape_of
from spanwatch.pipeline.extract.values import as_count, as_number
from spanwatch.privacy import fingerprint

USAGE_FACTS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")
"""Token counts in both `SpanFields` and `ModelUse`. Libraries count differently, so all come from the same span."""


def _first_token_seconds(fields: SpanFields) -> float | None:
    seconds = None if fields.first_token_seconds is None else as_number(fields.first_token_seconds)
    return round(seconds, 6) if seconds is not None and seconds >= 0 else None


MODEL_FACTS: dict[str, Callable[[SpanFields], Any]] = {
    "finish": finish_of,
    "first_token_seconds": _first_token_seconds,
    "provider": lambda fields: host_name(name) if (name := fields.provider or fields.server) else None,
}
"""Other fields of `ModelCall`. Each comes from the innermost span or log record that has it."""

TOOL_FACTS: dict[str, Callable[[SpanFields], Any]] = {
    "seconds": lambda fields: fields.seconds,
    "dependency": lambda fields: host_name(fields.server) if fields.server else None,
    "empty": lambda fields: None if fields.documents is None else as_count(fields.documents) == 0,
    "always_ok": lambda fields: fields.always_ok or None,
}
"""Fields of `ToolCall` that a tool span shows. Each comes from the outermost span that has it."""

RESULT_FACTS = ("result", "result_length", "empty", "result_fields")
"""Fields of `ToolCall` that are read from the unwrapped result, whether a span or a later message holds it."""


def result_facts(text: str) -> tuple[Any, ...]:
    """A value for each of `RESULT_FACTS`."""
    return fingerprint(text.encode()), len(text), *shape_of(text)
