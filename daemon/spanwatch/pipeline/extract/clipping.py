"""Count the content that a limit kept from being read."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

counters: ContextVar[dict[str, int]] = ContextVar("counters")
"""The counters of the reader that is at work, which would otherwise be an argument of every dialect's functions."""


def count() -> None:
    if current := counters.get(None):
        current["content_clipped"] += 1


def last(items: Sequence[T], limit: int) -> Sequence[T]:
    if len(items) <= limit:
        return items
    count()
    return items[-limit:]
