"""Store a partition's snapshots in a compacted topic.

Each fragment has a key of its own, and a writer deletes only keys that it knew of before it began a snapshot, after
that snapshot is whole. So one whole snapshot always remains, also when a worker that has lost the partition writes
alongside the new owner. Any whole snapshot will do, since it says where in the input it was taken.
"""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress

import msgspec
from aiokafka import TopicPartition
from msgspec import Struct, field

from spanwatch.errors import UserError
from spanwatch.runtime.kafka.clients import Reader, Writer
from spanwatch.runtime.kafka.connection import BROKER_ERRORS
from spanwatch.runtime.kafka.framing import FRAGMENT_BYTES, Outgoing, Record, Unfinished, Unreadable, frame, unframe


class Snapshot(Struct, kw_only=True):
    """A stage's state, with the place in its input at which it was taken."""

    offset: int
    """The offset of the next input record."""
    partitions: int
    state: bytes
    unfinished: Unfinished = field(default_factory=dict)
    replaces: list[bytes] = field(default_factory=list)
    """The keys of older snapshots, which the next owner deletes if this writer dies first."""


_decoder = msgspec.msgpack.Decoder(Snapshot)


class SnapshotStore:
    """The snapshots of one partition, as its owner loads and saves them."""

    def __init__(self, partition: TopicPartition, reader: Reader, writer: Writer) -> None:
        self._partition = partition
        self._reader = reader
        self._writer = writer
        self._keys: set[bytes] = set()
        self._end = 0

    async def load(self) -> Snapshot | None:
        """Find the newest whole snapshot. Reading backwards makes the time independent of compaction."""
        start = self._end = (await self._reader.ends([self._partition]))[self._partition]
        records: list[Record] = []
        window, snapshot = 4, None
        while start > 0 and snapshot is None:
            start, end = max(0, start - window), start
            records = await self._reader.read(self._partition, start, end) + records
            snapshot = await asyncio.to_thread(self._newest, records)
            window *= 2
        if snapshot is None and (await self._reader.ends([self._partition]))[self._partition] > self._end:
            return await self.load()
        self._keys = {record.key for record in records if record.key and record.value}
        self._keys.update(snapshot.replaces if snapshot else ())
        self._keys -= {record.key for record in records if record.value is None}
        return snapshot

    async def save(self, snapshot: Snapshot, on_written: Callable[[], None] = lambda: None) -> None:
        """Write a snapshot, call `on_written` as soon as the next owner would find it, then delete the older ones."""
        topic, number = self._partition
        snapshot.replaces = sorted(self._keys)
        name = secrets.token_hex(8)
        if len(snapshot.state) < FRAGMENT_BYTES:
            fragments = frame(topic, number, snapshot)
        else:
            fragments = await asyncio.to_thread(frame, topic, number, snapshot)
        keys = [f"{name}/{index}".encode() for index in range(len(fragments))]
        self._keys.update(keys)
        offsets = await self._writer.write([each._replace(key=key) for each, key in zip(fragments, keys, strict=True)])
        on_written()
        offsets += await self._writer.write([Outgoing(topic, number, None, key) for key in snapshot.replaces])
        self._keys.difference_update(snapshot.replaces)
        end = max(offsets) + 1
        # Records between ours are a former owner's, and only this worker is left to delete them.
        with suppress(*BROKER_ERRORS):
            if end - self._end > len(offsets):
                others = await self._reader.read(self._partition, self._end, end)
                self._keys.update(record.key for record in others if record.key and record.value)
            self._end = end

    def _newest(self, records: list[Record]) -> Snapshot | None:
        unfinished: Unfinished = {}
        best = None
        for record in records:
            try:
                found = unframe(record, _decoder, unfinished) if record.value else None
            except Unreadable as error:
                place = f"{record.topic}, partition {record.partition}, offset {record.offset}"
                raise UserError(f"the snapshot in {place} cannot be read, as {error}") from None
            if found and (best is None or found.offset >= best.offset):
                best = found
        return best
