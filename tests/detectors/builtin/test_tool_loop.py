import pytest
from msgspec.structs import replace

from spanwatch_detectors.builtin import tool_loop
from spanwatch_detectors.facts import Effect, ErrorKind, OpenRun, ToolCall
from spanwatch_detectors.features.frequencies import UNKNOWN
from tests.detectors.builtin.policy.timeline import Timeline
from tests.support.judging import AGENT, HOUR, World, changed

PENDING, DONE = ToolCall("status", "status", arguments=1, result=1), ToolCall("status", "status", arguments=1, result=2)


def edit(number):
    return ToolCall("edit", "edit", arguments=number, result=0, effect=Effect.WRITE)


def loops(*calls):
    return tool_loop.measure(Timeline(tool_loop.RunawayDetector()).facts(*calls), UNKNOWN)[0]


def still_open(world, repeats, trace_id="a" * 32):
    fields = {"tool": "status", "repeats": repeats, "tool_calls": repeats}
    return world.send(OpenRun(agent=AGENT, trace_id=trace_id, started=0, at=world.now, **fields))


def test_the_same_call_with_the_same_result_is_a_loop():
    assert loops(PENDING, PENDING, PENDING)
    assert loops(*[edit(1), PENDING] * 3)


@pytest.mark.parametrize(
    "calls",
    [
        pytest.param([PENDING] * 9 + [DONE], id="polling"),
        pytest.param([ToolCall("list", "list", arguments=n, result=n) for n in range(9)], id="paging"),
        pytest.param([ToolCall("find", "find", arguments=n, result=0) for n in range(9)], id="look-ups"),
        pytest.param([ToolCall("send", "send", result=0)] * 9, id="unrecorded arguments"),
        pytest.param([call for n in range(9) for call in (edit(n), PENDING)], id="a check after each new write"),
    ],
)
def test_work_that_advances_is_no_loop(calls):
    assert not loops(*calls)


def test_a_runaway_pages_while_it_is_open_and_once():
    world = World()
    assert still_open(world, 20).pages == []
    still_open(still_open(world, 25), 30).play(1, changed(calls=(PENDING,) * 33, trace_id="a" * 32))
    (event,) = world.events
    assert event.alert.headline.startswith("A run is still open and has called status 25 times")
    assert world.firing[0].evidence[0].runs == 1
    assert world.wait(HOUR).resolutions == ["recovered"]


def test_a_long_poll_that_ends_well_resolves_its_page_and_teaches_patience():
    world = still_open(World(), 25).play(1, changed(calls=(PENDING,) * 28 + (DONE,), trace_id="a" * 32))
    assert world.resolutions == ["recovered"]
    assert len(still_open(world, 40, "b" * 32).pages) == 1


def test_a_poll_that_ends_well_does_not_end_the_alert_of_another_run():
    world = still_open(still_open(World(), 25, "b" * 32), 25)
    assert world.play(1, changed(calls=(PENDING,) * 28 + (DONE,), trace_id="a" * 32)).resolutions == []


def test_retries_that_fail_to_the_end_are_no_poll():
    refused = replace(PENDING, result=None, error=ErrorKind.TRANSIENT)
    assert still_open(World(), 25).play(1, changed(calls=(refused,) * 30, trace_id="a" * 32)).resolutions == []


def test_a_rule_can_set_the_limit():
    assert len(still_open(World("name: tool_loop, max_repeats: 6"), 6).pages) == 1


def test_a_rule_can_exempt_a_poller():
    world = still_open(World("name: tool_loop, exempt_tools: stat*"), 100)
    assert world.play(1, changed(calls=(PENDING,) * 100)).pages == []
