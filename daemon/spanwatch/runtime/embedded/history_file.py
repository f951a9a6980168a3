"""The file of kept runs. It has a thread of its own and leaves room on the disk, so the state never waits for it."""

from __future__ import annotations

import asyncio
import shutil
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec
import structlog

from spanwatch.errors import UserError
from spanwatch.pipeline.history.blocks import Block
from spanwatch.pipeline.history.paging import PAGE_BYTES, Page, Wanted
from spanwatch.settings import CoreSettings
from spanwatch.state import formats

FILE_NAME = "history.db"
SPARE_BYTES = 64 * 2**20
"""This much of the disk is left free, beside twice the size of the state, which a snapshot may need."""
TRIM_SECONDS = 10.0
_ROWS_AT_ONCE = 5000
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
BEGIN;
CREATE TABLE blocks (position INTEGER PRIMARY KEY, agent BLOB NOT NULL, kept_at REAL NOT NULL,
    first REAL NOT NULL, last REAL NOT NULL, data BLOB NOT NULL);
CREATE INDEX by_agent ON blocks (agent);
PRAGMA user_version = {formats.HISTORY.number};
COMMIT;
"""

T = TypeVar("T")
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Block).decode

log = structlog.get_logger()


class HistoryFile:
    """The `BlockStore` of the embedded runtime. The caller holds the directory's lock."""

    def __init__(
        self,
        directory: Path,
        settings: CoreSettings,
        state_bytes: Callable[[], int],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.path = directory / FILE_NAME
        self._retention, self._max_bytes = settings.history_retention, settings.max_history_size
        self._state_bytes, self._clock = state_bytes, clock
        self._thread = ThreadPoolExecutor(1, "history")
        self._db: sqlite3.Connection | None = None
        self._trimmed_at = 0.0
        if not self._retention:
            self._delete()

    def close(self) -> None:
        self._thread.shutdown()
        self._disconnect()

    async def write(self, blocks: Sequence[Block]) -> None:
        if blocks or abs(self._clock() - self._trimmed_at) >= TRIM_SECONDS:
            self._trimmed_at = self._clock()
            await self._do(partial(self._write, blocks))

    async def read(self, wanted: Wanted, cursor: list[int] | None) -> Page:
        return await self._do(partial(_read, wanted, cursor))

    async def first_blocks(self) -> list[Block]:
        query = "SELECT data FROM blocks ORDER BY position LIMIT 1"
        return await self._do(lambda db: [_decode(data) for (data,) in db.execute(query)])

    async def _do(self, work: Callable[[sqlite3.Connection], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._in_transaction, work)

    def _in_transaction(self, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            with self._connected() as db:
                return work(db)
        except (sqlite3.Error, OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            # On a full disk SQLite cannot even delete rows, and the state needs the room more.
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_FULL) or not code:
                log.error("the history cannot be used, and starts afresh", file=str(self.path), cause=str(error))
                self._delete()
            # Someone may have deleted the file to free the disk, and only a new connection creates it again.
            self._disconnect()
            raise UserError(f"cannot use {self.path}: {error}") from None

    def _connected(self) -> sqlite3.Connection:
        if self._db is None:
            self._db = sqlite3.connect(self.path, check_same_thread=False)
            self._db.executescript("PRAGMA journal_mode = TRUNCATE; PRAGMA secure_delete = FAST")
        if not (found := self._db.execute("PRAGMA user_version").fetchone()[0]):
            self._db.executescript(_SCHEMA)
        formats.HISTORY.refuse_newer(found, self.path)
        return self._db

    def _write(self, blocks: Sequence[Block], db: sqlite3.Connection) -> None:
        free = shutil.disk_usage(self.path.parent).free - SPARE_BYTES - 2 * self._state_bytes()
        room = min(self._max_bytes, _size(db) + free)
        rows = [(_encode(block.agent), block.kept_at, block.first, block.last, _encode(block)) for block in blocks]
        needed = sum(len(row[-1]) for row in rows)
        self._trim(db, room - needed if needed <= room else room)
        if needed > room and rows:
            db.commit()
            raise UserError(f"there is no room in {self.path}; enlarge its disk, or raise SPANWATCH_MAX_HISTORY_SIZE")
        db.executemany("INSERT INTO blocks VALUES (NULL, ?, ?, ?, ?, ?)", rows)
        # Rows take somewhat more room than their data.
        self._trim(db, room)

    def _trim(self, db: sqlite3.Connection, room: int) -> None:
        """Delete the oldest blocks until none has expired and the rest fit."""
        horizon, oldest = self._clock() - self._retention, "SELECT position, kept_at, length(data) FROM blocks LIMIT ?"
        while True:
            excess, last = _size(db) - room, None
            for position, kept_at, size in db.execute(oldest, (_ROWS_AT_ONCE,)):
                if excess <= 0 and kept_at >= horizon:
                    break
                excess, last = excess - size, position
            if last is None:
                return
            db.execute("DELETE FROM blocks WHERE position <= ?", (last,))

    def _disconnect(self) -> None:
        if self._db is not None:
            self._db.close()
            self._db = None

    def _delete(self) -> None:
        self._disconnect()
        for suffix in ("", "-journal"):
            try:
                self.path.with_name(FILE_NAME + suffix).unlink(missing_ok=True)
            except OSError as error:
                log.error("the history cannot be deleted", file=error.filename, cause=error.strerror)


def _size(db: sqlite3.Connection) -> int:
    pages, free, page_size = (
        db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * page_size)


def _read(wanted: Wanted, cursor: list[int] | None, db: sqlite3.Connection) -> Page:
    """The cursor has the last position that was read, and the one at which the file ended at first."""
    after, end = (*cursor, 0, 0)[:2] if cursor else (0, db.execute("SELECT max(position) FROM blocks").fetchone()[0])
    own = "AND agent = :agent" if wanted.agent else ""
    rows = db.execute(
        f"SELECT position, data FROM blocks WHERE position > :after AND position <= :end {own}"
        " AND last >= :since AND first <= :until ORDER BY position",
        {"after": after, "end": end, "agent": _encode(wanted.agent), "since": wanted.since, "until": wanted.until},
    )
    blocks, size = [], 0
    for position, data in rows:
        blocks.append(_decode(data))
        if (size := size + len(data)) >= PAGE_BYTES:
            return Page(blocks, [position, end])
    return Page(blocks)
