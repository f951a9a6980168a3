"""Correct the role of a span that looks like a call and is none, whichever library wrote it."""

from __future__ import annotations

from spanwatch.pipeline.extract.dialects.dialect import SpanFields
from spanwatch.pipeline.extract.dialects.operations import embedding
from spanwatch.pipeline.extract.dialects.registry import ANSWER_TOOLS
from spanwatch.pipeline.extract.names import is_embedding_model
from spanwatch.pipeline.extract.reduced_span import MODEL, TOOL
from spanwatch.pipeline.otlp.model import Span


def corrected(fields: SpanFields, raw: Span) -> SpanFields:
    if fields.role is MODEL:
        if is_embedding_model(fields.requested or fields.resolved):
            return embedding(raw, fields.failed)
    elif fields.role is TOOL and fields.name in ANSWER_TOOLS:
        return SpanFields()
    return fields
