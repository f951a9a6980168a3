"""Alerts that are not a shift between two windows of runs."""

import pytest

from spanwatch.errors import UserError
from spanwatch.pipeline.alerts.model import alert_as_json
from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.runtime.replay.runtime import Replay
from spanwatch.runtime.replay.whole_runs import whole_runs
from spanwatch.settings import CoreSettings
from spanwatch.tools.backtest.reported import ReportedAlert
from spanwatch.tools.rule_tests.capture import build_test, windows_around
from spanwatch.tools.rule_tests.model import Run
from spanwatch.tools.rule_tests.simulation import START
from spanwatch.tools.rule_tests.spans import RunSampler
from spanwatch_detectors.facts import AgentKey
from tests.support.rules import parse_rules

RULES = parse_rules("""
version: 1
defaults: false
rules:
  - {name: loop, detector: tool_loop}
  - {name: quiet, detector: silence, match: {agent: steady}}
  - {name: once, detector: policy, policy: {at_most_once: {tool: refund, key: order}}}
""")
RUNAWAY = {"finished": False, "calls": [{"tool": "search", "times": 60, "arguments": {"q": "a"}, "result": "none"}]}
REFUND = {"calls": [{"tool": "refund", "arguments": {"order": 7}}]}


@pytest.mark.parametrize(
    ("rule", "runs"),
    [
        ("loop", [{}, RUNAWAY, {}]),
        ("quiet", [{"agent": "steady"}] * 200 + [{}] * 60),
        ("once", [REFUND, {}, REFUND]),
    ],
)
def test_the_alert_is_expected_in_the_last_step_alone(rule, runs):
    sampler, replay = RunSampler(), Replay(RULES, CoreSettings())
    batches = [sampler.sample(Run(**run), START + 60 * number) for number, run in enumerate(runs)]
    for batch in batches:
        replay.add(batch)
    [alert] = [event.alert for event in replay.play() if event.status == "firing"]
    captured = ReportedAlert.of(alert_as_json(alert))
    facts = [run for run in whole_runs(batches, SpanReader(RULES), RULES) if run.agent == alert.agent]
    test, _ = build_test(
        captured, windows_around(captured, facts, RULES, replay.end), RULES, "x.runs.jsonl", false_alarm=False
    )
    assert [[each["rule"] for each in step["expect"]] for step in test["steps"]] == [[], [rule]]


def test_an_alert_of_a_plug_in_that_only_the_daemon_has_is_refused():
    captured = ReportedAlert("1", "mine", "my_plug_in", "warning", AgentKey("agent"), 0.0, 0.0, 0.0, (), "")
    with pytest.raises(UserError, match="'my_plug_in' is not installed here"):
        next(windows_around(captured, [], RULES, 0.0))
