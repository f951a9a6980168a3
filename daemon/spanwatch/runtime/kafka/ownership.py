"""Keep track of the partitions that a worker owns, through rebalances."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Collection, Coroutine
from functools import partial
from typing import Any, TypeVar

import structlog
from aiokafka import TopicPartition

from spanwatch.errors import UserError
from spanwatch.runtime.kafka.connection import RETRY_SECONDS
from spanwatch.runtime.kafka.context import Context
from spanwatch.runtime.kafka.faust_adapter import App, FetchedBatch
from spanwatch.runtime.kafka.partition import Partition
from spanwatch.runtime.kafka.sources import SourcePartition
from spanwatch.runtime.kafka.stateful import AssemblyPartition, JudgingPartition

HAND_OVER_SECONDS = 5.0
"""How long a rebalance waits for snapshots. The whole group waits, and what is not stored by then is replayed."""
DRAIN_SECONDS = 12.0
COMMIT_SECONDS = 3.0

Kind = TypeVar("Kind", bound=Partition)

log = structlog.get_logger()


class Ownership:
    """A worker's membership in the group: it recovers assigned partitions, feeds them and hands them over."""

    def __init__(self, context: Context, fail: Callable[[BaseException], None]) -> None:
        self.partitions: dict[TopicPartition, Partition] = {}
        self.is_member = False
        """True from an assignment until the next rebalance."""
        self._context = context
        self._report = fail
        self._tasks: dict[TopicPartition, asyncio.Task[None]] = {}
        self._generation = -1
        self._leaving = False
        self._committing = asyncio.Lock()
        self.app = App(context.settings, context.connection, self)
        if sources := context.settings.source_topics:
            self.app.consume("regroup", *sources)
        self.app.consume("assemble", context.topics.steps)
        self.app.consume("judge", context.topics.runs)

    def all(self, kind: type[Kind]) -> list[Kind]:
        return [each for each in self.partitions.values() if isinstance(each, kind)]

    def active(self, kind: type[Kind]) -> list[Kind]:
        """Return the recovered partitions of this kind, or none once the lease has run out."""
        return [each for each in self.all(kind) if each.position is not None] if self._context.lease.holds() else []

    def wanted(self) -> dict[TopicPartition, int]:
        return {
            address: each.position
            for address, each in self.partitions.items()
            if self.is_member and each.position is not None and not each.paused
        }

    async def handle(self, batch: FetchedBatch) -> None:
        if self.is_member and (partition := self.partitions.get(batch.partition)):
            await partition.handle(batch)

    def assigned(self, partitions: Collection[TopicPartition], generation: int) -> None:
        if self._leaving:
            return
        # After a missed generation another worker may have had any of them.
        kept = set(partitions) if generation == self._generation + 1 else set()
        self._drop(self.partitions.keys() - kept)
        for address in partitions:
            if address not in self.partitions:
                partition = self.partitions[address] = self._new(address)
                self._tasks[address] = self.spawn(self._own(partition))
        self._generation, self.is_member = generation, True
        self._context.lease.renew(self._context.lease.clock())
        self._context.metrics.rebalances.inc()
        log.info("Kafka partitions assigned", count=len(partitions), generation=generation)

    async def revoked(self, seconds: float = HAND_OVER_SECONDS) -> None:
        """Store snapshots, but keep the state in memory: the next assignment mostly returns the same partitions."""
        was_member, self.is_member = self.is_member, False
        if was_member and self._context.lease.holds():
            work = [self.spawn(partition.hand_over()) for partition in self.partitions.values()]
            if work:
                await asyncio.wait(work, timeout=seconds)
            await self._commit()

    async def leave(self) -> None:
        self._leaving = True
        await self.revoked(DRAIN_SECONDS)
        self.drop_all()

    def drop_all(self) -> None:
        self._leaving, self.is_member = True, False
        self._drop(list(self.partitions))

    def fail(self, error: BaseException) -> None:
        """Stop the worker without storing anything more, since the state may be half changed."""
        self.drop_all()
        self._report(error)

    async def keep_committing(self) -> None:
        while True:
            await asyncio.sleep(1)
            await self.app.check_membership()
            if self.is_member:
                await self._commit()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start a task whose failure stops the worker."""

        def check(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()):
                self.fail(error)

        task = asyncio.create_task(work)
        task.add_done_callback(check)
        return task

    async def _commit(self) -> None:
        """Commit all offsets, which renews the lease. Those of source topics are read back; the rest show lag."""
        async with self._committing:
            positions = {key: each.position for key, each in self.partitions.items() if each.position is not None}
            asked_at = self._context.lease.clock()
            with self._context.connection.ignoring_outage("Kafka offsets were not committed"):
                async with asyncio.timeout(COMMIT_SECONDS):
                    if positions and await self.app.commit_positions(positions, self._generation):
                        self._context.lease.renew(asked_at)

    def _new(self, address: TopicPartition) -> Partition:
        context = self._context
        if address.topic not in (context.topics.steps, context.topics.runs):
            first_position = partial(self.app.first_position, address, context.skipped_backlog.get(address))
            return SourcePartition(context, address, first_position)
        if address.partition >= context.partitions:
            raise UserError(f"{address.topic} has gained partitions; docs/kafka.md says how to change their number")
        return (AssemblyPartition if address.topic == context.topics.steps else JudgingPartition)(context, address)

    async def _own(self, partition: Partition) -> None:
        began = time.monotonic()
        while partition.position is None:
            with self._context.connection.ignoring_outage(
                "a recovery will be tried again", topic=partition.address.topic
            ):
                await partition.recover()
            if partition.position is None:
                await asyncio.sleep(RETRY_SECONDS)
        self._context.metrics.recovery.observe(time.monotonic() - began)
        await partition.maintain()

    def _drop(self, addresses: Collection[TopicPartition]) -> None:
        for address in addresses:
            self.partitions.pop(address).drop()
            self._tasks.pop(address).cancel()
