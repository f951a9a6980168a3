import time
from datetime import datetime

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import NewPartitions, RecordsToDelete

from spanwatch.edges.notify.alertmanager import MIN_LIFETIME
from spanwatch.edges.web.client import ApiClient
from tests.support.alertmanager import alertmanager
from tests.support.cluster import FORBID_WIPING, PARTITIONS, SOURCE_PARTITIONS, Cluster
from tests.support.daemon import fetch
from tests.support.kafka_load import spans_of, wiping_run
from tests.support.prometheus import lint_metrics
from tests.support.wire import agent_run, as_json, as_protobuf, log_request, pairs, request

pytestmark = pytest.mark.kafka

HANGS_ON_SPANS = """
import asyncio
from spanwatch.runtime.kafka import health, sources
health.STUCK_AFTER = 3
sources.SourcePartition._process = lambda *_: asyncio.Event().wait()
"""
NOTICES_AN_OUTAGE_SOON = """
from spanwatch.runtime.kafka import health
health.DISCONNECTED_AFTER = 3
"""


def recent_run(trace, **options):
    return agent_run(trace, time.time() - 10, **options)


@pytest.fixture(scope="class")
def shared(broker, tmp_path_factory):
    """One worker, which starts before its source topics exist."""
    with Cluster(broker, tmp_path_factory.mktemp("worker"), kafka_starting_offset="latest") as cluster:
        cluster.add_worker()
        cluster.settle(sources=0)
        cluster.create_span_topic()
        broker.create_topic(cluster.logs)
        broker.produce(cluster.spans, [as_protobuf(recent_run(1, service="first"))])
        yield cluster


class TestOneWorker:
    def test_a_topic_that_appears_later_is_read_from_its_start(self, shared):
        shared.wait_for_runs(1, agent="first")

    def test_both_encodings_are_read_under_every_compression(self, broker, shared):
        for number, codec in enumerate([None, "gzip", "snappy", "lz4", "zstd"]):
            runs = [recent_run(100 + 2 * number + each, service="codecs") for each in range(2)]
            broker.produce(shared.spans, [as_protobuf(runs[0]), as_json(runs[1])], codec)
        shared.wait_for_runs(10, agent="codecs")

    def test_a_record_that_cannot_be_decoded_leaves_its_position_and_stops_nothing(self, broker, shared):
        broker.produce(f"{shared.prefix}-steps", [b"not ours"])
        values = [b"\xff secret \xff", as_protobuf(recent_run(200, service="after-garbage"))]
        broker.produce(shared.spans, [{"value": value, "partition": 2} for value in values])
        shared.wait_for_runs(1, agent="after-garbage")

        letters = {letter["topic"]: letter for letter in shared.documents("dead-letters")}
        [garbage] = [record for record in broker.records(shared.spans) if record.value == values[0]]
        assert letters.keys() == {shared.spans, f"{shared.prefix}-steps"}
        assert (letters[shared.spans]["partition"], letters[shared.spans]["offset"]) == (2, garbage.offset)
        assert letters[shared.spans]["reason"]
        assert "secret" not in str(letters)
        assert shared.metric("spanwatch_kafka_dead_letters_total") == 2

    def test_a_run_may_come_partly_from_kafka_and_partly_through_the_otlp_port(self, broker, shared):
        *children, root = spans_of(recent_run(300, calls=5))
        broker.produce(shared.spans, [as_protobuf(request(*children, service="mixed"))])
        assert shared.workers[0].send(as_protobuf(request(root, service="mixed")))[0] == 200
        shared.wait_for_runs(1, agent="mixed")
        assert shared.metric("spanwatch_tool_calls_total", agent="mixed") == 5

    def test_a_score_in_the_log_topic_finds_its_run_by_response_id_alone(self, broker, shared):
        broker.produce(shared.spans, [as_protobuf(recent_run(400, service="scored"))])
        shared.wait_for_runs(1, agent="scored")
        score = {
            "gen_ai.evaluation.name": "success",
            "gen_ai.evaluation.score.label": "fail",
            "gen_ai.response.id": "response-400",
        }
        record = {"eventName": "gen_ai.evaluation.result", "timeUnixNano": time.time_ns(), "attributes": pairs(score)}
        broker.produce(shared.logs, [as_protobuf(log_request(record, service="scored"))])
        assert shared.wait(lambda: shared.metric("spanwatch_outcomes_total", agent="scored"), "the outcome") == 1

    def test_a_record_of_several_megabytes_is_read(self, broker, shared):
        runs = [recent_run(500 + trace, service="large", answer="Done. " * 10_000) for trace in range(100)]
        broker.produce(shared.spans, [b"".join(map(as_protobuf, runs))])
        shared.wait_for_runs(100, agent="large")

    def test_the_metrics_are_well_formed_and_show_lag_for_each_partition(self, shared):
        worker = shared.workers[0]
        shared.wait(lambda: len(worker.samples("spanwatch_kafka_consumer_lag_records")) == 2 * PARTITIONS + 4, "lag")
        assert worker.metric("spanwatch_kafka_recovery_seconds_count") == 2 * PARTITIONS + 4
        assert not lint_metrics(worker.get("/metrics"))


def test_a_reloaded_rule_applies_and_a_command_to_any_worker_reaches_the_owner(broker, cluster):
    rules = cluster.settings["rules"]
    rules.write_text("version: 1\nrules: []\n")
    cluster.create_span_topic()
    workers = [cluster.add_worker() for _ in range(2)]
    cluster.settle()
    rules.write_text(FORBID_WIPING)
    cluster.wait(lambda: all("no-wiping" in worker.get("/api/v1/rules") for worker in workers), "the reload")
    broker.produce(cluster.spans, [as_protobuf(wiping_run(1, time.time() - 10, "rogue"))])
    cluster.wait(lambda: cluster.documents("alerts"), "the alert")

    [other] = [worker for worker in workers if not worker.samples("spanwatch_runs_total", agent="rogue")]
    assert other.json("/api/v1/agent?agent=rogue")["runs"] == 1
    ApiClient(other.web_url).reset("rogue")
    cluster.wait(lambda: len(cluster.documents("alerts")) == 2, "the resolution")
    assert [each["resolution"] for each in cluster.documents("alerts")] == [None, "reset"]


def test_sigterm_leaves_nothing_to_repeat_and_latest_skips_only_what_came_before_and_expiry_is_counted(broker, cluster):
    cluster.settings["kafka_starting_offset"] = "latest"
    cluster.create_span_topic()
    broker.produce(cluster.spans, [as_protobuf(recent_run(1, service="before"))])
    first = cluster.add_worker()
    cluster.settle()
    broker.produce(cluster.spans, [as_protobuf(recent_run(trace)) for trace in range(2, 22)])
    cluster.wait_for_runs(20)
    assert cluster.terminate(first) == 0

    expiring = TopicPartition(cluster.spans, 0)
    broker.produce(cluster.spans, [{"value": as_protobuf(recent_run(n)), "partition": 0} for n in (25, 26)])
    end = sum(record.partition == 0 for record in broker.records(cluster.spans))
    broker.admin(lambda admin: admin.delete_records({expiring: RecordsToDelete(end)}))
    broker.admin(lambda admin: admin.create_partitions({cluster.spans: NewPartitions(SOURCE_PARTITIONS + 1)}))
    meanwhile = [{"value": as_protobuf(recent_run(30 + n, service="meanwhile")), "partition": n} for n in (0, 3)]
    broker.produce(cluster.spans, meanwhile)
    cluster.add_worker()
    cluster.wait_for_runs(2, agent="meanwhile")
    assert cluster.runs_by_agent() == {"support": 20, "meanwhile": 2}
    assert cluster.metric("spanwatch_kafka_repeats_total") == 0
    assert cluster.metric("spanwatch_kafka_expired_records_total") == 2
    assert "Traceback" not in first.log


def test_liveness_fails_when_a_partition_is_stuck_though_kafka_answers(broker, cluster):
    cluster.create_span_topic()
    broker.produce(cluster.spans, [{"value": as_protobuf(recent_run(1)), "partition": 1}])
    worker = cluster.add_worker(HANGS_ON_SPANS)
    worker.wait_until_ready()

    def complaint():
        status, _, body = fetch(f"{worker.web_url}/healthz")
        return status == 503 and f"partition 1 of {cluster.spans} has made no progress" in body.decode()

    cluster.wait(complaint, "liveness to fail")
    assert fetch(f"{worker.web_url}/readyz")[0] == 200
    cluster.kill(worker)


def test_while_the_broker_is_away_alerts_keep_firing_and_workers_wait_and_can_be_stopped(broker, cluster, tmp_path):
    receiver = cluster.enter_context(alertmanager(tmp_path))
    cluster.create_span_topic()
    broker.produce(cluster.spans, [as_protobuf(wiping_run(2, time.time() - 10, "rogue"))])
    leaving = cluster.add_worker(NOTICES_AN_OUTAGE_SOON, alertmanager_urls=receiver.url, alertmanager_resend_interval=1)
    [firing] = cluster.wait(receiver.alerts, "the alert")
    broker.kill()
    try:
        lease_ends = time.time() + cluster.settings["kafka_session_timeout"]
        worker = cluster.add_worker(alertmanager_urls=receiver.url, alertmanager_resend_interval=1)
        cluster.wait(lambda: "Kafka is not reachable; retrying" in worker.log, "the log line")
        cluster.wait(lambda: fetch(f"{worker.web_url}/healthz")[0] == 200, "liveness")
        assert fetch(f"{worker.web_url}/readyz")[0] == 503
        assert worker.send(as_protobuf(recent_run(1)))[0] == 503

        def lasts_until():
            return datetime.fromisoformat(receiver.alerts()[0]["endsAt"]).timestamp() - MIN_LIFETIME

        cluster.wait(lambda: lasts_until() > lease_ends + 1, "a resend")
        assert cluster.terminate(leaving) == 0
        left_at = time.time()
        cluster.wait(lambda: lasts_until() > left_at, "a resend by the worker that never knew the alert")
        [kept] = receiver.alerts()
        assert all(kept[key] == firing[key] for key in ("fingerprint", "annotations", "startsAt", "generatorURL"))
    finally:
        broker.start()
    worker.wait_until_ready()
    assert worker.send(as_protobuf(recent_run(1)))[0] == 200
    cluster.wait_for_runs(1, agent="support")
