"""Remember closed runs, so that a span sent again never counts twice and a late outcome finds its run."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from math import inf
from zlib import crc32

import msgspec
from msgspec import Struct

from spanwatch.pipeline.assembly.fair_queue import FairQueue
from spanwatch_detectors.facts import AgentKey


class ClosedRun(Struct, array_like=True, gc=False):
    """What is remembered of a run after it has closed."""

    service: AgentKey
    agent: AgentKey
    task_type: str
    span_id: str
    name: str
    started: float
    ended: float
    complete: bool
    trap: bool
    drill: str | None
    seen: bytes
    """The `id_checksums` of its spans, notes and outcomes."""
    awaited: bytes
    """The `id_checksums` of the parents that had not arrived."""
    responses: tuple[int, ...]


Record = tuple[float, AgentKey, bytes]
"""`(closed_at, owner, runs)`. The runs are kept encoded, which takes little memory and is quick to save."""

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[ClosedRun]).decode
_MAX_RUNS_PER_TRACE = 1000
_MAX_SEEN_BYTES = 64_000


def id_checksums(ids: Sequence[str]) -> bytes:
    return struct.pack(f">{len(ids)}I", *map(crc32, map(str.encode, ids)))


def has_id(text: str, packed: bytes) -> bool:
    checksum = crc32(text.encode()).to_bytes(4)
    index = packed.find(checksum)
    while index > 0 and index % 4:
        index = packed.find(checksum, index + 1)
    return index >= 0


class ClosedTraces:
    """The closed runs of recent traces, bounded in number and in age."""

    def __init__(self, window: float, limit: int) -> None:
        self._window = window
        self._limit = limit
        self.records: FairQueue[str, Record] = FairQueue()
        self.by_response: dict[int, str] = {}

    def runs(self, trace_id: str) -> list[ClosedRun]:
        record = self.records.items.get(trace_id)
        return _decode(record[2]) if record else []

    def remember(self, trace_id: str, runs: list[ClosedRun], now: float) -> int:
        """Returns how many traces, or runs of this one, had to be forgotten early."""
        if trace_id in self.records.items:
            self._forget(trace_id)
        excess, runs = max(0, len(runs) - _MAX_RUNS_PER_TRACE), runs[-_MAX_RUNS_PER_TRACE:]
        self.records.put(trace_id, runs[0].service, (now, runs[0].service, _encode(runs)))
        for run in runs:
            for response in run.responses:
                self.by_response[response] = trace_id
        if len(self.records.items) <= self._limit:
            return excess
        evicted = self.records.oldest_of_largest(1 + self._limit // 1000)
        for old in evicted:
            self._forget(old)
        return excess + len(evicted)

    def amend(self, trace_id: str, runs: list[ClosedRun], run: ClosedRun, seen: bytes, since: float = -inf) -> bool:
        """Add to what one of a trace's runs has seen, unless the trace closed before `since` or is full."""
        record = self.records.items.get(trace_id)
        if record is None or record[0] < since or len(run.seen) > _MAX_SEEN_BYTES:
            return False
        run.seen += seen
        self.records.items[trace_id] = (record[0], record[1], _encode(runs))
        return True

    def expire(self, now: float) -> None:
        items = self.records.items
        while items and items[oldest := next(iter(items))][0] + self._window < now:
            self._forget(oldest)

    def _forget(self, trace_id: str) -> None:
        _, owner, encoded = self.records.items[trace_id]
        self.records.remove(trace_id, owner)
        for run in _decode(encoded) if self.by_response else ():
            for response in run.responses:
                if self.by_response.get(response) == trace_id:
                    del self.by_response[response]
