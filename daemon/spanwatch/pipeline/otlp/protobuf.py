"""Turn OTLP in protobuf into spans and log records.

The levels above the records are walked here and not by the library, which would build every message before any could
be counted: 64 MiB of empty ones would fill memory. The library parses each record, so a bad one costs only itself.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from google.protobuf.message import DecodeError as ProtobufError

from spanwatch.pipeline.otlp import protobuf_views as views
from spanwatch.pipeline.otlp.limits import MAX_RECORD_BYTES, MAX_RECORDS, MAX_SCOPE_NAME
from spanwatch.pipeline.otlp.model import Attributes, Batch, DecodeError, Signal, Span, TooLarge
from spanwatch.pipeline.otlp.protobuf_columns import Range, spans_in
from spanwatch.pipeline.otlp.protobuf_values import attributes_of, text_of, value_of
from spanwatch.pipeline.otlp.records import RecordBuilder, hex_id
from spanwatch.pipeline.otlp.selection import EVERYTHING, Selection

_RECORDS_AT_ONCE = 64
"""One span that is odd, or is no plain span, has the others among so many read the slower way too."""
_FEWEST_AT_ONCE = 3
_OUTLINE_FIELDS = (1, 2, 4, 6, 7, 8, 16)


def decode_protobuf(body: bytes, signal: Signal | None = None, selection: Selection = EVERYTHING) -> Batch:
    """Decode a request for traces or for logs. The two have the same layout above their records."""
    batch = Batch()
    allowance = iter(range(MAX_RECORDS))
    try:
        for group in _parts(body, (0, len(body)), allowance)[0]:
            resources, scopes = _parts(body, group, allowance)
            resource = attributes_of(views.parse_resource(_joined(body, resources)).attributes)
            for scope in scopes:
                names, records = _parts(body, scope, allowance)
                library = views.parse_scope(_joined(body, names)).name[:MAX_SCOPE_NAME]
                for first in range(0, len(records), _RECORDS_AT_ONCE):
                    _add(batch, body, records[first : first + _RECORDS_AT_ONCE], signal, resource, library, selection)
    except ProtobufError:
        raise DecodeError("not OTLP protobuf: a resource or scope is malformed") from None
    if body and not batch.spans and not batch.logs and not batch.rejected and body[0] != 0x0A:
        raise DecodeError("not OTLP protobuf: it has no resource")
    return batch


def read_varint(data: bytes, position: int) -> tuple[int, int]:
    """Return the number at a position, and the position after it."""
    number = shift = 0
    for byte in data[position : position + 10]:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return number, position + shift // 7
    raise DecodeError(f"not OTLP protobuf: a broken number at byte {position}")


def _parts(body: bytes, within: Range, allowance: Iterator[int]) -> tuple[list[Range], list[Range]]:
    """Find the values of a message's fields 1 and 2. Each field uses up one item of the request's `allowance`."""
    position, limit = within
    first: list[Range] = []
    second: list[Range] = []
    for _ in allowance:
        if position >= limit:
            return first, second
        if body[position] == 0x12 and position + 2 < limit and body[position + 1] > 0x7F >= body[position + 2]:
            # Nearly every field is a record whose length takes two bytes.
            tag, start = 0x12, position + 3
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
    """Return a field's tag, and where its value starts and ends."""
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


def _add(
    batch: Batch,
    body: bytes,
    records: list[Range],
    signal: Signal | None,
    resource: Attributes,
    library: str,
    selection: Selection,
) -> None:
    at_once = (
        signal != "logs" and len(records) >= _FEWEST_AT_ONCE and spans_in(body, records, resource, library, selection)
    )
    for (start, end), span in zip(records, at_once or [None] * len(records), strict=True):
        if span is not None:
            batch.spans.append(span)
            continue
        record = body[start:end]
        try:
            if len(record) > MAX_RECORD_BYTES:
                if signal != "logs" and (outline := _outline(record, resource)):
                    batch.spans.append(outline)
                raise DecodeError(f"a record is larger than {MAX_RECORD_BYTES >> 20} MiB")
            if signal == "traces" or (signal is None and _is_span(record)):
                batch.spans.append(_build.span(views.parse_span(record), resource, library, selection, record))
            else:
                batch.logs.append(_build.log(views.parse_log(record), resource, library))
        except DecodeError as error:
            batch.reject(str(error))
        except ProtobufError:
            batch.reject("a record is malformed protobuf, is nested too deeply or has a name that is not UTF-8")


def _outline(record: bytes, resource: Attributes) -> Span | None:
    """A span's ids, kind and times, so that its run is known to be incomplete. A log record gives None."""
    fields, position = {}, 0
    with suppress(DecodeError, ProtobufError):
        for _ in range(MAX_RECORDS):
            if position >= len(record):
                break
            tag, _, end = _field_at(record, position)
            if tag >> 3 in _OUTLINE_FIELDS:
                fields[tag] = record[position:end]
            position = end
        span = _build.span(views.parse_span(b"".join(fields.values())), resource, "", EVERYTHING, b"")
        span.lost = True
        return span
    return None


def _is_span(record: bytes) -> bool:
    """Field 1 is bytes in a span and a number in a log record. Encoders may write it first or last."""
    if record[:1] in (b"\x0a", b"\x09"):
        return record[0] == 0x0A
    try:
        return bool(views.parse_span(record).trace_id)
    except ProtobufError:
        return False


def _keys(record: bytes) -> Sequence[str]:
    keys: Sequence[str] = views.parse_columns(record).attributes.key
    return keys


def _first_link(links: Sequence[bytes]) -> tuple[bytes, bytes] | None:
    try:
        link = views.parse_link(links[0])
    except ProtobufError:
        return None
    return link.trace_id, link.span_id


_build = RecordBuilder(hex_id, attributes_of, _keys, value_of, text_of, _first_link)
