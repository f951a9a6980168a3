"""Partitions with state: restore a stage, feed it, pass its output on and store its snapshots."""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from typing import Any, Generic, TypeVar

import msgspec
import structlog
from aiokafka import TopicPartition

from spanwatch.errors import UserError
from spanwatch.pipeline.alerts.model import event_as_json
from spanwatch.pipeline.judging.inputs import JudgeInput
from spanwatch.rules.model import RuleSet
from spanwatch.runtime.kafka.context import Context
from spanwatch.runtime.kafka.faust_adapter import Fetched
from spanwatch.runtime.kafka.framing import PUBLIC_VERSION, Outgoing, Unfinished, Unreadable, frame, unframe
from spanwatch.runtime.kafka.messages import Closed, Tick, partition_of_agent
from spanwatch.runtime.kafka.partition import Partition
from spanwatch.runtime.kafka.snapshots import Snapshot, SnapshotStore
from spanwatch.runtime.kafka.stages import AssemblyStage, JudgingStage

SNAPSHOT_EVERY = 10.0
SLOWEST_SNAPSHOT_EVERY = 60.0
IDLE_SNAPSHOT_EVERY = 600.0
SNAPSHOT_SHARE = 0.05
"""Of a worker's time. By this and the next, large states are stored less often."""
SNAPSHOT_BYTES_PER_SECOND = 250_000

Stage = TypeVar("Stage", AssemblyStage, JudgingStage)

log = structlog.get_logger()


class StatefulPartition(Partition, Generic[Stage]):
    def __init__(self, context: Context, address: TopicPartition, stage: Stage, state_topic: str) -> None:
        super().__init__(context, address)
        self.stage: Stage = stage
        self.ticked = 0
        """The last tick that this worker wrote."""
        self._store = SnapshotStore(
            TopicPartition(state_topic, address.partition), context.snapshot_reader, context.writer
        )
        self._unfinished: Unfinished = {}
        self._storing = asyncio.Lock()
        self._urgent = asyncio.Event()
        self._changed = False
        self._stored_at = time.monotonic()
        self._interval = SNAPSHOT_EVERY

    async def recover(self) -> None:
        snapshot = await self._store.load()
        if snapshot:
            if snapshot.partitions != self._context.partitions:
                raise UserError(
                    f"{self.address.topic} had {snapshot.partitions} partitions and now has "
                    f"{self._context.partitions}; docs/kafka.md says how to change the number"
                )
            try:
                self.stage.restore(snapshot.state)
            except (ValueError, msgspec.DecodeError) as error:
                topic, number = self.address
                raise UserError(f"the snapshot of partition {number} of {topic} cannot be read, as {error}") from None
            self._unfinished = snapshot.unfinished
        self.ticked = self.stage.timeline.clock
        self.position = snapshot.offset if snapshot else 0

    def set_rules(self, rules: RuleSet) -> None:
        """A snapshot follows at once, so that a successor does not judge by new rules what the old ones judged."""
        self.stage.set_rules(rules)
        self._urgent.set()

    async def keep(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._urgent.wait()
            if not self._context.lease.holds():
                await asyncio.sleep(0.2)
            elif self._urgent.is_set() or self._due(time.monotonic() - self._stored_at):
                await self._checkpoint()

    async def hand_over(self) -> None:
        await super().hand_over()
        async with self._storing:
            pass
        # An alert that the first lets out is in the outbox of the second.
        for _ in range(2):
            if self.position is not None and self._due(self._interval) and self._context.lease.holds():
                await self._checkpoint()

    def _due(self, age: float) -> bool:
        return age >= (self._interval if self._changed else IDLE_SNAPSHOT_EVERY)

    async def _checkpoint(self) -> None:
        async with self._storing:
            async with self._turn:
                if self.position is None:
                    return
                began = time.monotonic()
                self._changed = False
                self._urgent.clear()
                snapshot = Snapshot(
                    offset=self.position,
                    partitions=self._context.partitions,
                    state=self._snapshot(),
                    unfinished={name: dict(fragments) for name, fragments in self._unfinished.items()},
                )
                for_time = (time.monotonic() - began) * 2 * self._context.partitions / SNAPSHOT_SHARE
                for_size = len(snapshot.state) / SNAPSHOT_BYTES_PER_SECOND
                self._interval = min(max(SNAPSHOT_EVERY, for_time, for_size), SLOWEST_SNAPSHOT_EVERY)
            await self._store.save(snapshot, self._safe)
            self._stored_at = time.monotonic()
            self._context.metrics.snapshots.observe(self._stored_at - began)
            self._context.metrics.snapshot_bytes.inc(len(snapshot.state))
            await self._stored()

    def _snapshot(self) -> bytes:
        return self.stage.snapshot()

    def _safe(self) -> None:
        return

    async def _stored(self) -> None:
        return

    async def _take(self, message: Any) -> None:
        self._changed |= not isinstance(message, Tick)
        for _ in self.stage.slices(message):
            await self._share_the_loop()
        await self._share_the_loop()

    async def _apply(self, batch: Fetched) -> list[Outgoing]:
        """Gives the dead letters."""
        letters = []
        for record in batch.records:
            try:
                message: Any = unframe(record, self.stage.decoder, self._unfinished)
            except Unreadable as error:
                letters.append(self._context.dead_letter(record, str(error)))
                continue
            if message is not None:
                await self._take(message)
        for kind, count in self.stage.counters.items():
            self._context.metrics.repeats.labels(kind).inc(count)
        self.stage.counters.clear()
        if failures := self.stage.failures:
            self._context.metrics.skipped.inc(len(failures))
            place = {"topic": self.address.topic, "partition": self.address.partition, "count": len(failures)}
            log.error("an input could not be processed and was skipped", **place, exc_info=failures[0])
            failures.clear()
        return letters


class AssemblyPartition(StatefulPartition[AssemblyStage]):
    def __init__(self, context: Context, address: TopicPartition) -> None:
        super().__init__(context, address, AssemblyStage(context.rules, context.core), context.topics.steps_state)
        self.mark = 0
        """All runs that closed until then are in the next topic."""

    async def recover(self) -> None:
        await super().recover()
        self.mark = self.stage.timeline.clock

    async def _process(self, batch: Fetched) -> None:
        context = self._context
        records = await self._apply(batch)
        shares: defaultdict[int, list[tuple[int, JudgeInput]]] = defaultdict(list)
        for entry in self.stage.closed:
            shares[partition_of_agent(entry[1].agent, context.partitions)].append(entry)
        self._changed |= bool(shares)
        self.stage.closed.clear()
        for number, share in shares.items():
            records += frame(context.topics.runs, number, Closed(share))
        await context.writer.write(records)
        if self.stage.timeline.clock > self.mark:
            self.mark = self.stage.timeline.clock
            context.moved()


class JudgingPartition(StatefulPartition[JudgingStage]):
    def __init__(self, context: Context, address: TopicPartition) -> None:
        super().__init__(context, address, JudgingStage(context.rules, context.core), context.topics.runs_state)
        self._stored_revision = 0
        self._stored_events = 0
        self._judged_at: list[float] = []
        """Of each unsent event, on the wall clock."""

    async def recover(self) -> None:
        await super().recover()
        self._judged_at = [time.time()] * len(self.stage.unsent)
        self._stored_revision = self.stage.outbox.revision
        self._context.dispatcher.attach(self.stage.outbox, self._context.lease.holds)

    def drop(self) -> None:
        super().drop()
        self._context.dispatcher.detach(self.stage.outbox)

    async def _process(self, batch: Fetched) -> None:
        await self._context.writer.write(await self._apply(batch))
        if len(self.stage.unsent) > self._stored_events:
            self._urgent.set()

    async def _take(self, message: Any) -> None:
        began = time.time()
        await super()._take(message)
        self._judged_at += [began] * (len(self.stage.unsent) - len(self._judged_at))

    def _due(self, age: float) -> bool:
        return super()._due(age) or bool(self.stage.unsent) or self.stage.outbox.revision != self._stored_revision

    def _snapshot(self) -> bytes:
        self._stored_revision, self._stored_events = self.stage.outbox.revision, len(self.stage.unsent)
        return super()._snapshot()

    def _safe(self) -> None:
        """The receivers need not wait for the alerts topic. No further snapshot is taken until both have the events."""
        for event, judged_at in zip(self.stage.unsent[: self._stored_events], self._judged_at, strict=False):
            self.stage.outbox.add([event], judged_at)

    async def _stored(self) -> None:
        events = self.stage.unsent[: self._stored_events]
        records = [
            Outgoing(
                self._context.topics.alerts,
                None,
                msgspec.json.encode({"version": PUBLIC_VERSION} | event_as_json(event)),
                event.alert.id.encode(),
            )
            for event in events
            if not event.alert.shadow
        ]
        await self._context.writer.write(records)
        del self.stage.unsent[: len(events)], self._judged_at[: len(events)]
        self._stored_events = 0
