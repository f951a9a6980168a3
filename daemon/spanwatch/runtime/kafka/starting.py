"""Decide where the group begins in a source partition for which it has no offset."""

from __future__ import annotations

from collections.abc import Mapping

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from spanwatch.runtime.kafka.clients import Reader
from spanwatch.runtime.kafka.connection import Connection
from spanwatch.runtime.kafka.settings import KafkaSettings


async def backlog_to_skip(
    connection: Connection, settings: KafkaSettings, topics: Mapping[str, int], reader: Reader
) -> dict[TopicPartition, int]:
    """Under `latest`, return the ends of the topics that the group has never read. All else is read from its start.

    So a partition that is added to a topic loses nothing, whether or not a worker is running at the time.
    """
    partitions = [TopicPartition(name, n) for name in settings.source_topics for n in range(topics.get(name, 0))]
    if settings.kafka_starting_offset != "latest" or not partitions:
        return {}
    admin = AIOKafkaAdminClient(**connection.options("admin"), request_timeout_ms=15_000)
    try:
        await admin.start()
        committed = await admin.list_consumer_group_offsets(settings.group_id, partitions=partitions)
    finally:
        await admin.close()
    read_before = {partition.topic for partition, found in committed.items() if found.offset >= 0}
    return await reader.ends([partition for partition in partitions if partition.topic not in read_before])
