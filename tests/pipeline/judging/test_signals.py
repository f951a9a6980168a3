"""Signals of the user's own, from a span's attribute to an alert."""

import pytest
from msgspec.structs import replace

from spanwatch_detectors.needs import Need
from tests.support.judging import World, sometimes, warm

HITS = "[{name: hits, attribute: app.hits, direction: down}]"
ROUTE = "[{name: hits, attribute: app.route, equals: human}]"
RULE = "name: mine, detector: hits"


def watching(signals, rule=RULE):
    return World(rule, signals=signals, defaults="false")


def having(world, value):
    key = world.rules.attributes[0].key
    return lambda run, rng: replace(run, attributes={key: value(rng) if callable(value) else value})


@pytest.mark.parametrize(("usual", "scale"), [(8, 1), (0.0008, 1e-4), (8e6, 1e6), (-2, 1)])
def test_a_number_of_any_size_is_learnt_plotted_and_watched(usual, scale):
    world = watching(HITS)
    world.play(100, having(world, lambda rng: rng.gauss(usual, scale)))
    level = next(each for each in world.view.task_types[0].levels if each.detector == "hits")
    assert level.low < usual < level.high < usual + 4 * scale
    assert (world.pages, world.rule("mine").state) == ([], "watching")
    (alert,) = world.restart().play(20, having(world, lambda rng: rng.gauss(usual - 5 * scale, scale))).pages
    assert alert.headline.startswith("The value of app.hits per run fell from")
    assert world.play(60, having(world, lambda rng: rng.gauss(usual, scale))).resolutions == ["recovered"]


def test_a_count_that_is_always_zero_fires_and_recovers():
    world = watching(HITS.replace("down", "up"))
    assert len(world.play(60, having(world, 0.0)).play(20, having(world, 2.0)).pages) == 1
    assert world.play(60, having(world, 0.0)).resolutions == ["recovered"]


def test_a_category_that_is_set_only_when_it_applies_is_a_share_of_all_runs():
    world = watching(ROUTE)
    assert (world.play(250, sometimes(0.05, having(world, 1.0))).pages, world.rule("mine").state) == ([], "watching")
    (alert,) = world.play(40, sometimes(0.6, having(world, 1.0))).pages
    assert alert.evidence[0].baseline < 0.1 < 0.4 < alert.evidence[0].current


@pytest.mark.parametrize("signals", [HITS, ROUTE])
def test_a_rule_is_blind_and_quiet_until_its_attribute_comes_and_after_it_stops(signals):
    world = watching(signals, f"{RULE}, threshold: {{runs: 5, below: 0.5}}").play(30)
    assert (world.pages, world.rule("mine").state, world.rule("mine").missing) == ([], "blind", Need.ATTRIBUTE)
    assert "record app." in world.rule("mine").cure
    assert world.play(10, having(world, 1.0)).rule("mine").state == "watching"
    assert world.play(20).rule("mine").missing is Need.ATTRIBUTE


def test_text_where_a_number_is_needed_is_blind():
    world = watching(HITS)
    assert "as a number" in world.play(5, having(world, "many")).rule("mine").cure


def test_a_reload_that_adds_changes_or_removes_a_signal_keeps_the_other_baselines():
    world = warm().reload(RULE, signals=HITS)
    assert world.play(5, having(world, 8.0)).rule("mine").state == "learning"
    assert world.play(60, having(world, 8.0)).reload(RULE, signals=HITS).rule("mine").state == "watching"
    world.reload(RULE, signals=HITS.replace("app.hits", "app.score"))
    assert world.play(60, having(world, 0.5)).pages == []
    assert len(world.play(20, having(world, 0.1)).pages) == 1
    assert world.reload().restart().play(1).resolutions == ["rule_removed"]
    assert world.rule("tool_calls").state == "watching"
