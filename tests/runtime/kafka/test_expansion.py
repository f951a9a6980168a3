"""Compressed batches as a broker hands them over, read through aiokafka's own fetcher."""

import gc
import random
import tracemalloc

import cramjam
import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.record.default_records import DefaultRecordBatchBuilder

from spanwatch.runtime.kafka import expansion, faust_adapter
from spanwatch.runtime.kafka.expansion import Unexpanded, expand_by_record
from spanwatch.runtime.kafka.faust_adapter import take_fetched

CODECS = {"none": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}
FIRST, SECOND = TopicPartition("spans", 0), TopicPartition("spans", 1)


def batch(values, codec, first_offset=0):
    builder = DefaultRecordBatchBuilder(2, CODECS[codec], 0, -1, -1, -1, 1 << 30)
    for number, value in enumerate(values):
        builder.append(number, 1000 + 300 * number, b"key", value, [("name", b"text")])
    return first_offset.to_bytes(8) + bytes(builder.build()[8:])


def records(data, start=0, partition=FIRST, check_crcs=True):
    expand_by_record()
    return fetcher.PartitionRecords(partition, fetcher.MemoryRecords(data), None, start, None, None, check_crcs, 0)


@pytest.mark.parametrize("codec", CODECS)
def test_each_record_comes_out_as_it_went_in(codec):
    values = [b"", None, b"a" * 300_000, random.Random(1).randbytes(300_000), *(b"%d" % n for n in range(200))]
    data = batch(values, codec) + batch([b"x" * 100], codec, len(values)) + batch([b"cut off"], codec)[:30]
    found = list(records(data, start=1))
    assert [(each.offset, each.value) for each in found] == list(enumerate([*values, b"x" * 100]))[1:]
    assert (found[1].timestamp, found[1].key, found[1].headers) == (1600, b"key", (("name", b"text"),))


@pytest.mark.parametrize("options", [{"content_checksum": True}, {"content_checksum": False}])
def test_an_lz4_frame_is_read_with_or_without_a_checksum(options):
    data = b"abc" * 3_000_000
    compressor = cramjam.lz4.Compressor(block_linked=False, **options)
    compressor.compress(data)
    assert b"".join(expansion._lz4_blocks(bytes(compressor.finish()))) == data


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])
def test_a_large_batch_is_never_held_whole(codec):
    data = batch([bytes(1 << 20)] * 100, codec)
    tracemalloc.start()
    try:
        assert sum(len(each.value) for each in records(data)) == 100 << 20
        assert tracemalloc.get_traced_memory()[1] < 75 << 20
    finally:
        tracemalloc.stop()


def test_a_half_read_batch_is_freed_without_the_garbage_collector():
    data = batch([bytes(1 << 20)] * 10, "zstd")
    gc.disable()
    tracemalloc.start()
    try:
        next(records(data))
        assert tracemalloc.get_traced_memory()[0] < 1 << 20
    finally:
        tracemalloc.stop()
        gc.enable()


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_a_record_past_the_limit_costs_only_itself(codec, monkeypatch):
    monkeypatch.setattr(expansion, "MAX_RECORD_BYTES", 1 << 20)
    found = list(records(batch([b"before", bytes(3 << 20), b"after"], codec, 70), start=70))
    assert [(each.offset, each.value) for each in found] == [(70, b"before"), (71, b""), (72, b"after")]
    assert found[1].value.reason == "it is larger than 1 MiB after decompression"


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_a_batch_that_cannot_be_decompressed_is_passed(codec):
    whole = batch([b"a" * 1000, b"b" * 1000], codec)
    damaged = whole[:-20] + b"\xff" * 20
    *_, lost, after = records(damaged + batch([b"after"], codec, 2), check_crcs=False)
    assert (lost.offset, type(lost.value), after.value) == (1, Unexpanded, b"after")


async def test_a_round_ends_at_its_allowance_and_the_next_begins_with_another_partition(monkeypatch):
    monkeypatch.setattr(faust_adapter, "ROUND_BYTES", 250_000)
    consumer = AIOKafkaConsumer()
    consumer._subscription.assign_from_user([FIRST, SECOND])
    consumer._fetcher = fetcher.Fetcher(consumer._client, consumer._subscription)
    consumer._fetcher._fetch_task.cancel()
    monkeypatch.setattr(consumer, "_coordinator", type("Idle", (), {"check_errors": staticmethod(lambda: None)}))
    assignment = consumer._subscription.subscription.assignment
    for partition in (FIRST, SECOND):
        consumer.seek(partition, 0)
        fetched = records(batch([bytes(100_000)] * 10, "zstd"), partition=partition)
        result = fetcher.FetchResult(partition, assignment=assignment, partition_records=fetched, backoff=0)
        consumer._fetcher._records[partition] = result
    for partition in (FIRST, SECOND):
        await take_fetched(consumer, [FIRST, SECOND], taken := {})
        assert {key: [each.offset for each in found] for key, found in taken.items()} == {partition: [0, 1, 2]}
        assert assignment.state_value(partition).position == 3
    assert not consumer._fetcher._records
    consumer._closed = True
