"""Keep the cluster's time: publish this worker's marks, and write the ticks that everyone's marks allow."""

from __future__ import annotations

import asyncio
import time
from typing import Any

from spanwatch.runtime.kafka.clients import Reader
from spanwatch.runtime.kafka.connection import BROKER_TROUBLE, FORBIDDEN, forbidden
from spanwatch.runtime.kafka.context import Context
from spanwatch.runtime.kafka.framing import Outgoing, frame
from spanwatch.runtime.kafka.health import Health
from spanwatch.runtime.kafka.messages import Marks, Tick
from spanwatch.runtime.kafka.ownership import Ownership
from spanwatch.runtime.kafka.sources import SourcePartition, source_name
from spanwatch.runtime.kafka.stateful import AssemblyPartition, JudgingPartition, StatefulPartition

GATHER_SECONDS = 0.01
"""Partitions pass a second at nearly the same moment, and share one record of marks."""


class Timekeeper:
    def __init__(self, context: Context, ownership: Ownership, reader: Reader, health: Health) -> None:
        self._context = context
        self._ownership = ownership
        self._reader = reader
        self._health = health
        self.echoed = asyncio.Event()
        self._moved = asyncio.Event()
        self._heard = asyncio.Event()
        context.moved = self._moved.set

    def hear(self, marks: Marks, timestamp_ms: int) -> None:
        self._context.clock.hear(marks)
        self._ownership.lead.release(self._context.clock.judging)
        if marks.worker == self._context.worker:
            self._health.echoed(time.monotonic())
            self._context.wall.hear_broker(timestamp_ms)
            self.echoed.set()
        self._heard.set()

    def delay(self) -> float:
        """A judge with a backlog holds nobody else back, so only its owner can tell. NaN while unknown."""
        if not (allowed := self._context.clock.judging):
            return float("nan")
        reached = [each.stage.timeline.clock or allowed for each in self._ownership.active(JudgingPartition)]
        return self._context.wall.now() - min([allowed, *reached])

    async def keep_measuring(self) -> None:
        """Just after each whole second, ask where the partitions end."""
        while True:
            asked_at = self._context.wall.now()
            owned = dict(self._ownership.partitions)
            try:
                ends = await self._reader.ends(owned)
            except FORBIDDEN as error:
                raise forbidden(error) from None
            except BROKER_TROUBLE:
                pass
            else:
                for address, partition in owned.items():
                    if isinstance(partition, SourcePartition):
                        partition.saw_end(ends[address], asked_at)
                self._observe(ends)
            self._moved.set()
            await asyncio.sleep(1.002 - self._context.wall.now() % 1)

    async def keep_publishing(self) -> None:
        context, ownership = self._context, self._ownership
        while True:
            await self._moved.wait()
            await asyncio.sleep(GATHER_SECONDS)
            self._moved.clear()
            sources = {each.name: int(each.clock.mark) for each in ownership.all(SourcePartition)}
            assemblers = {each.address.partition: each.mark for each in ownership.all(AssemblyPartition)}
            marks = Marks(context.worker, int(context.wall.now()), sources, assemblers)
            await context.writer.write(frame(context.topics.control, 0, marks))

    async def keep_ticking(self) -> None:
        context, ownership = self._context, self._ownership
        topics = (*context.settings.kafka_span_topics, *context.settings.kafka_log_topics)
        while True:
            await self._heard.wait()
            self._heard.clear()
            context.clock.expect(source_name(topic, n) for topic in topics for n in ownership.app.partitions_of(topic))
            records = _ticks(ownership.active(AssemblyPartition), context.clock.assembling)
            records += _ticks(ownership.active(JudgingPartition), context.clock.judging)
            await context.writer.write(records)

    def _observe(self, ends: dict[Any, int]) -> None:
        metrics = self._context.metrics
        metrics.lag.clear()
        waiting: dict[str, int | None] = {} if self._ownership.member else {"joining the consumer group": None}
        for address, partition in self._ownership.partitions.items():
            name = f"partition {address.partition} of {address.topic}"
            if partition.position is None:
                waiting[name] = None
            elif address in ends:
                lag = max(0, ends[address] - partition.position)
                metrics.lag.labels(*address).set(lag)
                if lag and not partition.paused:
                    waiting[name] = partition.position
        if self._health.connected(time.monotonic()):
            self._health.check(waiting)


def _ticks(partitions: list[AssemblyPartition] | list[JudgingPartition], at: int) -> list[Outgoing]:
    records = []
    partition: StatefulPartition[Any]
    for partition in partitions:
        if at > partition.ticked:
            partition.ticked = at
            topic, number = partition.address
            records += frame(topic, number, Tick(at))
    return records
