import pytest
from msgspec.structs import replace

from spanwatch.edges.web.steps import MAX_STEPS_SHOWN, Gap, abridged, compare, steps_of
from spanwatch_detectors.facts import ErrorKind, ToolCall
from tests.edges.web.fleet import healthy_run, run


def calls(tools):
    """One letter for each call; a capital is a call that failed."""
    return tuple(
        ToolCall(tool.lower(), tool.lower(), arguments=place, error=ErrorKind.OTHER if tool.isupper() else None)
        for place, tool in enumerate(tools)
    )


def marked(steps):
    return [step.number for step in steps if step.differs]


def test_a_loop_is_one_step_with_a_count():
    poll = ToolCall("poll", "poll", arguments=1, result=2)
    steps = steps_of(run(calls=(poll, poll, poll, replace(poll, result=3))))
    assert [(step.number, step.repeats) for step in steps] == [(1, 3), (4, 1)]


@pytest.mark.parametrize(
    ("bad", "in_bad", "in_healthy"), [("abc", [], []), ("axbc", [2], []), ("ac", [], [2]), ("aBc", [2], [2])]
)
def test_added_skipped_and_failed_steps_are_marked(bad, in_bad, in_healthy):
    comparison = compare(run(calls=calls(bad)), healthy_run(calls=calls("abc")))
    assert (marked(comparison.steps), marked(comparison.healthy_steps)) == (in_bad, in_healthy)


def test_a_long_run_is_abridged_around_what_differs():
    comparison = compare(run(calls=calls("ab" * 40 + "x" + "ab" * 40)), healthy_run(calls=calls("ab" * 80)))
    rows = abridged(comparison.steps)
    assert [row for row in rows if isinstance(row, Gap)] == [Gap(30, 80), Gap(82, 151)]
    assert len(rows) == MAX_STEPS_SHOWN + 2
