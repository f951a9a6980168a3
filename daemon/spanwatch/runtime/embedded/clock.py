"""The two clocks of the embedded runtime."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass

LONGEST_PAUSE = 2.0
"""A longer pause between two readings of the clock means that the process was frozen or the machine asleep."""


@dataclass(frozen=True)
class Clocks:
    wall: Callable[[], float] = time.time
    monotonic: Callable[[], float] = time.monotonic


class Stopwatch:
    """A counter of uptime: the seconds in which spans could arrive."""

    def __init__(self, uptime: float, monotonic: Callable[[], float]) -> None:
        self.uptime = uptime
        self._monotonic = monotonic
        self._read_at = monotonic()

    def advance(self, running: bool) -> None:
        before, self._read_at = self._read_at, self._monotonic()
        if running:
            self.uptime += min(self._read_at - before, LONGEST_PAUSE)

    @property
    def since_advance(self) -> float:
        return self._monotonic() - self._read_at
