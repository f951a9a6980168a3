"""The spans of one trace that no closed run has claimed yet."""

from __future__ import annotations

import msgspec
from msgspec import Struct, field

from spanwatch.pipeline.extract.reduced_span import OUTCOME, ReducedSpan
from spanwatch.privacy import digest
from spanwatch_detectors.facts import AgentKey

_encode = msgspec.msgpack.Encoder().encode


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

    @property
    def size(self) -> int:
        return len(self.spans) + len(self.notes)


def note_key(span: ReducedSpan) -> str:
    """Log records have no id, so they are told apart by what they say."""
    said = (span.span_id, span.response, span.outcome) if span.role is OUTCOME else span
    return f"{digest(_encode(said)):x}"
