"""Semantic Kernel: the GenAI conventions, with messages and cached tokens in log records."""

from __future__ import annotations

from spanwatch.pipeline.extract.dialects import genai, openinference
from spanwatch.pipeline.extract.dialects.dialect import Dialect, SpanFields
from spanwatch.pipeline.extract.dialects.replies import read_usage
from spanwatch.pipeline.extract.reduced_span import CHAIN, NOTE, TOOL
from spanwatch.pipeline.extract.reprs import fields_of
from spanwatch.pipeline.otlp.model import LogRecord, Span
from spanwatch_detectors.needs import Need

_USAGE_LINE = "OpenAI usage: "


def read(span: Span) -> SpanFields:
    fields = genai.read(span)
    if fields.role is TOOL and not fields.call_id and not span.parent_id:
        # The application invoked this function itself. A prompt function gets a random name unless it is given one.
        return SpanFields(CHAIN, fields.name if "-" in str(fields.name) else "invoke_prompt")
    return fields


def read_log(record: LogRecord) -> SpanFields | None:
    if type(record.body) is not str or not record.body.startswith(_USAGE_LINE):
        return None
    fields = SpanFields(NOTE)
    read_usage(fields, fields_of(record.body.removeprefix(_USAGE_LINE)))
    return fields


_CONTENT = "set SEMANTICKERNEL_EXPERIMENTAL_GENAI_ENABLE_OTEL_DIAGNOSTICS_SENSITIVE=true"
DIALECT = Dialect(
    "semantic-kernel",
    read,
    read_log,
    libraries=("semantic_kernel",),
    cures={
        Need.TOOL_CONTENT: _CONTENT,
        Need.ANSWER: f"{_CONTENT}, and export the logger semantic_kernel over OTLP at level INFO",
        Need.RESOLVED_MODEL: openinference.CLIENT_CURE,
    },
)
