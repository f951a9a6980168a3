"""The interface between delivery and each notifier."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from spanwatch.edges.notify.outbox import Entry
from spanwatch.edges.notify.transport import Transport


class Notifier(Protocol):
    """A client that turns one alert transition into a request to one kind of service."""

    spacing: float
    """The seconds between requests that keep within the receiver's rate limit."""
    takes_updates: bool
    """False where an `updated` transition would disturb someone again."""

    async def send(self, entry: Entry, transport: Transport, now: float) -> None:
        """Raises `DeliveryError`, or `UserError` for a secret that cannot be read."""


@runtime_checkable
class Repeater(Protocol):
    """A notifier whose receiver forgets alerts that are not repeated."""

    resend_interval: float

    async def repeat(self, entries: Sequence[Entry], transport: Transport, now: float) -> None: ...
