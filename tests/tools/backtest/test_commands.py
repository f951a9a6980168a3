"""The way from a noisy alert to a proven change, on a real daemon that was killed half way through the traffic."""

import json
import re
import time
from pathlib import Path

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from typer.testing import CliRunner

from spanwatch.cli import suggest
from spanwatch.cli.main import build_app
from spanwatch.errors import UserError
from spanwatch.tools.demo.agents import FLEET, Fault
from spanwatch.tools.demo.simulation import Simulation
from tests.support.daemon import Daemon, fetch
from tests.support.programs import wait_for

pytestmark = pytest.mark.real

ROUNDS, NOISY, HEALTHY = 330, FLEET[1], FLEET[5]
RULES = "version: 1\ndefaults: false\nrules:\n  - {name: storms, detector: retry_storm%s}\n"
ONE_AGENT = "--agent", NOISY.name
APP = build_app()


def spanwatch(*words):
    return CliRunner().invoke(APP, list(map(str, words)), catch_exceptions=False)


def lines(*words):
    return [json.loads(line) for line in spanwatch(*words, "--format", "json").stdout.splitlines()]


def requests():
    """One agent's tool is flaky for 40 minutes, and again for the last 90."""
    fleet, start = Simulation([NOISY, HEALTHY], seed=3), time.time() - 60 * ROUNDS
    for number in range(ROUNDS):
        if number in (100, 240):
            fleet.inject(NOISY, Fault.RETRY_STORM)
        elif number == 140:
            fleet.heal()
        yield encode_spans(fleet.round(start + 60 * number)).SerializeToString()


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder, bodies = tmp_path_factory.mktemp("backtest"), list(requests())
    (folder / "spans.pb").write_bytes(b"".join(bodies))
    (folder / "live.yaml").write_text(RULES % "")
    daemon = Daemon(folder, rules=folder / "live.yaml")
    daemon.folder = folder
    with daemon.running():
        assert daemon.send(b"".join(bodies[:200]))[0] == 200
        wait_for(lambda: daemon.metric("spanwatch_runs_total") == 400, "the first runs")
        assert daemon.send(b"".join(bodies[200:220]))[0] == 200
        daemon.kill()
    with daemon.running():
        assert daemon.send(b"".join(bodies[220:]))[0] == 200
        wait_for(lambda: daemon.metric("spanwatch_runs_total") == 2 * ROUNDS, "all runs")
        daemon.real, daemon.noise = (alert["id"] for alert in daemon.json("/api/v1/alerts?status=all")["alerts"])
        yield daemon


@pytest.fixture(autouse=True)
def environment(daemon, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("SPANWATCH_WEB_ADDRESS", "SPANWATCH_GRACE", "SPANWATCH_REORDER_WINDOW"):
        monkeypatch.setenv(name, daemon.env[name])


def rules(extra="", more=""):
    Path("new.yaml").write_text(RULES % extra + more)
    return "new.yaml"


@pytest.mark.parametrize("text", [RULES % ", for: 10m", "version: 1"], ids=["changed", "default"])
def test_a_backtest_prints_what_replay_prints(daemon, text):
    Path("new.yaml").write_text(text)
    replayed = lines("replay", daemon.folder / "spans.pb", "--rules", "new.yaml")
    assert sum(line["status"] == "firing" for line in replayed) >= 2
    assert lines("backtest", "--rules", "new.yaml") == replayed


def test_its_changes_are_those_of_replay_against_the_rules_in_force(daemon):
    new = rules(", for: 10m")
    replayed = lines("replay", daemon.folder / "spans.pb", "--rules", new, "--against", daemon.folder / "live.yaml")
    assert [line["change"] for line in replayed] == ["delayed", "delayed"]
    assert lines("backtest", "--rules", new, "--show", "changes", "--url", daemon.web_url) == replayed


def test_it_filters_by_agent_and_time_and_writes_the_report():
    new = rules(", for: 10m")
    assert f"Judged {ROUNDS} kept runs of 1 agent" in spanwatch("backtest", "--rules", new, "--agent", "faq*").stdout
    recent = spanwatch("backtest", "--rules", new, "--since", "100m", "--report", "report.html").stdout
    assert recent.count("DELAYED") == 1
    assert NOISY.name in Path("report.html").read_text()
    with pytest.raises(UserError, match="did you mean 'faq-agent'"):
        spanwatch("backtest", "--rules", new, "--agent", "faq-agnet")
    with pytest.raises(UserError, match="no run to judge; the last is from"):
        spanwatch("backtest", "--rules", new, "--since", "2100-01-01")


def test_a_false_alarm_gives_a_change_that_passes_the_checks_which_a_blunter_one_fails(daemon, monkeypatch):
    spanwatch("alerts", "ack", daemon.real)
    [marked] = lines("alerts", "false-alarm", daemon.noise)
    assert marked["suggestion"]["proven"], marked["suggestion"]
    # Both commands make the same search, which is too slow to repeat.
    monkeypatch.setattr(suggest, "searched_suggestion", lambda client, alert: marked["suggestion"])
    Path("tuned").mkdir()
    Path("tuned/base.yaml").write_text(RULES % "")
    Path("tuned/quieter.yaml").write_text(spanwatch("alerts", "suggest", daemon.noise).stdout)
    gates = "--keep-acknowledged", "--max-added-pages", 0, "--strict", *ONE_AGENT
    proof = spanwatch("backtest", "--rules", "tuned", *gates)
    assert (proof.exit_code, "0 added, 1 removed" in proof.stdout) == (0, True)

    blunt = spanwatch("backtest", "--rules", rules(", for: 3h"), *gates)
    assert (blunt.exit_code, f"alert {daemon.real} " in blunt.stdout) == (1, True)


def test_added_pages_and_an_untested_rule_fail_only_their_own_gates():
    loud = rules(", split_by: tenant", "  - {name: any, detector: tool_calls, threshold: {above: 0.5}}")
    backtest = "backtest", "--rules", loud, "--agent", HEALTHY.name, "--max-added-pages"
    assert spanwatch(*backtest, 1).exit_code == 0
    failed = spanwatch(*backtest, 0, "--strict")
    assert (failed.exit_code, re.findall(r"--[a-z-]+:", failed.stderr)) == (1, ["--max-added-pages:", "--strict:"])


@pytest.mark.parametrize(("wait", "still_pages"), [("15m", True), ("2h", False)])
def test_a_captured_test_agrees_with_the_backtest_about_a_longer_for(daemon, wait, still_pages):
    capture = "rules", "capture", daemon.noise, "--false-alarm", "--rules", rules(), "--output", "noise.test.yaml"
    assert spanwatch(*capture).exit_code == 0
    changes = lines("backtest", "--rules", rules(f", for: {wait}"), "--show", "changes", *ONE_AGENT)
    assert (changes[0]["change"] != "removed") == still_pages
    assert spanwatch("rules", "test", "noise.test.yaml").exit_code == still_pages


def test_no_test_is_written_of_an_alert_that_the_backtest_does_not_raise(daemon):
    result = spanwatch("rules", "capture", daemon.noise, "--rules", rules(", for: 3h"), "--output", "noise.test.yaml")
    assert (result.exit_code, list(Path().glob("noise*"))) == (1, [])
    assert "does not raise" in result.stderr


@pytest.mark.parametrize(
    "filters",
    [(), ("--agent", "billing*", "--flag", "retries"), ("--task-type", "question", "--since", "61m", "--until", "1d")],
)
def test_kept_runs_are_listed_as_those_in_files_are(daemon, filters):
    listed = lines("runs", "--url", daemon.web_url, *filters)
    in_files = lines("runs", daemon.folder / "spans.pb", *filters)
    assert sorted(listed, key=str) == sorted(in_files, key=str)
    assert len(listed) == 2 * ROUNDS if not filters else all(run["retries"] for run in listed)


def test_runs_are_chosen_by_time_and_task_type_and_a_wrong_flag_is_named(daemon):
    listed = lines("runs", "--url", daemon.web_url, "--task-type", "question", "--since", "2h", "--until", "1h")
    assert ({run["agent"] for run in listed}, len(listed)) == ({HEALTHY.name}, 60)
    with pytest.raises(UserError, match="did you mean 'retries'"):
        spanwatch("runs", "--url", daemon.web_url, "--flag", "retry")
    with pytest.raises(UserError, match="is not a time"):
        spanwatch("runs", "--url", daemon.web_url, "--since", "9999-12-31T23:59:59-12:00")


def test_a_daemon_without_the_routes_is_said_to_be_older(daemon):
    with pytest.raises(UserError, match="keeps no runs, as it is an older spanwatch"):
        spanwatch("backtest", "--rules", rules(), "--url", daemon.otlp_url)


@pytest.mark.parametrize(("period", "hours"), [("day", 24), ("week", 168)])
def test_the_page_of_an_agent_plots_its_kept_runs_at_their_times(daemon, period, hours):
    page = daemon.get(f"/agent?agent={HEALTHY.name}&period={period}")
    dots = max(re.findall(r'class="runs" d="([^"]*)"', page), key=len)
    places = [float(place) for place in re.findall(r"M([\d.]+) ", dots)]
    assert len(places) == 200
    assert places[-1] - places[0] == pytest.approx(100 * ROUNDS / 60 / hours, rel=0.02)
    assert fetch(f"{daemon.web_url}/agent?agent={HEALTHY.name}&period=year")[0] == 400


def test_the_api_says_how_far_back_the_runs_reach_and_refuses_a_wrong_cursor(daemon):
    about = daemon.json("/api/v1/history")
    assert (about["retention_seconds"], about["cut_at"], about["unavailable"]) == (7 * 86400, None, None)
    assert fetch(f"{daemon.web_url}/api/v1/history/runs?cursor=next")[0] == 400
