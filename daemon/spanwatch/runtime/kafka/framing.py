"""Turn a message into Kafka records and back: versioned MessagePack under zstd, in fragments that fit a broker."""

from __future__ import annotations

import secrets
from collections.abc import Iterable
from typing import NamedTuple, Protocol, TypeVar

import msgspec
import zstandard

from spanwatch.state import formats

FRAGMENT_BYTES = 480_000
MAX_UNFINISHED = 16
"""Only a writer that died leaves a message unfinished for long."""

_FORMAT_HEADER = "spanwatch-format"
_FRAGMENT_HEADER = "spanwatch-fragment"

Message = TypeVar("Message")
Unfinished = dict[str, dict[int, bytes]]


class Record(Protocol):
    """A record as aiokafka's consumer returns it."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Iterable[tuple[str, bytes | None]]


class Outgoing(NamedTuple):
    topic: str
    partition: int | None
    value: bytes | None
    key: bytes | None = None
    headers: tuple[tuple[str, bytes], ...] = ()


class Unreadable(Exception):
    """The record is damaged, or is not one that spanwatch wrote."""


def frame(topic: str, partition: int, message: object, key: bytes | None = None) -> list[Outgoing]:
    body = zstandard.compress(msgspec.msgpack.encode(message), 1)
    version = (_FORMAT_HEADER, str(formats.KAFKA.number).encode())
    if len(body) <= FRAGMENT_BYTES:
        return [Outgoing(topic, partition, body, key, (version,))]
    name, starts = secrets.token_hex(8), range(0, len(body), FRAGMENT_BYTES)
    return [
        Outgoing(
            topic,
            partition,
            body[start : start + FRAGMENT_BYTES],
            key,
            (version, (_FRAGMENT_HEADER, f"{name} {number} {len(starts)}".encode())),
        )
        for number, start in enumerate(starts)
    ]


def unframe(record: Record, decoder: msgspec.msgpack.Decoder[Message], unfinished: Unfinished) -> Message | None:
    """Return the message, or None if fragments are still to come. The earlier fragments wait in `unfinished`."""
    headers = dict(record.headers)
    version = headers.get(_FORMAT_HEADER) or b""
    if not version.isdigit() or not record.value:
        raise Unreadable("it is not a spanwatch record")
    formats.KAFKA.refuse_newer(int(version), record.topic)
    try:
        fragment = headers.get(_FRAGMENT_HEADER)
        body = _joined(fragment, record.value, unfinished) if fragment else record.value
        return None if body is None else formats.KAFKA.load(zstandard.decompress(body), decoder.decode, int(version))
    except (ValueError, KeyError, zstandard.ZstdError) as error:
        raise Unreadable(f"it is damaged: {error}") from None


def _joined(header: bytes, value: bytes, unfinished: Unfinished) -> bytes | None:
    name, number, count = header.decode().split()
    fragments = unfinished.setdefault(name, {})
    fragments[int(number)] = value
    if len(fragments) >= int(count):
        del unfinished[name]
        return b"".join(fragments[number] for number in range(int(count)))
    if len(unfinished) > MAX_UNFINISHED:
        # The oldest message was never acknowledged, so the next owner of its input sends the content again.
        del unfinished[next(iter(unfinished))]
    return None
