"""Build spans and log records from OTLP's messages, whose fields have the same names in protobuf and in JSON."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from spanwatch.pipeline.otlp.limits import MAX_ATTRIBUTES, MAX_EVENTS
from spanwatch.pipeline.otlp.model import Attributes, DecodeError, Event, LogRecord, Span
from spanwatch.pipeline.otlp.selection import LONG_HISTORY, Selection, without_middle

REMOTE_PARENT = 0x300
"""Two flags of a span: that it is known where the parent is, and that it is in another process."""
_UINT32 = 2**32 - 1


@dataclass(frozen=True)
class RecordBuilder:
    """A maker of records for one encoding, given how that encoding writes ids and values."""

    id_of: Callable[[Any, int], str | None]
    """Gives hex for an id of so many bytes, "" for no id or an all-zero one, and None for what is not an id."""
    attributes_of: Callable[[Any], Attributes]
    keys_of: Callable[[Any], Sequence[str]]
    """Gives the keys of a span's attributes from its `record`, without decoding their values."""
    value_of: Callable[[Any], Any]
    text_of: Callable[[Any], str]
    """Gives a status's message."""
    first_link_of: Callable[[Any], tuple[Any, Any] | None]
    """Gives the trace and span ids of the first of a span's links, as `id_of` takes them."""

    def span(self, span: Any, resource: Attributes, library: str, selection: Selection, record: Any) -> Span:
        if not (trace_id := self.id_of(span.trace_id, 16)):
            raise DecodeError("invalid trace id: a span's traceId must be 32 hex digits (16 bytes) and not all zero")
        if not (span_id := self.id_of(span.span_id, 8)):
            raise DecodeError("invalid span id: a span's spanId must be 16 hex digits (8 bytes) and not all zero")
        if (parent_id := self.id_of(span.parent_span_id, 8)) is None:
            raise DecodeError("invalid parent id: a span's parentSpanId must be 16 hex digits (8 bytes)")
        # A time that is missing takes the other's value.
        end = _seconds(span.end_time_unix_nano)
        start = _seconds(span.start_time_unix_nano) or end
        pairs = span.attributes
        is_long = len(pairs) > LONG_HISTORY and selection.histories
        attributes = self.attributes_of(self._selected(pairs, record, selection) if is_long else pairs)
        built = Span(trace_id, span_id, parent_id, span.name, start, max(start, end), attributes, resource, library)
        built.kind = span.kind & _UINT32
        built.remote_parent = span.flags & REMOTE_PARENT == REMOTE_PARENT
        built.dropped_attributes = _dropped(span.dropped_attributes_count, len(pairs) - MAX_ATTRIBUTES)
        built.dropped_events = _dropped(span.dropped_events_count, len(events := span.events) - MAX_EVENTS)
        if status := span.status:
            built.error, built.status_message = status.code == 2, self.text_of(status.message)
        if events:
            built.events = tuple(map(self._event, events[:MAX_EVENTS]))
        if (links := span.links) and (link := self.first_link_of(links)):
            trace, target = self.id_of(link[0], 16), self.id_of(link[1], 8)
            built.link = (trace, target) if trace and target else None
        return built

    def log(self, record: Any, resource: Attributes, library: str) -> LogRecord:
        attributes = self.attributes_of(record.attributes)
        name = record.event_name or attributes.get("event.name")
        return LogRecord(
            self.id_of(record.trace_id, 16) or "",
            self.id_of(record.span_id, 8) or "",
            name if isinstance(name, str) else "",
            _seconds(record.time_unix_nano or record.observed_time_unix_nano),
            self.value_of(record.body),
            attributes,
            resource,
            library,
            _dropped(record.dropped_attributes_count, len(record.attributes) - MAX_ATTRIBUTES),
        )

    def _selected(self, pairs: Sequence[Any], record: Any, selection: Selection) -> Sequence[Any]:
        def value_of(pair: Any) -> Any:
            return self.attributes_of([pair]).popitem()[1]

        # Protobuf leaves out a key that is empty, and the rest then do not line up.
        if len(keys := self.keys_of(record)) != len(pairs):
            return pairs
        return without_middle(pairs, keys[:MAX_ATTRIBUTES], value_of, selection.histories)

    def _event(self, event: Any) -> Event:
        return Event(event.name, _seconds(event.time_unix_nano), self.attributes_of(event.attributes))


def hex_id(raw: bytes, size: int) -> str | None:
    if len(raw) != size:
        return None if raw else ""
    return raw.hex() if raw.strip(b"\0") else ""


def _dropped(by_sender: int, past_limit: int) -> int:
    return (by_sender & _UINT32) + (past_limit if past_limit > 0 else 0)


def _seconds(nanos: int) -> float:
    if 0 <= nanos < 2**64:
        return nanos / 1e9
    raise DecodeError("a time must be nanoseconds since 1970, within 64 bits")
