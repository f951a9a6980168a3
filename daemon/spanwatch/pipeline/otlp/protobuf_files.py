"""Split a binary file into OTLP requests."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import BinaryIO, Literal

from spanwatch.pipeline.otlp.compression import expand_within, sniff_codec
from spanwatch.pipeline.otlp.decode import decode
from spanwatch.pipeline.otlp.limits import MAX_FILE_RECORD
from spanwatch.pipeline.otlp.model import Batch, DecodeError
from spanwatch.pipeline.otlp.protobuf import decode_protobuf, read_varint
from spanwatch.pipeline.otlp.selection import Selection

Framing = Literal["raw", "uint32", "varint"]


def sniff_framing(head: bytes) -> Framing | None:
    """`uint32` is how the Collector's file exporter writes protobuf, and anything that it compresses."""
    if head[:1] < b"\x05" and (head[4:5] in (b"\n", b"{") or sniff_codec(head[4:]) or head[:4] == bytes(4)):
        return "uint32"
    try:
        if _opens_request(head):
            return "raw"
        return "varint" if _opens_request(head[read_varint(head, 0)[1] :]) else None
    except DecodeError:
        return None


def read_frames(stream: BinaryIO, framing: Framing, selection: Selection) -> Iterator[tuple[int, Batch | DecodeError]]:
    """Yield each request with its offset. A broken length ends the file, as nothing says where the next one starts."""
    offset = 0
    while first := stream.read(1):
        try:
            header, length = _HEADERS[framing](first, stream)
            if length > MAX_FILE_RECORD:
                raise DecodeError(f"a message claims more than {MAX_FILE_RECORD >> 20} MiB; the rest is not read")
            if len(body := stream.read(length)) < length:
                raise DecodeError(f"the file is cut off: a message has {len(body)} of its {length} bytes")
        except DecodeError as error:
            yield offset, error
            return
        try:
            is_raw = framing == "raw"
            yield offset, decode_protobuf(header + body, None, selection) if is_raw else _decode_frame(body, selection)
        except DecodeError as error:
            yield offset, error
        offset += len(header) + length


def _decode_frame(body: bytes, selection: Selection) -> Batch:
    codec = sniff_codec(body)
    return decode(expand_within(body, codec, MAX_FILE_RECORD) if codec else body, selection=selection)


def _opens_request(head: bytes) -> bool:
    """A request starts with field 1, whose value opens with a resource or a scope that fits into it."""
    if head[:1] != b"\n":
        return False
    outer, position = read_varint(head, 1)
    return head[position : position + 1] in (b"\n", b"\x12") and read_varint(head, position + 1)[0] < outer


def _uint32(first: bytes, stream: BinaryIO) -> tuple[bytes, int]:
    if len(header := first + stream.read(3)) < 4:
        raise DecodeError("the file is cut off inside a length")
    return header, int.from_bytes(header)


def _varint(header: bytes, stream: BinaryIO) -> tuple[bytes, int]:
    while not header or header[-1] > 0x7F:
        if len(header) == 10 or not (byte := stream.read(1)):
            raise DecodeError("a length is broken or cut off; the rest is not read")
        header += byte
    return header, read_varint(header, 0)[0]


def _resource(first: bytes, stream: BinaryIO) -> tuple[bytes, int]:
    """Requests that were appended to each other form one request, so a raw file is read by resource."""
    if first != b"\n":
        raise DecodeError("not OTLP protobuf; the rest is not read")
    header, length = _varint(b"", stream)
    return first + header, length


_HEADERS: dict[Framing, Callable[[bytes, BinaryIO], tuple[bytes, int]]] = {
    "raw": _resource,
    "uint32": _uint32,
    "varint": _varint,
}
