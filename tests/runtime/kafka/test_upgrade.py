"""What the workers of release 0.1.0 left in Kafka when they were killed. `recording.py` tells what they had seen."""

import json
import time
from collections import Counter

import msgspec
import pytest
from aiokafka import TopicPartition

from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.judging.views import AgentView
from spanwatch.pipeline.otlp.decode import decode
from spanwatch.rules.loader import load_rules
from spanwatch.runtime.kafka import control
from spanwatch.runtime.kafka.framing import unframe
from spanwatch.runtime.kafka.messages import Arrival, RunBatch, SpanBatch, Tick, partition_of_agent, partition_of_trace
from spanwatch.runtime.kafka.snapshots import SnapshotStore
from spanwatch.runtime.kafka.stages import AssemblyStage, JudgingStage
from spanwatch.runtime.kafka.topics import Topics
from spanwatch.settings import CoreSettings
from tests.runtime.kafka.recording import (
    EARLY_RUNS,
    LATE_RUNS,
    OPEN_CALLS,
    OPEN_TRACES,
    PARTITIONS,
    PREFIX,
    Recording,
    open_run,
    released_cluster,
    webhook,
)
from tests.support.cluster import FORBID_WIPING, SOURCE_PARTITIONS
from tests.support.programs import ROOT
from tests.support.wire import as_protobuf

RELEASED = Recording.read(ROOT / "tests/fixtures/kafka/0.1.0.json.gz")
TOPICS = Topics.named(PREFIX)
SETTINGS = CoreSettings(grace=2, reorder_window=1)
FIRING = {alert["agent"]: alert["id"] for alert in (json.loads(each.value) for each in RELEASED.topics[TOPICS.alerts])}
ALL_RUNS = {"support": EARLY_RUNS + LATE_RUNS + len(OPEN_TRACES), "paged": 1, "unpaged": 1, "reset": 1}
ALL_CALLS = 2 * (EARLY_RUNS + LATE_RUNS) + OPEN_CALLS * len(OPEN_TRACES)
"""The tool calls of the agent `support`."""

# The worker lives a minute after the recording, whatever today's date is.
SET_THE_CLOCK_BACK = """
import math, time
now = time.time
time.time = lambda: now() - {seconds}
from spanwatch.runtime.kafka import watermarks
watermarks.BROKER_SKEW = math.inf
"""


def records(topic, partition):
    return [record for record in RELEASED.topics[topic] if record.partition == partition]


def messages(found, decoder):
    unfinished = {}
    whole = [message for record in found if (message := unframe(record, decoder, unfinished))]
    assert not unfinished
    return whole


class RecordedReader:
    async def ends(self, partitions):
        return {partition: len(records(*partition)) for partition in partitions}

    async def read(self, partition, start, end):
        return records(*partition)[start:end]


@pytest.fixture
def rules(tmp_path):
    (tmp_path / "rules.yaml").write_text(FORBID_WIPING)
    return load_rules(tmp_path / "rules.yaml")


async def restored(kind, rules, topic):
    """Each partition's stage as its last snapshot has it, with the messages that follow that snapshot."""
    stages = []
    for number in range(PARTITIONS):
        snapshot = await SnapshotStore(TopicPartition(f"{topic}-state", number), RecordedReader(), None).load()
        stage = kind(rules, SETTINGS)
        stage.restore(snapshot.state)
        stages.append((stage, messages(records(topic, number)[snapshot.offset :], kind.decoder)))
    return stages


def feed(stage, *inputs):
    for message in inputs:
        list(stage.apply(message))
    assert not stage.failures


def totals(stages, field):
    views = [view for stage, _ in stages for view in stage.judge.agents()]
    return {view.agent.name: sum(getattr(each.totals, field) for each in view.task_types) for view in views}


@pytest.mark.parametrize(
    ("topic", "decoder", "tags"),
    [
        (TOPICS.steps, AssemblyStage.decoder, {"steps", "tick"}),
        (TOPICS.runs, JudgingStage.decoder, {"closed", "command", "tick"}),
        (TOPICS.control, control._decoder, {"marks", "question", "answer"}),
    ],
)
def test_each_message_opens(topic, decoder, tags):
    assert {type(each).__struct_config__.tag for each in messages(RELEASED.topics[topic], decoder)} == tags


def test_a_released_workers_reply_in_fragments_is_understood():
    found = [record for record in RELEASED.topics[TOPICS.control] if "spanwatch-fragment" in dict(record.headers)]
    replies = [msgspec.msgpack.decode(each.value, type=list[AgentView]) for each in messages(found, control._decoder)]
    assert {view.agent.name for views in replies for view in views} == ALL_RUNS.keys()


async def test_the_snapshots_hold_the_open_traces_the_runs_the_firing_alerts_and_the_undelivered_page(rules):
    assembling = await restored(AssemblyStage, rules, TOPICS.steps)
    judging = await restored(JudgingStage, rules, TOPICS.runs)
    assert sum(stage.assembler.open_traces for stage, _ in assembling) == len(OPEN_TRACES)
    assert totals(judging, "runs") == ALL_RUNS | {"support": EARLY_RUNS}
    for alerts in (
        [alert for stage, _ in judging for alert in stage.judge.alerts() if alert.resolved_at is None],
        [alert for stage, _ in judging for alert in stage.outbox.firing()],
    ):
        assert {alert.agent.name: alert.id for alert in alerts} == FIRING
    waiting = [entry.event for stage, _ in judging if (entry := stage.outbox.head("webhook", 0))]
    assert [(event.status, event.alert.id) for event in waiting] == [("firing", FIRING["unpaged"])]


async def test_the_stages_carry_on_from_their_snapshots_and_drop_all_that_is_sent_again(rules):
    assembling = await restored(AssemblyStage, rules, TOPICS.steps)
    judging = await restored(JudgingStage, rules, TOPICS.runs)
    now = int(RELEASED.ended_at) + 5
    for number, (stage, tail) in enumerate(judging):
        again = [each for each in messages(records(TOPICS.runs, number), stage.decoder) if isinstance(each, RunBatch)]
        feed(stage, *tail, *again)
    for number, (stage, tail) in enumerate(assembling):
        feed(stage, *tail, *messages(records(TOPICS.steps, number), stage.decoder))
    for trace in OPEN_TRACES:
        [root] = SpanReader(rules).read(decode(as_protobuf(open_run(trace, RELEASED.began_at)[1])))
        feed(assembling[partition_of_trace(root.trace_id, PARTITIONS)][0], SpanBatch([Arrival(now, [root])]))
    for stage, _ in assembling:
        feed(stage, Tick(now + 10))
        for at, run in stage.closed:
            feed(judging[partition_of_agent(run.agent, PARTITIONS)][0], RunBatch([(at, run)]))
    for stage, _ in judging:
        feed(stage, Tick(now + 20))

    assert totals(judging, "runs") == ALL_RUNS
    assert totals(judging, "tool_calls")["support"] == ALL_CALLS
    assert [event for stage, _ in judging for event in stage.unsent] == []


def fill(broker):
    """The group's offsets are left out, so that the workers read each source record a second time."""
    for topic, found in RELEASED.topics.items():
        partitions = PARTITIONS if topic in TOPICS.partitioned else 1 if topic in TOPICS.configs else SOURCE_PARTITIONS
        any_date = {"retention.ms": -1, "message.timestamp.after.max.ms": 2**63 - 1}
        broker.create_topic(topic, partitions, **TOPICS.configs.get(topic, {}) | any_date)
        fields = ("partition", "key", "value", "headers")
        sends = [{name: getattr(each, name) for name in fields} | {"timestamp_ms": each.timestamp} for each in found]
        broker.produce(topic, sends)


@pytest.mark.kafka
def test_a_group_that_starts_on_the_records_of_the_release_carries_on(broker, tmp_path):
    fill(broker)
    resumed_at = RELEASED.ended_at + 60
    prelude = SET_THE_CLOCK_BACK.format(seconds=time.time() - resumed_at)
    with webhook() as receiver, released_cluster(broker, tmp_path, receiver) as cluster:
        workers = [cluster.add_worker(prelude) for _ in range(2)]
        cluster.settle()
        for trace in OPEN_TRACES:
            assert workers[0].send(as_protobuf(open_run(trace, RELEASED.began_at)[1]))[0] == 200
        cluster.wait_for_runs(sum(ALL_RUNS.values()))
        cluster.wait(lambda: receiver.bodies, "the undelivered page")

        assert cluster.runs_by_agent() == ALL_RUNS
        assert cluster.metric("spanwatch_tool_calls_total", agent="support") == ALL_CALLS
        assert cluster.metric("spanwatch_kafka_repeats_total", kind="steps") > 0
        assert {alert["agent"]: alert["id"] for alert in workers[1].json("/api/v1/alerts")["alerts"]} == FIRING
        assert [cluster.terminate(worker) for worker in workers] == [0, 0]
        assert [(body["status"], body["id"]) for body in receiver.bodies] == [("firing", FIRING["unpaged"])]
        assert Counter(alert["id"] for alert in cluster.documents("alerts")) == Counter(FIRING.values())
