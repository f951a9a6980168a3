"""Fleet incidents, mutes and acknowledgements across workers, through a crash and a rebalance."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from spanwatch.runtime.kafka.messages import GROUPING_PARTITION, partition_of_agent
from spanwatch_detectors.facts import AgentKey
from tests.support.cluster import FORBID_WIPING, PARTITIONS, Cluster
from tests.support.daemon import SPANWATCH
from tests.support.kafka_load import wiping_run
from tests.support.on_call import OnCall, post
from tests.support.wire import as_protobuf

pytestmark = pytest.mark.kafka

AGENTS = [f"agent-{number}" for number in range(12)]


def test_one_cause_pages_twice_and_a_mute_holds_through_a_crash_and_a_rebalance(broker, tmp_path):
    assert {partition_of_agent(AgentKey(name), PARTITIONS) for name in AGENTS} == set(range(PARTITIONS))
    rules, traces = tmp_path / "rules.yaml", count(1)
    rules.write_text(FORBID_WIPING + "    labels: {dependency: disks.internal}\n")

    def offend(names):
        broker.produce(cluster.spans, [as_protobuf(wiping_run(next(traces), time.time() - 10, name)) for name in names])

    def groups(worker):
        place = {"topic": f"{cluster.prefix}-runs", "partition": str(GROUPING_PARTITION)}
        return worker.samples("spanwatch_kafka_consumer_lag_records", **place)

    with OnCall() as team, Cluster(broker, tmp_path, rules=rules, **team.settings) as cluster:
        cluster.create_span_topic()
        first, second = cluster.add_worker(), cluster.add_worker()
        cluster.settle()
        mute = post(first, "/api/v1/mutes", agent="quiet-*", by="kim", **{"for": "1h"})
        assert [each["by"] for each in second.json("/api/v1/mutes")["mutes"]] == ["kim"]

        offend([*AGENTS[:6], "quiet-before"])
        cluster.wait(lambda: team.keys("trigger") and team.agents() == set(AGENTS[:6]), "the first page")
        cluster.kill(next(filter(groups, cluster.workers)))
        offend([*AGENTS[6:], "quiet-after"])
        newcomer = cluster.add_worker()
        cluster.settle()
        cluster.wait(lambda: len(team.keys("trigger")) > 1 and team.agents() == set(AGENTS), "the second page")
        cluster.wait(lambda: len(newcomer.json("/api/v1/alerts")["alerts"]) == 14, "the muted alerts")
        alerts = {alert["agent"]: alert for alert in newcomer.json("/api/v1/alerts")["alerts"]}
        assert {name for name, alert in alerts.items() if alert["muted"]} == {"quiet-before", "quiet-after"}
        assert team.agents() == set(AGENTS)

        subprocess.run([*SPANWATCH, "mute", "remove", mute["id"], "--url", newcomer.web_url], check=True)
        cluster.wait(lambda: team.agents() == set(alerts), "the alerts that outlasted the mute")

        def members():
            return [len(each["members"]) for each in newcomer.json("/api/v1/incidents")["incidents"]]

        cluster.wait(lambda: members() == [14], "one incident of all")
        post(newcomer, f"/api/v1/alerts/{alerts['agent-7']['id']}/ack", by="kim")
        cluster.wait(lambda: team.keys("acknowledge") == team.keys("trigger"), "the acknowledgement")

        *others, last = alerts
        # Each is answered only after the next tick.
        with ThreadPoolExecutor(len(others)) as people:
            list(people.map(lambda name: post(newcomer, f"/api/v1/alerts/{alerts[name]['id']}/accept"), others))
        cluster.wait(lambda: team.agents("resolved") == set(others), "all but one to end")
        assert team.keys("resolve") == set()
        post(newcomer, f"/api/v1/alerts/{alerts[last]['id']}/accept")
        cluster.wait(lambda: team.keys("resolve") == team.keys("trigger"), "the pages to end")
        assert (len(team.keys("trigger")), len(team.slack_pages())) == (2, 2)
        assert cluster.documents("dead-letters") == []


IGNORES_GROUPING = """
from spanwatch.runtime.kafka import queries
queries.REPLY_SECONDS = 1
async def no_answer(*_): return []
queries.FleetQueries._change = no_answer
"""


def test_an_alert_pages_although_the_grouping_partition_does_not_answer(broker, tmp_path):
    name = next(name for name in AGENTS if partition_of_agent(AgentKey(name), PARTITIONS) != GROUPING_PARTITION)
    rules = tmp_path / "rules.yaml"
    rules.write_text(FORBID_WIPING)
    with OnCall() as team, Cluster(broker, tmp_path, rules=rules, **team.settings) as cluster:
        cluster.create_span_topic()
        worker = cluster.add_worker(IGNORES_GROUPING)
        broker.produce(cluster.spans, [as_protobuf(wiping_run(1, time.time() - 10, name))])
        cluster.wait(lambda: team.keys("trigger"), "the page")
        assert "could not be handed over" in worker.log
        post(worker, f"/api/v1/alerts/{team.webhook[0]['id']}/accept")
        cluster.wait(lambda: team.keys("resolve") == team.keys("trigger"), "its end")
