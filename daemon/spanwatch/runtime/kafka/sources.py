"""Reduce the Collector's records to steps and regroup them by trace."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import cast

import msgspec
from aiokafka import TopicPartition

from spanwatch.pipeline.extract.reduced_span import ReducedSpan
from spanwatch.pipeline.otlp.decode import decode
from spanwatch.pipeline.otlp.model import Batch, DecodeError, Signal
from spanwatch.runtime.kafka.context import Context
from spanwatch.runtime.kafka.faust_adapter import Fetched
from spanwatch.runtime.kafka.framing import Outgoing, frame
from spanwatch.runtime.kafka.messages import Arrival, Steps, partition_of_trace
from spanwatch.runtime.kafka.partition import Partition
from spanwatch.runtime.kafka.watermarks import Lead, SourceClock

MAX_LEAD_STEPS = 100_000
"""That one worker sends ahead of the slowest partition, from Kafka and again from its own OTLP ports."""
SPANS_PER_SLICE = 1000


def by_trace(steps: Sequence[ReducedSpan], partitions: int) -> dict[int, list[ReducedSpan]]:
    traces: defaultdict[str, list[ReducedSpan]] = defaultdict(list)
    for step in steps:
        traces[step.trace_id].append(step)
    shares: defaultdict[int, list[ReducedSpan]] = defaultdict(list)
    for trace_id, of_trace in traces.items():
        # An outcome that names only a response may belong to any partition's run.
        for number in (partition_of_trace(trace_id, partitions),) if trace_id else range(partitions):
            shares[number] += of_trace
    return shares


def source_name(topic: str, number: int) -> str:
    return f"{topic}:{number}"


class SourcePartition(Partition):
    def __init__(
        self, context: Context, address: TopicPartition, lead: Lead, first_position: Callable[[], Awaitable[int]]
    ) -> None:
        super().__init__(context, address)
        self.name = source_name(*address)
        self.clock = SourceClock(context.clock.sources.get(self.name, 0))
        self._signal: Signal = "logs" if address.topic in context.settings.kafka_log_topics else "traces"
        self._lead = lead
        self._first_position = first_position

    async def recover(self) -> None:
        self.position = await self._first_position()

    def saw_end(self, end: int, asked_at: float) -> None:
        self.clock.saw_end(end, asked_at)
        if self.position is not None:
            self._reached(self.position)

    @property
    def paused(self) -> bool:
        """Never the slowest partition, for which all others wait."""
        return self._lead.too_long and int(self.clock.mark) > self._context.clock.judging

    async def _process(self, batch: Fetched) -> None:
        context = self._context
        arrivals: defaultdict[int, list[Arrival]] = defaultdict(list)
        records: list[Outgoing] = []
        at = self.clock.mark
        now = context.wall.now()
        for record in batch.records:
            at = SourceClock.arrival(record.timestamp, at, now)
            try:
                steps = await self._read(record.value or b"")
                shares = {number: _encoded(share) for number, share in by_trace(steps, context.partitions).items()}
            except Exception as error:
                # Whatever one record does to the reader, it must not stop its partition for good.
                reason = str(error) if isinstance(error, DecodeError) else f"reading it raised {type(error).__name__}"
                records.append(context.dead_letter(record, reason))
                continue
            self._lead.add(at, len(steps))
            for number, share in shares.items():
                arrivals[number].append(Arrival(at, share, record.offset, record.timestamp))
        # One message for each partition, so that a failed write cannot leave a later offset ahead of an earlier one.
        for number, share_of_batch in arrivals.items():
            records += frame(context.topics.steps, number, Steps(share_of_batch, self.name))
        await context.writer.write(records)
        self._reached(batch.end, at)

    async def _read(self, body: bytes) -> list[ReducedSpan]:
        batch, reader = decode(body, self._signal), self._context.step_reader()
        steps: list[ReducedSpan] = []
        for start in range(0, max(len(batch.spans), len(batch.logs)), SPANS_PER_SLICE):
            part = slice(start, start + SPANS_PER_SLICE)
            steps += reader.read(Batch(batch.spans[part], batch.logs[part]))
            await self._share_the_loop()
        return steps

    def _reached(self, position: int, arrival: float = 0.0) -> None:
        before = int(self.clock.mark)
        self.clock.reached(position, arrival)
        if int(self.clock.mark) > before:
            self._context.moved()


def _encoded(steps: list[ReducedSpan]) -> list[ReducedSpan]:
    """Encoded now, while a failure can still be laid to one record."""
    return cast(list[ReducedSpan], msgspec.Raw(msgspec.msgpack.encode(steps)))
