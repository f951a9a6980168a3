import time
from pathlib import Path

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from spanwatch.errors import UserError
from spanwatch.tools.demo.agents import FLEET, Fault
from spanwatch.tools.demo.simulation import Simulation
from tests.support.daemon import serving
from tests.support.programs import wait_for

TEST = "incident.test.yaml"


@pytest.fixture(scope="module")
def export():
    """An agent whose tool turns flaky after 150 runs."""
    fleet, start, spans = Simulation(FLEET[:1]), time.time() - 4 * 3600, []
    for number in range(200):
        if number == 150:
            fleet.inject(FLEET[0], Fault.RETRY_STORM)
        spans += fleet.round(start + 60 * number)
    return encode_spans(spans).SerializeToString()


@pytest.fixture
def spans(export, tmp_path):
    (tmp_path / "spans.pb").write_bytes(export)
    return "spans.pb"


@pytest.fixture
def one_rule(write):
    """Where the default pack would only add time."""
    return write("mine.yaml", "defaults: false\nrules: [{name: flaky, detector: retry_storm}]")


def test_an_incident_becomes_a_test_that_fails_once_its_rule_is_off(rules, write, spans):
    assert rules("capture", "retry_storm", spans, "--output", TEST).exit_code == 0
    assert rules("test", TEST).exit_code == 0
    blunt = write("blunt.yaml", "rules: [{name: retry_storm, enabled: false}]")
    result = rules("test", TEST, "--rules", blunt)
    assert result.exit_code == 1
    assert "expected, but not seen" in result.stdout


def test_a_false_alarm_becomes_a_test_that_fails_until_the_rule_is_tuned(rules, write, spans, one_rule):
    rules("capture", "flaky", spans, "--rules", one_rule, "--false-alarm", "--output", f"tests/{TEST}")
    assert rules("test", "tests").exit_code == 1
    write("mine.yaml", "defaults: false\nrules: [{name: flaky, detector: retry_storm, for: 2h}]")
    assert rules("test", "tests").exit_code == 0


def test_a_recording_holds_no_text_and_is_never_overwritten(rules, spans, one_rule):
    capture = "capture", "flaky", spans, "--rules", one_rule, "--output", TEST
    rules(*capture)
    recording = Path("incident.runs.jsonl").read_text()
    assert '"retry":true' in recording
    assert "excerpt" not in recording
    with pytest.raises(UserError, match="exists"):
        rules(*capture)


def test_an_unknown_alert_lists_those_there_are(rules, spans, one_rule):
    with pytest.raises(UserError, match="did you mean 'flaky'"):
        rules("capture", "flakey", spans, "--rules", one_rule)


@pytest.mark.real
def test_an_alert_is_captured_from_a_running_daemon(rules, export, tmp_path):
    with serving(tmp_path / "daemon") as daemon:
        assert daemon.send(export)[0] == 200
        [alert] = wait_for(lambda: daemon.json("/api/v1/alerts")["alerts"], "the alert")
        assert rules("capture", alert["id"], "--url", daemon.web_url, "--output", TEST).exit_code == 0
    assert f"rule: {alert['rule']}" in Path(TEST).read_text()
    assert rules("test", TEST).exit_code == 0
