import asyncio
import itertools

import pytest

from spanwatch.interfaces import Overloaded
from spanwatch.runtime.embedded import journal, runtime
from spanwatch.runtime.embedded.store import WriteFailed
from tests.runtime.embedded.harness import SETTINGS, Harness, split_root


def fill_disk(patch, store):
    def fail(*_):
        raise WriteFailed("database or disk is full")

    patch.setattr(store, "append", fail)
    patch.setattr(store, "checkpoint", fail)


async def test_requests_that_wait_together_share_one_commit(harness):
    assert await harness.complete(*(harness.runtime.submit(harness.spans()) for _ in range(20))) == [None] * 20
    assert harness.metric("spanwatch_state_commit_duration_seconds_count") == 1


async def test_a_sender_that_gives_up_does_not_disturb_its_group(harness):
    impatient = asyncio.ensure_future(harness.runtime.submit(harness.spans()))
    await asyncio.sleep(0)
    impatient.cancel()
    assert await harness.complete(harness.runtime.submit(harness.spans())) == [None]


async def test_a_full_queue_refuses_and_recovers_by_itself(harness, monkeypatch):
    monkeypatch.setattr(runtime, "MAX_WAITING_BYTES", 1000)
    refused = harness.spans(2)
    taken, overflow = await harness.complete(harness.runtime.submit(harness.spans(3)), harness.runtime.submit(refused))
    assert taken is None
    assert isinstance(overflow, Overloaded)
    await harness.judged(refused)
    assert harness.total("runs") == 5


async def test_nothing_of_a_request_that_could_not_be_stored_is_counted(harness, monkeypatch):
    with monkeypatch.context() as patch:
        fill_disk(patch, harness.store)
        [error] = await harness.complete(harness.runtime.submit(harness.spans()))
        assert isinstance(error, Overloaded)
        assert "disk full" in harness.runtime.unready()
    await harness.wait(10)
    assert (harness.runtime.unready(), harness.total("runs")) == (None, 0)


async def test_open_runs_do_not_age_while_spans_are_refused(harness, monkeypatch):
    children, root = split_root(harness.spans())
    await harness.submit(children)
    with monkeypatch.context() as patch:
        fill_disk(patch, harness.store)
        await harness.complete(harness.runtime.submit(root))
        await harness.wait(SETTINGS.idle_timeout * 2)
    await harness.wait(5)
    await harness.judged(root)
    assert (harness.total("runs"), harness.total("incomplete_runs")) == (1, 0)


async def test_snapshots_keep_the_journal_short(harness, monkeypatch):
    monkeypatch.setattr(journal, "SMALLEST_JOURNAL", 10_000)
    for _ in range(40):
        await harness.judged(harness.spans(5))
    assert 2 <= harness.metric("spanwatch_state_snapshots_total") < 20
    snapshot = sum(len(harness.store.part(name)) for name in ("clock", "assembler", "judge", "outbox"))
    assert sum(map(len, harness.store.journal())) <= snapshot
    harness.crash()
    assert harness.total("runs") == 200


async def test_a_state_that_compresses_well_does_not_let_the_journal_outgrow_it(harness, monkeypatch):
    monkeypatch.setattr(journal, "SMALLEST_JOURNAL", 0)
    monkeypatch.setattr(journal.Pipeline, "snapshot", lambda _: {"zeros": [bytes(5_000_000)]})
    await harness.runtime.checkpoint()
    await harness.submit(harness.spans(20))
    assert harness.metric("spanwatch_state_snapshots_total") == 2


async def test_a_small_journal_that_would_be_slow_to_replay_brings_on_a_snapshot(harness, monkeypatch):
    with monkeypatch.context() as patch:
        readings = itertools.count(step=journal.SHORTEST_REPLAY)
        patch.setattr("time.thread_time", lambda: next(readings))
        await harness.submit(harness.spans())
    assert list(harness.store.journal()) == []


async def test_stopping_takes_what_waits_and_refuses_the_rest(harness):
    waiting = asyncio.ensure_future(harness.runtime.submit(harness.spans()))
    await asyncio.sleep(0)
    harness.runtime.stop()
    with pytest.raises(Overloaded, match="shutting down"):
        await harness.runtime.submit(harness.spans())
    await harness.runtime.run()
    await waiting
    assert harness.assembler.open_traces == 1


async def test_at_the_size_limit_readiness_fails_once_and_stays_so_until_there_is_room(tmp_path):
    harness = Harness(tmp_path, 2**17)
    ready, taken = [], []
    while taken.count(False) < 10:
        # Runs without their roots stay open, so the state only grows.
        children = [span for span in harness.spans(30) if span.parent_id]
        taken.append(await harness.complete(harness.runtime.submit(children)) == [None])
        ready.append(harness.runtime.unready() is None)
        await harness.wait(1)
        assert (harness.runtime.unready() is None) == ready[-1]
    assert ready == taken == [True] * (len(taken) - 10) + [False] * 10
    # The journal filled the file first, which a snapshot cured without a refusal. Later ones would be in vain.
    assert 1 <= harness.metric("spanwatch_state_snapshots_total") < len(taken) - 8
    assert harness.metric("spanwatch_state_writable") == 0

    harness.store._db.execute("PRAGMA max_page_count = 1000")
    await harness.wait(1)
    await harness.submit(children)
    open_traces = harness.assembler.open_traces
    harness.max_bytes = 2**30
    harness.crash()
    assert harness.assembler.open_traces == open_traces == 30 * (len(taken) - 9)
    harness.store.close()


async def test_a_request_that_could_never_fit_is_refused_alone(tmp_path):
    harness = Harness(tmp_path, 2**16)
    [error] = await harness.complete(harness.runtime.submit(harness.spans(400)))
    assert "send smaller batches" in str(error)
    assert harness.runtime.unready() is None
    await harness.judged(harness.spans())
    assert harness.total("runs") == 1
    harness.store.close()
