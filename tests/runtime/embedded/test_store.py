import os
import random
import sqlite3
from contextlib import closing

import pytest

from spanwatch.errors import UserError
from spanwatch.runtime.embedded.lock import DirectoryInUse
from spanwatch.runtime.embedded.store import DamagedState, Store, WriteFailed

NOISE = random.Random(1).randbytes(100_000)


def opened(folder, max_bytes=2**30):
    return closing(Store(folder, max_bytes))


def read_all(folder):
    with opened(folder) as store:
        return store.part("snapshot"), store.part("outbox"), list(store.journal())


def execute(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute(statement)


@pytest.fixture
def file(tmp_path):
    with opened(tmp_path) as store:
        store.append(b"old", None)
        store.checkpoint({"snapshot": NOISE, "outbox": b"outbox 1"})
        store.append(b"first", b"outbox 2")
        store.append(b"second", None)
    return store.path


def test_it_holds_the_snapshot_the_journal_since_and_the_latest_outbox(file):
    assert read_all(file.parent) == (NOISE, b"outbox 2", [b"first", b"second"])


def test_a_part_of_many_megabytes_comes_back_whole_and_leaves_nothing_behind(tmp_path):
    pieces = [bytes([number]) * 400_000 for number in range(12)]
    with opened(tmp_path) as store:
        store.checkpoint({"snapshot": (packed := store.pack(pieces))})
        assert len(packed) == 4
        assert store.part("snapshot") == b"".join(pieces)
        store.checkpoint({"snapshot": b"small"})
        assert store.part("snapshot") == b"small"


def test_one_large_piece_takes_several_rows_but_a_large_outbox_is_replaced_whole(tmp_path):
    large = NOISE * 30
    with opened(tmp_path) as store:
        store.checkpoint({"snapshot": (packed := store.pack([large])), "outbox": large})
        store.append(b"record", b"small")
    assert (len(packed), read_all(tmp_path)) == (3, (large, b"small", [b"record"]))


def test_a_snapshot_gives_back_the_room_that_a_flood_took(tmp_path, monkeypatch):
    monkeypatch.setattr("spanwatch.runtime.embedded.store._FREE_BYTES_KEPT", 0)
    with opened(tmp_path) as store:
        store.checkpoint({"snapshot": random.Random(2).randbytes(5_000_000)})
        store.checkpoint({"snapshot": NOISE})
        assert store.path.stat().st_size < 3 * len(NOISE)
    assert read_all(tmp_path)[0] == NOISE


def test_the_log_needs_room_for_a_snapshot_alone(tmp_path):
    with opened(tmp_path) as store:
        for _ in range(10):
            store.append(NOISE, None)
        store.checkpoint({"snapshot": random.Random(2).randbytes(2_000_000)})
        assert store.size() - store.path.stat().st_size < 2_200_000


def test_a_reopened_journal_goes_on_at_its_end(file):
    with opened(file.parent) as store:
        store.append(b"third", None)
    assert read_all(file.parent)[2] == [b"first", b"second", b"third"]


def change_one_byte(data):
    at = data.index(NOISE[50_000:50_010])
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"not a database" * 100,
        lambda data: data[: len(data) // 2],
        lambda data: data[:4096] + b"\xff" * 4096 + data[8192:],
        change_one_byte,
    ],
    ids=["overwritten", "cut short", "a page lost", "one bit in a value"],
)
def test_a_damaged_file_is_named_and_kept(file, damage):
    damaged = damage(file.read_bytes())
    file.write_bytes(damaged)
    with pytest.raises(DamagedState, match=f"{file} is damaged"):
        read_all(file.parent)
    assert file.read_bytes() == damaged


def test_a_gap_in_the_journal_is_damage(file):
    execute(file, "DELETE FROM journal WHERE position = 1")
    with pytest.raises(DamagedState, match="record 1 of the journal is missing"):
        read_all(file.parent)


def test_a_newer_format_is_refused_and_kept(file):
    execute(file, "PRAGMA user_version = 2")
    before = file.read_bytes()
    with pytest.raises(UserError, match="has format 2, from a newer spanwatch"):
        read_all(file.parent)
    assert file.read_bytes() == before


def test_another_programs_database_is_left_alone(tmp_path):
    execute(tmp_path / "state.db", "CREATE TABLE customers (name)")
    before = (tmp_path / "state.db").read_bytes()
    with pytest.raises(UserError, match="another program's database"):
        read_all(tmp_path)
    assert (tmp_path / "state.db").read_bytes() == before


def test_a_directory_in_use_names_its_holder(tmp_path):
    with opened(tmp_path), pytest.raises(DirectoryInUse, match=f"process {os.getpid()}"):
        read_all(tmp_path)


def test_a_data_directory_that_is_a_file_names_the_setting(file):
    with pytest.raises(UserError, match="SPANWATCH_DATA_DIR"):
        read_all(file)


def test_at_the_size_limit_a_write_fails_whole_and_a_snapshot_makes_room(tmp_path):
    with opened(tmp_path, 250_000) as store:
        store.append(NOISE, b"kept")
        store.append(NOISE, None)
        with pytest.raises(WriteFailed, match="full"):
            store.append(NOISE, b"lost")
        assert (store.part("outbox"), len(list(store.journal()))) == (b"kept", 2)
        store.checkpoint({"snapshot": NOISE})
        store.append(NOISE, None)
        assert list(store.journal()) == [NOISE]
