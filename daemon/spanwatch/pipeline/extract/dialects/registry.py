"""The dialects, and which of them a span is written in."""

from __future__ import annotations

from functools import lru_cache

from spanwatch.pipeline.extract.dialects import (
    anthropic,
    claude_code,
    genai,
    langfuse,
    mcp,
    openinference,
    openllmetry,
    pydantic_ai,
    strands,
    vercel,
)
from spanwatch.pipeline.extract.dialects.dialect import Dialect
from spanwatch.pipeline.otlp.model import Span

# Many libraries add GenAI names to their own, so the plain conventions come last.
DIALECTS = (
    claude_code.DIALECT,
    anthropic.DIALECT,
    pydantic_ai.DIALECT,
    strands.DIALECT,
    vercel.DIALECT,
    openinference.DIALECT,
    langfuse.DIALECT,
    mcp.DIALECT,
    openllmetry.DIALECT,
    genai.DIALECT,
)
LOG_READERS = tuple(dialect.read_log for dialect in DIALECTS if dialect.read_log)
_BY_MARKER = {marker: dialect for dialect in DIALECTS for marker in dialect.markers}


def dialect_by_marks(span: Span) -> Dialect | None:
    """For a span whose scope belongs to no dialect."""
    attributes = span.attributes
    for marker in _BY_MARKER:
        if marker in attributes:
            return _BY_MARKER[marker]
    return claude_code.DIALECT if span.name.startswith("claude_code.") else None


@lru_cache(maxsize=256)
def dialect_of_scope(scope: str) -> Dialect | None:
    return next((dialect for dialect in DIALECTS if scope.startswith(dialect.scopes)), None)
