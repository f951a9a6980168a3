"""Each fault against a real daemon. Tests that leave it running share one, under different agents."""

import json
import random
import re
import resource
import signal
import socket
import sqlite3
import subprocess
import threading
import time
from contextlib import closing
from http.client import HTTPException

import pytest

from spanwatch.runtime.embedded.store import Store
from spanwatch.tools.demo.agents import FLEET
from spanwatch.tools.demo.simulation import Simulation
from tests.docs.metrics_reference import PAGE
from tests.e2e.fleet import firing, raise_alert, request, wait_for_runs
from tests.runtime.embedded.harness import as_request
from tests.support.daemon import SPANWATCH, Daemon, fetch
from tests.support.programs import wait_for

BROKEN_PLUG_IN = """
import msgspec

class Nothing(msgspec.Struct):
    pass

class Broken:
    name = "broken"
    needs = ()
    state_type = Nothing

    def observe(self, state, event, options):
        raise ZeroDivisionError("a bug in a plug-in")

DETECTOR = Broken()
"""
RULES = "version: 1\nrules:\n  - {name: broken, detector: broken}\n"


def install_broken_detector(folder):
    (folder / "broken_detector.py").write_text(BROKEN_PLUG_IN)
    metadata = folder / "broken_detector-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: broken-detector\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[spanwatch.detectors]\nbroken = broken_detector:DETECTOR\n")


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """It has a detector that raises, and a webhook that takes connections and never answers."""
    folder = tmp_path_factory.mktemp("faults")
    install_broken_detector(folder)
    (folder / "rules.yaml").write_text(RULES)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        hook = f"http://127.0.0.1:{mute.getsockname()[1]}/"
        daemon = Daemon(folder, rules=folder / "rules.yaml", webhook_url=hook, webhook_secret="x" * 32)
        daemon.env["PYTHONPATH"] = str(folder)
        with daemon.running():
            yield daemon


def refusal(daemon):
    done = subprocess.run([*SPANWATCH, "serve"], env=daemon.env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 2, done.stderr
    assert "Traceback" not in done.stderr
    return done.stderr


def test_a_detector_that_raises_shows_in_the_metrics_and_disables_only_itself(daemon):
    assert raise_alert(daemon, FLEET[0])["detector"] == "model_change"
    failed = daemon.samples("spanwatch_rule_state", agent=FLEET[0].name, state="failed")
    assert [sample.labels["rule"] for sample in failed] == ["broken"]


def test_a_receiver_that_hangs_holds_up_neither_spans_nor_alerts(daemon):
    raise_alert(daemon, FLEET[1])
    raise_alert(daemon, FLEET[2])
    assert daemon.metric("spanwatch_notifications_pending", receiver="webhook") >= 2
    assert daemon.get("/healthz") == "ok\n"


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_a_full_disk_answers_503_and_recovers_by_itself(daemon):
    agent = FLEET[3]
    body = request(Simulation([agent]), 5)
    # With a limit of one byte a file, the kernel refuses every write: to the state file and to the log.
    unlimited = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (1, unlimited[1]))
    try:
        status, headers, _ = daemon.send(body)
        assert (status, headers["Retry-After"]) == (503, "1")
        assert fetch(f"{daemon.web_url}/readyz")[0] == 503
        assert fetch(f"{daemon.web_url}/healthz")[0] == 200
        assert [sample.value for sample in daemon.samples("spanwatch_state_writable")] == [0]
    finally:
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, unlimited)
    wait_for(lambda: daemon.send(body)[0] == 200, "spans to be taken again")
    wait_for_runs(daemon, 5, agent=agent.name)
    assert daemon.metric("spanwatch_runs_total", agent=agent.name) == 5


def test_sighup_puts_new_rules_in_force_and_keeps_the_counts(daemon):
    agent = FLEET[4]
    daemon.send(request(Simulation([agent]), 3))
    wait_for_runs(daemon, 3, agent=agent.name)
    daemon.log_path.with_name("rules.yaml").write_text(RULES + "  - {name: added, detector: tool_calls}\n")
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: daemon.samples("spanwatch_rule_state", agent=agent.name, rule="added"), "the new rule")
    assert daemon.metric("spanwatch_runs_total", agent=agent.name) == 3


def test_every_metric_that_the_daemon_exports_is_in_the_reference(daemon):
    exported = re.findall(r"^# TYPE (spanwatch_\w+)", daemon.get("/metrics"), re.MULTILINE)
    assert exported
    assert [name for name in exported if f"`{name}`" not in PAGE.read_text()] == []


def test_a_second_process_on_the_directory_is_refused(daemon, tmp_path):
    message = refusal(Daemon(tmp_path, data_dir=daemon.data_dir))
    assert f"another spanwatch (process {daemon.process.pid}) is using {daemon.data_dir}" in message


@pytest.mark.parametrize("setting", ["otlp_grpc_address", "web_address"])
def test_a_port_in_use_names_its_setting(daemon, tmp_path, setting):
    name = f"SPANWATCH_{setting.upper()}"
    message = refusal(Daemon(tmp_path, **{setting: daemon.env[name]}))
    assert f"cannot listen on {daemon.env[name]}" in message
    assert name in message


def test_a_damaged_state_file_stops_the_start_and_is_kept(tmp_path):
    (tmp_path / "state.db").write_bytes(b"damaged" * 1000)
    assert "state.db is damaged" in refusal(Daemon(tmp_path, data_dir=tmp_path))
    assert (tmp_path / "state.db").read_bytes() == b"damaged" * 1000


def test_a_state_file_of_a_newer_version_stops_the_start(tmp_path):
    Store(tmp_path, 2**30).close()
    with closing(sqlite3.connect(tmp_path / "state.db")) as db:
        db.execute("PRAGMA user_version = 99")
    assert "format 99, from a newer spanwatch" in refusal(Daemon(tmp_path, data_dir=tmp_path))


def test_kill_9_at_random_moments_loses_no_run_and_doubles_none(tmp_path):
    """As an exporter does, the sender repeats only what was not acknowledged."""
    chance, simulation = random.Random(1), Simulation(FLEET[:2])
    daemon, unacknowledged, runs, tool_calls = Daemon(tmp_path), [], 0, 0

    def send_until_it_dies():
        nonlocal runs, tool_calls
        while True:
            if not unacknowledged:
                spans = simulation.round(time.time())
                runs += len(simulation.agents)
                tool_calls += sum(span.name.startswith("execute_tool") for span in spans)
                cut = chance.randrange(1, len(spans))
                unacknowledged.extend([as_request(spans[:cut]), as_request(spans[cut:])])
            try:
                assert daemon.send(unacknowledged[0])[0] == 200
            except (OSError, HTTPException):
                return
            del unacknowledged[0]

    for moment in [chance.uniform(0.05, 1.5) for _ in range(4)]:
        with daemon.running():
            threading.Timer(moment, daemon.process.kill).start()
            send_until_it_dies()
            assert daemon.process.wait() == -signal.SIGKILL
    with daemon.running():
        assert [daemon.send(body)[0] for body in unacknowledged] == [200] * len(unacknowledged)
        wait_for(lambda: daemon.metric("spanwatch_open_traces") == 0, "all runs to close")
        wait_for(lambda: daemon.metric("spanwatch_pending_runs") == 0, "all runs to be judged")
        assert daemon.metric("spanwatch_runs_total") == runs
        assert daemon.metric("spanwatch_tool_calls_total") == tool_calls
        assert daemon.metric("spanwatch_incomplete_runs_total") == 0


def test_sigterm_exits_cleanly_and_the_next_start_has_the_alert_without_repeating_it(tmp_path):
    daemon = Daemon(tmp_path)
    with daemon.running():
        alert = raise_alert(daemon)
    assert daemon.process.returncode == 0
    with daemon.running():
        assert [found["id"] for found in firing(daemon)] == [alert["id"]]
    lines = [json.loads(line) for line in daemon.log.splitlines()]
    assert sum(line["event"] == "alert firing" for line in lines) == 1
    assert [line["replayed_records"] for line in lines if line["event"] == "state loaded"] == [0, 0]
