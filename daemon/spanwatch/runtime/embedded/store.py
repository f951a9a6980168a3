"""The state file: the parts of the latest snapshot, and the journal since then.

Every value is a zstd frame with a checksum, as SQLite does not notice changed bytes inside a value.
"""

from __future__ import annotations

import io
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import zstandard

from spanwatch.errors import UserError
from spanwatch.runtime.embedded.lock import DirectoryLock
from spanwatch.state import formats

FILE_NAME = "state.db"
OUTBOX = "outbox"
"""The one part that is also written between snapshots."""
_APPLICATION_ID = int.from_bytes(b"spnw")
_WAL_BYTES_KEPT = 8 * 2**20
_FREE_BYTES_KEPT = 8 * 2**20
_ROW_BYTES = 2**20
_AMPLE_ROOM = 4 * 2**20
_SLACK_BYTES = 8192
_SELECT_PART = "SELECT data FROM parts WHERE name = ?"
_PUT_RECORD = "REPLACE INTO journal VALUES (?, ?)"
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_SCHEMA = f"""
BEGIN;
CREATE TABLE journal (position INTEGER PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE parts (name TEXT PRIMARY KEY, data BLOB NOT NULL);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {formats.STATE_FILE.number};
COMMIT;
"""


Packed = list[bytes]
"""A compressed part. A large one takes several rows, as SQLite makes copies of each value."""


def _row_name(part: str, number: int) -> str:
    return f"{part} {number}" if number else part


class WriteFailed(UserError):
    """Nothing was stored. The disk may be full."""


class DamagedState(UserError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(
            f"the state file {path} is damaged: {cause}\n"
            f"It has been kept. To start afresh, move {FILE_NAME}* out of {path.parent}; "
            "`spanwatch state import` then restores baselines from an export."
        )


class Store:
    """An open state file, which holds the directory's lock until closed. Any thread may use it, one at a time."""

    def __init__(self, directory: Path, max_bytes: int) -> None:
        self.path = directory / FILE_NAME
        self.ample_room = min(_AMPLE_ROOM, max_bytes // 4)
        """With this many bytes free the file is not full, even if some record does not fit."""
        self.last_record_bytes = 0
        """The compressed size of the last record that was appended, or that could not be."""
        self._compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        with ExitStack() as opened, self._reading():
            opened.callback(DirectoryLock(directory).release)
            self._db = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
            opened.callback(self._db.close)
            self._prepare(max_bytes)
            self._next_position: int = self._one("SELECT coalesce(max(position), 0) + 1 FROM journal")
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()

    def part(self, name: str) -> bytes | None:
        with self._reading():
            # Joining the rows would hold a large part twice, whereas this buffer is handed over without a copy.
            found, rows = io.BytesIO(), 0
            while row := self._db.execute(_SELECT_PART, (_row_name(name, rows),)).fetchone():
                found.write(zstandard.decompress(row[0]))
                rows += 1
            return found.getvalue() if rows else None

    def journal(self) -> Iterator[bytes]:
        with self._reading():
            rows = self._db.execute("SELECT position, data FROM journal ORDER BY position")
            for expected, (position, data) in enumerate(rows, start=1):
                if position != expected:
                    raise DamagedState(self.path, f"record {expected} of the journal is missing")
                yield zstandard.decompress(data)

    def append(self, record: bytes, outbox: bytes | None) -> None:
        frame = self._compressor.compress(record)
        self.last_record_bytes = len(frame)
        with self._writing():
            # A commit that reported failure may have reached the disk after all.
            self._db.execute(_PUT_RECORD, (self._next_position, frame))
            if outbox is not None:
                self._put(OUTBOX, outbox)
        self._next_position += 1

    def has_room(self, size: int) -> bool:
        """Try it out, since both the limit and the disk decide."""
        try:
            with self._writing():
                # Rows of one size can need different numbers of pages, hence the slack.
                self._db.execute("REPLACE INTO parts VALUES ('filler', zeroblob(?))", (size + _SLACK_BYTES,))
            with self._writing():
                self._db.execute("DELETE FROM parts WHERE name = 'filler'")
            # Otherwise the filler would go on taking the room in SQLite's log.
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        except (WriteFailed, sqlite3.Error):
            return False
        return True

    def pack(self, pieces: Iterable[bytes]) -> Packed:
        """One agent's piece can be most of the state, so it is taken in slices and never copied whole."""
        frames, held = [], bytearray()
        for piece in pieces:
            for start in range(0, len(piece), _ROW_BYTES):
                if len(held) >= _ROW_BYTES:
                    frames.append(self._frame(held))
                    held.clear()
                held += memoryview(piece)[start : start + _ROW_BYTES]
        return [*frames, self._frame(held)]

    def checkpoint(self, parts: Mapping[str, bytes | Packed]) -> None:
        """Replace the stored snapshot with these parts, and empty the journal."""
        # SQLite's log then starts afresh, and needs room for the snapshot alone.
        with suppress(sqlite3.Error):
            self._db.execute("PRAGMA wal_checkpoint")
        with self._writing():
            # Deleting first lets the new snapshot reuse the pages, so it fits even at the size limit.
            self._db.execute("DELETE FROM journal")
            self._db.execute("DELETE FROM parts")
            for name, data in parts.items():
                self._put(name, data)
        self._next_position = 1
        # The snapshot is safe either way, and the next one tries again.
        with suppress(sqlite3.Error):
            self._shrink()

    def size(self) -> int:
        total = 0
        for suffix in ("", "-wal"):
            with suppress(OSError):
                total += self.path.with_name(FILE_NAME + suffix).stat().st_size
        return total

    def _shrink(self) -> None:
        """Release free pages, which SQLite would keep for ever, except those that the next journal will fill."""
        free, pages, page_size = (self._one(f"PRAGMA {name}") for name in ("freelist_count", "page_count", "page_size"))
        spare = free - max(pages - free, _FREE_BYTES_KEPT // page_size)
        if spare > 0:
            self._db.executescript(f"PRAGMA incremental_vacuum({spare}); PRAGMA wal_checkpoint")

    def _prepare(self, max_bytes: int) -> None:
        # With an exclusive lock SQLite needs no shared-memory file, which network volumes do not support.
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
        is_new = self._one("SELECT count(*) FROM sqlite_master") == 0 and self._one("PRAGMA user_version") == 0
        if is_new:
            self._db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        else:
            self._check()
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = FULL")
        self._db.execute("PRAGMA secure_delete = FAST")
        self._db.execute(f"PRAGMA journal_size_limit = {_WAL_BYTES_KEPT}")
        self._db.execute(f"PRAGMA max_page_count = {max_bytes // self._one('PRAGMA page_size')}")
        if is_new:
            self._db.executescript(_SCHEMA)
        elif (found := self._one("PRAGMA user_version")) < formats.STATE_FILE.number:
            self._upgrade(found)

    def _upgrade(self, found: int) -> None:
        """Rewrite the whole journal in one transaction, so that it never holds two formats."""
        records = [formats.STATE_FILE.load(record, bytes, found) for record in self.journal()]
        with self._writing():
            self._db.executemany(_PUT_RECORD, enumerate(map(self._frame, records), start=1))
            self._db.execute(f"PRAGMA user_version = {formats.STATE_FILE.number}")

    def _check(self) -> None:
        if self._one("PRAGMA application_id") != _APPLICATION_ID:
            raise UserError(f"{self.path} is another program's database; set SPANWATCH_DATA_DIR to another directory")
        formats.STATE_FILE.refuse_newer(self._one("PRAGMA user_version"), self.path)
        if (verdict := self._db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise DamagedState(self.path, verdict.splitlines()[-1])

    def _one(self, query: str) -> int:
        return int(self._db.execute(query).fetchone()[0])

    def _frame(self, data: bytes | bytearray) -> bytes:
        # What zstandard returns still takes as much memory as its input, so it is copied.
        return bytes(memoryview(self._compressor.compress(data)))

    def _put(self, name: str, part: bytes | Packed) -> None:
        """Plain bytes take one row, so that writing them again replaces them whole."""
        for number, frame in enumerate(part if isinstance(part, list) else [self._frame(part)]):
            self._db.execute("REPLACE INTO parts VALUES (?, ?)", (_row_name(name, number), frame))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (formats.Damaged, zstandard.ZstdError, UnicodeDecodeError, TypeError, MemoryError) as error:
            raise DamagedState(self.path, error) from None
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF in _DAMAGE_CODES:
                raise DamagedState(self.path, error) from None
            raise UserError(f"cannot open the state file {self.path}: {error}") from None

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            self._db.execute("BEGIN IMMEDIATE")
            yield
            self._db.execute("COMMIT")
        except sqlite3.Error as error:
            with suppress(sqlite3.Error):
                self._db.rollback()
            raise WriteFailed(f"cannot write to {self.path}: {error}") from None
