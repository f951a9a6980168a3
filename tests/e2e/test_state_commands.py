import os
import time

import pytest
from typer.testing import CliRunner

from spanwatch.cli.main import build_app
from spanwatch.errors import UserError
from spanwatch.state.export import decode_backup, encode_backup
from spanwatch.tools.demo.agents import FLEET, Fault
from spanwatch.tools.demo.simulation import Simulation
from spanwatch_detectors.facts import AgentKey
from tests.e2e.fleet import firing, raise_alert, request
from tests.runtime.embedded.harness import AGENT, Harness, as_request
from tests.support.daemon import serving
from tests.support.programs import free_port, wait_for

MONTH = 30 * 86400


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("commands")) as daemon:
        yield daemon


def spanwatch(*words, env, stdin=None):
    cleared = {name: None for name in os.environ if name.startswith("SPANWATCH_")}
    app = build_app(["baseline", "state"])
    return CliRunner().invoke(app, list(map(str, words)), stdin, cleared | env, catch_exceptions=False)


def without_daemon(folder):
    return {"SPANWATCH_DATA_DIR": str(folder), "SPANWATCH_WEB_ADDRESS": f"127.0.0.1:{free_port()}"}


def healthy_file(folder, agent=AGENT, ended=None):
    simulation, ended = Simulation([agent], seed=7), ended or time.time() - MONTH
    spans = [span for age in reversed(range(200)) for span in simulation.round(ended - age * 60)]
    (folder / "healthy.pb").write_bytes(as_request(spans))
    return folder / "healthy.pb"


def faulty_runs_are_caught(daemon, agent):
    simulation = Simulation([agent])
    simulation.inject(agent, Fault.TOOL_CALLS)
    daemon.send(request(simulation, 40, apart=60))
    found = wait_for(lambda: [alert for alert in firing(daemon) if alert["agent"] == agent.name], "an alert", 30)
    return "tool_calls" in found[0]["detectors"]


@pytest.mark.parametrize(
    ("verb", "agent", "resolution"), [("accept", FLEET[0], "accepted"), ("reset", FLEET[1], "reset")]
)
def test_a_baseline_command_resolves_the_alert_of_a_running_daemon(daemon, verb, agent, resolution):
    alert = raise_alert(daemon, agent)
    assert daemon.web_url in spanwatch("baseline", verb, agent.name, env=daemon.env).output
    assert wait_for(lambda: daemon.json(f"/api/v1/alerts/{alert['id']}")["resolution"], "a resolution") == resolution


def test_an_unknown_agent_is_an_error(daemon):
    with pytest.raises(UserError, match="nobody"):
        spanwatch("baseline", "accept", "nobody", "--url", daemon.web_url, env={})


def test_baselines_seeded_from_old_files_catch_a_fault_from_the_first_run(daemon, tmp_path):
    result = spanwatch("baseline", "seed", healthy_file(tmp_path, FLEET[2]), env=daemon.env)
    assert "from 200 runs" in result.output
    assert faulty_runs_are_caught(daemon, FLEET[2])


def test_an_export_carries_baselines_from_a_directory_to_a_daemon(daemon, tmp_path):
    offline = without_daemon(tmp_path / "data")
    spanwatch("baseline", "seed", healthy_file(tmp_path, FLEET[3]), env=offline)
    assert "Exported 1 agent from" in spanwatch("state", "export", tmp_path / "backup", env=offline).output
    spanwatch("state", "import", tmp_path / "backup", env=daemon.env)
    assert faulty_runs_are_caught(daemon, FLEET[3])


def test_an_export_can_be_piped_from_a_daemon_to_a_named_directory(daemon, tmp_path):
    raise_alert(daemon, FLEET[4])
    exported = spanwatch("state", "export", "-", env=daemon.env).stdout_bytes
    elsewhere = daemon.env | {"SPANWATCH_DATA_DIR": str(tmp_path)}
    assert str(tmp_path) in spanwatch("state", "import", "-", env=elsewhere, stdin=exported).output
    again = spanwatch("state", "export", "-", env=elsewhere).stdout_bytes
    assert AgentKey(FLEET[4].name, "demo") in decode_backup(again, "export")


def test_an_import_with_unreadable_baselines_names_the_agent_and_changes_nothing(tmp_path):
    (tmp_path / "backup").write_bytes(encode_backup({AgentKey("support"): b"junk"}, 0))
    with pytest.raises(UserError, match="support"):
        spanwatch("state", "import", tmp_path / "backup", env=without_daemon(tmp_path / "data"))
    assert not (tmp_path / "data").exists()


def test_exporting_where_there_is_no_state_is_an_error(tmp_path):
    with pytest.raises(UserError, match="holds no state"):
        spanwatch("state", "export", tmp_path / "backup", env=without_daemon(tmp_path))
    assert list(tmp_path.iterdir()) == []


async def test_a_baseline_accepted_while_the_daemon_is_down_resolves_the_alert_at_its_start(tmp_path):
    harness = Harness(tmp_path)
    await harness.judged(harness.spans(60, apart=60))
    harness.simulation.inject(AGENT, Fault.MODEL_CHANGE)
    await harness.judged(harness.spans())
    await harness.runtime.checkpoint()
    harness.store.close()
    with pytest.raises(UserError, match="did you mean 'refund'"):
        spanwatch("baseline", "accept", AGENT.name, "--task-type", "refnud", env=without_daemon(tmp_path))
    spanwatch("baseline", "accept", AGENT.name, env=without_daemon(tmp_path))
    harness.start()
    await harness.wait(10)
    harness.store.close()
    assert [event.status for event in harness.runtime.outbox.route()] == ["firing", "resolved"]
