"""The format number and the upgrade steps of each kind of stored data.

A change that old data still fits, such as a new field with a default, needs nothing here. For any other change, append
a step to the `upgrades` of each kind that holds the changed record, which raises that kind's number by one.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, TypeVar

from msgspec import DecodeError, Struct, json, msgpack

from spanwatch.errors import UserError

T = TypeVar("T")
_NEWER = "format {found}, from a newer spanwatch; "


class NewerFormat(UserError, ValueError):
    """Stored data that a later version of spanwatch wrote."""


class Damaged(UserError, ValueError):
    """Stored data that is not what its format number says. `__cause__` has the decoder's error."""


class _Header(Struct):
    format: int


@dataclass
class Format:
    """One kind of stored data. `newer` and `damaged` are the templates of its error messages."""

    newer: str
    damaged: str = "{cause}"
    codec: ModuleType = msgpack
    upgrades: list[Callable[[Any], Any]] = field(default_factory=list)
    """Each step takes one format's data as plain dicts and lists, and returns the next format's. The first takes 1."""

    @property
    def number(self) -> int:
        return len(self.upgrades) + 1

    def refuse_newer(self, found: int, name: object = "") -> None:
        if found > self.number:
            raise NewerFormat(self.newer.format(name=name, found=found, number=self.number))

    def load(self, data: bytes, decode: Callable[[bytes], T], found: int | None = None, name: object = "") -> T:
        """Decode data of this format or an older one. Its number is `found`, or else its own `format` field."""
        try:
            if found is None:
                # The decoder skips the other fields without building them, so a large snapshot is built only once.
                found = self.codec.decode(data, type=_Header).format
            self.refuse_newer(found, name)
            return decode(data if found == self.number else self._upgraded(data, found))
        except (DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise Damaged(self.damaged.format(name=name, cause=error)) from error

    def _upgraded(self, data: bytes, found: int) -> bytes:
        if found < 1:
            raise DecodeError(f"there is no format {found}")
        plain = self.codec.decode(data)
        try:
            for step in self.upgrades[found - 1 :]:
                plain = step(plain)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise DecodeError(f"cannot upgrade format {found}: {error!r}") from None
        return bytes(self.codec.encode(plain))


JUDGE = Format("it has " + _NEWER + "this one reads up to {number}", "it is damaged: {cause}")
"""A judge's snapshot."""
BASELINES = Format(JUDGE.newer, JUDGE.damaged)
"""What was learnt of one agent, as an export file holds it."""
ASSEMBLER = Format(
    "the saved open runs have " + _NEWER + "this reads {number}", "the saved open runs are damaged: {cause}"
)
OUTBOX = Format("the stored outbox has " + _NEWER + "this one reads {number}")
STATE_FILE = Format(
    "the state file {name} has " + _NEWER + "this one reads up to {number}."
    " It has been kept. Upgrade spanwatch, or set SPANWATCH_DATA_DIR to another directory."
)
"""The SQLite file. A step takes a record of its journal, which is a list of entries."""
KAFKA = Format("{name} holds a record of " + _NEWER + "this one reads {number}")
"""The internal topics. A step takes one message of any of them."""
HISTORY = Format("the kept runs have " + _NEWER + "this one reads up to {number}", "kept runs are damaged: {cause}")
"""The kept runs. A step takes the list of events in one block."""
EXPORT = Format("{name} has " + _NEWER + "this one reads up to {number}", "{name} is damaged: {cause}", json)
RECORDING = Format("{name}: written by a newer spanwatch", codec=json)
"""The runs that a rule test plays. A step takes one run."""
