"""Reduce the Collector's records to spans without content, and regroup those by trace."""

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
from spanwatch.runtime.kafka.expansion import Unexpanded
from spanwatch.runtime.kafka.faust_adapter import FetchedBatch
from spanwatch.runtime.kafka.framing import Outgoing, Record, frame
from spanwatch.runtime.kafka.messages import Arrival, SpanBatch, partition_of_trace
from spanwatch.runtime.kafka.partition import Partition
from spanwatch.runtime.kafka.watermarks import SourceWatermark

SPANS_PER_SLICE = 1000
SIGNAL_HEADER = "otelcol.signal"
"""The Collector's exporter sets this header under `signal_header`, so that all signals can share a topic."""
_SIGNALS: dict[bytes, Signal] = {b"traces": "traces", b"logs": "logs"}


def by_trace(spans: Sequence[ReducedSpan], partitions: int) -> dict[int, list[ReducedSpan]]:
    traces: defaultdict[str, list[ReducedSpan]] = defaultdict(list)
    for span in spans:
        traces[span.trace_id].append(span)
    routed: defaultdict[int, list[ReducedSpan]] = defaultdict(list)
    for trace_id, of_trace in traces.items():
        # An outcome that names only a response may belong to any partition's run.
        for number in (partition_of_trace(trace_id, partitions),) if trace_id else range(partitions):
            routed[number] += of_trace
    return routed


def source_name(topic: str, number: int) -> str:
    return f"{topic}:{number}"


class SourcePartition(Partition):
    """A partition of a span or log topic. Its only state is the committed offset."""

    def __init__(self, context: Context, address: TopicPartition, first_position: Callable[[], Awaitable[int]]) -> None:
        super().__init__(context, address)
        self.name = source_name(*address)
        self.watermark = SourceWatermark(context.watermarks.sources.get(self.name, 0))
        has_spans = address.topic in context.settings.kafka_span_topics
        has_logs = address.topic in context.settings.kafka_log_topics
        self._signal: Signal | None = None if has_spans and has_logs else "logs" if has_logs else "traces"
        self._first_position = first_position

    async def recover(self) -> None:
        self.position = await self._first_position()

    def saw_end(self, end: int, asked_at: float) -> None:
        self.watermark.saw_end(end, asked_at)
        if self.position is not None:
            self._reached(self.position)

    @property
    def paused(self) -> bool:
        """Pause under backpressure, unless this is the slowest partition, for which all others wait."""
        return self._context.backpressure.exceeded and int(self.watermark.time) > self._context.watermarks.judging

    async def _process(self, batch: FetchedBatch) -> None:
        context = self._context
        arrivals: defaultdict[int, list[Arrival]] = defaultdict(list)
        records: list[Outgoing] = []
        at = self.watermark.time
        now = context.wall.now()
        for record in batch.records:
            at = SourceWatermark.arrival(record.timestamp, at, now)
            try:
                decoded = self._decode(record)
                spans = context.older.readable(await self._reduce(decoded))
                routed = {number: _encoded(part) for number, part in by_trace(spans, context.partitions).items()}
            except Exception as error:
                # Whatever one record does to the reader, it must not stop its partition for good.
                reason = str(error) if isinstance(error, DecodeError) else f"reading it raised {type(error).__name__}"
                records.append(context.dead_letter(record, reason))
                continue
            if decoded.rejection:
                context.metrics.rejected.labels(record.topic).inc(decoded.rejected)
                count = f"{decoded.rejected} of its spans or log records were left out: " if decoded.rejected else ""
                records.append(context.dead_letter(record, count + decoded.rejection))
            context.backpressure.add(at, len(spans))
            for number, encoded in routed.items():
                arrivals[number].append(Arrival(at, encoded, record.offset, record.timestamp))
        # One message for each partition, so that a failed write cannot leave a later offset ahead of an earlier one.
        for number, of_partition in arrivals.items():
            records += frame(context.topics.steps, number, SpanBatch(of_partition, self.name))
        await context.writer.write(records)
        self._reached(batch.end, at)

    def _decode(self, record: Record) -> Batch:
        named = dict(record.headers).get(SIGNAL_HEADER) or b""
        if named in (b"metrics", b"profiles"):
            return Batch()
        if isinstance(record.value, Unexpanded):
            raise DecodeError(record.value.reason)
        selection = self._context.span_reader().selection
        return decode(record.value or b"", _SIGNALS.get(named, self._signal), selection=selection)

    async def _reduce(self, batch: Batch) -> list[ReducedSpan]:
        reader = self._context.span_reader()
        spans: list[ReducedSpan] = []
        for start in range(0, max(len(batch.spans), len(batch.logs)), SPANS_PER_SLICE):
            part = slice(start, start + SPANS_PER_SLICE)
            spans += reader.read(Batch(batch.spans[part], batch.logs[part]))
            await self._yield_if_due()
        return spans

    def _reached(self, position: int, arrival: float = 0.0) -> None:
        before = int(self.watermark.time)
        self.watermark.reached(position, arrival)
        if int(self.watermark.time) > before:
            self._context.watermark_advanced.set()


def _encoded(spans: list[ReducedSpan]) -> list[ReducedSpan]:
    """Encode the spans early, while a failure can still be traced to one source record."""
    return cast(list[ReducedSpan], msgspec.Raw(msgspec.msgpack.encode(spans)))
