"""The facts that are read from each model or tool call, whatever its dialect.

To add one, give `ModelUse` or `ToolCall` a field that defaults to None, and add its line to a table here. The tables
drive both the reading and the merging of all the spans, logs and messages that describe one call.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from spanwatch.pipeline.extract.dialects.dialect import SpanFields
from spanwatch.privacy import fingerprint

USAGE_FACTS = ("input_tokens", "cached_tokens", "output_tokens")
"""Token counts in both `SpanFields` and `ModelUse`. Libraries count differently, so all come from the same span."""

MODEL_FACTS: dict[str, Callable[[SpanFields], float | None]] = {}
"""Other numbers of `ModelUse`, summed over a run. Each comes from the innermost span or log record that has it."""

TOOL_FACTS: dict[str, Callable[[SpanFields], Any]] = {
    "seconds": lambda fields: fields.seconds,
}
"""Fields of `ToolCall` that a tool span shows. Each comes from the outermost span that has it."""

RESULT_FACTS: dict[str, Callable[[str], Any]] = {
    "result": lambda text: fingerprint(text.encode()),
    "result_length": len,
}
"""Fields of `ToolCall` that are read from the unwrapped result, whether a span or a later message holds it."""
