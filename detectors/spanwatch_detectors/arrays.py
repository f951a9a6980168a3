"""How arrays are stored: little-endian float32 in a MessagePack extension, after their number of rows."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from msgspec import msgpack

if TYPE_CHECKING:
    Array = np.ndarray[Any, np.dtype[Any]]
else:
    # msgspec reads annotations at run time, and takes only the bare class.
    Array = np.ndarray

FLOAT = np.float32
_ARRAY = 1
T = TypeVar("T")


def zeros(*shape: int) -> Array:
    return np.zeros(shape, FLOAT)


def _pack(array: Array) -> msgpack.Ext:
    rows = len(array) if array.ndim == 2 else 0
    return msgpack.Ext(_ARRAY, bytes([rows]) + array.astype("<f4", copy=False).tobytes())


def _unpack(kind: type, stored: Any) -> Array:
    if kind is not np.ndarray or not isinstance(stored, msgpack.Ext):
        raise TypeError("expected an array")
    data = bytes(stored.data)
    array = np.frombuffer(data[1:], "<f4")
    return (array.reshape(data[0], -1) if data[0] else array).astype(FLOAT)


def encode(state: object) -> bytes:
    return msgpack.encode(state, enc_hook=_pack)


def decode(data: bytes, kind: type[T]) -> T:
    return msgpack.decode(data, type=kind, dec_hook=_unpack)


def rearranged(array: Array, old: Sequence[Hashable], new: Sequence[Hashable], fill: float = 0.0) -> Array:
    """Move the columns named `old` to where `new` has them, so that stored state outlives a change of detectors."""
    place = {name: index for index, name in enumerate(old)}
    padded = np.concatenate([array, np.full((*array.shape[:-1], 1), fill, FLOAT)], axis=-1)
    return np.ascontiguousarray(padded[..., [place.get(name, -1) for name in new]])
