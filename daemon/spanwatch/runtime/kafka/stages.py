"""The state of one partition and what a message does to it. No I/O: the same log always gives the same output.

One tick can release a large backlog, so `apply` is a generator that pauses. Take no snapshot until it has ended.
An input that raises is skipped and listed in `failures`, since it would otherwise stop each next owner in turn.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from hashlib import blake2b

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from spanwatch.edges.notify.outbox import Outbox
from spanwatch.pipeline.alerts.model import AlertEvent
from spanwatch.pipeline.extract.reduced_span import ReducedSpan
from spanwatch.pipeline.history.blocks import Unwritten
from spanwatch.pipeline.judging.inputs import Act, JudgeInput
from spanwatch.rules.model import RuleSet
from spanwatch.runtime.kafka.messages import Arrival, Command, RunBatch, SpanBatch, Tick
from spanwatch.runtime.kafka.timeline import Timeline
from spanwatch.runtime.wiring import new_assembler, new_judge
from spanwatch.settings import CoreSettings
from spanwatch_detectors.facts import RunFacts

REMEMBER_RUNS = 120
"""A run that closed before the judge's clock is a duplicate. This margin, in seconds, allows for unequal settings."""
RUNS_PER_SLICE = 20


class _StoredAssembly(Struct):
    assembler: bytes
    timeline: Timeline[list[ReducedSpan]]
    seen: dict[str, tuple[int, int]]


class AssemblyStage:
    """An assembler with its partition's timeline. It drops source records that it has seen before."""

    decoder = msgspec.msgpack.Decoder(SpanBatch | Tick)

    def __init__(self, rules: RuleSet, settings: CoreSettings) -> None:
        self.assembler = new_assembler(rules, settings)
        self.timeline: Timeline[list[ReducedSpan]] = Timeline()
        self.duplicates: Counter[str] = Counter()
        self.failures: list[Exception] = []
        self.closed: list[tuple[int, JudgeInput]] = []
        """The assembler's output. The caller sends it on and clears it before any snapshot."""
        self._seen: dict[str, tuple[int, int]] = {}
        self._settings = settings

    def apply(self, message: SpanBatch | Tick) -> Iterator[None]:
        if isinstance(message, SpanBatch):
            fresh = [arrival for arrival in message.arrivals if not self._is_duplicate(message.source, arrival)]
            self.timeline.held += [(arrival.at, arrival.spans) for arrival in fresh]
            if any(arrival.at <= self.timeline.clock for arrival in fresh):
                yield from self._advance(self.timeline.clock)
        else:
            yield from self._advance(message.at)

    def set_rules(self, rules: RuleSet) -> None:
        self.assembler.set_rules(rules)

    def snapshot(self) -> bytes:
        return msgspec.msgpack.encode(_StoredAssembly(self.assembler.snapshot(), self.timeline, self._seen))

    def restore(self, snapshot: bytes) -> None:
        stored = msgspec.msgpack.decode(snapshot, type=_StoredAssembly)
        self.assembler.restore(stored.assembler)
        self.timeline, self._seen = stored.timeline, stored.seen

    def _advance(self, to: int) -> Iterator[None]:
        for now, spans in self.timeline.advance(to, self._settings.grace + 1, self._settings.idle_timeout + 1):
            try:
                if spans is None:
                    self.closed += [(int(now), closed) for closed in self.assembler.tick(now)]
                else:
                    self.assembler.add(spans, now)
            except MemoryError:
                raise
            except Exception as error:
                self.failures.append(error)
            yield

    def _is_duplicate(self, source: str | None, arrival: Arrival) -> bool:
        if source is None:
            return False
        offset, timestamp = self._seen.get(source, (-1, arrival.timestamp))
        if arrival.offset <= offset and arrival.timestamp <= timestamp:
            self.duplicates["steps"] += len(arrival.spans)
            return True
        self._seen[source] = arrival.offset, max(timestamp, arrival.timestamp)
        return False


class _StoredJudging(Struct):
    judge: bytes
    outbox: bytes
    timeline: Timeline[JudgeInput]
    seen: dict[int, int]
    unsent: list[AlertEvent] = field(default_factory=list)
    ungrouped: list[AlertEvent] = field(default_factory=list)
    actions: list[tuple[int, float, Act]] = field(default_factory=list)
    """The timeline's actions, each with its index. Release 0.1.0 could not read a timeline that held one."""
    unwritten: Unwritten = field(default_factory=Unwritten)


class JudgingStage:
    """A judge and its outbox with their partition's timeline. It drops runs that it has seen before."""

    decoder = msgspec.msgpack.Decoder(RunBatch | Command | Tick)

    def __init__(self, rules: RuleSet, settings: CoreSettings, forwards: bool = False) -> None:
        self.judge = new_judge(rules, settings)
        self.outbox = Outbox(forwards)
        self.outbox.muter.windows = rules.maintenance
        self.timeline: Timeline[JudgeInput] = Timeline()
        self.duplicates: Counter[str] = Counter()
        self.failures: list[Exception] = []
        self.unsent: list[AlertEvent] = []
        """Alert events wait here for a snapshot, so that no receiver knows an alert that the next owner does not."""
        self.ungrouped: list[AlertEvent] = []
        """The same for what other partitions have forwarded, so that the next owner picks the same pages."""
        self.unwritten = Unwritten()
        self.unwritten.set_rules(rules, 0.0)
        self._keeps_runs = settings.history_retention > 0
        self._seen: dict[int, int] = {}
        self._settle = settings.reorder_window + 1

    def apply(self, message: RunBatch | Command | Tick) -> Iterator[None]:
        if isinstance(message, RunBatch):
            self.timeline.held += [entry for entry in message.inputs if not self._is_duplicate(*entry)]
        elif isinstance(message, Command):
            self.timeline.held.append((self.timeline.clock, message.input))
        else:
            yield from self._advance(message.at)

    def set_rules(self, rules: RuleSet) -> None:
        self.judge.set_rules(rules)
        self.unwritten.set_rules(rules, self.timeline.clock)
        self.outbox.muter.windows = rules.maintenance

    def snapshot(self) -> bytes:
        parts = self.judge.snapshot(), self.outbox.snapshot()
        held = self.timeline.held
        actions = [(index, at, item) for index, (at, item) in enumerate(held) if isinstance(item, Act)]
        timeline = replace(self.timeline, held=[entry for entry in held if not isinstance(entry[1], Act)])
        return msgspec.msgpack.encode(
            _StoredJudging(*parts, timeline, self._seen, self.unsent, self.ungrouped, actions, self.unwritten)
        )

    def restore(self, snapshot: bytes) -> None:
        stored = msgspec.msgpack.decode(snapshot, type=_StoredJudging)
        self.judge.restore(stored.judge)
        self.outbox.restore(stored.outbox)
        self.timeline, self._seen, self.unsent = stored.timeline, stored.seen, stored.unsent
        self.ungrouped, self.unwritten = stored.ungrouped, stored.unwritten if self._keeps_runs else Unwritten()
        self.unwritten.set_rules(self.judge.rules, self.timeline.clock)
        for index, at, action in stored.actions:
            self.timeline.held.insert(index, (at, action))

    def _advance(self, to: int) -> Iterator[None]:
        if to // REMEMBER_RUNS > self.timeline.clock // REMEMBER_RUNS:
            self._seen = {identity: at for identity, at in self._seen.items() if at > to - REMEMBER_RUNS}
        # The clock jumps over a longer gap, which the judge then counts as downtime and not as silence.
        for now, item in self.timeline.advance(to, self._settle, self._settle):
            try:
                if item is None:
                    while self.judge.process_batch(now, RUNS_PER_SLICE):
                        yield
                    self.unsent += self.judge.tick(now)
                else:
                    self.judge.add(item, now)
                    if self._keeps_runs:
                        self.unwritten.add(item, now)
            except MemoryError:
                raise
            except Exception as error:
                self.failures.append(error)
            yield

    def _is_duplicate(self, at: int, item: JudgeInput) -> bool:
        known_by = (item.trace_id, item.span_id) if isinstance(item, RunFacts) else item
        identity = int.from_bytes(blake2b(msgspec.msgpack.encode(known_by), digest_size=8).digest())
        if at <= self.timeline.clock - REMEMBER_RUNS or identity in self._seen:
            self.duplicates["runs"] += 1
            return True
        self._seen[identity] = at
        return False
