"""A suggested change must load, avoid its alert when the same runs come again, and leave other agents alone."""

import pytest
from msgspec.structs import replace

from spanwatch.pipeline.alerts.suggestion import suggest_change
from spanwatch.rules.document import Document
from spanwatch.rules.loader import combine
from spanwatch_detectors.facts import AgentKey, OpenRun
from tests.support.judging import AGENT, HOUR, STORM, more_tokens, on_model, rules_of, slower, sometimes, warm


def with_change(suggestion, *rules):
    own = "\n".join(["version: 1", "rules:", *(f"  - {{{rule}}}" for rule in rules)])
    return combine([Document.parse(own, "own"), Document.parse(suggestion.yaml, "change")])


def played(rules, faults, runs, change=None):
    world = warm(*rules)
    if change:
        world.judge.set_rules(with_change(change, *rules))
    return world.play(runs, *faults)


@pytest.mark.parametrize(
    ("rule", "fault", "key"),
    [
        (None, more_tokens(1.8), "min_change"),
        (None, more_tokens(0.4), "min_change"),
        (None, sometimes(0.5, STORM), "min_step"),
        (None, on_model("large-2026-06"), "mode: shadow"),
        ("detector: run_duration, threshold: {runs: 1, above: 14.5}", slower(1.3), "above"),
        ("detector: token_usage, threshold: {band: 10%}", more_tokens(1.2), "band"),
        ("detector: token_usage, threshold: {of: sum, over: 20m, above: 75000}", more_tokens(1.2), "over: 20m"),
        ("detector: token_usage, threshold: {of: p50, over: 30m, below: 2500}", more_tokens(0.75), "below"),
    ],
)
def test_the_change_avoids_the_alert(rule, fault, key):
    rules = [f"name: mine, {rule}"] if rule else []
    world = played(rules, [fault], 40)
    alert = next(each for each in world.judge.alerts() if each.id == world.pages[0].id)
    change = suggest_change(alert, world.rules)
    assert key in change.yaml
    assert played(rules, [fault], 40, change).pages == []


@pytest.mark.parametrize(("share", "warns"), [(1.0, True), (0.2, False)])
def test_a_change_that_turns_the_rule_off_says_so(share, warns):
    world = played([], [sometimes(share, lambda run, *_: replace(run, failed=True))], 60)
    change = suggest_change(world.judge.alerts()[0], world.rules)
    assert "failed_runs" in change.text and ("would never fire" in change.text) == warns


def test_a_pause_and_a_runaway_are_allowed_for():
    def alerts(rules=None):
        world = warm()
        world.judge.set_rules(rules or world.rules)
        world.wait(3 * HOUR).play(1)
        world.send(OpenRun(agent=AGENT, trace_id="a", started=0, at=world.now, tool="poll", repeats=50, tool_calls=50))
        return world.judge.alerts()

    changes = {alert.rule: suggest_change(alert, rules_of()) for alert in alerts()}
    assert "for: 5h" in changes["silence"].yaml
    assert [alert.rule for alert in alerts(with_change(changes["silence"]))] == ["tool_loop"]
    assert [alert.rule for alert in alerts(with_change(changes["tool_loop"]))] == ["silence"]


def test_a_larger_fault_still_pages():
    world = played([], [more_tokens(1.8)], 40)
    assert played([], [more_tokens(3)], 40, suggest_change(world.pages[0], world.rules)).pages


@pytest.mark.parametrize("name", ["support", "a*[b]: {c} #\n'", "true", "2024"])
def test_the_change_is_for_that_agent_alone(name):
    world = played([], [more_tokens(3)], 20)
    agent = AgentKey(name, "production")
    rules = with_change(suggest_change(replace(world.pages[0], agent=agent), world.rules))
    (override,) = rules.overrides
    assert override.match.covers(agent, None)
    assert not any(map(override.match.covers_agent, [AgentKey(name, "staging"), replace(AGENT, name="axb: {c} #\n'")]))


def test_there_is_none_for_a_rule_that_is_gone():
    assert suggest_change(played([], [more_tokens(3)], 20).pages[0], rules_of(defaults="false")) is None
