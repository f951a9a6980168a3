import asyncio

import pytest

from spanwatch.runtime.embedded.pipeline import RUNS_PER_SLICE
from tests.runtime.embedded.harness import SETTINGS, split_root

YEAR = 365 * 86400


async def test_a_run_whose_root_never_comes_closes_as_incomplete(harness):
    await harness.submit(split_root(harness.spans())[0])
    await harness.wait(SETTINGS.idle_timeout - 2)
    assert harness.total("runs") == 0
    await harness.wait(10)
    assert harness.total("incomplete_runs") == 1


def be_down(harness):
    harness.crash(down_for=3600)


def jump_ahead(harness):
    harness.wall += YEAR


def jump_back(harness):
    harness.wall -= YEAR


def freeze(harness):
    harness.wall += 3600
    harness.monotonic += 3600


@pytest.mark.parametrize("gap", [be_down, jump_ahead, jump_back, freeze])
async def test_a_gap_in_time_leaves_an_open_run_to_its_exporter(harness, gap):
    children, root = split_root(harness.spans())
    await harness.submit(children)
    await harness.wait(5)
    gap(harness)
    await harness.wait(30)
    await harness.judged(root)
    assert (harness.total("runs"), harness.total("incomplete_runs")) == (1, 0)


async def test_a_run_that_waits_to_be_judged_is_not_stranded_by_a_clock_set_back(harness):
    await harness.submit(harness.spans())
    while not harness.judge.pending:
        await harness.wait(1)
    jump_back(harness)
    await harness.wait(5)
    assert harness.total("runs") == 1


@pytest.mark.parametrize("gap", [be_down, jump_ahead, jump_back, freeze])
async def test_a_gap_in_time_raises_no_alert_and_keeps_the_baselines(harness, gap):
    await harness.judged(harness.spans(300, apart=10))
    before = [kind.baseline_runs for view in harness.judge.agents() for kind in view.task_types]
    gap(harness)
    await harness.wait(20)
    assert harness.judge.alerts() == []
    assert [kind.baseline_runs for view in harness.judge.agents() for kind in view.task_types] == before


async def test_an_idle_hour_takes_six_commits(harness):
    await harness.wait(3600)
    assert harness.metric("spanwatch_state_commit_duration_seconds_count") == 6


async def test_liveness_fails_once_the_loop_has_stood_still_for_minutes(harness):
    harness.monotonic += 60
    assert harness.runtime.stuck() is None
    harness.monotonic += 120
    assert "180 s" in harness.runtime.stuck()
    await harness.runtime.turn()
    assert harness.runtime.stuck() is None


async def test_the_rest_of_a_run_that_closed_idle_is_judged_and_is_no_second_run(harness):
    spans = harness.spans()
    await harness.submit(spans[:1])
    await harness.wait(SETTINGS.idle_timeout + 5)
    await harness.judged(spans[1:])
    assert (harness.total("runs"), harness.total("incomplete_runs")) == (1, 1)
    assert harness.total("tool_calls") == sum(span.call is not None for span in spans) > 0


async def test_other_tasks_get_turns_while_a_backlog_is_judged(harness):
    await harness.submit(harness.spans(3 * RUNS_PER_SLICE)[::-1])
    await harness.wait(SETTINGS.grace)
    judging, seen = asyncio.ensure_future(harness.wait(3)), set()
    while not judging.done():
        seen.add(harness.total("runs"))
        await asyncio.sleep(0)
    assert seen == {slices * RUNS_PER_SLICE for slices in range(4)}
