"""Turn OTLP/JSON in its exact form into spans and log records."""

from __future__ import annotations

from base64 import b64decode
from math import isfinite
from typing import Any

from spanwatch.pipeline.otlp import json_schema as schema
from spanwatch.pipeline.otlp.limits import MAX_ATTRIBUTES, MAX_DEPTH, MAX_EVENTS, MAX_SCOPE_NAME
from spanwatch.pipeline.otlp.model import (
    REMOTE_PARENT,
    Attributes,
    Batch,
    DecodeError,
    Event,
    LogRecord,
    Span,
    interval,
)

_NANOS_LIMIT = 2**64
_INT_LIMIT = 2**63
_COUNT_MASK = 2**32 - 1


def add_records(request: schema.Request, batch: Batch) -> None:
    for group in request.resource_spans + request.resource_logs:
        resource = _attributes(group.resource.attributes) if group.resource else {}
        for records in group.scope_spans + group.scope_logs:
            scope = records.scope.name[:MAX_SCOPE_NAME] if records.scope else ""
            for span in records.spans:
                try:
                    batch.spans.append(_span(span, resource, scope))
                except DecodeError as error:
                    batch.reject(str(error))
            for record in records.log_records:
                try:
                    batch.logs.append(_log(record, resource, scope))
                except DecodeError as error:
                    batch.reject(str(error))


def parse_id(text: str, size: int) -> str | None:
    """Lower-case hex from hex or base64. Empty for no id or an all-zero one, and None for what is not an id."""
    try:
        if len(text) == 2 * size:
            raw = bytes.fromhex(text)
        elif text := text.strip():
            if len(text) == 2 * size:
                return parse_id(text, size)
            raw = b64decode(text.rstrip("=").ljust(size * 3 // 2, "="), altchars="-_", validate=True)
        else:
            return ""
    except ValueError:
        return None
    if len(raw) != size:
        return None
    return raw.hex() if any(raw) else ""


def _span(span: schema.Span, resource: Attributes, scope: str) -> Span:
    if not (trace_id := parse_id(span.trace_id, 16)):
        raise DecodeError("a span's traceId must be 32 hex digits and not all zero")
    if not (span_id := parse_id(span.span_id, 8)):
        raise DecodeError("a span's spanId must be 16 hex digits and not all zero")
    if (parent_id := parse_id(span.parent_span_id, 8)) is None:
        raise DecodeError("a span's parentSpanId must be 16 hex digits")
    start, end = interval(_nanos(span.start_time_unix_nano), _nanos(span.end_time_unix_nano))
    decoded = Span(trace_id, span_id, parent_id, span.name, start, end, _attributes(span.attributes), resource, scope)
    decoded.kind = span.kind & _COUNT_MASK
    decoded.remote_parent = span.flags & REMOTE_PARENT == REMOTE_PARENT
    if span.status:
        decoded.error = span.status.code == 2
        decoded.status_message = span.status.message
    if span.dropped_attributes_count or len(span.attributes) > MAX_ATTRIBUTES:
        decoded.dropped_attributes = _dropped(span.dropped_attributes_count, span.attributes, MAX_ATTRIBUTES)
    if span.dropped_events_count or span.events:
        decoded.dropped_events = _dropped(span.dropped_events_count, span.events, MAX_EVENTS)
        decoded.events = tuple([_event(event) for event in span.events[:MAX_EVENTS]])
    return decoded


def _event(event: schema.Event) -> Event:
    return Event(event.name, _nanos(event.time_unix_nano) / 1e9, _attributes(event.attributes))


def _log(record: schema.LogRecord, resource: Attributes, scope: str) -> LogRecord:
    attributes = _attributes(record.attributes)
    name = record.event_name or attributes.get("event.name")
    return LogRecord(
        parse_id(record.trace_id, 16) or "",
        parse_id(record.span_id, 8) or "",
        name if isinstance(name, str) else "",
        _nanos(record.time_unix_nano or record.observed_time_unix_nano) / 1e9,
        _value(record.body, 0),
        attributes,
        resource,
        scope,
        _dropped(record.dropped_attributes_count, record.attributes, MAX_ATTRIBUTES),
    )


def _dropped(by_sender: int, kept: tuple[Any, ...], limit: int) -> int:
    return (by_sender & _COUNT_MASK) + max(0, len(kept) - limit)


def _nanos(nanos: int) -> int:
    if 0 <= nanos < _NANOS_LIMIT:
        return nanos
    raise DecodeError("a time must be nanoseconds since 1970, within 64 bits")


def _attributes(pairs: tuple[schema.KeyValue, ...]) -> Attributes:
    return {
        pair.key: (pair.value and pair.value.string_value) or _value(pair.value, 0) for pair in pairs[:MAX_ATTRIBUTES]
    }


def _value(value: schema.AnyValue | None, depth: int) -> Any:
    if value is None:
        return None
    if value.int_value is not None:
        return value.int_value if -_INT_LIMIT <= value.int_value < _INT_LIMIT else None
    if value.string_value is not None:
        return value.string_value
    if value.double_value is not None:
        return value.double_value if isfinite(value.double_value) else None
    if value.bool_value is not None:
        return value.bool_value
    if depth >= MAX_DEPTH and (value.array_value or value.kvlist_value):
        raise DecodeError(f"a value is nested more than {MAX_DEPTH} levels deep")
    if value.array_value:
        return [_value(item, depth + 1) for item in value.array_value.values]
    if value.kvlist_value:
        return {pair.key: _value(pair.value, depth + 1) for pair in value.kvlist_value.values}
    return value.bytes_value
