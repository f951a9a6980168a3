"""A worker that has reached Kafka: its parts wired together, started and drained."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence

from spanwatch.interfaces import Overloaded
from spanwatch.pipeline.extract.reduced_span import ReducedSpan
from spanwatch.pipeline.judging.inputs import JudgeInput
from spanwatch.runtime.kafka.clients import Reader
from spanwatch.runtime.kafka.connection import Connection
from spanwatch.runtime.kafka.context import Context
from spanwatch.runtime.kafka.control import Control
from spanwatch.runtime.kafka.framing import Outgoing, frame
from spanwatch.runtime.kafka.health import Health
from spanwatch.runtime.kafka.messages import Arrival, Command, Steps, partition_of_agent
from spanwatch.runtime.kafka.ownership import Ownership
from spanwatch.runtime.kafka.queries import KafkaFleet
from spanwatch.runtime.kafka.sources import MAX_LEAD_STEPS, by_trace, source_name
from spanwatch.runtime.kafka.ticker import Timekeeper
from spanwatch.runtime.kafka.watermarks import Lead

INTAKE_SECONDS = 8.0
"""Within the 10 s after which SDKs give up."""
LEAVE_SECONDS = 6.0


class Worker:
    def __init__(
        self,
        context: Context,
        connection: Connection,
        found_topics: Mapping[str, int],
        offset_reader: Reader,
        health: Health,
        fail: Callable[[BaseException], None],
    ) -> None:
        self.context = context
        self.ownership = Ownership(context, connection, found_topics, fail)
        self.fleet = KafkaFleet(context, self.ownership)
        self.time = Timekeeper(context, self.ownership, offset_reader, health)
        self._control = Control(connection, context.topics.control, self.fleet, self.time.hear, self.ownership.spawn)
        self._lead = Lead(MAX_LEAD_STEPS)
        self._tasks: list[asyncio.Task[None]] = []
        for topic in (*context.settings.kafka_span_topics, *context.settings.kafka_log_topics):
            context.clock.expect(source_name(topic, number) for number in range(found_topics.get(topic, 0)))

    def start(self) -> None:
        work = (
            self._join(),
            self.ownership.keep_committing(),
            self._control.keep_listening(),
            self.time.keep_measuring(),
            self.time.keep_publishing(),
            self.time.keep_ticking(),
        )
        self._tasks = [self.ownership.spawn(each) for each in work]

    async def stop(self) -> None:
        """Store the state and leave the group, so that others take over at once. Without a broker, give up soon."""
        await self.ownership.leave()
        self.ownership.drop_all()
        for task in self._tasks:
            task.cancel()
        leaving = asyncio.create_task(self.ownership.app.stop())
        await asyncio.wait([leaving, *self._tasks], timeout=LEAVE_SECONDS)

    async def submit(self, steps: Sequence[ReducedSpan]) -> None:
        context, now = self.context, self.context.wall.now()
        self._lead.release(context.clock.judging)
        if self._lead.too_long:
            raise Overloaded("the workers are catching up with Kafka", 2)
        self._lead.add(now, len(steps))
        shares = by_trace(steps, context.partitions).items()
        await self._write(
            [r for n, share in shares for r in frame(context.topics.steps, n, Steps([Arrival(now, share)]))]
        )

    async def send_command(self, message: JudgeInput) -> None:
        number = partition_of_agent(message.agent, self.context.partitions)
        await self._write(await asyncio.to_thread(frame, self.context.topics.runs, number, Command(message)))

    async def _join(self) -> None:
        """Only once the broker's time is known."""
        await self.time.echoed.wait()
        await self.ownership.app.start()

    async def _write(self, records: list[Outgoing]) -> None:
        try:
            async with asyncio.timeout(INTAKE_SECONDS + len(records) / 10):
                await self.context.writer.write(records)
        except TimeoutError:
            raise Overloaded("Kafka did not acknowledge the write in time", 2) from None
