import asyncio
import random
import shutil
import sqlite3
import threading
from contextlib import closing

import pytest
from structlog.testing import capture_logs

from spanwatch.errors import UserError
from spanwatch.interfaces import blocks_of
from spanwatch.pipeline.history.blocks import SEAL_SECONDS, Block
from spanwatch.pipeline.history.paging import Wanted
from spanwatch.pipeline.history.restating import restated
from spanwatch.runtime import warm_up
from spanwatch.runtime.embedded import history_file
from spanwatch_detectors.facts import AgentKey
from tests.runtime.embedded import harness as module
from tests.support.judging import DAY, rules_of

DROPPED = "spanwatch_history_dropped_runs_total"


async def kept(harness, wanted=None):
    return restated([block async for block in blocks_of(harness.runtime.history, wanted or Wanted())], harness.rules)


async def written(harness, runs):
    await harness.judged(harness.spans(runs))
    harness.wall += SEAL_SECONDS
    await harness.runtime.history.write()


def restart_with(harness, monkeypatch, **settings):
    monkeypatch.setattr(module, "SETTINGS", module.SETTINGS.model_copy(update=settings))
    harness.crash()


async def fill(harness, megabytes):
    """Blocks of 100 kB, one a minute."""
    for _ in range(10 * megabytes):
        follows, harness.wall = harness.wall, harness.wall + 60
        block = Block(1, AgentKey("filler"), harness.wall, follows, follows, harness.wall, 1, random.randbytes(100_000))
        await harness.runtime.history_file.write([block])


async def add_rule(harness):
    harness.rules = rules_of("name: calls, detector: tool_calls, exempt_tools: [get_order]")
    harness.runtime.set_rules(harness.rules)
    await harness.wait(1)
    await warm_up.warm_up_judges(harness.runtime, harness.wall)


def state_of_rule(harness):
    return harness.judge.rule_states(harness.judge.keys()[0])["calls"]


def path_of(harness):
    return harness.runtime.history_file.path


@pytest.mark.parametrize("steps", ["", "write", "snapshot", "write snapshot", "snapshot write"])
async def test_each_run_is_kept_once_wherever_a_crash_falls(harness, steps):
    await harness.judged(harness.spans(5))
    for step in steps.split():
        harness.wall += SEAL_SECONDS
        await (harness.runtime.history.write() if step == "write" else harness.runtime.checkpoint())
    harness.crash()
    await written(harness, 2)
    await harness.runtime.checkpoint()
    harness.crash()
    assert len(await kept(harness)) == harness.total("runs") == 7


async def test_runs_are_found_by_agent_and_time(harness):
    await written(harness, 3)
    between = harness.wall - 10
    await written(harness, 2)
    [agent] = harness.judge.keys()
    assert len(await kept(harness, Wanted(agent, since=between))) == 2
    assert len(await kept(harness, Wanted(until=between))) == 3
    assert await kept(harness, Wanted(AgentKey(agent.name, "elsewhere"))) == []


async def test_runs_leave_the_file_after_a_week_which_is_not_being_cut_short(harness):
    await written(harness, 3)
    [old, *_] = await kept(harness)
    harness.wall += 6 * DAY
    await written(harness, 2)
    assert len(await kept(harness)) == 5
    harness.wall += DAY
    await harness.runtime.history.write()
    assert [run.ended > old.ended + DAY for run in await kept(harness)] == [True, True]
    with closing(sqlite3.connect(path_of(harness))) as db:
        assert db.execute("SELECT count(*) FROM blocks").fetchone() == (1,)
    assert (await harness.runtime.history.extent()).cut_at is None


async def test_at_its_limit_the_file_drops_the_oldest_runs_and_says_how_far_back_it_reaches(harness, monkeypatch):
    restart_with(harness, monkeypatch, max_history_size=2 * 2**20)
    await fill(harness, 5)
    blocks = [block async for block in blocks_of(harness.runtime.history, Wanted())]
    assert 1.8 * 2**20 < path_of(harness).stat().st_size <= 2 * 2**20
    assert [block.kept_at for block in blocks] == [harness.wall - 60 * age for age in reversed(range(len(blocks)))]
    with capture_logs() as logs:
        await harness.runtime.history.write()
    assert (await harness.runtime.history.extent()).cut_at == blocks[0].kept_at
    assert harness.metric("spanwatch_history_reach_seconds") == harness.wall - blocks[0].kept_at
    assert "reach back only to 2026-" in logs[0]["event"]


async def test_the_file_gives_up_its_room_before_the_disk_is_too_full_for_the_state(harness, monkeypatch):
    await fill(harness, 3)
    real, reserve = shutil.disk_usage(harness.folder), history_file.SPARE_BYTES + 2 * harness.store.size()
    monkeypatch.setattr(shutil, "disk_usage", lambda path: real._replace(free=reserve - 2 * 2**20))
    harness.wall += history_file.TRIM_SECONDS
    await harness.runtime.history.write()
    assert 0.5 * 2**20 < path_of(harness).stat().st_size < 2**20
    with capture_logs() as logs:
        await written(harness, 4)
    assert path_of(harness).stat().st_size < 20_000
    assert harness.metric(DROPPED) == 4
    assert any("no room" in each.get("cause", "") for each in logs)


async def test_spans_are_acknowledged_and_snapshots_taken_while_the_file_hangs(harness):
    await harness.judged(harness.spans(2))
    harness.wall += SEAL_SECONDS
    release = threading.Event()
    harness.runtime.history_file._thread.submit(release.wait)
    writing = asyncio.create_task(harness.runtime.history.write())
    try:
        await harness.judged(harness.spans(3))
        await harness.runtime.checkpoint()
        assert not writing.done()
    finally:
        release.set()
    await writing
    assert len(await kept(harness)) == 5


async def test_a_damaged_file_is_replaced_and_stops_nothing(harness):
    await written(harness, 3)
    await harness.runtime.checkpoint()
    harness.crash()
    path_of(harness).write_bytes(b"not a database" * 1000)
    with capture_logs() as logs:
        await harness.runtime.history.write()
    await written(harness, 2)
    assert len(await kept(harness)) == 2
    assert "starts afresh" in logs[0]["event"]


async def test_a_file_of_a_newer_version_is_left_alone(harness):
    with closing(sqlite3.connect(path_of(harness))) as db:
        db.execute("PRAGMA user_version = 99")
    before = path_of(harness).read_bytes()
    await written(harness, 2)
    assert "newer spanwatch" in (await harness.runtime.history.extent()).unavailable
    assert (path_of(harness).read_bytes(), harness.metric(DROPPED)) == (before, 2)


async def test_turning_it_off_deletes_what_was_kept(harness, monkeypatch):
    await written(harness, 3)
    restart_with(harness, monkeypatch, history_retention=0)
    await harness.judged(harness.spans(2))
    with pytest.raises(UserError, match="SPANWATCH_HISTORY_RETENTION"):
        await kept(harness)
    assert not path_of(harness).exists()
    assert not harness.runtime._pipeline.unwritten.events


@pytest.mark.parametrize(("retention", "state"), [(DAY, "watching"), (0, "learning")])
async def test_a_new_rule_warms_up_from_the_file_if_there_is_one(harness, monkeypatch, retention, state):
    restart_with(harness, monkeypatch, history_retention=retention)
    await harness.judged(harness.spans(60, apart=60))
    await add_rule(harness)
    assert state_of_rule(harness) == state
    await harness.wait(1)
    harness.crash()
    assert (state_of_rule(harness), harness.judge.next_cold_agent()) == (state, None)


async def test_a_warm_up_unpacks_only_so_much(harness, monkeypatch):
    for _ in range(4):
        await written(harness, 5)
    sizes = [len(block.data) async for block in blocks_of(harness.runtime.history, Wanted())]
    monkeypatch.setattr(warm_up, "MAX_BYTES", sum(sizes[2:]))
    with capture_logs() as logs:
        await add_rule(harness)
    assert [each["runs"] for each in logs] == [10]


async def test_a_failure_that_nobody_foresaw_stops_neither_task_and_loses_no_run(harness, monkeypatch):
    async def fail(*arguments):
        raise KeyError("odd")

    with monkeypatch.context() as patch, capture_logs() as logs:
        patch.setattr(harness.runtime.history_file, "_do", fail)
        await written(harness, 3)
        await harness.runtime.history.write()
        await add_rule(harness)
    assert [each["log_level"] for each in logs] == ["error", "error"]
    await written(harness, 2)
    assert len(await kept(harness)) == 5


async def test_a_file_that_someone_deletes_is_begun_again(harness):
    await written(harness, 3)
    path_of(harness).unlink()
    await written(harness, 1)
    await written(harness, 2)
    assert path_of(harness).exists()
    assert len(await kept(harness)) + harness.metric(DROPPED) == 3
