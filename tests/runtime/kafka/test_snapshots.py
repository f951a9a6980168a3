import random
from contextlib import AsyncExitStack
from unittest.mock import Mock

import pytest
from aiokafka import TopicPartition

from spanwatch.runtime.kafka.clients import Reader, Writer
from spanwatch.runtime.kafka.connection import Connection
from spanwatch.runtime.kafka.settings import KafkaSettings
from spanwatch.runtime.kafka.snapshots import Snapshot, SnapshotStore
from tests.support.kafka import unique_name

pytestmark = pytest.mark.kafka

LARGE = 2_500_000


def snapshot(offset, size=100):
    return Snapshot(offset=offset, partitions=1, state=random.Random(offset).randbytes(size))


class DyingWriter:
    """Stops for good after so many records."""

    def __init__(self, writer, records):
        self.writer, self.left = writer, records

    async def write(self, records):
        offsets = await self.writer.write(records[: self.left])
        self.left -= len(records)
        if self.left < 0:
            raise InterruptedError
        return offsets


class StateTopic:
    def __init__(self, name, reader, writer):
        self.partition, self.reader, self.writer = TopicPartition(name, 0), reader, writer

    async def owner(self, dies_after=None):
        writer = self.writer if dies_after is None else DyingWriter(self.writer, dies_after)
        store = SnapshotStore(self.partition, self.reader, writer)
        await store.load()
        return store

    async def recovered(self):
        return await SnapshotStore(self.partition, self.reader, self.writer).load()

    async def records(self):
        return await self.reader.read(self.partition, 0, (await self.reader.ends([self.partition]))[self.partition])

    async def live_snapshots(self):
        last = {record.key: record.value for record in await self.records()}
        return len({key.split(b"/")[0] for key, value in last.items() if value})


@pytest.fixture
def topic_name(broker):
    name = unique_name()
    eager = {"segment_ms": 100, "min_cleanable_dirty_ratio": 0.01, "delete_retention_ms": 100}
    broker.create_topic(name, cleanup_policy="compact", **eager)
    return name


@pytest.fixture
async def topic(broker, topic_name):
    connection = Connection(KafkaSettings(kafka_brokers=broker.address))
    async with AsyncExitStack() as stack:
        reader, writer = Reader(connection, "test"), Writer(connection)
        stack.push_async_callback(reader.close)
        stack.push_async_callback(writer.close)
        await reader.start()
        yield StateTopic(topic_name, reader, writer)


async def test_a_new_partition_has_no_snapshot(topic):
    assert await topic.recovered() is None


async def test_a_snapshot_beyond_the_brokers_size_limit_replaces_the_one_before(topic):
    owner = await topic.owner()
    await owner.save(snapshot(1, LARGE))
    await owner.save(snapshot(2, LARGE))
    assert (await topic.recovered()).state == snapshot(2, LARGE).state
    assert await topic.live_snapshots() == 1


@pytest.mark.parametrize(("written", "survivor"), [(3, 1), (6, 2), (8, 2)])
async def test_an_owner_that_dies_while_saving_leaves_a_whole_snapshot_and_no_litter(topic, written, survivor):
    await (await topic.owner()).save(snapshot(1, LARGE))
    on_written = Mock()
    with pytest.raises(InterruptedError):
        await (await topic.owner(dies_after=written)).save(snapshot(2, LARGE), on_written)
    assert on_written.called == (survivor == 2)
    assert (await topic.recovered()).state == snapshot(survivor, LARGE).state
    await (await topic.owner()).save(snapshot(3))
    assert await topic.live_snapshots() == 1


async def test_a_former_owners_late_snapshot_does_no_harm_and_is_cleared_away(topic):
    former = await topic.owner()
    await former.save(snapshot(1))
    owner = await topic.owner()
    await owner.save(snapshot(5))
    await former.save(snapshot(2))
    assert (await topic.recovered()).offset == 5
    await owner.save(snapshot(6))
    await owner.save(snapshot(7))
    assert (await topic.recovered()).offset == 7
    assert await topic.live_snapshots() == 1


async def test_recovery_works_once_compaction_has_left_holes(topic):
    owner = await topic.owner()
    for offset in range(1, 3000):
        await owner.save(snapshot(offset))
        if (await topic.records())[0].offset > 0:
            break
    else:
        pytest.fail("the broker never compacted the topic")
    assert (await topic.recovered()).offset == offset
