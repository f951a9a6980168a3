"""Keep the cluster's time: all partitions advance together, at the pace of the slowest."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable
from typing import Any

from spanwatch.runtime.kafka.context import Context
from spanwatch.runtime.kafka.framing import Outgoing, frame
from spanwatch.runtime.kafka.messages import PROTOCOL, Tick, Watermarks
from spanwatch.runtime.kafka.ownership import Ownership
from spanwatch.runtime.kafka.sources import SourcePartition, source_name
from spanwatch.runtime.kafka.stateful import AssemblyPartition, JudgingPartition, StatefulPartition

GATHER_SECONDS = 0.01
"""Partitions pass each second at nearly the same moment, so this wait lets one record report them all."""


class Ticker:
    """The loops that publish this worker's watermarks, and write the ticks that all workers' watermarks allow."""

    def __init__(self, context: Context, ownership: Ownership) -> None:
        self._context = context
        self._ownership = ownership
        self.echoed = asyncio.Event()
        self._received = asyncio.Event()

    def receive(self, watermarks: Watermarks, timestamp_ms: int) -> None:
        self._context.watermarks.update(watermarks)
        self._context.older.update(watermarks)
        self._context.backpressure.release(self._context.watermarks.judging)
        if watermarks.worker == self._context.worker:
            self._context.health.echoed(time.monotonic())
            self._context.wall.sync(timestamp_ms)
            self.echoed.set()
        self._received.set()

    def delay(self) -> float:
        """Return the seconds by which judging lags, or NaN. No watermark shows the backlog of our own judges."""
        if not (allowed := self._context.watermarks.judging):
            return float("nan")
        reached = [each.stage.timeline.clock or allowed for each in self._ownership.active(JudgingPartition)]
        return self._context.wall.now() - min([allowed, *reached])

    async def keep_measuring(self) -> None:
        """Just after each whole second, ask where the partitions end."""
        while True:
            asked_at = self._context.wall.now()
            owned = dict(self._ownership.partitions)
            with self._context.connection.ignoring_outage("the ends of the partitions are unknown"):
                ends = await self._context.offset_reader.ends(owned)
                for address, partition in owned.items():
                    if isinstance(partition, SourcePartition):
                        partition.saw_end(ends[address], asked_at)
                self._observe(ends)
            self._context.watermark_advanced.set()
            await asyncio.sleep(1.002 - self._context.wall.now() % 1)

    async def keep_publishing(self) -> None:
        context, ownership = self._context, self._ownership
        while True:
            await context.watermark_advanced.wait()
            await asyncio.sleep(GATHER_SECONDS)
            context.watermark_advanced.clear()
            sources = {each.name: int(each.watermark.time) for each in ownership.all(SourcePartition)}
            assemblers = {each.address.partition: each.watermark for each in ownership.all(AssemblyPartition)}
            watermarks = Watermarks(context.worker, int(context.wall.now()), sources, assemblers, PROTOCOL)
            await context.writer.write(frame(context.topics.control, 0, watermarks))

    async def keep_ticking(self) -> None:
        context, ownership = self._context, self._ownership
        while True:
            await self._received.wait()
            self._received.clear()
            for topic in context.settings.source_topics:
                context.watermarks.expect(source_name(topic, number) for number in ownership.app.partitions_of(topic))
            records = _ticks(ownership.active(AssemblyPartition), context.watermarks.assembling)
            records += _ticks(ownership.active(JudgingPartition), context.watermarks.judging)
            await context.writer.write(records)

    def _observe(self, ends: dict[Any, int]) -> None:
        metrics = self._context.metrics
        metrics.lag.clear()
        waiting: dict[str, int | None] = {} if self._ownership.is_member else {"joining the consumer group": None}
        for address, partition in self._ownership.partitions.items():
            name = f"partition {address.partition} of {address.topic}"
            if partition.position is None:
                waiting[name] = None
            elif address in ends:
                lag = max(0, ends[address] - partition.position)
                metrics.lag.labels(*address).set(lag)
                if lag and not partition.paused:
                    waiting[name] = partition.position
        if self._context.health.connected(time.monotonic()):
            self._context.health.check(waiting)


def _ticks(partitions: Iterable[StatefulPartition[Any]], at: int) -> list[Outgoing]:
    records = []
    for partition in partitions:
        if at > partition.ticked:
            partition.ticked = at
            topic, number = partition.address
            records += frame(topic, number, Tick(at))
    return records
