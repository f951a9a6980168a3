"""Clients that outlast a broker outage. Faust's producer will not do: it is not idempotent, and only logs a failure."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import structlog
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors

from spanwatch.errors import UserError
from spanwatch.runtime.kafka.connection import BROKER_ERRORS, RETRY_SECONDS, Connection, describe
from spanwatch.runtime.kafka.framing import FRAGMENT_BYTES, Outgoing, Record

BATCH_BYTES = FRAGMENT_BYTES + 20_000
WRITE_SECONDS = 45.0

log = structlog.get_logger()


def _collect(future: asyncio.Future[Any]) -> None:
    """Keep asyncio from logging the future's exception as never retrieved."""
    if not future.cancelled():
        future.exception()


async def close_client(client: Any) -> None:
    """Stop a client with a timeout, since aiokafka waits without limit for a broker that is down."""
    closing = asyncio.ensure_future(client.stop())
    closing.add_done_callback(_collect)
    await asyncio.wait([closing], timeout=3)
    closing.cancel()


class Writer:
    """A producer that retries each write until the brokers have acknowledged it."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._producer: Any = None
        self._starting = asyncio.Lock()

    async def write(self, records: Sequence[Outgoing]) -> list[int]:
        """Return the records' offsets. After a failure all are sent again, so readers must tolerate duplicates."""
        while records:
            producer = None
            try:
                producer = await self._started()
                async with asyncio.timeout(WRITE_SECONDS + len(records)):
                    return await self._send(producer, records)
            except (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError):
                raise UserError(f"the Kafka topic {records[0].topic} needs max.message.bytes of 1000000") from None
            except BROKER_ERRORS as error:
                self._connection.denials.check(error)
                # A failed batch uses up the producer's sequence numbers, so a new producer is needed.
                if producer is not None and producer is self._producer:
                    log.warning("a write to Kafka failed and will be tried again", reason=describe(error))
                    await self.close()
                await asyncio.sleep(RETRY_SECONDS)
        return []

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            # Stopping leaves unsent batches waiting for ever, and the sender's own way to fail them raises.
            sender = producer._sender.sender_task
            sender.remove_done_callback(producer._sender._fail_all)
            sender.add_done_callback(_collect)
            await close_client(producer)
            producer._message_accumulator.fail_all(errors.ProducerClosed())
            sender.cancel()
            await producer.client.close()

    async def _started(self) -> Any:
        async with self._starting:
            if self._producer is None:
                producer = AIOKafkaProducer(
                    **self._connection.options("writer"),
                    enable_idempotence=True,
                    max_batch_size=BATCH_BYTES,
                    request_timeout_ms=20_000,
                )
                try:
                    async with asyncio.timeout(WRITE_SECONDS):
                        await producer.start()
                except BaseException:
                    await close_client(producer)
                    raise
                self._producer = producer
            return self._producer

    @staticmethod
    async def _send(producer: Any, records: Sequence[Outgoing]) -> list[int]:
        acknowledgements = []
        for topic, partition, value, key, headers in records:
            sent = await producer.send(topic, value, key, partition, headers=list(headers))
            sent.add_done_callback(_collect)
            acknowledgements.append(sent)
        return [(await sent).offset for sent in acknowledgements]


class Reader:
    """A consumer outside the group that reads by offset. The caller retries after `BROKER_ERRORS`."""

    def __init__(self, connection: Connection, role: str) -> None:
        self._consumer = AIOKafkaConsumer(
            **connection.options(role),
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            fetch_max_wait_ms=20,
            max_partition_fetch_bytes=8 << 20,
            request_timeout_ms=10_000,
        )
        self._lock = asyncio.Lock()

    async def start(self) -> None:
        await self._consumer.start()

    async def close(self) -> None:
        await close_client(self._consumer)

    async def ends(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        return dict(await self._consumer.end_offsets(list(partitions))) if partitions else {}

    async def read(self, partition: TopicPartition, start: int, end: int) -> list[Record]:
        """Read the offsets from `start` up to `end`. Compaction may have removed any of them, even the last."""
        records: list[Record] = []
        async with self._lock:
            self._consumer.assign([partition])
            try:
                self._consumer.seek(partition, start)
                while start < end:
                    async with asyncio.timeout(30):
                        while (position := await self._consumer.position(partition)) == start:
                            records += (await self._consumer.getmany(timeout_ms=200)).get(partition, [])
                    start = position
            finally:
                with suppress(errors.IllegalStateError):
                    self._consumer.pause(partition)
        return [record for record in records if record.offset < end]
