"""Agno under OpenInference. A run that fails or is cancelled returns the reason in the place of its answer."""

from __future__ import annotations

import re

from spanwatch.pipeline.extract.dialects import openinference
from spanwatch.pipeline.extract.dialects.dialect import Dialect, SpanFields
from spanwatch.pipeline.extract.reduced_span import AGENT
from spanwatch.pipeline.otlp.model import Span

_CANCELLED = re.compile(r"Operation cancelled by user|Run \S{1,200} was cancelled")


def read(span: Span) -> SpanFields:
    fields = openinference.read_framework(span)
    if fields.role is AGENT and type(fields.answer) is str:
        if _CANCELLED.fullmatch(fields.answer):
            fields.failed, fields.error_text, fields.answer = True, "cancelled", None
        elif span.error:
            fields.error_text, fields.answer = fields.answer, None
    return fields


DIALECT = Dialect(
    "agno",
    read,
    libraries=("openinference.instrumentation.agno",),
    unscoped_markers=("agno.run.id",),
    unscoped_names=("*.invoke", "*.ainvoke", "*.invoke_stream", "*.ainvoke_stream"),
    cures=openinference.CURES,
)
