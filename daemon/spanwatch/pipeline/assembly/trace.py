"""The spans of one trace that no closed run has claimed yet."""

from __future__ import annotations

import msgspec
import zstandard
from msgspec import Struct, field

from spanwatch.pipeline.extract.reduced_span import OUTCOME, PLAIN, ReducedSpan
from spanwatch.privacy import digest
from spanwatch_detectors.facts import AgentKey

_encode = msgspec.msgpack.Encoder().encode
_MAX_PACKED_SPANS = 50
"""A trace is unpacked whole for each arrival, which would cost too much in a long one."""


class OpenTrace(Struct, omit_defaults=True, gc=False):
    """What has arrived of a trace, and when its runs may close."""

    trace_id: str
    owner: AgentKey
    """The agent against whose part of the limits it counts."""
    last_arrival: float
    spans: dict[str, ReducedSpan] = field(default_factory=dict)
    notes: dict[str, ReducedSpan] = field(default_factory=dict)
    """Notes and outcomes, by `note_key`."""
    due: dict[str, float] = field(default_factory=dict)
    """For each span that might top a run, when its grace period ends."""
    wake: float | None = None
    """When the assembler will next look at it."""
    active: bool = False
    """Holds more than plain spans."""
    truncated: bool = False
    tool_calls: int = 0
    repeats: dict[str, list[str]] | None = None
    """The ids of the spans of each distinct call, once there are enough calls for a loop."""
    reported: dict[str, int] | None = None
    """The repeats of each tool that have been announced."""
    plain: int = 0
    """How many of its spans are plain."""
    plain_kept: int = 0
    """How many were left when it was last pruned."""
    reserve_used: int = 0
    """How many outcomes, and spans that may end a run, it has taken past the limit."""

    @property
    def size(self) -> int:
        return len(self.spans) + len(self.notes)

    def packed(self) -> OpenTrace | PackedTrace:
        """It stays as it is if it is long, or if a run in it is about to close."""
        if self.wake is not None or self.size > _MAX_PACKED_SPANS:
            return self
        # The compressor's result keeps the memory that the worst case would need, and a copy does not.
        data = bytes(memoryview(zstandard.compress(_encode(self), 1)))
        return PackedTrace(self.trace_id, self.owner, self.last_arrival, self.size, data)

    def encoded(self) -> bytes:
        return _encode(self)

    def count_plain(self) -> None:
        self.plain = sum(span.role is PLAIN for span in self.spans.values())
        self.plain_kept = min(self.plain_kept, self.plain)

    def prune(self) -> int:
        """Drop the plain spans that link no other span and add nothing to a run, and return their number."""
        wanted = {span.parent_id for span in self.spans.values()} | {note.span_id for note in self.notes.values()}
        labels_kept, before = set(), len(self.spans)
        for span in list(self.spans.values()):
            if span.role is not PLAIN or span.span_id in wanted or not span.parent_id or _adds_to_run(span):
                continue
            # Baggage puts the same labels on every span.
            if span.labels and (labels := _encode((span.agent, span.labels))) not in labels_kept:
                labels_kept.add(labels)
            else:
                del self.spans[span.span_id]
                self.due.pop(span.span_id, None)
        self.count_plain()
        self.plain_kept = self.plain
        return before - len(self.spans)


class PackedTrace(Struct, gc=False):
    """An open trace that only waits for more spans, in a fraction of the memory. It is stored as an `OpenTrace`."""

    trace_id: str
    owner: AgentKey
    last_arrival: float
    size: int
    data: bytes
    wake: None = None

    def unpacked(self) -> OpenTrace:
        return decode_trace(self.encoded())

    def encoded(self) -> bytes:
        return zstandard.decompress(self.data)


decode_trace = msgspec.msgpack.Decoder(OpenTrace).decode


def _adds_to_run(span: ReducedSpan) -> bool:
    return bool(span.attributes or span.paused or span.refused or span.cancelled)


def note_key(span: ReducedSpan) -> str:
    """Log records have no id, so they are told apart by what they say."""
    said = (span.span_id, span.response, span.outcome) if span.role is OUTCOME else span
    return f"{digest(_encode(said)):x}"
