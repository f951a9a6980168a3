"""OTLP in protobuf.

Spans are parsed a stretch at a time, so a request of millions of empty messages cannot fill memory. A stretch with
anything odd in it is parsed again record by record, so a bad one costs only itself.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import repeat
from operator import itemgetter
from typing import Any

from google.protobuf.message import DecodeError as ProtobufError

from spanwatch.pipeline.otlp.limits import MAX_ATTRIBUTES, MAX_EVENTS, MAX_RECORD_BYTES, MAX_RECORDS, MAX_SCOPE_NAME
from spanwatch.pipeline.otlp.model import (
    REMOTE_PARENT,
    Attributes,
    Batch,
    DecodeError,
    Event,
    LogRecord,
    Signal,
    Span,
    TooLarge,
    interval,
)
from spanwatch.pipeline.otlp.protobuf_attributes import attributes_of, attributes_of_each, value_of
from spanwatch.pipeline.otlp.protobuf_views import (
    parse_log,
    parse_resource,
    parse_scope,
    parse_span,
    parse_spans,
    parse_status,
)

_NO_TRACE = bytes(16)
_NO_SPAN = bytes(8)
_STRETCH_BYTES = 1 << 20
_STRETCH_RECORDS = 1000
_END = itemgetter(1)

Range = tuple[int, int]


def decode_protobuf(body: bytes, signal: Signal | None = None) -> Batch:
    """Requests for traces and for logs have the same layout above their records."""
    batch = Batch()
    allowance = iter(range(MAX_RECORDS))
    try:
        for group in _parts(body, (0, len(body)), allowance)[0]:
            resources, scopes = _parts(body, group, allowance)
            resource = attributes_of(parse_resource(_joined(body, resources)).attributes[:MAX_ATTRIBUTES])
            for scope in scopes:
                names, records = _parts(body, scope, allowance)
                name = parse_scope(_joined(body, names)).name[:MAX_SCOPE_NAME]
                for encoded, stretch in _stretches(body, scope[0], records):
                    if encoded and signal != "logs" and (spans := _spans(encoded, resource, name)):
                        batch.spans += spans
                        continue
                    for start, end in stretch:
                        _add(batch, body[start:end], signal, resource, name)
    except ProtobufError:
        raise DecodeError("not OTLP protobuf: a resource or scope is malformed") from None
    if body and not batch.spans and not batch.logs and not batch.rejected and body[0] != 0x0A:
        raise DecodeError("not OTLP protobuf: it has no resource")
    return batch


def read_varint(data: bytes, position: int) -> tuple[int, int]:
    """The number at a position, and the position after it."""
    number = 0
    for index, byte in enumerate(data[position : position + 10]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, position + index + 1
    raise DecodeError(f"not OTLP protobuf: a broken number at byte {position}")


def _parts(body: bytes, within: Range, allowance: Iterator[int]) -> tuple[list[Range], list[Range]]:
    """Where the values of a message's fields 1 and 2 lie."""
    position, limit = within
    first: list[Range] = []
    second: list[Range] = []
    for _ in allowance:
        if position >= limit:
            return first, second
        tag = body[position]
        if tag == 0x12 and position + 2 < limit and body[position + 1] > 0x7F >= body[position + 2]:
            # A record of 128 bytes to 16 KiB, which is nearly every one.
            start = position + 3
            end = start + (body[position + 1] & 0x7F) + (body[position + 2] << 7)
        else:
            tag, start, end = _field_at(body, position)
        if end > limit:
            raise DecodeError(f"not OTLP protobuf, or cut off: the field at byte {position} runs past the end")
        if tag == 0x12:
            second.append((start, end))
        elif tag == 0x0A:
            first.append((start, end))
        position = end
    raise TooLarge(f"more than {MAX_RECORDS} records in one request; send smaller batches")


def _field_at(body: bytes, position: int) -> tuple[int, int, int]:
    tag, start = read_varint(body, position)
    match tag & 7 if tag > 7 else None:
        case 0:
            return tag, start, read_varint(body, start)[1]
        case 1:
            return tag, start, start + 8
        case 2:
            length, start = read_varint(body, start)
            return tag, start, start + length
        case 5:
            return tag, start, start + 4
    raise DecodeError(f"not OTLP protobuf: no field starts at byte {position}")


def _joined(body: bytes, ranges: list[Range]) -> bytes:
    joined = b"".join([body[start:end] for start, end in ranges])
    if len(joined) > MAX_RECORD_BYTES:
        raise TooLarge(f"a resource or scope is larger than {MAX_RECORD_BYTES >> 20} MiB")
    return joined


def _stretches(body: bytes, start: int, records: list[Range]) -> Iterator[tuple[bytes, list[Range]]]:
    """Records in groups, each with its part of the scope's message. A record that is too large for one gets none."""
    first = 0
    while first < len(records):
        most = min(first + _STRETCH_RECORDS, len(records))
        after = bisect_right(records, start + _STRETCH_BYTES, first, most, key=_END)
        stretch = records[first : max(after, first + 1)]
        yield body[start : stretch[-1][1]] if after > first else b"", stretch
        first, start = first + len(stretch), stretch[-1][1]


def _spans(encoded: bytes, resource: Attributes, scope: str) -> list[Span] | None:
    """None unless every record is a flawless span."""
    try:
        spans = parse_spans(encoded).spans[:]
        rows = [span.attributes[:] for span in spans]
        if max(map(len, rows)) > MAX_ATTRIBUTES:
            return None
        return list(map(_span, spans, attributes_of_each(rows), repeat(resource), repeat(scope)))
    except (DecodeError, ProtobufError):
        return None


def _add(batch: Batch, record: bytes, signal: Signal | None, resource: Attributes, scope: str) -> None:
    try:
        if len(record) > MAX_RECORD_BYTES:
            raise DecodeError(f"a record is larger than {MAX_RECORD_BYTES >> 20} MiB")
        if signal == "traces" or (signal is None and _is_span(record)):
            parsed = parse_span(record)
            span = _span(parsed, {}, resource, scope)
            span.attributes = attributes_of(parsed.attributes[:MAX_ATTRIBUTES])
            span.dropped_attributes += max(0, len(parsed.attributes) - MAX_ATTRIBUTES)
            batch.spans.append(span)
        else:
            batch.logs.append(_log(parse_log(record), resource, scope))
    except DecodeError as error:
        batch.reject(str(error))
    except ProtobufError:
        batch.reject("a record is malformed protobuf, is nested too deeply or has a name that is not UTF-8")


def _is_span(record: bytes) -> bool:
    """Field 1 is bytes in a span and a number in a log record. Encoders may write it first or last."""
    if record[:1] in (b"\x0a", b"\x09"):
        return record[0] == 0x0A
    try:
        return bool(parse_span(record).trace_id)
    except ProtobufError:
        return False


def _span(span: Any, attributes: Attributes, resource: Attributes, scope: str) -> Span:
    trace_id, span_id, parent_id = span.trace_id, span.span_id, span.parent_span_id
    if len(trace_id) != 16 or trace_id == _NO_TRACE:
        raise DecodeError("a span's trace id must be 16 bytes and not all zero")
    if len(span_id) != 8 or span_id == _NO_SPAN:
        raise DecodeError("a span's id must be 8 bytes and not all zero")
    if parent_id and len(parent_id) != 8:
        raise DecodeError("a span's parent id must be 8 bytes")
    start, end = span.start_time_unix_nano / 1e9, span.end_time_unix_nano / 1e9
    if not 0.0 < start < end:
        start, end = interval(span.start_time_unix_nano, span.end_time_unix_nano)
    decoded = Span(
        trace_id.hex(),
        span_id.hex(),
        "" if parent_id == _NO_SPAN else parent_id.hex(),
        span.name,
        start,
        end,
        attributes,
        resource,
        scope,
        False,
        "",
        (),
        span.kind,
        span.flags & REMOTE_PARENT == REMOTE_PARENT,
        span.dropped_attributes_count,
        span.dropped_events_count,
    )
    if status := span.status:
        decoded.error, decoded.status_message = (_short_status if len(status) < 8 else _status)(status)
    if events := span.events:
        decoded.events = tuple(
            [
                Event(event.name, event.time_unix_nano / 1e9, attributes_of(event.attributes[:MAX_ATTRIBUTES]))
                for event in events[:MAX_EVENTS]
            ]
        )
        decoded.dropped_events += len(events) - len(decoded.events)
    return decoded


def _status(encoded: bytes) -> tuple[bool, str]:
    status = parse_status(encoded)
    return status.code == 2, status.message


_short_status = lru_cache(maxsize=16)(_status)


def _log(record: Any, resource: Attributes, scope: str) -> LogRecord:
    attributes = attributes_of(record.attributes[:MAX_ATTRIBUTES])
    trace_id, span_id = record.trace_id, record.span_id
    name = record.event_name or attributes.get("event.name")
    return LogRecord(
        trace_id.hex() if len(trace_id) == 16 and trace_id != _NO_TRACE else "",
        span_id.hex() if len(span_id) == 8 and span_id != _NO_SPAN else "",
        name if isinstance(name, str) else "",
        (record.time_unix_nano or record.observed_time_unix_nano) / 1e9,
        value_of(record.body),
        attributes,
        resource,
        scope,
        record.dropped_attributes_count + max(0, len(record.attributes) - MAX_ATTRIBUTES),
    )
