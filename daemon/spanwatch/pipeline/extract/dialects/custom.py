"""A home-made vocabulary, as the `mapping.spans` section of the rules describes it."""

from __future__ import annotations

from collections.abc import Sequence

from spanwatch.pipeline.extract.dialects.dialect import Dialect, SpanFields
from spanwatch.pipeline.extract.reduced_span import Role
from spanwatch.pipeline.extract.values import as_text, first
from spanwatch.pipeline.otlp.model import Span
from spanwatch.rules.base import matches
from spanwatch.rules.reading import SpanMapping
from spanwatch_detectors.needs import Need

_NO_ERROR = ("", "false", "0", "null", "none", "ok", "success")
_MATCHED_LENGTH = 1000


def read(span: Span, kinds: Sequence[SpanMapping]) -> SpanFields | None:
    kind = next((kind for kind in kinds if _fits(span, kind)), None)
    if kind is None:
        return None
    attributes = span.attributes
    error = as_text(first(attributes, *kind.error))
    return SpanFields(
        Role[kind.role.upper()],
        first(attributes, *kind.name) or span.name,
        failed=error.lower() not in _NO_ERROR,
        error_text=None if error.lower() in (*_NO_ERROR, "true") else error,
        arguments=first(attributes, *kind.arguments),
        result=first(attributes, *kind.result),
        requested=first(attributes, *kind.requested_model),
        resolved=first(attributes, *kind.resolved_model),
        input_tokens=first(attributes, *kind.input_tokens),
        cached_tokens=first(attributes, *kind.cached_tokens),
        output_tokens=first(attributes, *kind.output_tokens),
        system=first(attributes, *kind.system_prompt),
        answer=first(attributes, *kind.answer),
        has_tool_spans=any(other.role == "tool" for other in kinds),
    )


def _fits(span: Span, kind: SpanMapping) -> bool:
    if kind.match and not matches(span.name[:_MATCHED_LENGTH], kind.match):
        return False
    return all(
        key in span.attributes and matches(as_text(span.attributes[key])[:_MATCHED_LENGTH], patterns)
        for key, patterns in (kind.where or {}).items()
    )


_MAPPED_KEYS = {
    Need.TOOL_CALLS: "an entry with role: tool",
    Need.TOOL_TIMING: "an entry with role: tool",
    Need.TOOL_CONTENT: "'arguments' and 'result'",
    Need.RESOLVED_MODEL: "'resolved_model'",
    Need.TOKENS: "'input_tokens' and 'output_tokens'",
    Need.ANSWER: "'answer'",
}
DIALECT = Dialect(
    "custom", cures={need: f"add {keys} to mapping.spans in the rules" for need, keys in _MAPPED_KEYS.items()}
)
