"""The topic of kept runs. It has clients of its own, so that no trouble with it can hold up judging."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import msgspec
import structlog
from aiokafka import AIOKafkaConsumer, TopicPartition

from spanwatch.errors import UserError
from spanwatch.interfaces import Overloaded
from spanwatch.pipeline.history.blocks import Block
from spanwatch.pipeline.history.paging import PAGE_BYTES, Page, Wanted
from spanwatch.pipeline.judging.judge import FUTURE_SECONDS
from spanwatch.runtime.kafka.clients import Writer, close_client
from spanwatch.runtime.kafka.connection import BROKER_ERRORS, Connection, describe
from spanwatch.runtime.kafka.denials import DENIED
from spanwatch.runtime.kafka.framing import Outgoing
from spanwatch.runtime.kafka.messages import partition_of_agent
from spanwatch.runtime.kafka.settings import KafkaSettings
from spanwatch.runtime.kafka.topics import Topics, prepare_history_topic
from spanwatch.settings import CoreSettings

READ_SECONDS = 20.0
ASK_AGAIN_SECONDS = 60.0
"""A topic that is missing and cannot be created is looked for this often."""

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Block).decode

log = structlog.get_logger()


class HistoryTopic:
    """The `BlockStore` on Kafka. The brokers delete what is too old or too much."""

    def __init__(self, settings: KafkaSettings, core: CoreSettings) -> None:
        self._settings, self._core = settings, core
        self._name = Topics.named(settings.kafka_topic_prefix).history
        self._connection = Connection(settings)
        self._writer = Writer(self._connection)
        self._consumer: Any = None
        self._reading, self._preparing = asyncio.Lock(), asyncio.Lock()
        self._partitions = 0
        self._refusal, self._refused_at = "", -math.inf

    async def close(self) -> None:
        await asyncio.gather(self._writer.close(), *map(close_client, filter(None, [self._consumer])))

    async def write(self, blocks: Sequence[Block]) -> None:
        count = await self._prepared()
        records = [Outgoing(self._name, partition_of_agent(block.agent, count), _encode(block)) for block in blocks]
        await self._writer.write(records)

    async def read(self, wanted: Wanted, cursor: list[int] | None) -> Page:
        """The cursor has the number, the next offset and the end of each partition that is left to read."""
        async with self._consuming() as consumer:
            if cursor is None:
                cursor = await self._ranges(consumer, wanted)
            if len(cursor) < 3 or not 0 <= cursor[0] < self._partitions:
                return Page([])
            number, start, end = cursor[:3]
            blocks, start = await self._fetch(consumer, TopicPartition(self._name, number), start, end)
        rest = [number, start, end, *cursor[3:]] if start < end else cursor[3:]
        return Page(list(filter(wanted.covers, blocks)), rest or None)

    async def first_blocks(self) -> list[Block]:
        async with self._consuming() as consumer:
            ranges, firsts = await self._ranges(consumer, Wanted()), []
            for number, start in zip(ranges[::3], ranges[1::3], strict=True):
                firsts += (await self._fetch(consumer, TopicPartition(self._name, number), start, start + 1))[0]
        return firsts

    async def _prepared(self) -> int:
        async with self._preparing:
            if not self._partitions and time.monotonic() - self._refused_at >= ASK_AGAIN_SECONDS:
                try:
                    self._partitions = await prepare_history_topic(self._connection, self._settings, self._core)
                except (UserError, *DENIED) as error:
                    self._refusal, self._refused_at = describe(error), time.monotonic()
                except BROKER_ERRORS as error:
                    raise Overloaded(f"Kafka is not reachable: {describe(error)}", 2) from None
        if not self._partitions:
            raise UserError(self._refusal)
        return self._partitions

    @asynccontextmanager
    async def _consuming(self) -> AsyncIterator[Any]:
        await self._prepared()
        try:
            async with self._reading, asyncio.timeout(READ_SECONDS):
                if self._consumer is None:
                    await self._connect()
                yield self._consumer
        except DENIED as error:
            raise UserError(f"Kafka denied access to {self._name}: {error}") from None
        except BROKER_ERRORS as error:
            raise Overloaded(f"{self._name} cannot be read: {describe(error)}", 2) from None

    async def _connect(self) -> None:
        consumer = AIOKafkaConsumer(
            **self._connection.options("history"),
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            fetch_max_wait_ms=20,
            max_partition_fetch_bytes=PAGE_BYTES,
            request_timeout_ms=10_000,
        )
        try:
            await consumer.start()
        except BaseException:
            await close_client(consumer)
            raise
        self._consumer = consumer

    async def _ranges(self, consumer: Any, wanted: Wanted) -> list[int]:
        numbers = [partition_of_agent(wanted.agent, self._partitions)] if wanted.agent else range(self._partitions)
        partitions = [TopicPartition(self._name, number) for number in numbers]
        ends = await consumer.end_offsets(partitions)
        # A run is written after it has ended, unless its clock is ahead.
        earliest = int(min(max(wanted.since - FUTURE_SECONDS, 0), time.time()) * 1000)
        starts = await consumer.offsets_for_times(dict.fromkeys(partitions, earliest))
        found = [(each.partition, starts[each].offset, ends[each]) for each in partitions if starts[each]]
        return [value for number, start, end in found if start < end for value in (number, start, end)]

    async def _fetch(self, consumer: Any, partition: TopicPartition, start: int, end: int) -> tuple[list[Block], int]:
        """One fetch from `start`, and the offset that follows it."""
        records: list[Any] = []
        consumer.assign([partition])
        try:
            consumer.seek(partition, max(start, 0))
            while not records and await consumer.position(partition) < end:
                records = (await consumer.getmany(timeout_ms=200, max_records=end - start)).get(partition, [])
        finally:
            consumer.unsubscribe()
        blocks = []
        for record in (record for record in records if record.offset < end):
            try:
                blocks.append(_decode(record.value or b""))
            except msgspec.DecodeError as error:
                log.warning("a record of the history is damaged", offset=record.offset, reason=str(error))
        return blocks, records[-1].offset + 1 if records else end
