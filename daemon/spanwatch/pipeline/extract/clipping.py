"""Count the content that a limit kept from being read. The reader of the same thread collects it after each batch."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


class _Tally(threading.local):
    count = 0


_tally = _Tally()


def note() -> None:
    _tally.count += 1


def take() -> int:
    count, _tally.count = _tally.count, 0
    return count


def last(items: Sequence[T], limit: int) -> Sequence[T]:
    if len(items) <= limit:
        return items
    note()
    return items[-limit:]
