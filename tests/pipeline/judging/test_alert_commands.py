"""What people do about one alert."""

import pytest

from spanwatch.pipeline.judging.inputs import Accept, Act
from spanwatch_detectors.facts import ErrorKind
from tests.support.faults import breaks
from tests.support.judging import AGENT, changed, more_tokens, slower, sometimes, warm

DENIED = breaks("issue_refund", ErrorKind.PERMISSION)


def act(world, alert, kind, by="dana"):
    return world.send(Act(agent=AGENT, alert_id=alert.id, kind=kind, by=by))


def test_an_acknowledgement_is_recorded_and_told_once():
    world = warm().play(10, more_tokens(3))
    act(act(world, world.pages[0], "acknowledge"), world.pages[0], "acknowledge").restart().play(5, more_tokens(3))
    [alert] = world.firing
    assert (alert.acknowledged, [(each.kind, each.by) for each in alert.actions]) == (True, [("acknowledge", "dana")])
    assert sum(event.alert.acknowledged for event in world.events) == 1


def test_a_false_alarm_is_counted_once_for_its_rule_even_after_its_end():
    world = warm().play(10, more_tokens(3)).play(30)
    [alert] = world.pages
    act(act(world, alert, "false_alarm"), alert, "false_alarm", by="lee").restart()
    assert (world.firing, world.rule("token_usage").false_alarms) == ([], 1)


def test_a_min_change_above_the_largest_change_would_have_avoided_the_alert():
    largest = warm().play(30, more_tokens(2)).firing[0].lead.largest_change
    assert 0.7 < largest < 1.4
    assert warm(f"name: token_usage, min_change: {largest * 110:.0f}%").play(30, more_tokens(2)).pages == []


@pytest.mark.parametrize("accepted", [0, 1])
@pytest.mark.parametrize(
    "faults",
    [(more_tokens(3), DENIED), (breaks("get_order"), breaks("issue_refund")), (breaks("get_order"), breaks("search"))],
    ids=["two detectors", "two tools", "two task types"],
)
def test_accepting_one_alert_leaves_the_other_fault_firing(faults, accepted):
    world = warm().play(30, faults[0]).play(30, *faults)
    chosen, other = world.pages[accepted], world.pages[1 - accepted]
    act(world, chosen, "accept").play(30, *faults)
    assert [alert.id for alert in world.firing] == [other.id]
    world.play(90, faults[accepted])
    assert (len(world.pages), world.resolutions) == (2, ["accepted", "recovered"])


def test_an_accepted_alert_has_not_recovered():
    world = warm().play(10, more_tokens(3))
    alert = act(world, world.pages[0], "accept").events[-1].alert
    assert (alert.resolution, alert.actions[0].by) == ("accepted", "dana")
    assert {(item.recovered, item.resolution) for item in alert.evidence} == {(False, "accepted")}


def test_an_accepted_part_of_an_alert_is_called_accepted():
    world = warm().play(10, more_tokens(3), slower(4)).send(Accept(agent=AGENT, rule="token_usage"))
    assert "Accepted as normal: tokens per run" in world.firing[0].summary


def test_a_fault_just_after_an_accept_is_not_learnt_with_it():
    world = warm().play(10, more_tokens(3))
    act(world, world.pages[0], "accept").play(20, more_tokens(3), DENIED)
    assert [alert.rule for alert in world.firing] == ["permission_denied"]


def test_accepting_a_canarys_alert_holds_through_its_rollout():
    canary = changed(version="2.0"), more_tokens(3)
    world = warm().play(80, sometimes(0.3, *canary))
    act(world, world.pages[0], "accept").play(60, *canary)
    assert (len(world.pages), world.resolutions) == (1, ["accepted"])
