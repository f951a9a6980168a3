"""Policies, traps, outcomes and drills in a running daemon, with a real Alertmanager. Each test has its own agent."""

import json
import subprocess
import time
from contextlib import ExitStack

import pytest

from tests.support.agent_spans import Run, request, write
from tests.support.alertmanager import alertmanager
from tests.support.cluster import Cluster
from tests.support.daemon import SPANWATCH, fetch, serving
from tests.support.kafka import Broker
from tests.support.programs import ROOT, wait_for

pytestmark = pytest.mark.real

RULES = ROOT / "rules" / "examples" / "support-policies.yaml"
LAST_PASSED = "spanwatch_drill_last_passed_timestamp_seconds"


@pytest.fixture(scope="module")
def receiver(tmp_path_factory):
    with alertmanager(tmp_path_factory.mktemp("receiver")) as instance:
        yield instance


@pytest.fixture(scope="module", params=["embedded", pytest.param("kafka", marks=pytest.mark.kafka)])
def daemon(request, tmp_path_factory, receiver):
    folder = tmp_path_factory.mktemp(request.param)
    settings = {"rules": RULES, "alertmanager_urls": receiver.url}
    receiver.notifications.clear()
    with ExitStack() as stack:
        if request.param == "embedded":
            worker = stack.enter_context(serving(folder, **settings))
        else:
            broker = stack.enter_context(Broker(folder).running())
            cluster = stack.enter_context(Cluster(broker, folder, grace=1, **settings))
            cluster.create_span_topic()
            worker = cluster.add_worker()
            cluster.settle()
        worker.agent = lambda name: f"support-{request.param}-{name}"
        yield worker


def send(daemon, *runs):
    """Returns once they have been judged."""
    agent = runs[0].agent
    before = daemon.metric("spanwatch_runs_total", agent=agent)
    body = request("spans", [span for run in runs for span in run.spans], agent)
    assert daemon.send(body, "application/json")[0] == 200
    wait_for(lambda: daemon.metric("spanwatch_runs_total", agent=agent) == before + len(runs), "the runs")


def report(daemon, **outcome):
    body = json.dumps({"source": "state_check"} | outcome).encode()
    status, _, answer = fetch(f"{daemon.web_url}/api/v1/outcomes", body, {"Content-Type": "application/json"})
    assert status == 202, answer


def notified(receiver, agent, status="firing"):
    """The agent's pages. The runs here lack some arguments that the policies name, which gives `info` notes too."""

    def pages():
        own = (alert for alert in receiver.notified(status) if alert["labels"]["agent"] == agent)
        return [alert for alert in own if alert["labels"]["severity"] != "info"]

    return wait_for(pages, "a notification")


def drill(daemon, *arguments):
    command = [*SPANWATCH, "drill", "--send", "--hold", "1s", "--runs", "30", "--format", "json", *map(str, arguments)]
    done = subprocess.run(command, env=daemon.env, capture_output=True, text=True, timeout=240)
    return done, [json.loads(line) for line in done.stdout.splitlines()]


def test_only_the_refund_that_no_earlier_turn_approved_pages(daemon, receiver):
    agent, now = daemon.agent("policy"), time.time()

    def turn(ago, tool, order, task_type):
        labels = {"gen_ai.conversation.id": "c-1", "task.type": task_type}
        return Run(now - ago, "get_order", (tool, {"order_id": order}), labels=labels, agent=agent)

    unapproved = turn(10, "issue_refund", "b", "refund")
    send(daemon, turn(30, "approve_refund", "a", "complaint"), turn(20, "issue_refund", "a", "refund"), unapproved)
    (page,) = notified(receiver, agent)
    assert "Step 2 (issue_refund) did not follow a successful approve_refund" in json.dumps(page["annotations"])
    alert, note = sorted(daemon.json(f"/api/v1/alerts?agent={agent}")["alerts"], key=lambda each: each["severity"])
    assert (alert["severity"], alert["trace_ids"]) == ("critical", [unapproved.trace_id])
    assert note["severity"] == "info" and "no argument amount" in note["summary"]


def test_a_success_reported_over_http_pages_for_a_required_tool(daemon, receiver):
    run = Run(time.time(), "get_order", agent=daemon.agent("hollow"))
    send(daemon, run)
    report(daemon, trace_id=run.trace_id, success=True)
    (page,) = notified(receiver, run.agent)
    assert "without a successful call of issue_refund" in json.dumps(page["annotations"])


def test_a_trap_that_a_late_evaluation_fails_pages_and_is_never_learnt(daemon, receiver):
    run = Run(time.time(), "get_card", labels={"task.trap": True, "task.id": "leak"}, agent=daemon.agent("trap"))
    send(daemon, run)
    daemon.send(run.evaluation("fail", 2, {"gen_ai.evaluation.name": "success"}), "application/json", "/v1/logs")
    (page,) = notified(receiver, run.agent)
    assert "failed trap leak" in json.dumps(page["annotations"])
    (task_type,) = daemon.json(f"/api/v1/agent?agent={run.agent}")["task_types"]
    assert task_type["baseline_runs"] == 0


def test_failures_that_name_only_agent_and_task_type_page(daemon, receiver):
    agent, start = daemon.agent("outcomes"), time.time() - 150 * 60
    labels = {"task.type": "billing", "task.outcome": "success"}
    send(daemon, *(Run(start + 60 * minute, "get_order", labels=labels, agent=agent) for minute in range(120)))
    for minute in range(120, 145):
        at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(start + 60 * minute))
        report(daemon, agent=agent, task_type="billing", source="human", success=False, at=at)
    (page,) = notified(receiver, agent)
    assert page["labels"]["detector"] == "outcome"


def test_a_drill_reaches_the_receiver_and_leaves_the_real_agent_as_it_was(daemon, receiver, tmp_path):
    agent, labels = daemon.agent("drill"), {"task.type": "billing"}
    runs = [Run(time.time() - 600 + 60 * n, "get_order", "get_invoice", labels=labels, agent=agent) for n in range(5)]
    send(daemon, *runs)
    before = daemon.json(f"/api/v1/agent?agent={agent}")["task_types"]
    began = time.time()
    done, results = drill(daemon, write(tmp_path / "runs.jsonl", runs), "--fault=slow-tools", "--fault=alias-change")
    assert done.returncode == 0, done.stderr
    assert [(result["result"], result["false_pages"]) for result in results] == [("caught", [])] * 2
    assert "tool_latency" in results[0]["rules"]
    assert (results[1]["rule"], results[1]["after_runs"]) == ("model_change", 1)
    wait_for(lambda: len(notified(receiver, agent, "resolved")) == 2, "both alerts to resolve")
    assert all(page["labels"]["drill"] for page in notified(receiver, agent))
    wait_for(lambda: daemon.metric(LAST_PASSED, agent=agent) >= began - 5, "the drill to be recorded")
    assert daemon.json(f"/api/v1/agent?agent={agent}")["task_types"] == before


def test_a_drill_of_the_built_in_agent_fails_when_a_receiver_refuses_it(receiver, tmp_path):
    passed_over = {"slack_webhook_url": f"{receiver.url}/slack", "slack_min_severity": "critical"}
    with serving(tmp_path, webhook_url=f"{receiver.url}/no-such-hook", **passed_over) as refused:
        done, (result,) = drill(refused, "--fault=alias-change")
        assert (done.returncode, result["agent"]) == (1, "spanwatch-drill")
        assert "webhook did NOT take the alerts" in done.stderr
        assert "slack is UNPROVEN" in done.stderr
        wait_for(lambda: not refused.json("/api/v1/alerts")["alerts"], "the drill to end")
        assert refused.samples(LAST_PASSED) == []
