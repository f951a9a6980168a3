import time

import pytest

from tests.support.alertmanager import alertmanager
from tests.support.kafka_load import Load, freeze_worker, kill_worker, spans_of, tally, wiping_run
from tests.support.programs import free_port
from tests.support.wire import agent_run, as_protobuf, request

pytestmark = pytest.mark.kafka


@pytest.mark.timeout(600)
def test_three_workers_lose_and_double_nothing_through_a_kill_a_join_a_freeze_and_a_broker_restart(
    broker, cluster, tmp_path
):
    def after_more_runs():
        cluster.settle()
        cluster.wait_for_runs(load.sent.total() + 20)

    cluster.create_span_topic()
    with alertmanager(tmp_path) as receiver:
        cluster.settings["alertmanager_urls"] = receiver.url
        first, second, _ = (cluster.add_worker() for _ in range(3))
        cluster.settle()
        with Load(cluster, runs_per_second=40) as load:
            after_more_runs()
            kill_worker(cluster, first)
            cluster.add_worker()
            after_more_runs()
            freeze_worker(cluster, second)
            after_more_runs()
            broker.kill()
            broker.start()
            after_more_runs()
        outcome = tally(cluster, load, receiver)

    assert outcome == dict.fromkeys(outcome, 0)


def test_open_runs_and_an_undelivered_page_outlive_their_worker(broker, cluster, tmp_path):
    port = free_port()
    cluster.settings["alertmanager_urls"] = f"http://127.0.0.1:{port}"
    cluster.create_span_topic()
    worker = cluster.add_worker()
    *children, root = spans_of(agent_run(1, time.time() - 10, calls=4))
    broker.produce(
        cluster.spans, [as_protobuf(request(*children)), as_protobuf(wiping_run(2, time.time() - 10, "rogue"))]
    )
    [fired] = cluster.wait(lambda: cluster.documents("alerts") if "connected" in worker.log else None, "the alert")
    cluster.kill(worker)

    with alertmanager(tmp_path, port) as receiver:
        successor = cluster.add_worker()
        broker.produce(cluster.spans, [as_protobuf(request(root))])
        [page] = cluster.wait(lambda: receiver.notified("firing"), "the page")
    cluster.wait_for_runs(1, agent="support")

    assert page["labels"]["agent"] == "rogue"
    assert [alert["id"] for alert in successor.json("/api/v1/alerts")["alerts"]] == [fired["id"]]
    assert cluster.metric("spanwatch_tool_calls_total", agent="support") == 4
