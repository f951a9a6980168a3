"""Spans and log records as plain Python values, whichever encoding they came in.

The decoders guarantee that ids are lower-case hex, every `str` encodes as UTF-8, and times are finite Unix seconds
between 0 and `LATEST_TIME`. An attribute's value is a str, bool, int (64-bit), finite float, bytes, list, dict or None.
Treat all of it as read-only: resources and nested values are shared between records.
"""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct, field

Signal = Literal["traces", "logs"]
Encoding = Literal["protobuf", "json"]
Attributes = dict[str, Any]

LATEST_TIME = 2**64 / 1e9
"""The year 2554, where OTLP's clock ends."""


class DecodeError(ValueError):
    """Nothing in the body can be used. The message names the cause."""


class TooLarge(DecodeError):
    """The body may be well-formed, but it is past a limit."""


class Event(Struct, gc=False):
    name: str
    time: float = 0.0
    attributes: Attributes = field(default_factory=dict)


class Span(Struct, gc=False):
    """A span as it was sent, with all of its content."""

    trace_id: str
    span_id: str
    parent_id: str = ""
    """Empty for a root."""
    name: str = ""
    start: float = 0.0
    end: float = 0.0
    """Never before `start`."""
    attributes: Attributes = field(default_factory=dict)
    resource: Attributes = field(default_factory=dict)
    """The same object for all spans of one resource in a batch."""
    scope: str = ""
    """The name of the instrumentation library."""
    error: bool = False
    """The status is ERROR."""
    status_message: str = ""
    events: tuple[Event, ...] = ()
    kind: int = 0
    """1 internal, 2 server, 3 client, 4 producer, 5 consumer."""
    remote_parent: bool = False
    """The flags say that the parent is in another process."""
    dropped_attributes: int = 0
    dropped_events: int = 0
    link: tuple[str, str] | None = None
    """The trace and span ids of its first link."""
    lost: bool = False
    """It was rejected for its size, and only its place in the trace is left."""
    plain: bool = False
    """A `Selection` found it to be only a link, so it has nothing but its ids, its times and its resource."""


class LogRecord(Struct, gc=False):
    """A log record as it was sent, which may carry an answer or a score."""

    trace_id: str = ""
    """Empty where the record has no trace context; so is `span_id`."""
    span_id: str = ""
    name: str = ""
    """The `eventName` field, else the attribute `event.name`."""
    time: float = 0.0
    """When it happened, else when it was observed, else 0."""
    body: Any = None
    attributes: Attributes = field(default_factory=dict)
    resource: Attributes = field(default_factory=dict)
    scope: str = ""
    dropped_attributes: int = 0


class Batch(Struct):
    """One export request, or one record of a file."""

    spans: list[Span] = field(default_factory=list)
    logs: list[LogRecord] = field(default_factory=list)
    rejected: int = 0
    """Invalid spans or log records, which were left out."""
    rejection: str = ""
    """Why the first of them was rejected. If none was, this is a warning."""

    def reject(self, why: str) -> None:
        self.rejected += 1
        self.rejection = self.rejection or why
