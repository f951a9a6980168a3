"""A rule that is added learns from the runs that the agent has already had."""

import pytest
from msgspec.structs import replace

from spanwatch.pipeline.history.blocks import Unwritten
from spanwatch.pipeline.history.restating import restated
from spanwatch.pipeline.judging.inputs import Accept
from spanwatch.privacy import digest
from spanwatch_detectors.facts import Segment
from tests.support.judging import AGENT, STORM, World, changed, more_tokens, sometimes

BY_REGION = "name: token_usage, split_by: region"
ESCALATED = {"signals": "[{name: escalated, attribute: route, equals: human}]"}
ESCALATIONS = "name: escalations, detector: escalated"


def carrying(name, *values):
    def change(run, rng):
        value = rng.choice(values)
        return replace(run, segments=(Segment(digest(f"{name}={value}"), name, value),))

    return change


def split(run, rng):
    return replace(run, splits={"region": rng.choice(["eu", "us"])})


def kept(world):
    unwritten = Unwritten(list(world.runs))
    unwritten.seal(world.now)
    return restated(unwritten.blocks, world.rules)


def warm_up(world):
    assert world.judge.next_cold_agent() == AGENT
    events = len(world.events)
    for _ in world.judge.warm_up(AGENT, kept(world)):
        pass
    assert world.judge.next_cold_agent() is None
    assert len(world.wait(1).events) == events
    return world


def test_a_new_split_pages_on_a_fault_that_begins_at_once_and_that_a_cold_one_would_learn():
    def pages(prepare):
        world = World().play(150, carrying("region", "eu", "us")).reload(BY_REGION)
        return [alert.rule for alert in prepare(world).play(40, split, more_tokens(3)).pages]

    assert pages(lambda world: world) == []
    assert set(pages(warm_up)) == {"token_usage"}


def test_a_new_signal_learns_its_usual_share_and_pages_only_when_that_rises():
    world = World().play(200, carrying("route", "human", "bot", "bot", "bot", "bot")).reload(ESCALATIONS, **ESCALATED)
    others = [level.baseline for level in world.view.task_types[0].levels]
    assert world.rule("escalations").state == "learning"
    assert warm_up(world).rule("escalations").state == "watching"
    *same, own = [level.baseline for level in world.view.task_types[0].levels]
    assert same == others
    assert 0.1 < own < 0.3
    human = changed(attributes={world.rules.attributes[0].key: 1.0})
    assert world.play(100, sometimes(0.2, human)).pages == []
    assert [alert.rule for alert in world.play(30, human).pages] == ["escalations"]


def test_a_signal_that_no_kept_run_holds_is_not_learnt_as_zero():
    world = World().play(200).reload(ESCALATIONS, **ESCALATED)
    human = changed(attributes={world.rules.attributes[0].key: 1.0})
    world.play(1, human)
    assert warm_up(world).rule("escalations").state == "learning"
    assert world.play(150, sometimes(0.5, human)).pages == []


def test_new_thresholds_count_the_runs_that_are_already_in_their_windows():
    hourly = "name: hourly, detector: token_usage, threshold: {of: sum, over: 1h, above: 100000}"
    latest = "name: latest, detector: tool_calls, threshold: {runs: 80, above: 1}"
    world = warm_up(World().play(100).reload(hourly, latest))
    assert {item.rule for alert in world.play(1).firing for item in alert.evidence} == {"hourly", "latest"}


@pytest.mark.parametrize("runs_since", [0, 1])
def test_a_new_lower_limit_does_not_page_for_the_runs_that_a_restart_missed(runs_since):
    world = World().play(100).restart(after=40 * 60).play(runs_since)
    warm_up(world.reload("name: floor, detector: token_usage, threshold: {of: sum, over: 1h, below: 100000}"))
    assert world.play(70).pages == []
    assert [alert.rule for alert in world.play(6, every=600).pages] == ["floor"]


def test_a_new_rule_with_a_sentinel_is_ready_at_once():
    world = World().play(60).reload("name: swaps, detector: model_change")
    assert world.rule("swaps").state == "learning"
    assert warm_up(world).rule("swaps").state == "watching"


def test_behaviour_from_before_an_accepted_change_is_not_learnt():
    regions = carrying("region", "eu", "us")
    world = World().play(150, regions).play(40, regions, more_tokens(3)).send(Accept(agent=AGENT))
    world.play(40, regions, more_tokens(3)).reload(BY_REGION)
    assert len(warm_up(world).play(100, split, more_tokens(3)).pages) == 1


def test_a_past_incident_is_not_learnt_even_where_the_kept_runs_begin_in_it():
    world = World().play(150).play(150, STORM).play(60)
    del world.runs[:160]
    warm_up(world.reload("name: retry_storm, exempt_tools: [send_mail]"))
    assert world.resolutions == ["recovered"]
    assert len(world.play(30, STORM).pages) == 2


def test_only_a_change_that_needs_learning_makes_an_agent_cold_and_a_restart_does_not_forget_it():
    world = World().play(30)
    assert world.restart().reload("name: retry_storm, for: 30m, severity: info").judge.next_cold_agent() is None
    assert warm_up(world.reload(BY_REGION).restart()).restart().judge.next_cold_agent() is None


def test_new_rules_during_a_warm_up_end_it_and_it_starts_again():
    world = World().play(100, carrying("region", "eu")).reload(BY_REGION)
    steps = world.judge.warm_up(AGENT, kept(world))
    next(steps)
    world.reload(BY_REGION, "name: tool_calls, split_by: region")
    assert list(steps) == []
    assert warm_up(world).rule("tool_calls").state == "watching"
