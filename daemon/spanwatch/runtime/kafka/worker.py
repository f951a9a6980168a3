"""Wire the parts of a worker together, start them and drain them."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence

from spanwatch.interfaces import Overloaded
from spanwatch.pipeline.extract.reduced_span import ReducedSpan
from spanwatch.pipeline.judging.inputs import Act, JudgeInput
from spanwatch.runtime.kafka.context import Context
from spanwatch.runtime.kafka.control import read_control_topic
from spanwatch.runtime.kafka.framing import Outgoing, frame
from spanwatch.runtime.kafka.messages import Arrival, Command, SpanBatch, partition_of_agent
from spanwatch.runtime.kafka.ownership import Ownership
from spanwatch.runtime.kafka.queries import FleetQueries
from spanwatch.runtime.kafka.sources import by_trace, source_name
from spanwatch.runtime.kafka.ticker import Ticker
from spanwatch.runtime.kafka.watermarks import Backpressure

INTAKE_SECONDS = 8.0
"""This is within the 10 s after which SDKs give up."""
LEAVE_SECONDS = 6.0


class Worker:
    """One member of the group, from the moment that it has reached Kafka."""

    def __init__(self, context: Context, topics: Mapping[str, int], fail: Callable[[BaseException], None]) -> None:
        self.context = context
        self.ownership = Ownership(context, fail)
        self.queries = FleetQueries(context, self.ownership)
        self.ticker = Ticker(context, self.ownership)
        self._backpressure = Backpressure()
        self._tasks: list[asyncio.Task[None]] = []
        for topic in context.settings.source_topics:
            context.watermarks.expect(source_name(topic, number) for number in range(topics.get(topic, 0)))

    def start(self) -> None:
        work = (
            self._join(),
            self.ownership.keep_committing(),
            read_control_topic(self.context, self.ticker, self.queries, self.ownership),
            self.queries.keep_forwarding(),
            self.ticker.keep_measuring(),
            self.ticker.keep_publishing(),
            self.ticker.keep_ticking(),
        )
        self._tasks = [self.ownership.spawn(each) for each in work]

    async def stop(self) -> None:
        """Store the state and leave the group, so that others take over at once. Without a broker, give up soon."""
        await self.ownership.leave()
        for task in self._tasks:
            task.cancel()
        leaving = asyncio.create_task(self.ownership.app.stop())
        await asyncio.wait([leaving, *self._tasks], timeout=LEAVE_SECONDS)

    async def submit(self, spans: Sequence[ReducedSpan]) -> None:
        context, now = self.context, self.context.wall.now()
        self._backpressure.release(context.watermarks.judging)
        if self._backpressure.exceeded:
            raise Overloaded("the workers are catching up with Kafka", 2)
        self._backpressure.add(now, len(spans))
        records: list[Outgoing] = []
        for number, part in by_trace(context.older.readable(spans), context.partitions).items():
            records += frame(context.topics.steps, number, SpanBatch([Arrival(now, part)]))
        await self._write(records)

    async def send_command(self, message: JudgeInput) -> None:
        if isinstance(message, Act):
            self.context.older.refuse("an action on an alert")
        number = partition_of_agent(message.agent, self.context.partitions)
        await self._write(await asyncio.to_thread(frame, self.context.topics.runs, number, Command(message)))

    async def _join(self) -> None:
        """Join the group, but only once the broker's time is known."""
        await self.ticker.echoed.wait()
        await self.ownership.app.start()

    async def _write(self, records: list[Outgoing]) -> None:
        try:
            async with asyncio.timeout(INTAKE_SECONDS + len(records) / 10):
                await self.context.writer.write(records)
        except TimeoutError:
            raise Overloaded("Kafka did not acknowledge the write in time", 2) from None
