"""A later fault pages by itself, and what moves together is one page."""

import pytest

from spanwatch_detectors.facts import ErrorKind
from tests.support.faults import breaks, crashing, delays
from tests.support.judging import HOUR, more_tokens, on_model, only, slower, sometimes, warm

FLAKY = breaks("get_order")
DENIED = breaks("issue_refund", ErrorKind.PERMISSION)


def causes(world):
    return [(alert.detector, alert.labels["cause"]) for alert in world.pages]


@pytest.mark.parametrize(
    ("first", "second", "detector"),
    [
        (more_tokens(3), DENIED, "permission_denied"),
        (on_model("large-2026-02"), DENIED, "permission_denied"),
        (FLAKY, on_model("large-2026-02"), "model_change"),
        (FLAKY, more_tokens(4), "token_usage"),
        (DENIED, crashing, "failed_runs"),
        (delays("get_order"), breaks("get_order", ErrorKind.OTHER), "tool_errors"),
    ],
)
def test_a_fault_that_begins_later_pages_by_itself(first, second, detector):
    world = warm().play(25, first).play(25, first, second)
    earlier, later = world.pages
    assert detector in later.detectors
    assert all(detector not in event.alert.detectors for event in world.events if event.alert.id == earlier.id)


@pytest.mark.parametrize("fault", [breaks, delays])
@pytest.mark.parametrize("tool", ["issue_refund", "search"], ids=["same task type", "another task type"])
def test_a_second_tool_that_fails_in_the_same_way_pages_by_itself(fault, tool):
    world = warm().play(40, fault("get_order")).play(30, fault("get_order"), fault(tool))
    assert [cause for _, cause in causes(world)] == ["get_order", tool]
    assert [alert.lead.subject for alert in world.firing] == ["get_order", tool]


def test_each_of_two_failing_tools_resolves_by_itself():
    other = breaks("issue_refund")
    world = warm(task_types=("refund",)).play(20, FLAKY).play(20, FLAKY, other).restart().play(70, other)
    assert [alert.labels["cause"] for alert in world.firing] == ["issue_refund"]
    assert (len(world.play(50).pages), world.resolutions) == (2, ["recovered", "recovered"])


def test_a_second_tool_on_the_same_host_is_the_same_fault():
    first, second = (
        breaks("get_order", dependency="orders.internal"),
        breaks("issue_refund", dependency="orders.internal"),
    )
    assert len(warm().play(30, first).play(30, first, second).pages) == 1


def test_tools_that_fail_together_are_one_page():
    everywhere = [sometimes(0.3, breaks(tool)) for tool in ("get_order", "check_policy", "search", "read_page")]
    assert len(warm().play(120, *everywhere).pages) == 1


def test_what_a_worsening_fault_causes_is_no_new_page():
    world = warm(task_types=("refund",)).play(60, sometimes(0.2, FLAKY)).play(20, FLAKY, slower(4), crashing)
    assert len(world.pages) == 1
    assert {"run_duration", "failed_runs"} <= set(world.firing[0].detectors)


def test_the_side_effects_of_a_later_fault_join_its_alert():
    world = warm().play(25, more_tokens(3)).play(25, more_tokens(3), DENIED, only("refund", slower(5)))
    assert ["run_duration" in alert.detectors for alert in world.firing] == [False, True]


@pytest.mark.parametrize(("every", "runs"), [(1, 400), (HOUR, 9)], ids=["a run a second", "a run an hour"])
def test_a_later_fault_pages_at_any_traffic(every, runs):
    world = warm("name: traffic, enabled: false").play(2 * runs, more_tokens(3), slower(4), every=every)
    world.play(runs, more_tokens(3), slower(4), DENIED, breaks("search", ErrorKind.PERMISSION), every=every)
    assert len(world.pages) == 2
