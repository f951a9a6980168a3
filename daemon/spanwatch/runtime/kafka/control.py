"""Read the control topic, where every worker hears every other's marks, questions and answers."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

import msgspec
import structlog
from aiokafka import AIOKafkaConsumer, TopicPartition

from spanwatch.errors import UserError
from spanwatch.runtime.kafka.clients import close_client
from spanwatch.runtime.kafka.connection import BROKER_TROUBLE, FORBIDDEN, RETRY_SECONDS, Connection, describe, forbidden
from spanwatch.runtime.kafka.framing import Record, Unfinished, Unreadable, unframe
from spanwatch.runtime.kafka.messages import Answer, Marks, Question
from spanwatch.runtime.kafka.queries import KafkaFleet

_decoder = msgspec.msgpack.Decoder(Marks | Question | Answer)

log = structlog.get_logger()


class Control:
    def __init__(
        self,
        connection: Connection,
        topic: str,
        fleet: KafkaFleet,
        hear: Callable[[Marks, int], None],
        spawn: Callable[[Coroutine[Any, Any, None]], object],
    ) -> None:
        self._connection = connection
        self._topic = topic
        self._fleet = fleet
        self._hear = hear
        self._spawn = spawn
        self._unfinished: Unfinished = {}

    async def keep_listening(self) -> None:
        """From the end: marks are repeated each second, and questions until they are answered."""
        while True:
            consumer = AIOKafkaConsumer(
                **self._connection.options("control"),
                enable_auto_commit=False,
                auto_offset_reset="latest",
                fetch_max_wait_ms=2000,
                request_timeout_ms=15_000,
            )
            try:
                await consumer.start()
                consumer.assign([TopicPartition(self._topic, 0)])
                async for record in consumer:
                    self._receive(record)
            except FORBIDDEN as error:
                raise forbidden(error) from None
            except BROKER_TROUBLE as error:
                log.debug("reading the control topic will be tried again", reason=describe(error))
            finally:
                await close_client(consumer)
            await asyncio.sleep(RETRY_SECONDS)

    def _receive(self, record: Record) -> None:
        inquiry = self._fleet.inquiries.get(record.key) if record.key else None
        if record.key and not inquiry:
            return
        try:
            message = unframe(record, _decoder, self._unfinished)
        except (Unreadable, UserError) as error:
            log.debug("a control record was skipped", offset=record.offset, reason=str(error))
            return
        if isinstance(message, Marks):
            self._hear(message, record.timestamp)
        elif isinstance(message, Question):
            self._spawn(self._fleet.reply(message))
        elif message and inquiry:
            inquiry.add(message)
