"""A worker's partitions, on a stand-in for the writer that can be held up."""

import asyncio
from types import SimpleNamespace

import pytest
from aiokafka import TopicPartition
from prometheus_client import CollectorRegistry

from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.rules.loader import load_rules
from spanwatch.runtime.kafka.faust_adapter import FetchedBatch
from spanwatch.runtime.kafka.messages import Watermarks
from spanwatch.runtime.kafka.metrics import KafkaMetrics
from spanwatch.runtime.kafka.older_workers import OlderWorkers
from spanwatch.runtime.kafka.settings import KafkaSettings
from spanwatch.runtime.kafka.sources import SourcePartition
from spanwatch.runtime.kafka.topics import Topics
from spanwatch.runtime.kafka.watermarks import Backpressure, ClusterWatermarks, WallClock
from tests.support.wire import START, agent_run, as_protobuf


class HeldWriter:
    def __init__(self):
        self.asked, self.may_finish, self.records = asyncio.Event(), asyncio.Event(), []

    async def write(self, records):
        self.asked.set()
        await self.may_finish.wait()
        self.records += records


@pytest.fixture
async def context():
    reader = SpanReader(load_rules())
    return SimpleNamespace(
        settings=KafkaSettings(),
        topics=Topics.named("test"),
        partitions=1,
        span_reader=lambda: reader,
        metrics=KafkaMetrics(CollectorRegistry()),
        writer=HeldWriter(),
        watermarks=ClusterWatermarks("me", 1),
        older=OlderWorkers(),
        wall=WallClock(lambda: START + 86400),
        backpressure=Backpressure(limit=100),
        watermark_advanced=asyncio.Event(),
    )


def source(context, number):
    partition = SourcePartition(context, TopicPartition("otlp_spans", number), first_position=None)
    partition.position = 0
    return partition


def one_run(partition, at):
    record = SimpleNamespace(value=as_protobuf(agent_run(at, at)), offset=0, timestamp=at * 1000, headers=())
    return FetchedBatch(partition.address, 0, 1, [record])


async def test_neither_offset_nor_time_moves_before_the_broker_has_the_spans(context):
    partition = source(context, 0)
    handling = asyncio.create_task(partition.handle(one_run(partition, START)))
    await context.writer.asked.wait()
    partition.saw_end(1, asked_at=START + 5)
    assert (partition.position, partition.watermark.time) == (0, 0)
    context.writer.may_finish.set()
    await handling
    assert (partition.position, partition.watermark.time) == (1, START + 5)


async def test_a_batch_that_is_fetched_again_after_a_rebalance_is_handled_once(context):
    partition = source(context, 0)
    context.writer.may_finish.set()
    await asyncio.gather(*(partition.handle(one_run(partition, START)) for _ in range(2)))
    assert len(context.writer.records) == 1


async def test_a_partition_that_is_dropped_in_the_middle_of_a_batch_stays_dropped(context):
    partition = source(context, 0)
    handling = asyncio.create_task(partition.handle(one_run(partition, START)))
    await context.writer.asked.wait()
    partition.drop()
    context.writer.may_finish.set()
    await handling
    assert partition.position is None


async def test_a_worker_that_is_far_ahead_pauses_its_leading_partitions_but_never_the_slowest(context):
    context.backpressure = Backpressure(limit=3)
    slow, fast = source(context, 0), source(context, 1)
    context.writer.may_finish.set()
    await slow.handle(one_run(slow, START))
    await fast.handle(one_run(fast, START + 3600))
    context.watermarks.update(Watermarks("me", START + 86400, {}, {0: START}))
    context.backpressure.release(START)
    assert (slow.paused, fast.paused) == (False, True)
