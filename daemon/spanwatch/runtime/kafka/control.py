"""Read the control topic, on which each worker sees the watermarks, queries and replies of all workers."""

from __future__ import annotations

import asyncio

import msgspec
import structlog
from aiokafka import AIOKafkaConsumer, TopicPartition

from spanwatch.errors import UserError
from spanwatch.runtime.kafka.clients import close_client
from spanwatch.runtime.kafka.connection import RETRY_SECONDS
from spanwatch.runtime.kafka.context import Context
from spanwatch.runtime.kafka.framing import Record, Unfinished, Unreadable, unframe
from spanwatch.runtime.kafka.messages import Query, Reply, Watermarks
from spanwatch.runtime.kafka.ownership import Ownership
from spanwatch.runtime.kafka.queries import FleetQueries
from spanwatch.runtime.kafka.ticker import Ticker

_decoder = msgspec.msgpack.Decoder(Watermarks | Query | Reply)

log = structlog.get_logger()


async def read_control_topic(context: Context, ticker: Ticker, queries: FleetQueries, ownership: Ownership) -> None:
    """Read from the end, for ever: watermarks are repeated each second, and queries until they are answered."""

    def receive(record: Record) -> None:
        pending = queries.pending.get(record.key) if record.key else None
        if record.key and not pending:
            return
        try:
            message = unframe(record, _decoder, unfinished)
        except (Unreadable, UserError) as error:
            log.debug("a control record was skipped", offset=record.offset, reason=str(error))
            return
        if isinstance(message, Watermarks):
            ticker.receive(message, record.timestamp)
        elif isinstance(message, Query):
            ownership.spawn(queries.reply(message))
        elif message and pending:
            pending.add(message)

    unfinished: Unfinished = {}
    while True:
        consumer = AIOKafkaConsumer(
            **context.connection.options("control"),
            enable_auto_commit=False,
            auto_offset_reset="latest",
            fetch_max_wait_ms=2000,
            request_timeout_ms=15_000,
        )
        try:
            with context.connection.ignoring_outage("reading the control topic will be tried again"):
                await consumer.start()
                consumer.assign([TopicPartition(context.topics.control, 0)])
                async for record in consumer:
                    receive(record)
        finally:
            await close_client(consumer)
        await asyncio.sleep(RETRY_SECONDS)
