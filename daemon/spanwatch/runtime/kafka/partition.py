"""What all partitions that a worker owns have in common."""

from __future__ import annotations

import asyncio
import time
from abc import ABC, abstractmethod

import structlog
from aiokafka import TopicPartition

from spanwatch.runtime.kafka.context import Context
from spanwatch.runtime.kafka.faust_adapter import FetchedBatch

YIELD_EVERY = 0.02

log = structlog.get_logger()


class Partition(ABC):
    """An input partition that this worker owns. It handles one batch at a time, in order of offset."""

    def __init__(self, context: Context, address: TopicPartition) -> None:
        self.address = address
        self.position: int | None = None
        """The offset of the next record, or None until recovered. The output of all earlier ones is in Kafka."""
        self._context = context
        self._lock = asyncio.Lock()
        self._yielded_at = 0.0

    @abstractmethod
    async def recover(self) -> None:
        """Set `position`. After one of `BROKER_ERRORS` it is called again."""

    @abstractmethod
    async def _process(self, batch: FetchedBatch) -> None:
        """Process a batch, and return once the brokers hold its output."""

    async def _yield_if_due(self) -> None:
        """Let commits, which renew the lease, and probes and deliveries run during a long batch."""
        if time.monotonic() - self._yielded_at > YIELD_EVERY:
            await asyncio.sleep(0)
            self._yielded_at = time.monotonic()

    async def handle(self, batch: FetchedBatch) -> None:
        async with self._lock:
            if batch.start != self.position:
                return
            topic, number = self.address
            if batch.expired:
                self._context.metrics.expired.labels(topic).inc(batch.expired)
                log.error("Kafka records expired unread", topic=topic, partition=number, count=batch.expired)
            if (batch.records[0].offset if batch.records else batch.end) < batch.start:
                log.error("a Kafka partition has shrunk, and is read from its start", topic=topic, partition=number)
            self._yielded_at = time.monotonic()
            await self._process(batch)
            # A partition that was dropped meanwhile must stay dropped, or a waiting hand-over would store a snapshot.
            if self.position is not None:
                self.position = batch.end
            self._context.metrics.records.labels(topic).inc(len(batch.records))

    async def hand_over(self) -> None:
        """Finish the current batch, and leave the next owner nothing to repeat."""
        async with self._lock:
            return

    async def maintain(self) -> None:
        """Do the background work, from recovery until the partition is dropped."""
        return

    def drop(self) -> None:
        self.position = None

    @property
    def paused(self) -> bool:
        return False
