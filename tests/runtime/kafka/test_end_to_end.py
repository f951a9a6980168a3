import json
import subprocess
import time
from collections import Counter
from itertools import product

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import SpanExportResult

from spanwatch.edges.web.client import ApiClient
from spanwatch.tools.demo.agents import FLEET
from spanwatch.tools.demo.simulation import Simulation
from tests.support.alertmanager import alertmanager
from tests.support.collector import collecting
from tests.support.daemon import SPANWATCH, serving
from tests.support.programs import wait_for

pytestmark = pytest.mark.kafka

HEALTHY, FAULTY = 300, 100
ROUNDS = HEALTHY + FAULTY
TOTALS = ("runs", "tool_calls", "retries", "llm_calls")


def history(agents):
    """A run a minute from each agent until just now, with its fault in the last rounds: their ends and spans."""
    simulation, first = Simulation(agents), int(time.time()) - 60 * ROUNDS
    for number in range(ROUNDS):
        if number == HEALTHY:
            for agent in agents:
                if agent.fault:
                    simulation.inject(agent, agent.fault)
        yield first + 60 * number, simulation.round(first + 60 * number)


def spanwatch(*arguments, env=None):
    result = subprocess.run([*SPANWATCH, *map(str, arguments)], capture_output=True, text=True, env=env, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_spans_from_an_sdk_reach_alertmanager_through_a_collector_kafka_and_two_workers(broker, cluster, tmp_path):
    agents = FLEET[:2]
    cluster.create_span_topic()
    exporter = {"brokers": [broker.address], "traces": {"topic": cluster.spans}}
    pipelines = {"traces": {"receivers": ["otlp"], "exporters": ["kafka"]}}
    with (
        alertmanager(tmp_path) as receiver,
        collecting(tmp_path, {"exporters": {"kafka": exporter}, "service": {"pipelines": pipelines}}) as (url, _),
    ):
        workers = [cluster.add_worker(alertmanager_urls=receiver.url) for _ in range(2)]
        cluster.settle()
        sdk = OTLPSpanExporter(f"{url}/v1/traces", timeout=60)
        spans = [span for _, of_round in history(agents) for span in of_round]
        for start in range(0, len(spans), 500):
            assert sdk.export(spans[start : start + 500]) is SpanExportResult.SUCCESS

        def paged():
            return {alert["labels"]["agent"] for alert in receiver.notified("firing")}

        cluster.wait(lambda: paged() == {agent.name for agent in agents}, "a page for each agent")
        cluster.wait_for_runs(ROUNDS * len(agents))

    assert cluster.metric("spanwatch_runs_total") == ROUNDS * len(agents)
    for agent in agents:
        assert sum(bool(worker.samples("spanwatch_runs_total", agent=agent.name)) for worker in workers) == 1
    # An alert is listed once it is judged, and published only after its snapshot.
    listed = {alert["id"] for alert in workers[0].json("/api/v1/alerts")["alerts"]}
    cluster.wait(lambda: listed <= {alert["id"] for alert in cluster.documents("alerts")}, "the alerts topic")
    published = {alert["id"] for alert in cluster.documents("alerts")}
    for worker in workers:
        assert {alert["id"] for alert in worker.json("/api/v1/alerts")["alerts"]} == published
        assert all(agent.name in worker.get("/") for agent in agents)

    # Only one of the workers owns the agent, and a person may act through either.
    clients = [ApiClient(worker.web_url) for worker in workers]
    (first, *_), (second, *_) = (clients[0].alerts(agent=agent.name) for agent in agents)
    for client, name in zip(clients, ("kim", "lee"), strict=True):
        client.act(first["id"], "ack", by=name)
    mute = clients[0].add_mute({"agent": first["agent"], "for": "1h"})
    assert [client.alert(first["id"])["muted"] for client in clients] == [True, True]
    clients[1].remove_mute(mute["id"])
    clients[1].act(second["id"], "accept")
    cluster.wait(lambda: clients[0].alert(second["id"])["resolution"] == "accepted", "the accepted alert to end")
    cluster.wait(lambda: len(clients[0].alert(first["id"])["actions"]) == 2, "both acknowledgements")
    assert [clients[0].alert(first["id"])[name] for name in ("status", "muted")] == ["firing", False]


def incidents(alerts):
    """From the last word on each alert."""
    fields = ("agent", "rule", "detectors", "severity", "task_types", "trace_ids", "since", "fired_at", "summary")
    return {alert["id"]: {field: alert[field] for field in fields} for alert in alerts}


def what_was_seen(*daemons):
    totals = Counter()
    for daemon, name in product(daemons, TOTALS):
        for sample in daemon.samples(f"spanwatch_{name}_total"):
            totals[sample.labels["agent"], sample.labels["task_type"], name] += sample.value
    return totals, incidents(daemons[0].json("/api/v1/alerts?status=all")["alerts"])


def what_replay_sees(file, env):
    totals = Counter()
    for run in map(json.loads, spanwatch("runs", file, "--format", "json", env=env).splitlines()):
        for name in TOTALS:
            totals[run["agent"], run["task_type"], name] += 1 if name == "runs" else run[name]
    printed = spanwatch("replay", file, "--format", "json", env=env)
    return totals, incidents(map(json.loads, printed.splitlines())), printed


def test_replay_embedded_and_a_kafka_backlog_give_the_same_runs_and_incidents(broker, cluster, tmp_path):
    rounds = list(history(FLEET))
    bodies = [encode_spans(spans).SerializeToString() for _, spans in rounds]
    # Each run is cut over all partitions. One of them is padded, so that reading it falls hours behind the others.
    records = [
        {"value": encode_spans(spans[number::3]).SerializeToString(), "partition": number, "timestamp_ms": ended * 1000}
        for ended, spans in rounds
        for number in range(3)
    ]
    for record in records[::3]:
        record["headers"] = [("padding", bytes(40_000))]
    cluster.create_span_topic()
    broker.produce(cluster.spans, records)
    produced_at = time.time()
    cluster.add_worker()
    cluster.add_worker()

    settings = {name: cluster.settings[name] for name in ("grace", "reorder_window", "rules")}
    with serving(tmp_path / "embedded", **settings) as daemon:
        for body in bodies:
            assert daemon.send(body)[0] == 200
        wait_for(lambda: daemon.metric("spanwatch_runs_total") == ROUNDS * len(FLEET), "the embedded runtime")
        embedded = what_was_seen(daemon)
    (tmp_path / "spans.pb").write_bytes(b"".join(bodies))
    replayed = what_replay_sees(tmp_path / "spans.pb", daemon.env)
    cluster.settle()
    cluster.wait_until_judged(produced_at)

    assert {incident["agent"] for incident in replayed[1].values()} == {agent.name for agent in FLEET if agent.fault}
    assert what_was_seen(*cluster.workers) == embedded
    # The API follows the latest runs, while replay and the topic show each alert as it was last sent.
    assert embedded[0] == replayed[0] and embedded[1].keys() == replayed[1].keys()
    cluster.wait(lambda: incidents(cluster.documents("alerts")) == replayed[1], "the alerts that replay gave")

    cluster.kill(cluster.workers[0])
    cluster.settle()
    options = "--rules", cluster.settings["rules"], "--format", "json", "--url", cluster.workers[0].web_url
    assert spanwatch("backtest", *options) == replayed[2]


def test_an_export_carries_baselines_from_embedded_to_kafka(cluster, tmp_path):
    agent = FLEET[0]
    bodies = [encode_spans(spans).SerializeToString() for _, spans in history([agent])]
    worker = cluster.add_worker()
    with serving(tmp_path / "embedded") as daemon:
        assert daemon.send(b"".join(bodies[:HEALTHY]))[0] == 200
        wait_for(lambda: daemon.metric("spanwatch_runs_total") == HEALTHY, "the embedded runtime")
        spanwatch("state", "export", tmp_path / "baselines", "--url", daemon.web_url)

    worker.wait_until_ready()
    spanwatch("state", "import", tmp_path / "baselines", "--url", worker.web_url)
    # On their own, the faulty runs would be learnt as normal.
    assert worker.send(b"".join(bodies[HEALTHY:]))[0] == 200
    cluster.wait(lambda: any(agent.fault in alert["detectors"] for alert in cluster.documents("alerts")), "the alert")
    assert "1 agent" in spanwatch("state", "export", tmp_path / "again", "--url", worker.web_url)
