"""Sort more records than fit in memory."""

from __future__ import annotations

import heapq
import tempfile
from collections.abc import Iterator
from typing import IO

import msgspec
import zstandard

from spanwatch.errors import UserError

MEMORY_BYTES = 64 << 20
_RECORD_OVERHEAD = 48
_BLOCK_BYTES = 64 << 10

Block = tuple[int, int]
"""Offset and length in the scratch file."""


class Sorter:
    """An external merge sort of byte strings. Past `memory` bytes, sorted chunks go to an unnamed scratch file."""

    def __init__(self, memory: int = MEMORY_BYTES) -> None:
        self.count = 0
        self._memory = memory
        self._records: list[bytes] = []
        self._held = 0
        self._scratch: IO[bytes] | None = None
        self._chunks: list[list[Block]] = []

    def extend(self, records: list[bytes]) -> None:
        self._records += records
        self.count += len(records)
        self._held += sum(map(len, records)) + _RECORD_OVERHEAD * len(records)
        if self._held > self._memory:
            try:
                self._spill()
            except OSError as error:
                place = tempfile.tempdir or "a temporary folder"
                raise UserError(f"cannot sort in {place}: {error.strerror}. Set TMPDIR to a folder with room") from None

    def drain(self) -> Iterator[bytes]:
        records, self._records = self._records, []
        records.sort()
        if self._scratch is None:
            yield from records
            return
        with self._scratch as scratch:
            yield from heapq.merge(records, *(_read(scratch, blocks) for blocks in self._chunks))

    def _spill(self) -> None:
        self._scratch = self._scratch or tempfile.TemporaryFile(prefix="spanwatch-")  # noqa: SIM115 - drain closes it
        self._records.sort()
        compress = zstandard.ZstdCompressor(level=1).compress
        per_block = max(1, _BLOCK_BYTES * len(self._records) // self._held)
        blocks = []
        for start in range(0, len(self._records), per_block):
            data = compress(msgspec.msgpack.encode(self._records[start : start + per_block]))
            blocks.append((self._scratch.tell(), self._scratch.write(data)))
        self._scratch.flush()
        self._chunks.append(blocks)
        self._records, self._held = [], 0


def _read(scratch: IO[bytes], blocks: list[Block]) -> Iterator[bytes]:
    for offset, length in blocks:
        scratch.seek(offset)
        yield from msgspec.msgpack.decode(zstandard.decompress(scratch.read(length)))
