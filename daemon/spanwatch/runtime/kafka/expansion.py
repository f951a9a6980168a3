"""Expand a compressed batch of Kafka records one record at a time.

aiokafka expands a batch whole, and a batch within the broker's limit of 1 MB may hold gigabytes.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any

import cramjam
from aiokafka.codec import snappy_decode
from aiokafka.consumer import fetcher
from aiokafka.record.default_records import DefaultRecord, DefaultRecordBatch
from aiokafka.record.memory_records import MemoryRecords

from spanwatch.pipeline.otlp.compression import expand
from spanwatch.pipeline.otlp.model import DecodeError
from spanwatch.pipeline.otlp.protobuf import read_varint

MAX_RECORD_BYTES = 64 << 20

# These are places in the header of a batch, as Kafka's message format 2 defines it.
_LENGTH, _MAGIC, _CODEC, _COUNT, _RECORDS = slice(8, 12), 16, 22, 57, 61
_GZIP, _SNAPPY, _LZ4 = 1, 2, 3
_RECORD_HEAD = 32
"""A record's length, attributes, timestamp and offset take fewer bytes than this."""
_unpack_records = fetcher.PartitionRecords._unpack_records


class Unexpanded(bytes):
    """The empty value that stands for a record which is too large or damaged."""

    reason = ""


def expand_by_record() -> None:
    """Make all of aiokafka's consumers read through this module."""
    fetcher.MemoryRecords, fetcher.PartitionRecords = _Batches, _Records


class _Records(fetcher.PartitionRecords):  # type: ignore[misc]
    def _unpack_records(self) -> Any:
        """Avoid a reference cycle, which would keep each half-read batch until the next full garbage collection."""
        return _unpack_records(weakref.proxy(self))


class _Batches:
    """The batches that one fetch gave for one partition."""

    def __init__(self, data: bytes) -> None:
        self._rest, self._batches = memoryview(data), MemoryRecords(data)
        self.has_next, self.size_in_bytes = self._batches.has_next, self._batches.size_in_bytes

    def next_batch(self) -> Any:
        batch, end = self._batches.next_batch(), _LENGTH.stop + int.from_bytes(self._rest[_LENGTH])
        raw, self._rest = self._rest[:end], self._rest[end:]
        return _CompressedBatch(batch, raw) if raw[_MAGIC] >= 2 and batch.compression_type else batch


class _CompressedBatch:
    def __init__(self, batch: Any, raw: memoryview) -> None:
        self._batch, self._raw = batch, raw

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __iter__(self) -> Iterator[Any]:
        # aiokafka still parses each record, as the only one of an uncompressed batch.
        header = bytearray(self._raw[:_COUNT]) + (1).to_bytes(4)
        header[_CODEC] &= ~DefaultRecordBatch.CODEC_MASK
        stream = _Stream(_pieces(bytes(self._raw[_RECORDS:]), self._batch.compression_type))
        try:
            for _ in range(int.from_bytes(self._raw[_COUNT:_RECORDS])):
                head = stream.peek(_RECORD_HEAD)
                length, start = _signed(head, 0)
                if length <= MAX_RECORD_BYTES:
                    yield next(iter(DefaultRecordBatch(header + stream.take(start + length))))
                else:
                    stream.skip(start + length)
                    offset = self._batch.base_offset + _signed(head, _signed(head, start + 1)[1])[0]
                    yield self._stand_in(offset, f"it is larger than {MAX_RECORD_BYTES >> 20} MiB after decompression")
        except (DecodeError, cramjam.DecompressionError):
            yield self._stand_in(self._batch.next_offset - 1, "the batch that ends with it cannot be decompressed")

    def _stand_in(self, offset: int, reason: str) -> Any:
        value = Unexpanded()
        value.reason = reason
        return DefaultRecord(offset, self._batch.max_timestamp, self._batch.timestamp_type, None, value, [])


class _Stream:
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._held = pieces, bytearray()

    def peek(self, size: int) -> bytes:
        self._fill(size)
        return bytes(self._held[:size])

    def take(self, size: int) -> bytearray:
        self._fill(size)
        taken = self._held[:size]
        if len(taken) < size:
            raise DecodeError("cut off")
        del self._held[:size]
        return taken

    def skip(self, size: int) -> None:
        while size:
            size -= len(self.take(min(size, 1 << 20)))

    def _fill(self, size: int) -> None:
        while len(self._held) < size and (piece := next(self._pieces, None)) is not None:
            self._held += piece


def _signed(data: bytes, position: int) -> tuple[int, int]:
    number, position = read_varint(data, position)
    return (number >> 1) ^ -(number & 1), position


def _pieces(data: bytes, codec: int) -> Iterator[bytes]:
    if codec == _SNAPPY:
        # Snappy cannot compress by more than about 21 to 1.
        yield snappy_decode(data)
    else:
        yield from _lz4_blocks(data) if codec == _LZ4 else expand([data], "gzip" if codec == _GZIP else "zstd")


def _lz4_blocks(frame: bytes) -> Iterator[bytes]:
    """Kafka accepts only frames whose blocks are independent, and no block holds more than 4 MiB."""
    has_size, has_checksums, largest = frame[4] & 0x08, frame[4] & 0x10, 256 << 2 * (frame[5] >> 4 & 7)
    position, output = 15 if has_size else 7, bytearray(largest)
    while word := int.from_bytes(frame[position : position + 4], "little"):
        is_plain, size = divmod(word, 1 << 31)
        block = frame[position + 4 : position + 4 + size]
        yield block if is_plain else bytes(output[: cramjam.lz4.decompress_block_into(block, output, largest)])
        position += size + (8 if has_checksums else 4)
