"""Lookalikes of faults that only the reading of real spans can tell apart, through replay."""

import json

import pytest

from spanwatch.runtime.replay.runtime import Replay
from spanwatch.settings import CoreSettings
from tests.support.agent_spans import Run, attributes, write
from tests.support.judging import MONDAY, rules_of

FAULT_RULES = ("retry_storm", "tool_loop", "hidden_tool_error", "tool_errors", "permission_denied")


def run_of(number, calls):
    """A call is a tool's name, its arguments and its result."""
    run = Run(MONDAY + 300 * number, *(call[:2] for call in calls))
    for span, (*_, result) in zip(run.spans, calls, strict=False):
        kept = [pair for pair in span["attributes"] if pair["key"] != "gen_ai.tool.call.result"]
        span["attributes"] = kept + attributes({"gen_ai.tool.call.result": result})
    return run


def pages(tmp_path, usual, later, detectors=FAULT_RULES, runs=25, **sections):
    rules = rules_of(*(f"name: {name}, detector: {name}" for name in detectors), defaults="false", **sections)
    path = write(tmp_path / "spans.jsonl", (run_of(n, c) for n, c in enumerate([usual] * 60 + [later] * runs)))
    events = Replay(rules, CoreSettings()).events([path], pytest.fail)
    return [event.alert for event in events if event.status == "firing"]


LOOK_UP = [("get_order", {"id": 1}, "shipped")]


@pytest.mark.parametrize(
    "calls",
    [
        pytest.param([("get_job", {"id": 1}, state) for state in ["queued"] * 4 + ["running", "done"]], id="polling"),
        pytest.param([("list_orders", {"page": n}, f"page {n}") for n in range(6)], id="paging"),
        pytest.param([("get_order", {"id": n}, "shipped") for n in range(6)], id="look-ups"),
        pytest.param([("search_logs", {}, "2026-01-05 10:00:01 ERROR db timeout (503)")], id="a log search"),
        pytest.param([("get_build", {}, json.dumps({"job": "ci", "passed": 41, "errors": ["test_a"]}))], id="a report"),
        pytest.param([("get_order", {}, json.dumps({"error": None, "status": "shipped"}))], id="a null error"),
    ],
)
def test_what_only_looks_like_a_fault_does_not_page(tmp_path, calls):
    assert pages(tmp_path, LOOK_UP, calls) == []


def test_an_error_in_a_result_pages_and_names_its_tool(tmp_path):
    (alert,) = pages(tmp_path, LOOK_UP, [("get_order", {"id": 1}, json.dumps({"error": "no such table"}))])
    assert alert.evidence[0].detector == "hidden_tool_error"
    assert alert.labels["cause"] == "get_order"


def test_a_new_command_of_a_shell_tool_is_a_new_scope(tmp_path):
    usual = [("bash", {"command": "git status"}, "clean")]
    (alert,) = pages(tmp_path, usual, [*usual, ("bash", {"command": "kubectl delete pod a"}, "gone")], ["scope_drift"])
    assert alert.labels["cause"] == "kubectl delete"


def test_tools_that_the_rules_map_to_one_scope_are_no_drift(tmp_path):
    renamed = [("get_order_v2", {"id": 1}, "shipped")]
    assert pages(tmp_path, LOOK_UP, renamed, ["scope_drift"]) != []
    assert pages(tmp_path, LOOK_UP, renamed, ["scope_drift"], tools="[{match: get_order*, scope: orders.read}]") == []


def test_a_runaway_pages_before_its_run_ends(tmp_path):
    (alert,) = pages(tmp_path, LOOK_UP, LOOK_UP * 100, runs=1)
    assert "is still open" in alert.headline
    assert alert.fired_at < MONDAY + 300 * 60


def test_the_same_check_after_each_of_many_edits_is_no_runaway(tmp_path):
    calls = [call for n in range(40) for call in (("edit_file", {"line": n}, "ok"), ("get_lint", {}, "clean"))]
    assert pages(tmp_path, LOOK_UP, calls, runs=1) == []
