import asyncio
import random
import time
from contextlib import aclosing

import pytest
from aiokafka.admin import RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.structs import TopicPartition

from spanwatch.errors import UserError
from spanwatch.interfaces import Overloaded
from spanwatch.pipeline.history.blocks import Block
from spanwatch.pipeline.history.paging import Wanted
from spanwatch.runtime.kafka.history_topic import HistoryTopic
from spanwatch.runtime.kafka.messages import partition_of_agent
from spanwatch.runtime.kafka.settings import KafkaSettings
from spanwatch.settings import CoreSettings
from spanwatch_detectors.facts import AgentKey
from tests.support.kafka import unique_name
from tests.support.programs import wait_for

pytestmark = pytest.mark.kafka

AGENTS = [AgentKey(f"agent-{number}") for number in range(5)]


class Topic(HistoryTopic):
    def __init__(self, broker, prefix, creates=True, **core):
        settings = {"kafka_topic_prefix": prefix, "kafka_partitions": 2, "kafka_create_topics": creates}
        super().__init__(KafkaSettings(kafka_brokers=broker.address, **settings), CoreSettings(**core))

    aclose = HistoryTopic.close

    async def ready(self):
        async with asyncio.timeout(30):
            while True:
                try:
                    return await self.write([])
                except Overloaded:
                    await asyncio.sleep(0.1)

    async def all(self, wanted):
        pages = [await self.read(wanted, None)]
        while pages[-1].cursor:
            pages.append(await self.read(wanted, pages[-1].cursor))
        return sorted((block for page in pages for block in page.blocks), key=lambda block: block.first)


def configs(broker, name):
    [response] = broker.admin(lambda client: client.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name)]))
    return {entry[0]: entry[1] for entry in response.resources[0][4]}


async def test_blocks_come_back_by_agent_and_time_over_several_pages_and_deleted_ones_show(broker):
    prefix, now = unique_name(), time.time()
    blocks = [
        Block(1, AGENTS[number % 5], now, now - 1, now - 60 + number, now - 60 + number, 1, random.randbytes(100_000))
        for number in range(60)
    ]
    async with aclosing(Topic(broker, prefix)) as topic:
        await topic.ready()
        assert await topic.all(Wanted()) == await topic.first_blocks() == []
        await topic.write(blocks)
        assert await topic.all(Wanted()) == blocks
        assert await topic.all(Wanted(AGENTS[1], since=now - 30)) == blocks[31::5]
        own = [block for block in blocks if partition_of_agent(block.agent, 2) == 0]
        deleted = {TopicPartition(f"{prefix}-history", 0): RecordsToDelete(4)}
        await asyncio.to_thread(broker.admin, lambda client: client.delete_records(deleted))
        assert (await topic.first_blocks())[0] == own[4]


async def test_the_topic_follows_the_settings_and_keeps_its_others(broker):
    prefix = unique_name()
    name = f"{prefix}-history"
    await asyncio.to_thread(broker.create_topic, name, 2, compression_type="lz4")
    async with aclosing(Topic(broker, prefix, history_retention="2d", max_history_size="160MiB")) as topic:
        await topic.ready()
    await asyncio.to_thread(wait_for, lambda: configs(broker, name)["retention.ms"] == "172800000", "the retention")
    found = await asyncio.to_thread(configs, broker, name)
    assert 2 * (int(found["retention.bytes"]) + int(found["segment.bytes"])) == 160 * 2**20
    assert found["compression.type"] == "lz4"


async def test_a_topic_that_may_not_be_created_is_reported_with_the_way_to_create_it(broker):
    async with aclosing(Topic(broker, unique_name(), creates=False)) as topic:
        with pytest.raises(UserError, match=r"--topic \S+-history --partitions 2 .*retention.ms=604800000"):
            await topic.ready()
