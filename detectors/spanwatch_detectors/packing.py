"""Fields that can be held compressed while they are not in use, which takes a fifth of the memory.

>>> from msgspec import Struct, field
>>> class Shelf(Struct):
...     _books: Packable[list[str]] = field(name="books")
...     books = PackedField(list[str])
>>> shelf = Shelf(["Emma"])
>>> pack(shelf, "_books")
>>> arrays.encode(shelf) == arrays.encode({"books": ["Emma"]}), shelf.books
(True, ['Emma'])
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Generic, TypeAlias, TypeVar

from spanwatch_detectors import arrays
from spanwatch_detectors.arrays import Packed

T = TypeVar("T")

if TYPE_CHECKING:
    Packable: TypeAlias = T | Packed
else:
    # msgspec reads annotations at run time, and what is stored is always the value itself.
    Packable = Annotated[T, "packable"]


class PackedField(Generic[T]):
    """Gives the field of this name with a leading underscore, which it unpacks on first use."""

    def __init__(self, kind: type[T]) -> None:
        self._kind = kind

    def __set_name__(self, owner: type, name: str) -> None:
        self._field = "_" + name

    def __get__(self, record: object, owner: type) -> T:
        if record is None:
            raise AttributeError("a packed field has no value on its class")
        value: Packable[T] = getattr(record, self._field)
        if isinstance(value, Packed):
            value = arrays.decode(value.stored(), self._kind)
            setattr(record, self._field, value)
        return value

    def __set__(self, record: object, value: T) -> None:
        setattr(record, self._field, value)


def pack(record: object, *fields: str) -> None:
    """Whoever still holds the value of one of these fields is left with a copy."""
    for name in fields:
        if not isinstance(value := getattr(record, name), Packed):
            setattr(record, name, Packed(value))
