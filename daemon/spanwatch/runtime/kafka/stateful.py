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
from msgspec.structs import replace

from spanwatch.errors import UserError
from spanwatch.pipeline.alerts.model import event_as_json
from spanwatch.pipeline.judging.inputs import JudgeInput
from spanwatch.rules.model import RuleSet
from spanwatch.runtime.kafka.context import Context
from spanwatch.runtime.kafka.faust_adapter import FetchedBatch
from spanwatch.runtime.kafka.framing import Outgoing, Unfinished, Unreadable, frame, unframe
from spanwatch.runtime.kafka.messages import GROUPING_PARTITION, RunBatch, Tick, partition_of_agent, public_record
from spanwatch.runtime.kafka.partition import Partition
from spanwatch.runtime.kafka.snapshots import Snapshot, SnapshotStore
from spanwatch.runtime.kafka.stages import AssemblyStage, JudgingStage

SNAPSHOT_EVERY = 10.0
SLOWEST_SNAPSHOT_EVERY = 60.0
IDLE_SNAPSHOT_EVERY = 600.0
# A large state is stored less often, to keep within this share of a worker's time and this rate of writing.
SNAPSHOT_SHARE = 0.05
SNAPSHOT_BYTES_PER_SECOND = 250_000

Stage = TypeVar("Stage", AssemblyStage, JudgingStage)

log = structlog.get_logger()


class StatefulPartition(Partition, Generic[Stage]):
    """A partition whose stage is stored in snapshots, each with the input offset at which it was taken."""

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
        """Change the rules and store a snapshot at once, so that the next owner replays nothing under other rules."""
        self.stage.set_rules(rules)
        self._urgent.set()

    async def maintain(self) -> None:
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
        # The first snapshot releases unsent alerts to the outbox, and the second stores that outbox.
        for _ in range(2):
            if self.position is not None and self._due(self._interval) and self._context.lease.holds():
                await self._checkpoint()

    def _due(self, age: float) -> bool:
        return age >= (self._interval if self._changed else IDLE_SNAPSHOT_EVERY)

    async def _checkpoint(self) -> None:
        async with self._storing:
            async with self._lock:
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
            await self._store.save(snapshot, self._on_written)
            self._stored_at = time.monotonic()
            self._context.metrics.snapshots.observe(self._stored_at - began)
            self._context.metrics.snapshot_bytes.inc(len(snapshot.state))
            await self._after_checkpoint()

    def _snapshot(self) -> bytes:
        return self.stage.snapshot()

    def _on_written(self) -> None:
        return

    async def _after_checkpoint(self) -> None:
        return

    async def _apply_message(self, message: Any) -> None:
        self._changed |= not isinstance(message, Tick)
        for _ in self.stage.apply(message):
            await self._yield_if_due()
        await self._yield_if_due()

    async def _apply(self, batch: FetchedBatch) -> list[Outgoing]:
        """Feed a batch to the stage, and return the dead letters for its unreadable records."""
        letters = []
        for record in batch.records:
            try:
                message: Any = unframe(record, self.stage.decoder, self._unfinished)
            except Unreadable as error:
                letters.append(self._context.dead_letter(record, str(error)))
                continue
            if message is not None:
                await self._apply_message(message)
        for kind, count in self.stage.duplicates.items():
            self._context.metrics.repeats.labels(kind).inc(count)
        self.stage.duplicates.clear()
        if failures := self.stage.failures:
            self._context.metrics.skipped.inc(len(failures))
            place = {"topic": self.address.topic, "partition": self.address.partition, "count": len(failures)}
            log.error("an input could not be processed and was skipped", **place, exc_info=failures[0])
            failures.clear()
        return letters


class AssemblyPartition(StatefulPartition[AssemblyStage]):
    """A partition of the steps topic. It sends each closed run to the partition of its agent."""

    def __init__(self, context: Context, address: TopicPartition) -> None:
        super().__init__(context, address, AssemblyStage(context.rules, context.core), context.topics.steps_state)
        self.watermark = 0
        """All runs that closed up to this time are in the runs topic."""

    async def recover(self) -> None:
        await super().recover()
        self.watermark = self.stage.timeline.clock

    async def _process(self, batch: FetchedBatch) -> None:
        context = self._context
        records = await self._apply(batch)
        routed: defaultdict[int, list[tuple[int, JudgeInput]]] = defaultdict(list)
        for entry in self.stage.closed:
            routed[partition_of_agent(entry[1].agent, context.partitions)].append(entry)
        self._changed |= bool(routed)
        self.stage.closed.clear()
        for number, inputs in routed.items():
            records += frame(context.topics.runs, number, RunBatch(inputs))
        await context.writer.write(records)
        if self.stage.timeline.clock > self.watermark:
            self.watermark = self.stage.timeline.clock
            context.watermark_advanced.set()


class JudgingPartition(StatefulPartition[JudgingStage]):
    """A partition of the runs topic. It releases alert events once a snapshot holds them."""

    def __init__(self, context: Context, address: TopicPartition) -> None:
        stage = JudgingStage(context.rules, context.core, forwards=address.partition != GROUPING_PARTITION)
        super().__init__(context, address, stage, context.topics.runs_state)
        self._next_snapshot = self._this_snapshot = asyncio.Event()
        self._stored_ungrouped = 0
        self._stored_revision = 0
        self._stored_events = 0
        self._judged_at: list[float] = []
        """When each unsent event was judged, on the wall clock."""

    async def recover(self) -> None:
        await super().recover()
        self._judged_at = [time.time()] * len(self.stage.unsent)
        self._stored_revision = self.stage.outbox.revision
        self._context.dispatcher.attach(self.stage.outbox, self._context.lease.holds)
        # The former owner may have paged for these, so no alert that is judged from now on may get ahead of them.
        if self.stage.ungrouped and not self.stage.unsent:
            self._group(len(self.stage.ungrouped))

    async def wait_for_snapshot(self) -> None:
        """Return once a snapshot holds the present state, or the partition has been dropped."""
        self._urgent.set()
        await self._next_snapshot.wait()

    def drop(self) -> None:
        super().drop()
        self._this_snapshot.set()
        self._next_snapshot.set()
        self._context.dispatcher.detach(self.stage.outbox)

    async def _process(self, batch: FetchedBatch) -> None:
        await self._context.writer.write(await self._apply(batch))
        if len(self.stage.unsent) > self._stored_events:
            self._urgent.set()

    async def _apply_message(self, message: Any) -> None:
        began = time.time()
        await super()._apply_message(message)
        self._judged_at += [began] * (len(self.stage.unsent) - len(self._judged_at))

    def _due(self, age: float) -> bool:
        stage = self.stage
        has_news = bool(stage.unsent or stage.ungrouped) or stage.outbox.revision != self._stored_revision
        return has_news or super()._due(age)

    async def hand_over(self) -> None:
        self._mind_older_workers()
        await super().hand_over()

    def _mind_older_workers(self) -> None:
        """An older worker that takes this partition would lose all that grouping holds, so nothing is grouped."""
        self.stage.outbox.page_singly(self._context.older.present, time.time())

    def _snapshot(self) -> bytes:
        self._stored_revision, self._stored_events = self.stage.outbox.revision, len(self.stage.unsent)
        self._stored_ungrouped = len(self.stage.ungrouped)
        self._this_snapshot, self._next_snapshot = self._next_snapshot, asyncio.Event()
        return super()._snapshot()

    def _on_written(self) -> None:
        """Queue the events without waiting for the alerts topic. No snapshot is taken until both have them."""
        self._mind_older_workers()
        for event, judged_at in zip(self.stage.unsent[: self._stored_events], self._judged_at, strict=False):
            self.stage.outbox.add([event], judged_at)
        if self._stored_ungrouped:
            self._group(self._stored_ungrouped)
        if self.stage.outbox.to_forward:
            self._context.alerts_released.set()
        self._this_snapshot.set()

    def _group(self, count: int) -> None:
        self.stage.outbox.group(self.stage.ungrouped[:count], time.time())
        del self.stage.ungrouped[:count]

    async def _after_checkpoint(self) -> None:
        events = self.stage.unsent[: self._stored_events]
        marked = [replace(event, alert=self.stage.outbox.muter.marked(event.alert, time.time())) for event in events]
        records = [
            public_record(self._context.topics.alerts, event.alert.id, event_as_json(event))
            for event in marked
            if not event.alert.shadow
        ]
        await self._context.writer.write(records)
        del self.stage.unsent[: len(events)], self._judged_at[: len(events)]
        self._stored_events = 0
