import pytest
from msgspec.structs import replace

from spanwatch.edges.web import page_models
from spanwatch.edges.web.steps import MAX_STEPS_SHOWN, Gap, abridged, compare, steps_of
from spanwatch_detectors.facts import ErrorKind, Outcome, ToolCall
from tests.edges.web.fleet import NOW, alert, healthy_run, run, view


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
    comparison = compare(run(calls=calls(bad)), [healthy_run(calls=calls("abc"))])
    assert (marked(comparison.steps), marked(comparison.healthy_steps)) == (in_bad, in_healthy)


def test_the_counterpart_is_a_usual_run_of_the_same_work_and_not_one_that_shares_the_fault():
    earlier = [healthy_run(calls=calls(tools)) for tools in ("abbbc", "aBc", "xy", "xy", "xy", "abc", "abc", "abbc")]
    assert compare(run(calls=calls("abbbc")), earlier).healthy.calls == calls("abc")


@pytest.mark.parametrize(
    "flaw",
    [
        {"task_type": "other"},
        {"ended": NOW - 700},
        {"failed": True},
        {"complete": False},
        {"answer": run().answer},
        {"outcomes": (Outcome(success=False),)},
    ],
    ids=lambda flaw: next(iter(flaw)),
)
def test_only_a_sound_run_of_that_task_type_from_before_the_onset_is_called_healthy(flaw):
    def counterpart(candidate):
        return page_models.alert(alert(), view(examples=[run(), candidate]))["runs"][0].healthy

    assert (counterpart(healthy_run()), counterpart(healthy_run(**flaw))) == (healthy_run(), None)


def test_a_long_run_is_abridged_around_what_differs():
    comparison = compare(run(calls=calls("ab" * 40 + "x" + "ab" * 40)), [healthy_run(calls=calls("ab" * 80))])
    rows = abridged(comparison.steps)
    assert [row for row in rows if isinstance(row, Gap)] == [Gap(30, 80), Gap(82, 151)]
    assert len(rows) == MAX_STEPS_SHOWN + 2
