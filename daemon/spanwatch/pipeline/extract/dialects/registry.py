"""The dialects, and which of them a span is written in. No other module of the pipeline imports a dialect."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Set
from functools import lru_cache
from importlib import import_module
from typing import NamedTuple, TypeVar

from spanwatch.pipeline.extract.dialects import conventional, custom, genai
from spanwatch.pipeline.extract.dialects.dialect import Dialect
from spanwatch.pipeline.extract.messages import MessageReader
from spanwatch.pipeline.otlp.model import Span
from spanwatch.privacy import NAME_LENGTH, digest
from spanwatch.rules.base import matches

T = TypeVar("T")

# Each is a module with a `DIALECT`. The first that fits a span reads it. Many libraries add GenAI names to their
# own, so the plain conventions come last.
_MODULES = (
    "custom",
    "claude_code",
    "anthropic",
    "pydantic_ai",
    "strands",
    "vercel",
    "google_adk",
    "crewai",
    "semantic_kernel",
    "llamaindex",
    "smolagents",
    "dspy",
    "agno",
    "haystack",
    "langsmith",
    "litellm",
    "mlflow",
    "openlit",
    "mastra",
    "spring_ai",
    "openinference",
    "langfuse",
    "mcp",
    "openllmetry",
    "langchain",
    "genai",
)
DIALECTS: tuple[Dialect, ...] = (
    *(import_module(f"{__package__}.{module}").DIALECT for module in _MODULES),
    *conventional.DIALECTS,
)


def declared(part: Callable[[Dialect], Iterable[T]]) -> tuple[T, ...]:
    """What all dialects declare of one kind, in their order."""
    return tuple(item for dialect in DIALECTS for item in part(dialect))


MESSAGES = MessageReader(*(dialect.messages for dialect in DIALECTS))
ANSWER_TOOLS = declared(lambda dialect: dialect.answer_tools)
LOG_READERS = tuple(dialect.read_log for dialect in DIALECTS if dialect.read_log)
WITH_SERVER_SPANS = frozenset(dialect.name for dialect in DIALECTS if dialect.has_server_spans)
_BY_MARKER = {marker: dialect for dialect in DIALECTS for marker in dialect.markers}
_BY_UNSCOPED_MARKER = {marker: dialect for dialect in DIALECTS for marker in dialect.unscoped_markers}
_SPAN_NAMES = declared(lambda dialect: dialect.span_names)

# The user's own mapping, and these two parts of the GenAI conventions, apply to spans from any library.
MAPPED, mapped_entry, read_mapped, correct_mapped = custom.DIALECT, custom.entry_for, custom.read, custom.correct
mapped_attributes, MATCHED_LENGTH = custom.attributes_in, custom.MATCHED_LENGTH
evaluations_in, is_tool_with_content = genai.evaluations_in, genai.is_tool_with_content


class Library(NamedTuple):
    """What the name of an instrumentation scope says about its spans."""

    digest: int
    dialect: Dialect | None
    runs_tools: bool


@lru_cache(maxsize=256)
def library_named(name: str) -> Library:
    own = next((dialect for dialect in DIALECTS if name.startswith(dialect.libraries)), None)
    return Library(digest(name) & 0xFFFF, own, matches(name, declared(lambda dialect: dialect.runs_tools)))


def dialect_of(span: Span) -> Dialect | None:
    """The dialect of a span whose library has none."""
    attributes = span.attributes
    if not span.scope and (dialect := _dialect_without_scope(span)):
        return dialect
    for marker in _BY_MARKER:
        if marker in attributes:
            return _BY_MARKER[marker]
    if span.name.startswith(_SPAN_NAMES):
        return next(dialect for dialect in DIALECTS if span.name.startswith(dialect.span_names))
    return None


def may_be_in_dialect(library: str, keys: Set[str], names: Set[str]) -> bool:
    """Whether any of a library's spans might have a dialect, given the attribute keys and span names among them."""
    is_marked = not (keys.isdisjoint(_BY_MARKER) and keys.isdisjoint(_BY_UNSCOPED_MARKER))
    return is_marked or bool(library_named(library).dialect) or any(name.startswith(_SPAN_NAMES) for name in names)


def _dialect_without_scope(span: Span) -> Dialect | None:
    if markers := _BY_UNSCOPED_MARKER.keys() & span.attributes.keys():
        return _BY_UNSCOPED_MARKER[min(markers)]
    return _dialect_named(span.name[:NAME_LENGTH]) if "openinference.span.kind" in span.attributes else None


@lru_cache(maxsize=1024)
def _dialect_named(name: str) -> Dialect | None:
    return next((dialect for dialect in DIALECTS if matches(name, dialect.unscoped_names)), None)
