"""The changes of the API, through the client that the commands use."""

import msgspec
import pytest

from spanwatch.edges.web.client import ApiClient, NotListening
from spanwatch.errors import UserError
from spanwatch.pipeline.judging.inputs import Accept, DrillEnded, Reset
from spanwatch_detectors.facts import AgentKey, RunFacts
from tests.edges.web.fleet import SUPPORT, healthy_run, run, view
from tests.support.programs import free_port


@pytest.fixture
def client(port):
    return ApiClient(port.url)


def test_accept_completes_the_name_and_keeps_to_what_was_named(client, runtime):
    assert client.accept("support", task_type="refund", rule="retry_storm", version="2.1") == SUPPORT
    assert runtime.told == [
        Accept(agent=SUPPORT, task_type="refund", rule="retry_storm", version="2.1", by="a local caller")
    ]


def test_an_empty_environment_names_the_agent_that_has_none(client, runtime):
    runtime.views.append(view(AgentKey("support")))
    client.reset("support", "")
    assert runtime.told == [Reset(agent=AgentKey("support"))]


@pytest.mark.parametrize(
    ("named", "meant"),
    [({"agent": "suport"}, "support"), ({"task_type": "refnd"}, "refund"), ({"rule": "retry"}, "retry_storm")],
)
def test_an_unknown_name_changes_nothing_and_gets_the_nearest(client, runtime, named, meant):
    with pytest.raises(UserError, match=f"did you mean '{meant}'"):
        client.accept(**{"agent": "support"} | named)
    assert runtime.told == []


def test_a_drill_can_end_for_an_agent_with_no_real_runs(client, runtime):
    client.end_drill(AgentKey("new", "staging"), "d1", passed=True)
    assert runtime.told == [DrillEnded(agent=AgentKey("new", "staging"), drill="d1", passed=True)]


def test_the_runs_of_an_alert_arrive_with_every_fact(port):
    assert msgspec.convert(port.get("/api/v1/alerts/a1/runs").json["runs"], list[RunFacts]) == [run(), healthy_run()]


def test_a_state_that_cannot_be_read_is_refused_before_it_is_stored(client, runtime):
    with pytest.raises(UserError, match=r"the state for support \(production\) cannot be used: it is damaged"):
        client.import_agent(SUPPORT, b"not a state")
    assert runtime.told == []


def test_any_name_survives_the_url(client, runtime):
    key = AgentKey("../a b&c=d#é", "x/y", "+")
    runtime.views = [view(key)]
    assert client.agents() == [key]
    assert client.export_agent(key) == f"state of {key}".encode()


def test_address_and_token_come_from_the_daemons_own_settings(serve, monkeypatch):
    port = serve(web_read_token="look")
    monkeypatch.setenv("SPANWATCH_WEB_ADDRESS", f"0.0.0.0:{port.server.address.port}")
    monkeypatch.setenv("SPANWATCH_WEB_READ_TOKEN", "look")
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    assert [alert["id"] for alert in ApiClient().alerts(status="all")] == ["a1", "a0"]
    assert "spanwatch_web_requests_total" in ApiClient().metrics()


def test_no_daemon_is_a_clear_error():
    with pytest.raises(NotListening, match="Is `spanwatch serve` running"):
        ApiClient(f"127.0.0.1:{free_port()}").agents()


@pytest.mark.parametrize("url", ["ftp://127.0.0.1", "http://127.0.0.1:port", "http://"])
def test_an_unusable_address_is_a_clear_error(url):
    with pytest.raises(UserError, match="write it like"):
        ApiClient(url)
