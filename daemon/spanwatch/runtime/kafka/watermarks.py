"""Time on Kafka is the time at which spans arrived, and it follows the slowest partition. No I/O."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterable

from spanwatch.runtime.kafka.messages import Marks

CLOCK_SKEW = 5.0
BROKER_SKEW = 60.0
FORGET_SOURCE_AFTER = 120
"""In this worker's own marks, so that an outage does not count."""


class WallClock:
    """This machine's time, kept near the broker's. Ticks never go back, so one dated next year would stop all work."""

    def __init__(self, wall: Callable[[], float] = time.time, steady: Callable[[], float] = time.monotonic) -> None:
        self._wall = wall
        self._steady = steady
        self._broker_offset: float | None = None

    def hear_broker(self, timestamp_ms: int) -> None:
        self._broker_offset = timestamp_ms / 1000 - self._steady()

    def now(self) -> float:
        if self._broker_offset is None:
            return self._wall()
        broker = self._steady() + self._broker_offset
        return min(max(self._wall(), broker - BROKER_SKEW), broker + BROKER_SKEW)


class SourceClock:
    """Of one source partition. All that arrived there before `mark` has been passed on."""

    def __init__(self, mark: float = 0.0) -> None:
        self.mark = mark
        self._ends: deque[tuple[int, float]] = deque(maxlen=600)

    @staticmethod
    def arrival(timestamp_ms: int, previous: float, now: float) -> float:
        """Never before the previous record's. A date in the future says nothing, and must not skip a backlog."""
        written = timestamp_ms / 1000
        if written <= 0 or written > now + CLOCK_SKEW:
            return previous or now
        return max(previous, min(written, now))

    def saw_end(self, end: int, asked_at: float) -> None:
        """Once `end` is reached, the partition is as good as up to `asked_at`, however old its last record."""
        self._ends.append((end, asked_at))

    def reached(self, position: int, arrival: float = 0.0) -> None:
        self.mark = max(self.mark, arrival)
        while self._ends and self._ends[0][0] <= position:
            self.mark = max(self.mark, self._ends.popleft()[1])


class ClusterClock:
    """The marks of all workers, and from them the times that may be ticked."""

    def __init__(self, worker: str, partitions: int) -> None:
        self.sources: dict[str, int] = {}
        self._worker = worker
        self._own_time = 0
        self._beats = 0
        self._mentioned: dict[str, int] = {}
        self._assemblers = [0] * partitions

    def expect(self, sources: Iterable[str]) -> None:
        """A partition that exists holds time back until its owner reports."""
        for name in sources:
            self.sources.setdefault(name, 0)
            self._mentioned[name] = self._beats

    def hear(self, marks: Marks) -> None:
        self.expect(marks.sources)
        for name, mark in marks.sources.items():
            self.sources[name] = max(self.sources[name], mark)
        for number, mark in marks.assemblers.items():
            if number < len(self._assemblers):
                self._assemblers[number] = max(self._assemblers[number], mark)
        if marks.worker == self._worker and marks.at != self._own_time:
            self._own_time = marks.at
            self._beats += 1
            for name in [name for name, beat in self._mentioned.items() if self._beats - beat > FORGET_SOURCE_AFTER]:
                del self.sources[name], self._mentioned[name]

    @property
    def assembling(self) -> int:
        """Zero while unknown."""
        return min([self._own_time, *self.sources.values()])

    @property
    def judging(self) -> int:
        return min(self._assemblers)


class Lead:
    """Steps that were sent ahead of the clock. They wait in memory further on, so their number is limited."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._by_second: dict[int, int] = {}
        self._steps = 0
        self._clock = 0

    def add(self, at: float, steps: int) -> None:
        if int(at) > self._clock:
            self._by_second[int(at)] = self._by_second.get(int(at), 0) + steps
            self._steps += steps

    @property
    def too_long(self) -> bool:
        return self._steps > self._limit

    def release(self, clock: int) -> None:
        if clock > self._clock:
            self._clock = clock
            self._by_second = {second: steps for second, steps in self._by_second.items() if second > clock}
            self._steps = sum(self._by_second.values())
