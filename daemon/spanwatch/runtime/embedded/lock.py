"""One process at a time uses a data directory. The kernel drops the lock when its holder dies."""

from __future__ import annotations

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from spanwatch.errors import UserError


class DirectoryInUse(UserError):
    """Another process holds the data directory's lock."""


class DirectoryLock:
    def __init__(self, directory: Path) -> None:
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file = os.open(directory / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise UserError(
                f"cannot use the data directory {directory}: {error.strerror}; set SPANWATCH_DATA_DIR to a writable one"
            ) from None
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            holder = os.read(self._file, 20).decode(errors="replace").strip() or "unknown"
            self.release()
            raise DirectoryInUse(
                f"another spanwatch (process {holder}) is using {directory}; stop it or set SPANWATCH_DATA_DIR"
            ) from None
        except OSError as error:
            self.release()
            raise UserError(f"cannot lock the data directory {directory}: {error.strerror}") from None
        # The process id only improves a message, so a full disk must not matter here.
        with suppress(OSError):
            os.write(self._file, f"{os.getpid():<20}".encode())

    def release(self) -> None:
        os.close(self._file)
