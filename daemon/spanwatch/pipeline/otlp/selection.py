"""What a decoder may leave out, because whoever takes its spans would not read it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence, Set
from functools import cache
from itertools import compress, count
from typing import Any, NamedTuple

from spanwatch.pipeline.otlp.limits import MAX_ATTRIBUTES

LONG_HISTORY = 100
"""In fewer attributes, finding the middle of a history costs more than it saves."""
_MAX_KEY_LENGTH = 200
_REACH = 32
"""A history is kept whole unless the model has a turn within so many messages of either end."""


class History(NamedTuple):
    """How a library flattens the messages that a model is given: `PREFIX.0.ROLE`, `PREFIX.1.ROLE` and so on."""

    prefix: str
    role: str


class Selection(NamedTuple):
    """By default, nothing is left out."""

    histories: tuple[History, ...] = ()
    """Of these, the messages between the model's first and last turn are left out."""
    are_plain: Callable[[str, Set[str], Set[str]], bool] | None = None
    """Whether a library's outgoing calls, with these attribute keys and span names among them, are only links."""


EVERYTHING = Selection()


def without_middle(
    pairs: Sequence[Any], keys: Sequence[str], value_of: Callable[[Any], Any], histories: Sequence[History]
) -> Sequence[Any]:
    """A span's undecoded attributes, less the middle of its history. They may be in any order."""
    history = next((each for each in histories if f"{each.prefix}.0.{each.role}" in keys), None)
    if history is None:
        return pairs

    places = list(map(_places_in(history.prefix).__getitem__, keys))
    messages = range(max(places) + 1)
    ends = {*messages[:_REACH], *messages[-_REACH:]}
    near = {keys[at]: at for at in compress(count(), map(ends.__contains__, places))}

    def is_models_turn(place: int) -> bool:
        at = near.get(f"{history.prefix}.{place}.{history.role}")
        return at is not None and value_of(pairs[at]) == "assistant"

    last = next(filter(is_models_turn, messages[::-1][:_REACH]), 0)
    first = next(filter(is_models_turn, messages[:_REACH]), last)
    if first >= last:
        return pairs
    return [pairs[at] for at in near.values() if not first < places[at] < last]


class _Places(dict[str, int]):
    """The number of the message that a key belongs to, or 0. The keys are the same in every run, so they are kept."""

    def __init__(self, prefix: str) -> None:
        self._numbered = re.compile(rf"{re.escape(prefix)}\.([0-9]{{1,6}})\.")

    def __missing__(self, key: str) -> int:
        place = int(found[1]) if (found := self._numbered.match(key)) else 0
        if len(self) >= 2 * MAX_ATTRIBUTES:
            self.clear()
        if len(key) <= _MAX_KEY_LENGTH:
            self[key] = place
        return place


_places_in = cache(_Places)
