"""The work beside model and tool calls that many libraries record: retrievals, embeddings and guardrails."""

from __future__ import annotations

from typing import Any

from spanwatch.pipeline.extract.dialects.dialect import SpanFields
from spanwatch.pipeline.extract.reduced_span import EVALUATOR, PLAIN, TOOL
from spanwatch.pipeline.extract.values import as_text, first, members, parsed
from spanwatch.pipeline.otlp.model import Span

_TRIPPED = ("tripwire_triggered", "triggered", "blocked", "flagged")


def lookup(name: Any, query: Any = None, output: Any = None) -> SpanFields:
    """A retrieval or memory operation. Only a list of documents counts as its result, as a text may quote any error."""
    found = parsed(output)
    if type(found) is dict:
        found = first(found, "documents", "passages", "results", "output")
    if type(found) is not list:
        return SpanFields(TOOL, name, arguments=query, lookup=True)
    return SpanFields(TOOL, name, arguments=query, result=as_text(found), documents=len(found), lookup=True)


def embedding(span: Span, failed: bool = False) -> SpanFields:
    """An embedding or a reranking is only a step of a retrieval, so it counts as a call only when it fails."""
    if failed or span.error or "error.type" in span.attributes:
        return SpanFields(TOOL, "embeddings", failed=True, lookup=True)
    return SpanFields()


def guardrail(span: Span, tripped: bool = False) -> SpanFields:
    """A guardrail's own model calls are not the agent's, unless it is the root and so encloses the work itself."""
    return SpanFields(EVALUATOR if span.parent_id else PLAIN, refused=tripped)


def has_tripped(output: Any) -> bool:
    """Whether a guardrail's output says that it stopped the work."""
    verdict = members(output)
    if any(verdict.get(key) is True for key in _TRIPPED):
        return True
    return as_text(verdict.get("action")).lower() in ("block", "blocked", "deny", "guardrail_intervened")


def seconds_until_event(span: Span, name: str) -> float | None:
    return next((event.time - span.start for event in span.events if event.name == name), None)
