"""Decide what goes to the store and when, and write it without blocking the event loop."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from spanwatch.edges.notify.outbox import Outbox
from spanwatch.runtime.embedded.pipeline import Entry, Pipeline, encode_entry, encode_record
from spanwatch.runtime.embedded.store import OUTBOX, Store

SMALLEST_JOURNAL = 2 * 2**20
"""A snapshot is due at this many stored bytes of journal, or at a quarter of the last snapshot's if that is more."""
SHORTEST_REPLAY = 10.0
"""A snapshot is also due at this many CPU seconds to replay, or at ten times the last one's cost if that is more."""


class Journal:
    """The writer of entries and snapshots. `commit` and `checkpoint` raise `WriteFailed`, and must not overlap."""

    def __init__(self, store: Store, pipeline: Pipeline, outbox: Outbox, registry: CollectorRegistry) -> None:
        self._store = store
        self._pipeline = pipeline
        self._outbox = outbox
        self._stored_revision = outbox.revision
        self._unwritten: list[bytes] = []
        self._bytes = 0
        self._snapshot_bytes = 0
        self._snapshot_cpu = self._cpu_at_snapshot = 0.0
        self._commit_seconds = Histogram(
            "spanwatch_state_commit_duration_seconds",
            "Time to make a group of requests durable.",
            buckets=(0.001, 0.005, 0.025, 0.1, 0.5, 2.5),
            registry=registry,
        )
        self._snapshots = Counter("spanwatch_state_snapshots", "Snapshots written.", registry=registry)
        self._snapshot_seconds = Counter(
            "spanwatch_state_snapshot_seconds", "Time spent on snapshots.", registry=registry
        )
        size = Gauge("spanwatch_state_size_bytes", "Size of the state file and its log.", registry=registry)
        size.set_function(store.size)

    @property
    def outbox_changed(self) -> bool:
        return self._outbox.revision != self._stored_revision

    @property
    def is_empty(self) -> bool:
        """Whether nothing was committed since the last snapshot, or since the start."""
        return not self._bytes

    @property
    def snapshot_due(self) -> bool:
        """Both limits grow with the snapshot, which keeps its cost per span flat.

        The byte limit should usually come first: it gives the file a steady size, whereas CPU time varies with load.
        It counts compressed bytes, since a state of many young task types is mostly zeros.
        """
        too_large = self._bytes > max(SMALLEST_JOURNAL, self._snapshot_bytes / 4)
        replay = self._pipeline.cpu_seconds - self._cpu_at_snapshot
        return too_large or replay > max(SHORTEST_REPLAY, 10 * self._snapshot_cpu)

    def add_applied(self, *entries: Entry) -> None:
        """Hold entries that have been applied already, to go with the next commit."""
        self._unwritten += map(encode_entry, entries)

    async def commit(self, entries: Sequence[bytes] = ()) -> None:
        """Store the entries held, then these entries, which the caller applies afterwards."""
        record = encode_record([*self._unwritten, *entries])
        revision = self._outbox.revision
        outbox = self._outbox.snapshot() if self.outbox_changed else None
        with self._commit_seconds.time():
            await asyncio.to_thread(self._store.append, record, outbox)
        self._bytes += self._store.last_record_bytes
        self._unwritten.clear()
        self._stored_revision = revision

    async def checkpoint(self) -> None:
        started, started_cpu, revision = time.monotonic(), time.thread_time(), self._outbox.revision
        parts = {name: self._store.pack(pieces) for name, pieces in self._pipeline.snapshot().items()}
        outbox = self._outbox.snapshot()
        self._snapshot_cpu = time.thread_time() - started_cpu
        await asyncio.to_thread(self._store.checkpoint, {**parts, OUTBOX: outbox})
        self._bytes, self._snapshot_bytes = 0, sum(len(frame) for frames in parts.values() for frame in frames)
        self._cpu_at_snapshot = self._pipeline.cpu_seconds
        self._unwritten.clear()
        self._stored_revision = revision
        self._snapshots.inc()
        self._snapshot_seconds.inc(time.monotonic() - started)
