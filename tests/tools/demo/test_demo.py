import io
import re
import subprocess
from contextlib import contextmanager
from itertools import islice
from types import SimpleNamespace

import pytest
from rich.console import Console
from typer.testing import CliRunner

from spanwatch.cli.main import build_app
from spanwatch.errors import UserError
from spanwatch.tools.demo import player, show
from spanwatch.tools.demo.agents import FLEET, Fault
from spanwatch.tools.demo.simulation import Simulation
from tests.e2e.fleet import firing, wait_for_runs
from tests.support.daemon import SPANWATCH, serving
from tests.support.programs import free_port


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("demo")) as daemon:
        yield daemon


def test_the_demo_shows_five_alerts_ignores_the_users_settings_and_leaves_nothing(tmp_path):
    env = {"TMPDIR": str(tmp_path), "SPANWATCH_RULES": "no-such-file", "COLUMNS": "200"}
    done = subprocess.run([*SPANWATCH, "demo"], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    shown = re.findall(r"FIRING (.*)", done.stdout)
    assert all(fault in line for fault, line in zip(Fault, shown, strict=True)), done.stdout
    assert list(tmp_path.iterdir()) == []


def test_a_fault_that_raises_no_alert_fails_the_demo(daemon, monkeypatch):
    @contextmanager
    def deaf_daemon():
        yield SimpleNamespace(otlp_url=daemon.otlp_url, api=SimpleNamespace(url="", alerts=lambda agent: []))

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(show, "demo_daemon", deaf_daemon)
    monkeypatch.setattr(show, "ALERT_SECONDS", 0)
    monkeypatch.setattr(player.Player, "_play", lambda self, rounds: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    result = CliRunner().invoke(build_app(["demo"]), ["demo"])
    assert (result.exit_code, result.output.count("MISSED")) == (1, 5)


def test_sent_to_an_endpoint_only_the_faulty_agents_alert_and_every_kind_of_series_has_data(daemon):
    output = io.StringIO()
    show.send(Console(file=output), daemon.otlp_url, continuous=False)
    wait_for_runs(daemon, int(re.search(r"Sent ([\d,]+)", output.getvalue())[1].replace(",", "")))
    assert sorted(alert["agent"] for alert in firing(daemon)) == sorted(agent.name for agent in FLEET if agent.fault)
    for name in ("retries_total", "tokens_total", "admissions_total", "outcomes_total", "change_timestamp_seconds"):
        assert daemon.metric(f"spanwatch_{name}") > 0, name


def test_live_play_alternates_health_and_each_fault(monkeypatch):
    live = player.Player("http://127.0.0.1:1", Simulation())
    monkeypatch.setattr(live, "_send", lambda times: None)
    phases = [victim and victim.fault for victim in islice(live.play_live(sleep=lambda seconds: None), 4)]
    assert phases == [None, Fault.TOOL_CALLS, None, Fault.RETRY_STORM]


def test_an_endpoint_that_takes_nothing_is_an_error():
    with pytest.raises(UserError, match="did not take the spans"):
        player.Player(f"http://127.0.0.1:{free_port()}", Simulation(), timeout=0.2).play_healthy()
