"""A worker's parts wired together, with stand-ins for the brokers."""

import json
import time
from itertools import chain, repeat
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import msgspec
import pytest
from aiokafka import TopicPartition
from prometheus_client import CollectorRegistry
from structlog.testing import capture_logs

from spanwatch.edges.notify.outbox import Routes
from spanwatch.errors import UserError
from spanwatch.interfaces import Overloaded
from spanwatch.pipeline.alerts.mutes import new_mute
from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.extract.reduced_span import PLAIN, TOOL
from spanwatch.pipeline.judging.inputs import Act
from spanwatch.rules.loader import load_rules
from spanwatch.runtime.kafka.connection import Connection
from spanwatch.runtime.kafka.context import Context, Lease
from spanwatch.runtime.kafka.expansion import Unexpanded
from spanwatch.runtime.kafka.faust_adapter import FetchedBatch
from spanwatch.runtime.kafka.framing import frame, unframe
from spanwatch.runtime.kafka.health import STUCK_AFTER, Health
from spanwatch.runtime.kafka.messages import PROTOCOL, Query, Tick, Watermarks
from spanwatch.runtime.kafka.metrics import KafkaMetrics
from spanwatch.runtime.kafka.older_workers import GONE_AFTER
from spanwatch.runtime.kafka.settings import KafkaSettings
from spanwatch.runtime.kafka.snapshots import Snapshot, SnapshotStore
from spanwatch.runtime.kafka.sources import SourcePartition
from spanwatch.runtime.kafka.stages import AssemblyStage
from spanwatch.runtime.kafka.topics import Topics
from spanwatch.runtime.kafka.watermarks import ClusterWatermarks, WallClock
from spanwatch.runtime.kafka.worker import Worker
from spanwatch.settings import CoreSettings
from spanwatch.state import formats
from tests.edges.notify.alerts import alert, dependent, firing
from tests.support.kafka_load import spans_of
from tests.support.wire import START, agent_run, as_json, as_protobuf, log_request, pairs, request, span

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


async def read_source(worker, *records):
    """The spans and dead letters that these values, each with its headers, give in the topic `otlp_spans`."""
    context, address = worker.context, TopicPartition("otlp_spans", 0)
    context.span_reader = lambda: SpanReader(context.rules)
    partition = SourcePartition(context, address, AsyncMock(return_value=0))
    await partition.recover()
    place = {"topic": address.topic, "partition": 0, "timestamp": 0}
    fetched = [SimpleNamespace(**place, offset=n, value=v, headers=h.items()) for n, (v, h) in enumerate(records)]
    await partition.handle(FetchedBatch(address, 0, len(fetched), fetched))
    [written] = context.writer.write.call_args.args
    batches = [unframe(each, AssemblyStage.decoder, {}) for each in written if each.topic == context.topics.steps]
    letters = [json.loads(each.value) for each in written if each.topic == context.topics.dead_letters]
    return [span for batch in batches for arrival in batch.arrivals for span in arrival.spans], letters


@pytest.mark.parametrize("encode", [as_protobuf, as_json])
async def test_invalid_spans_are_counted_logged_and_listed_and_the_others_are_read(worker, registry, encode):
    mixed = request(span(traceId="0" * 32), span(spanId="0" * 16), *spans_of(agent_run(1, START)))
    with capture_logs() as logs:
        spans, [letter] = await read_source(worker, (encode(mixed), {}))
    assert len(spans) == 4
    assert registry.get_sample_value("spanwatch_kafka_rejected_spans_total", {"topic": "otlp_spans"}) == 2
    assert letter["reason"].startswith("2 of its spans or log records were left out: ")
    assert [each["reason"] for each in logs] == [letter["reason"]]


async def test_a_record_that_could_not_be_expanded_is_a_dead_letter(worker):
    value = Unexpanded()
    value.reason = "it is too large"
    assert [letter["reason"] for letter in (await read_source(worker, (value, {})))[1]] == ["it is too large"]


@pytest.mark.parametrize("has_headers", [True, False])
async def test_all_signals_may_share_a_topic(worker, has_headers):
    worker.context.settings = KafkaSettings(kafka_log_topics="otlp_spans")
    score = {"gen_ai.evaluation.name": "success", "gen_ai.evaluation.score.label": "fail", "gen_ai.response.id": "r"}
    log = {"eventName": "gen_ai.evaluation.result", "timeUnixNano": START * 10**9, "attributes": pairs(score)}
    values = {b"traces": as_protobuf(agent_run(1, START)), b"logs": as_protobuf(log_request(log))}
    records = [(value, {"otelcol.signal": signal} if has_headers else {}) for signal, value in values.items()]
    spans, letters = await read_source(worker, *records, (b"\xff", {"otelcol.signal": b"metrics"}))
    assert ([each.is_span for each in spans], letters) == ([True] * 4 + [False], [])


def hear_an_older_worker(worker, partitions):
    worker.ticker.receive(Watermarks("me", START, {}, {}, PROTOCOL), START * 1000)
    worker.ticker.receive(Watermarks("older", START, {}, dict.fromkeys(partitions, 0)), START * 1000)


async def test_what_an_older_worker_would_lose_is_refused_until_it_has_gone(worker):
    action = Act(agent=alert().agent, alert_id="a", kind="acknowledge")
    hear_an_older_worker(worker, [0])
    assert (await worker.queries.mutes(), await worker.queries.fleet_incidents()) == ([], [])
    worker.ticker.receive(Watermarks("me", START + 1, {}, {0: 0}, PROTOCOL), START * 1000)
    for refused in (worker.send_command(action), worker.queries.put_mute(new_mute("*", 60, START))):
        with pytest.raises(Overloaded, match="finish the upgrade"):
            await refused
    worker.context.writer.write.assert_not_called()
    worker.ticker.receive(Watermarks("me", START + GONE_AFTER, {}, {0: 0}, PROTOCOL), START * 1000)
    await worker.send_command(action)


@pytest.mark.parametrize(("is_mixed", "role"), [(False, TOOL), (True, PLAIN)])
async def test_a_retrieval_is_no_tool_call_while_an_older_worker_may_judge_it(worker, is_mixed, role):
    if is_mixed:
        hear_an_older_worker(worker, [])
    [read], _ = await read_source(worker, (as_json(request(span(values={"gen_ai.operation.name": "retrieval"}))), {}))
    assert read.role == role


async def test_a_page_that_waits_for_grouping_is_queued_before_an_older_worker_can_take_its_partition(
    worker, judging, monkeypatch
):
    monkeypatch.setattr(SnapshotStore, "save", AsyncMock())
    outbox = judging.stage.outbox
    outbox.routes = Routes(lambda _: ["pager"], pagers=["pager"])
    outbox.group([firing(dependent("first")), firing(dependent("second"))], time.time())
    assert outbox.waiting("pager") == 1
    hear_an_older_worker(worker, [])
    await judging.hand_over()
    stored = msgspec.msgpack.decode(SnapshotStore.save.call_args.args[0].state)["outbox"]
    assert len(msgspec.msgpack.decode(stored)["queues"]["pager"]) == 2
