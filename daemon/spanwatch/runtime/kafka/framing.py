"""A message as Kafka records: MessagePack, compressed with zstd, versioned, and cut to fit a broker's size limit."""

from __future__ import annotations

import secrets
from collections.abc import Iterable
from typing import NamedTuple, Protocol, TypeVar

import msgspec
import zstandard

from spanwatch.state import formats

PUBLIC_VERSION = 1
"""The `version` of the JSON on the alert and dead-letter topics. It does not follow the internal format."""
FRAGMENT_BYTES = 480_000
MAX_UNFINISHED = 16
"""Only a writer that died leaves a message unfinished for long."""

_FORMAT_HEADER = "spanwatch-format"
_FRAGMENT_HEADER = "spanwatch-fragment"

Message = TypeVar("Message")
Unfinished = dict[str, dict[int, bytes]]


class Record(Protocol):
    """What aiokafka's consumer gives."""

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
    """Not something that spanwatch wrote."""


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
    """None until a message's last fragment; the earlier ones wait in `unfinished`."""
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
        # Never acknowledged, so its writer's successor sends the content again.
        del unfinished[next(iter(unfinished))]
    return None
