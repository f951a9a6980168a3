"""What spanwatch posts, in a real Alertmanager under the shipped configuration and under kube-prometheus-stack's."""

import json
import subprocess
import time
from contextlib import contextmanager

import msgspec
import pytest
from msgspec.structs import replace

from spanwatch.pipeline.alerts.model import AlertEvent
from spanwatch_detectors.facts import AgentKey
from tests.edges.notify.alerts import alert, dependent, firing, updated
from tests.edges.notify.stand_ins import ROUTING_KEY
from tests.support.alertmanager import alertmanager
from tests.support.helm import load_yaml
from tests.support.programs import ROOT, program, wait_for

pytestmark = pytest.mark.real

SHIPPED = ROOT / "deploy/alertmanager/alertmanager.yaml"
STACK_INHIBITION = [
    {"source_matchers": [f'severity="{source}"'], "target_matchers": [targets], "equal": ["namespace", "alertname"]}
    for source, targets in (("critical", 'severity=~"warning|info"'), ("warning", 'severity="info"'))
]


@pytest.fixture(autouse=True)
def wall_clock(clock):
    clock.now = time.time()


@contextmanager
def shipped(folder, **waits):
    """The shipped file, with short waits and with every receiver pointed at the recording webhook."""

    def configure(hook):
        (folder / "key").write_text(ROUTING_KEY)
        (folder / "url").write_text(hook)
        configuration = json.loads(json.dumps(load_yaml(SHIPPED)))
        configuration["route"] |= {"group_wait": "1s", **waits}
        for receiver in configuration["receivers"]:
            for pagerduty in receiver.get("pagerduty_configs", ()):
                pagerduty |= {"url": hook, "routing_key_file": str(folder / "key"), "client": receiver["name"]}
            for slack in receiver.get("slack_configs", ()):
                slack["api_url_file"] = str(folder / "url")
        return configuration

    with alertmanager(folder, configure=configure) as real:
        yield real


def inhibited(real):
    return {each["annotations"]["alert_id"] for each in real.alerts() if each["status"]["inhibitedBy"]}


@pytest.mark.parametrize(
    ("labels", "receiver"),
    [
        ("severity=warning", "on-call"),
        ("severity=critical team=payments", "payments"),
        ("severity=warning team=search dependency=db", "search"),
        ("severity=warning team=unknown dependency=db", "on-call"),
        ("severity=info team=payments", "notes"),
    ],
)
def test_amtool_routes_each_team(labels, receiver):
    command = [program("amtool"), "config", "routes", "test", f"--config.file={SHIPPED}", *labels.split()]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip() == receiver


async def test_the_shipped_configuration_pages_once_for_each_cause_and_team(tmp_path, delivery, clock):
    at = {"at": clock.now + 60}
    host = [dependent(f"agent-{n}", labels={"team": "payments" if n < 4 else ""}, **at) for n in range(12)]
    tenants = [alert("shop", labels={"split": f"tenant={n}"}, id=f"t{n}", **at) for n in range(40)]
    note = alert("chatty", "info", headline="<!channel> & more", **at)
    with shipped(tmp_path) as real:
        await delivery(alertmanager_urls=real.url).deliver(*map(firing, [*host, *tenants, note]))
        wait_for(lambda: len(real.notifications) >= 4, "the pages")
        assert len(json.loads(real.get("/api/v2/alerts/groups"))) == 4
    pages = sorted((body["client"], body["payload"]["summary"]) for body in real.notifications if "payload" in body)
    assert [(client, summary.split()[0]) for client, summary in pages] == [
        ("on-call", "payments.internal"),
        ("on-call", "shop"),
        ("payments", "payments.internal"),
    ]
    [message] = [body["attachments"][0] for body in real.notifications if "attachments" in body]
    assert "&lt;!channel&gt; &amp; more" in message["text"]
    assert "<!channel>" not in json.dumps(message)


async def test_a_page_describes_an_alert_that_still_fires(tmp_path, delivery, clock):
    first, second = (dependent(name, at=clock.now, summary=f"{name} is down.") for name in "ab")
    with shipped(tmp_path, group_interval="1s") as real:
        sender = delivery(alertmanager_urls=real.url, alertmanager_min_duration=0)
        await sender.deliver(firing(first), firing(second))
        wait_for(lambda: real.notifications, "the page")
        await sender.deliver(
            AlertEvent("resolved", clock.now, replace(first, resolved_at=clock.now, resolution="accepted"))
        )
        wait_for(lambda: "(1 firing)" in real.notifications[-1]["payload"]["summary"], "its update")
    assert real.notifications[-1]["payload"]["summary"].startswith("payments.internal (1 firing): b ")


async def test_the_shipped_configuration_inhibits_only_the_same_cause_in_the_same_agent(tmp_path, delivery):
    same = {"agent": AgentKey("billing"), "labels": {"agent": "billing", "alertname": "tool_errors"}}
    alerts = [dependent("billing", severity="critical"), dependent("echo", **same), dependent("support")]
    alerts += [dependent("elsewhere", "db.internal", **same), alert("unrelated", **same)]
    with shipped(tmp_path) as real:
        await delivery(alertmanager_urls=real.url).deliver(*map(firing, alerts))
        assert wait_for(lambda: inhibited(real), "the inhibition") == {"echo"}


async def test_under_kube_prometheus_stack_no_agent_mutes_another(tmp_path, delivery):
    with alertmanager(tmp_path, configure=lambda _: {"inhibit_rules": STACK_INHIBITION}) as real:
        alerts = alert("billing", "critical"), alert("support"), alert("search", "info")
        await delivery(alertmanager_urls=real.url).deliver(*map(firing, alerts))
        wait_for(lambda: len(real.notified("firing")) == 3, "three pages", 20)
        assert inhibited(real) == set()


async def test_an_alert_that_fired_before_the_upgrade_keeps_its_labels(tmp_path, delivery, clock):
    old = alert("billing", "critical")
    stored = {"format": 1, "next_number": 1, "latest": [0], "told": {old.id: ["alertmanager"]}}
    stored["entries"] = [{"number": 0, "queued_at": clock.now, "event": firing(old)}]
    with alertmanager(tmp_path) as real:
        sender = delivery(alertmanager_urls=real.url)
        sender.outbox.restore(msgspec.msgpack.encode(stored))
        await sender.deliver()
        await sender.deliver(updated(old), firing(old))
        assert [each["labels"] for each in real.alerts()] == [old.labels]
