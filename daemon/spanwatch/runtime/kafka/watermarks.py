"""A watermark is the arrival time up to which a partition has been processed. Ticks follow the lowest. No I/O."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterable

from spanwatch.runtime.kafka.messages import Watermarks

MAX_SPANS_AHEAD = 100_000
"""How many spans a worker may send ahead of the slowest partition, from Kafka and again from its OTLP ports."""
CLOCK_SKEW = 5.0
BROKER_SKEW = 60.0
FORGET_SOURCE_AFTER = 120
"""Seconds, counted by this worker's own reports so that an outage does not count."""


class WallClock:
    """This machine's time, kept near the broker's. Ticks never go back, so one dated next year would stop all work."""

    def __init__(self, wall: Callable[[], float] = time.time, steady: Callable[[], float] = time.monotonic) -> None:
        self._wall = wall
        self._steady = steady
        self._broker_offset: float | None = None

    def sync(self, timestamp_ms: int) -> None:
        self._broker_offset = timestamp_ms / 1000 - self._steady()

    def now(self) -> float:
        if self._broker_offset is None:
            return self._wall()
        broker = self._steady() + self._broker_offset
        return min(max(self._wall(), broker - BROKER_SKEW), broker + BROKER_SKEW)


class SourceWatermark:
    """The watermark of one source partition: all that arrived there before `time` has been passed on."""

    def __init__(self, start: float = 0.0) -> None:
        self.time = start
        self._ends: deque[tuple[int, float]] = deque(maxlen=600)

    @staticmethod
    def arrival(timestamp_ms: int, previous: float, now: float) -> float:
        """Return a record's arrival time, which never goes back. A future date would skip a backlog, and is ignored."""
        written = timestamp_ms / 1000
        if written <= 0 or written > now + CLOCK_SKEW:
            return previous or now
        return max(previous, min(written, now))

    def saw_end(self, end: int, asked_at: float) -> None:
        """Note the end offset. Reaching it moves the watermark to `asked_at`, however old the last record is."""
        self._ends.append((end, asked_at))

    def reached(self, position: int, arrival: float = 0.0) -> None:
        self.time = max(self.time, arrival)
        while self._ends and self._ends[0][0] <= position:
            self.time = max(self.time, self._ends.popleft()[1])


class ClusterWatermarks:
    """The watermarks of all workers, and the times up to which they let each stage tick."""

    def __init__(self, worker: str, partitions: int) -> None:
        self.sources: dict[str, int] = {}
        self._worker = worker
        self._own_time = 0
        self._seconds = 0
        self._last_seen: dict[str, int] = {}
        self._assemblers = [0] * partitions

    def expect(self, sources: Iterable[str]) -> None:
        """Note source partitions that exist. Each holds time back until its owner reports."""
        for name in sources:
            self.sources.setdefault(name, 0)
            self._last_seen[name] = self._seconds

    def update(self, watermarks: Watermarks) -> None:
        self.expect(watermarks.sources)
        for name, at in watermarks.sources.items():
            self.sources[name] = max(self.sources[name], at)
        for number, at in watermarks.assemblers.items():
            if number < len(self._assemblers):
                self._assemblers[number] = max(self._assemblers[number], at)
        if watermarks.worker == self._worker and watermarks.at != self._own_time:
            self._own_time = watermarks.at
            self._seconds += 1
            for name in [name for name, seen in self._last_seen.items() if self._seconds - seen > FORGET_SOURCE_AFTER]:
                del self.sources[name], self._last_seen[name]

    @property
    def assembling(self) -> int:
        """The time up to which assemblers may tick, or zero while it is unknown."""
        return min([self._own_time, *self.sources.values()])

    @property
    def judging(self) -> int:
        return min(self._assemblers)


class Backpressure:
    """A limit on the spans sent ahead of the judges' clock, since those wait in the memory of the next stage."""

    def __init__(self, limit: int = MAX_SPANS_AHEAD) -> None:
        self._limit = limit
        self._by_second: dict[int, int] = {}
        self._spans = 0
        self._clock = 0

    def add(self, at: float, spans: int) -> None:
        if int(at) > self._clock:
            self._by_second[int(at)] = self._by_second.get(int(at), 0) + spans
            self._spans += spans

    @property
    def exceeded(self) -> bool:
        return self._spans > self._limit

    def release(self, clock: int) -> None:
        if clock > self._clock:
            self._clock = clock
            self._by_second = {second: spans for second, spans in self._by_second.items() if second > clock}
            self._spans = sum(self._by_second.values())
