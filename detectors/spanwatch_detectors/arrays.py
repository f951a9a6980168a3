"""How arrays are stored: little-endian float32 in a MessagePack extension, after their number of rows."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from cramjam import lz4
from msgspec import Raw, msgpack

if TYPE_CHECKING:
    Array = np.ndarray[Any, np.dtype[Any]]
else:
    # msgspec reads annotations at run time, and takes only the bare class.
    Array = np.ndarray

FLOAT = np.float32
ZERO, HALF, ONE = (np.array(value, FLOAT) for value in (0, 0.5, 1))
"""With arrays as small as these, converting a Python number takes as long as the operation itself."""
_ARRAY = 1
T = TypeVar("T")


def zeros(*shape: int) -> Array:
    return np.zeros(shape, FLOAT)


class Packed:
    """A value that is held in its stored form, compressed. It is stored as the value itself would be."""

    __slots__ = ("_compressed",)

    def __init__(self, value: object) -> None:
        self._compressed = bytes(lz4.compress_block(encode(value)))

    def stored(self) -> bytes:
        return bytes(lz4.decompress_block(self._compressed))


def _to_stored(value: Array | Packed) -> msgpack.Ext | Raw:
    if isinstance(value, Packed):
        return Raw(value.stored())
    rows = len(value) if value.ndim == 2 else 0
    return msgpack.Ext(_ARRAY, bytes([rows]) + value.astype("<f4", copy=False).tobytes())


def _from_stored(kind: type, stored: Any) -> Array:
    if kind is not np.ndarray or not isinstance(stored, msgpack.Ext):
        raise TypeError("expected an array")
    data = bytes(stored.data)
    array = np.frombuffer(data[1:], "<f4")
    return (array.reshape(data[0], -1) if data[0] else array).astype(FLOAT)


def encode(state: object) -> bytes:
    return msgpack.encode(state, enc_hook=_to_stored)


def decode(data: bytes, kind: type[T]) -> T:
    return msgpack.decode(data, type=kind, dec_hook=_from_stored)


def stacked(stored: Sequence[msgpack.Ext]) -> Array:
    """Stored vectors of one length as the rows of a table, which is quicker than decoding each."""
    table = np.frombuffer(b"".join([memoryview(each.data)[1:] for each in stored]), "<f4")
    return table.reshape(len(stored), -1)


def rearranged(array: Array, old: Sequence[Hashable], new: Sequence[Hashable], fill: float = 0.0) -> Array:
    """Move the columns named `old` to where `new` has them, so that stored state outlives a change of detectors."""
    place = {name: index for index, name in enumerate(old)}
    padded = np.concatenate([array, np.full((*array.shape[:-1], 1), fill, FLOAT)], axis=-1)
    return np.ascontiguousarray(padded[..., [place.get(name, -1) for name in new]])
