"""The compressions of OTLP senders, expanded so that a bomb is noticed before it fills memory."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import cramjam
import zstandard

from spanwatch.pipeline.otlp.model import DecodeError, TooLarge

# How to expand each, and how much input to give it at once so that the output stays within 16 MiB.
_CODECS: dict[str, tuple[Callable[[], Any], int]] = {
    "gzip": (lambda: zlib.decompressobj(zlib.MAX_WBITS | 16), 16 << 10),
    "deflate": (zlib.decompressobj, 16 << 10),
    "zlib": (zlib.decompressobj, 16 << 10),
    "zstd": (lambda: zstandard.ZstdDecompressor().decompressobj(), 512),
}
# These expand in one step, into a buffer of the limit's size. Only requests use them.
_WHOLE_CODECS = ("snappy", "snappy-framed", "lz4")
_SNAPPY_FRAME = b"\xff\x06\x00\x00sNaPpY"
CODECS = (*_CODECS, *_WHOLE_CODECS)


def sniff_codec(head: bytes) -> str | None:
    if head.startswith(b"\x1f\x8b\x08"):
        return "gzip"
    # The second magic number is that of a skippable frame, which pzstd writes first.
    return "zstd" if head.startswith((b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")) else None


def expand(chunks: Iterable[bytes], codec: str) -> Iterator[bytes]:
    """Expand the data, reading on through members that were appended to each other."""
    start, stride = _CODECS[codec]
    member = None
    try:
        for chunk in chunks:
            for offset in range(0, len(chunk), stride):
                data = chunk[offset : offset + stride]
                while data:
                    member = member or start()
                    if output := member.decompress(data):
                        yield output
                    data, member = (member.unused_data, None) if member.eof else (b"", member)
    except (zlib.error, zstandard.ZstdError) as error:
        raise DecodeError(f"not valid {codec}: {str(error).rpartition(': ')[2]}") from None
    if member is not None:
        raise DecodeError(f"the {codec} data is cut off")


def expand_within(body: bytes, codec: str, limit: int) -> bytes:
    if codec in _WHOLE_CODECS:
        return _expand_whole(body, codec, limit)
    parts, size = [], 0
    for part in expand([body], codec):
        if (size := size + len(part)) > limit:
            raise _too_large(limit)
        parts.append(part)
    return b"".join(parts)


def _expand_whole(body: bytes, codec: str, limit: int) -> bytes:
    try:
        # Older Collectors send the framed format under the name of the block format.
        if codec == "snappy" and not body.startswith(_SNAPPY_FRAME):
            if cramjam.snappy.decompress_raw_len(body) > limit:
                raise _too_large(limit)
            return bytes(cramjam.snappy.decompress_raw(body))
        output = bytearray(limit)
        size = (cramjam.lz4 if codec == "lz4" else cramjam.snappy).decompress_into(body, output)
    except cramjam.DecompressionError as error:
        if "write whole buffer" in str(error):
            raise _too_large(limit) from None
        raise DecodeError(f"not valid {codec}: {error}") from None
    return bytes(memoryview(output)[:size])


def _too_large(limit: int) -> TooLarge:
    return TooLarge(f"larger than {limit} bytes after decompression; send smaller batches")
