import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from msgspec import Struct, json, msgpack

from spanwatch.runtime.embedded.store import DamagedState
from spanwatch.state import formats
from spanwatch.state.formats import Damaged, Format, NewerFormat


class Timer(Struct):
    format: int
    seconds: float


def rename(stored):
    return {"format": 2, "millis": stored["ms"]}


def rescale(stored):
    return {"format": 3, "seconds": stored["millis"] / 1000}


TIMER = Format("{name} has format {found}, not {number}", "{name} is damaged: {cause}", upgrades=[rename, rescale])
decode = msgpack.Decoder(Timer).decode


@pytest.mark.parametrize("codec", [msgpack, json])
@pytest.mark.parametrize(
    "stored", [{"format": 1, "ms": 1500}, {"format": 2, "millis": 1500}, {"format": 3, "seconds": 1.5}]
)
def test_each_older_format_goes_through_the_steps_that_it_lacks(stored, codec):
    assert replace(TIMER, codec=codec).load(codec.encode(stored), codec.Decoder(Timer).decode) == Timer(3, 1.5)


def test_data_of_the_current_format_reaches_the_decoder_untouched():
    data = msgpack.encode(Timer(3, 1.5))
    assert TIMER.load(data, lambda given: given) is data


def test_a_newer_format_is_refused():
    with pytest.raises(NewerFormat, match="timer has format 4, not 3"):
        TIMER.load(msgpack.encode({"format": 4}), decode, name="timer")


@pytest.mark.parametrize("stored", [[], {"format": 0, "millis": 1}, {"format": 1}, {"format": 3, "seconds": "1"}])
def test_data_that_is_not_what_its_number_says_is_damaged(stored):
    with pytest.raises(Damaged, match="timer is damaged: "):
        TIMER.load(msgpack.encode(stored), decode, name="timer")


async def test_a_real_snapshot_is_upgraded_with_its_baselines_intact(harness, monkeypatch):
    def double_runs(snapshot):
        snapshot["agents"][0]["runs"] *= 2
        return snapshot

    await harness.judged(harness.spans(30))
    await harness.runtime.checkpoint()
    before = msgpack.decode(harness.judge.snapshot())["agents"][0]
    monkeypatch.setattr(formats.JUDGE, "upgrades", [double_runs])
    for _ in range(2):
        harness.crash()
        await harness.runtime.checkpoint()
    after = msgpack.decode(harness.judge.snapshot())
    assert (after["format"], after["agents"]) == (2, [before | {"runs": 60}])


async def test_an_older_journal_is_upgraded_once(harness, monkeypatch):
    def an_hour_later(record):
        return [["clock", entry[1] + 3600, entry[2]] if entry[0] == "clock" else entry for entry in record]

    await harness.submit(harness.spans())
    monkeypatch.setattr(formats.STATE_FILE, "upgrades", [an_hour_later])
    harness.crash()
    harness.crash()
    assert msgpack.decode(next(harness.store.journal()))[0][1] == harness.wall + 3600
    assert harness.assembler.open_traces == 1


async def test_a_journal_that_cannot_be_upgraded_is_left_as_it_was(harness, monkeypatch):
    await harness.submit(harness.spans())
    monkeypatch.setattr(formats.STATE_FILE, "upgrades", [rename])
    with pytest.raises(DamagedState, match="cannot upgrade format 1"):
        harness.crash()
    with closing(sqlite3.connect(harness.store.path)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)


async def test_a_snapshot_with_a_misshapen_baseline_is_refused(harness):
    await harness.judged(harness.spans(30))
    snapshot = msgpack.decode(harness.judge.snapshot())
    for monitor in snapshot["agents"][0]["knowledge"]["monitors"].values():
        monitor["baseline"]["moments"] = monitor["baseline"]["fit"]
    await harness.runtime.checkpoint()
    parts = {name: harness.store.part(name) for name in ("clock", "assembler")}
    harness.store.checkpoint(parts | {"judge": msgpack.encode(snapshot)})
    with pytest.raises(DamagedState, match="is damaged: a baseline has the wrong shape"):
        harness.crash()
