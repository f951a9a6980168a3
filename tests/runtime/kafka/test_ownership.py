"""A worker's parts wired together, with stand-ins for the brokers."""

import json
from itertools import chain, repeat
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import msgspec
import pytest
from aiokafka import TopicPartition
from prometheus_client import CollectorRegistry

from spanwatch.errors import UserError
from spanwatch.rules.loader import load_rules
from spanwatch.runtime.kafka.connection import Connection
from spanwatch.runtime.kafka.context import Context, Lease
from spanwatch.runtime.kafka.faust_adapter import FetchedBatch
from spanwatch.runtime.kafka.framing import frame
from spanwatch.runtime.kafka.health import STUCK_AFTER, Health
from spanwatch.runtime.kafka.messages import Query, Tick, Watermarks
from spanwatch.runtime.kafka.metrics import KafkaMetrics
from spanwatch.runtime.kafka.settings import KafkaSettings
from spanwatch.runtime.kafka.snapshots import Snapshot, SnapshotStore
from spanwatch.runtime.kafka.topics import Topics
from spanwatch.runtime.kafka.watermarks import ClusterWatermarks, WallClock
from spanwatch.runtime.kafka.worker import Worker
from spanwatch.settings import CoreSettings
from spanwatch.state import formats
from tests.edges.notify.alerts import alert, firing
from tests.support.wire import START

RUNS = TopicPartition("test-runs", 0)


@pytest.fixture
def registry():
    return CollectorRegistry()


@pytest.fixture
def health():
    health = Health()
    health.connected = lambda now: True
    return health


@pytest.fixture
async def worker(registry, health):
    settings = KafkaSettings(kafka_topic_prefix="test")
    context = Context(
        worker="me",
        rules=load_rules(),
        core=CoreSettings(),
        settings=settings,
        topics=Topics.named("test"),
        partitions=1,
        span_reader=Mock(),
        dispatcher=Mock(),
        metrics=KafkaMetrics(registry),
        health=health,
        connection=Connection(settings),
        writer=AsyncMock(),
        offset_reader=Mock(),
        snapshot_reader=AsyncMock(ends=AsyncMock(side_effect=lambda asked: dict.fromkeys(asked, 0))),
        lease=Lease(10, clock=lambda: 0.0),
        watermarks=ClusterWatermarks("me", 1),
        wall=WallClock(lambda: START + 600),
    )
    worker = Worker(context, {}, fail=Mock())
    yield worker
    worker.ownership.drop_all()


@pytest.fixture
async def judging(worker):
    worker.ownership.assigned([RUNS], generation=1)
    partition = worker.ownership.partitions[RUNS]
    await partition.recover()
    return partition


async def read(partition, message):
    [sent], at = frame(*partition.address, message), partition.position
    await partition.handle(FetchedBatch(partition.address, at, at + 1, [SimpleNamespace(**sent._asdict(), offset=at)]))


async def test_the_delay_shows_a_judge_that_lags_behind_its_assemblers(worker, judging):
    worker.context.watermarks.update(Watermarks("other", START + 600, {}, {0: START + 599}))
    await read(judging, Tick(START))
    assert worker.ticker.delay() == 600
    await read(judging, Tick(START + 599))
    assert worker.ticker.delay() == 1


@pytest.mark.parametrize(("unread", "connected", "stuck"), [(1, True, True), (0, True, False), (1, False, False)])
async def test_liveness_fails_only_if_records_stay_unread_while_kafka_answers(
    worker, judging, health, unread, connected, stuck
):
    health.connected = lambda now: connected
    for _ in range(STUCK_AFTER):
        worker.ticker._observe({RUNS: judging.position + unread})
    assert (health.stuck() or "").startswith("partition 0 of test-runs") == stuck


async def test_an_input_that_breaks_the_judge_is_counted_and_read_past(judging, registry):
    await read(judging, Tick(START))
    judging.stage.judge.tick = Mock(side_effect=RuntimeError("broken"))
    await read(judging, Tick(START + 1))
    assert (judging.position, registry.get_sample_value("spanwatch_skipped_inputs_total")) == (2, 1)


async def test_an_alert_waits_for_its_snapshot_and_that_wait_counts_as_delay(judging, monkeypatch):
    now, pending = [1000.0], []
    monkeypatch.setattr("time.time", lambda: now[0])
    event = firing(alert())
    judging.stage.judge.tick = Mock(side_effect=chain([[event]], repeat([])))

    async def save(_store, _snapshot, on_written):
        pending.append(judging.stage.outbox.pending)
        now[0] += 3
        on_written()

    monkeypatch.setattr(SnapshotStore, "save", save)
    await read(judging, Tick(START))
    await judging.hand_over()
    assert pending[0] == 0
    judging.stage.outbox.route()
    assert [(entry.event, entry.queued_at) for entry in judging.stage.outbox.current("hook")] == [(event, 1000)]


async def test_a_new_internal_format_leaves_the_version_on_the_public_topics_alone(worker, judging, monkeypatch):
    monkeypatch.setattr(formats.KAFKA, "upgrades", [*formats.KAFKA.upgrades, lambda message: message])
    context = worker.context
    context.writer.write.side_effect = lambda records: list(range(len(records)))
    judging.stage.judge.tick = Mock(side_effect=chain([[firing(alert())]], repeat([])))
    foreign = SimpleNamespace(topic=RUNS.topic, partition=0, offset=0, value=b"not ours", headers=())
    await judging.handle(FetchedBatch(RUNS, 0, 1, [foreign]))
    await read(judging, Tick(START))
    await judging.hand_over()

    written = {each.topic: each for call in context.writer.write.mock_calls for each in call.args[0] if each.value}
    assert int(dict(written[context.topics.runs_state].headers)["spanwatch-format"]) > 1
    for topic in (context.topics.alerts, context.topics.dead_letters):
        assert json.loads(written[topic].value)["version"] == 1


async def test_a_view_that_cannot_be_made_leaves_the_query_unanswered_and_the_worker_running(worker, judging):
    judging.stage.judge.agents = Mock(side_effect=RuntimeError("broken"))
    await worker.queries.reply(Query("first", "agents", [0]))
    await worker.queries.reply(Query("second", "alerts", [0]))
    assert [record.key for call in worker.context.writer.write.mock_calls for record in call.args[0]] == [b"second"]


async def test_a_judges_snapshot_from_a_newer_release_is_refused_with_its_place(judging, monkeypatch):
    stored = msgspec.msgpack.decode(judging.stage.snapshot()) | {"judge": msgspec.msgpack.encode({"format": 999})}
    newer = Snapshot(offset=0, partitions=1, state=msgspec.msgpack.encode(stored))
    monkeypatch.setattr(SnapshotStore, "load", AsyncMock(return_value=newer))
    with pytest.raises(UserError, match=r"partition 0 of test-runs .* from a newer spanwatch"):
        await judging.recover()


@pytest.mark.parametrize("rebalancing", [False, True])
async def test_a_forwarded_alert_is_paged_and_confirmed_only_once_a_snapshot_holds_it(
    worker, judging, monkeypatch, rebalancing
):
    writer, saved = worker.context.writer, []

    async def save(_store, snapshot, on_written):
        assert (judging.stage.outbox.grouping.groups, [call for call in writer.write.mock_calls if call.args[0]]) == (
            [],
            [],
        )
        saved.append(snapshot)
        # The next owner may have loaded an earlier snapshot by now, so the sender must ask again.
        worker.ownership.is_member = not rebalancing
        on_written()

    monkeypatch.setattr(SnapshotStore, "save", save)
    await worker.queries.reply(Query("asked", "group", [0], events=[firing(alert())]))
    assert [record.key for call in writer.write.mock_calls for record in call.args[0]] == [b"asked"] * (not rebalancing)

    monkeypatch.setattr(SnapshotStore, "load", AsyncMock(return_value=saved[0]))
    await judging.recover()
    assert [group.incident.id for group in judging.stage.outbox.grouping.groups] == ["fleet-a"]
