"""`keep_firing_for`, thresholds that would flap, and maintenance windows."""

from datetime import UTC, datetime

import pytest

from tests.support.judging import HOUR, MINUTE, MONDAY, STORM, World, changed, more_tokens, sometimes, warm

CEILING = "name: ceiling, detector: token_usage, threshold: {runs: 1, above: 50000}"
HUGE = changed(input_tokens=60_000)


def test_keep_firing_for_keeps_an_alert_up_and_takes_in_its_return():
    world = warm("name: retry_storm, keep_firing_for: 1h", "name: tool_calls, enabled: false")
    world.play(10, STORM).play(40).restart()
    assert "the alert stays up in case it returns" in world.firing[0].summary
    world.play(10, STORM).play(60)
    assert (len(world.pages), world.resolutions) == (1, [])
    assert world.wait(HOUR).resolutions == ["recovered"]


@pytest.mark.parametrize(("share", "every"), [(0.5, MINUTE), (0.15, MINUTE), (0.05, 2), (0.3, 20 * MINUTE)])
def test_a_ceiling_on_single_runs_does_not_flap(share, every):
    world = World(CEILING, defaults="false").play(10, every=every).play(150, sometimes(share, HUGE), every=every)
    assert [event.status for event in world.events if event.status != "updated"] == ["firing"]
    assert world.play(1).wait(13 * HOUR).resolutions == ["recovered"]


def test_a_ceiling_can_be_told_to_resolve_at_once():
    world = World(f"{CEILING}, keep_firing_for: 0", defaults="false").play(1, HUGE).play(1)
    assert world.resolutions == ["recovered"]


def test_a_held_alert_ends_with_its_rule():
    world = World(CEILING, defaults="false").play(1, HUGE).play(1)
    assert world.reload(defaults="false").resolutions == ["rule_removed"]


def window(start, end, match="{}"):
    times = (datetime.fromtimestamp(MONDAY + minutes * MINUTE, UTC).isoformat() for minutes in (start, end))
    return "[{{match: {}, from: '{}', until: '{}'}}]".format(match, *times)


def test_nothing_is_learnt_in_a_maintenance_window():
    world = World(maintenance=window(0, 61)).play(60, more_tokens(3))
    assert {task.baseline_runs for task in world.view.task_types} == {0}
    assert world.play(60).events == []
    assert [alert.rule for alert in world.play(15, more_tokens(3)).pages] == ["token_usage"]


def test_a_window_for_one_task_type_lets_the_others_learn():
    world = World(maintenance=window(0, 61, "{task_type: refund}")).play(60)
    assert {task.name: task.baseline_runs > 0 for task in world.view.task_types} == {"refund": False, "faq": True}


def test_a_fault_in_a_window_is_found_so_that_it_can_be_sent_if_it_lasts():
    assert len(World(maintenance=window(60, 200)).play(60).play(10, STORM).firing) == 1
