"""What all partitions that a worker owns have in common."""

from __future__ import annotations

import asyncio
import time
from abc import ABC, abstractmethod

import structlog
from aiokafka import TopicPartition

from spanwatch.runtime.kafka.context import Context
from spanwatch.runtime.kafka.faust_adapter import Fetched

YIELD_EVERY = 0.02

log = structlog.get_logger()


class Partition(ABC):
    def __init__(self, context: Context, address: TopicPartition) -> None:
        self.address = address
        self.position: int | None = None
        """Of the next record. All before it has been passed on. None until recovered."""
        self._context = context
        self._turn = asyncio.Lock()
        self._yielded_at = 0.0

    @abstractmethod
    async def recover(self) -> None:
        """Set `position`. Raises `BROKER_TROUBLE` to be called again."""

    @abstractmethod
    async def _process(self, batch: Fetched) -> None:
        """Returns once the brokers hold its output."""

    async def _share_the_loop(self) -> None:
        """Commits, which renew the lease, and probes and deliveries must get through a long batch."""
        if time.monotonic() - self._yielded_at > YIELD_EVERY:
            await asyncio.sleep(0)
            self._yielded_at = time.monotonic()

    async def handle(self, batch: Fetched) -> None:
        async with self._turn:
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
            # Dropped meanwhile, it must stay so, or a hand-over that is still waiting would store a snapshot.
            if self.position is not None:
                self.position = batch.end
            self._context.metrics.records.labels(topic).inc(len(batch.records))

    async def hand_over(self) -> None:
        """Finish the batch in hand, and leave the next owner nothing to repeat."""
        async with self._turn:
            return

    async def keep(self) -> None:
        """Runs in the background from recovery until the partition is dropped."""
        return

    def drop(self) -> None:
        self.position = None

    @property
    def paused(self) -> bool:
        return False
