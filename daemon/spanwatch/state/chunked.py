"""Encode a large state bit by bit, so that saving it never holds a second copy in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

_ARRAY_32 = b"\xdd"


def in_pieces(
    whole: Struct, field: str, encode: Callable[[Any], bytes], encode_item: Callable[[Any], bytes] | None = None
) -> Iterator[bytes]:
    """Yield the MessagePack of `whole` in pieces, one for each item of its list `field`."""
    others = asdict(whole)
    items = others.pop(field)
    # The last byte is the None, whose place the list takes.
    yield encode(others | {field: None})[:-1] + _ARRAY_32 + len(items).to_bytes(4)
    yield from map(encode_item or encode, items)
