"""The unit in which runs are kept, and the runs that are yet to be written. Both are stored formats."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import msgspec
import zstandard
from msgspec import Struct, field
from msgspec.structs import replace

from spanwatch.pipeline.judging.inputs import AgentEvent, JudgeInput, time_of
from spanwatch.rules.model import RuleSet
from spanwatch.state import formats
from spanwatch_detectors.facts import AgentKey, LateOutcome, RunFacts
from spanwatch_detectors.registry import attributes_of

SEAL_EVENTS, SEAL_SECONDS = 500, 60.0
"""Runs wait until there are this many or for this long, as they compress far better together."""
MAX_BLOCK_BYTES = 900_000
"""A block must fit in one Kafka record."""
MAX_UNWRITTEN_BYTES = 4 * 2**20

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[AgentEvent]).decode


class Block(Struct, array_like=True, gc=False):
    """Some runs of one agent, compressed, with their late outcomes and the news of its open runs."""

    format: int
    agent: AgentKey
    kept_at: float
    follows: float
    """The `kept_at` of the block before it, by which a reader can tell that blocks were deleted early."""
    first: float
    last: float
    """The event times that it spans."""
    runs: int
    data: bytes
    signals: tuple[str, ...] = ()
    """The keys of the signals' attributes that were read. A run that lacks another one may yet have had it."""
    rules: int = 0
    """The checksum of the rules that its runs were judged under."""

    def events(self) -> list[AgentEvent]:
        """Raises `formats.Damaged` or `formats.NewerFormat`."""
        try:
            return formats.HISTORY.load(zstandard.decompress(self.data), _decode, self.format)
        except zstandard.ZstdError as error:
            raise formats.Damaged(formats.HISTORY.damaged.format(cause=error)) from error


def identity(event: AgentEvent) -> bytes:
    """What is the same in two copies of one event, which a crash may leave."""
    return _encode((event.agent, event.trace_id, event.span_id, event.ended) if isinstance(event, RunFacts) else event)


class Unwritten(Struct):
    """What one judge was given and the history does not yet hold. It is part of each snapshot, so no crash loses it."""

    events: list[AgentEvent] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    sealed_at: float = 0.0
    dropped: int = 0
    """Runs dropped for lack of room since the caller last took this count."""
    signals: tuple[str, ...] = ()
    unnamed_outcomes: int = 0
    rules: int = 0

    def set_rules(self, rules: RuleSet, now: float) -> None:
        if (checksum := rules.checksum()) != self.rules:
            self.seal(now)
            self.signals = tuple(each.key for signal in rules.signals for each in attributes_of(signal.detector))
            self.rules = checksum

    def add(self, item: JudgeInput, now: float) -> None:
        if isinstance(item, AgentEvent) and not item.drill:
            if isinstance(item, LateOutcome) and not item.trace_id:
                # The outcomes of one batch may be alike in every field, and must not be taken for a crash's copies.
                self.unnamed_outcomes += 1
                item = replace(item, span_id=str(self.unnamed_outcomes))
            self.events.append(item)
            if len(self.events) >= SEAL_EVENTS:
                self.seal(now)

    def seal_if_due(self, now: float) -> None:
        if self.events and abs(now - self.sealed_at) >= SEAL_SECONDS:
            self.seal(now)

    def seal(self, now: float) -> None:
        """Turn the events into blocks."""
        by_agent: dict[AgentKey, list[AgentEvent]] = {}
        for event in self.events:
            by_agent.setdefault(event.agent, []).append(event)
        self.events = []
        compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        for events in by_agent.values():
            self.blocks += self._packed(events, now, compressor)
        excess = sum(len(block.data) for block in self.blocks) - MAX_UNWRITTEN_BYTES
        while excess > 0:
            oldest = self.blocks.pop(0)
            excess, self.dropped = excess - len(oldest.data), self.dropped + oldest.runs

    def remove(self, written: Sequence[Block]) -> None:
        gone = set(map(id, written))
        self.blocks = [block for block in self.blocks if id(block) not in gone]

    def _packed(self, events: list[AgentEvent], now: float, compressor: zstandard.ZstdCompressor) -> Iterator[Block]:
        # What zstandard returns still takes as much memory as its input, so it is copied.
        data = bytes(memoryview(compressor.compress(_encode(events))))
        runs, times = sum(isinstance(event, RunFacts) for event in events), list(map(time_of, events))
        if len(data) <= MAX_BLOCK_BYTES:
            follows, self.sealed_at = self.sealed_at, now
            agent, first, last = events[0].agent, min(times), max(times)
            yield Block(formats.HISTORY.number, agent, now, follows, first, last, runs, data, self.signals, self.rules)
        elif len(events) == 1:
            self.dropped += runs
        else:
            yield from self._packed(events[: len(events) // 2], now, compressor)
            yield from self._packed(events[len(events) // 2 :], now, compressor)
