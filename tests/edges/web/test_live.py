"""The web port of a real daemon, fed by the real OTLP exporter."""

import json

import pytest

from spanwatch.edges.web.client import ApiClient, key_of
from spanwatch_detectors.facts import AgentKey
from tests.edges.web.browser import chromium
from tests.edges.web.screenshot import retry_storm
from tests.support.daemon import fetch
from tests.support.programs import wait_for

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def storm(tmp_path_factory):
    with retry_storm(tmp_path_factory.mktemp("daemon")) as daemon_and_alert:
        yield daemon_and_alert


def test_a_real_alert_is_shown_with_a_plot_and_a_failed_step_until_it_is_accepted(storm):
    daemon, alert = storm
    client = ApiClient(daemon.web_url)
    with chromium() as browser:
        page = browser.new_page()
        page.goto(daemon.web_url)
        page.get_by_role("link", name=alert["headline"]).first.click()
        signal_that_fired = alert["headline"].partition(" rose from ")[0]
        assert page.locator(".plot.alerting").first.inner_text().startswith(signal_that_fired)
        assert "503 Service Unavailable" in page.locator(".steps .failed").first.inner_text()
        baseline, at_firing, now = page.locator(".figures dd").all_inner_texts()
        assert f" to {now} " in page.inner_text("h1")
        assert page.locator(".evidence td.number").all_inner_texts()[:3] == [baseline, at_firing, now]
        assert page.locator(".plot .values").first.inner_text().startswith(f"{baseline} → {now}")
        assert page.locator(".plot").first.locator(".onset").count() == 1
        assert page.locator("details[open] .healthy h3").inner_text().startswith("A healthy run")
        assert page.locator("details[open] .cited .failed.differs").count() > 0
        client.act(alert["id"], "ack", by="kim")
        for button in ("Mute", "False alarm", "Accept as normal"):
            with page.expect_navigation():
                page.get_by_role("button", name=button).click()
            assert page.locator(".lead .muted").count() == (button != "Accept as normal")
        assert "accepted after" in page.inner_text(".alert")
        assert "recovered" not in page.inner_text("main")
        assert "overrides:" in page.inner_text(".suggestion")
    actions = [(action["kind"], action["by"]) for action in client.alert(alert["id"])["actions"]]
    assert actions == [("acknowledge", "kim"), ("false_alarm", "a local caller"), ("accept", "a local caller")]


def test_an_exported_baseline_can_be_adopted_by_a_new_agent(storm):
    daemon, alert = storm
    client, twin = ApiClient(daemon.web_url), AgentKey("twin")
    client.import_agent(twin, client.export_agent(key_of(alert)))
    wait_for(lambda: twin in client.agents(), "the new agent")
    adopted, original = (daemon.json(f"/api/v1/agent?agent={name}")["models"] for name in ("twin", alert["agent"]))
    assert adopted == original != []


@pytest.mark.parametrize("named_by", ["trace_id", "agent"])
def test_an_outcome_is_counted_for_its_agent(storm, named_by):
    daemon, alert = storm
    run = daemon.json(f"/api/v1/agent?agent={alert['agent']}")["examples"][-1]
    names = {"trace_id": run["trace_id"]}
    if named_by == "agent":
        names = {"agent": alert["agent"], "task_type": run["task_type"]}

    def failures():
        return daemon.metric("spanwatch_outcomes_total", agent=alert["agent"], outcome="failure")

    before = failures()
    body = json.dumps(names | {"source": "state_check", "success": False}).encode()
    assert fetch(f"{daemon.web_url}/api/v1/outcomes", body, {"Content-Type": "application/json"})[0] == 202
    assert wait_for(lambda: failures() - before, "the outcome to be judged", seconds=30) == 1
