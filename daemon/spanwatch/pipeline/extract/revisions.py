"""Which spans this version reads differently than earlier ones did. `judging/rereading.py` acts on it."""

from __future__ import annotations

from spanwatch.pipeline.extract.reduced_span import ReducedSpan
from spanwatch.pipeline.otlp.model import Span

READING = 1
"""Raise it in a release that reads some spans differently, and have `revision_of` give it for those."""

_DIALECTS = frozenset({"crewai"})


def revision_of(raw: Span, span: ReducedSpan) -> int:
    """The latest revision that may have changed the facts of this span, or 0. Too many marks do little harm."""
    return int(span.dialect in _DIALECTS)
