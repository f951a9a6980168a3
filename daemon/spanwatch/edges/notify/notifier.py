"""What a notifier is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from spanwatch.edges.notify.outbox import Entry

if TYPE_CHECKING:
    from spanwatch.edges.notify.transport import Transport


class DeliveryError(Exception):
    """The message is safe to log: it holds no URL, credential or free text of the receiver's."""

    def __init__(self, reason: str, *, retry: bool, status: int | None = None, retry_after: float = 0.0) -> None:
        super().__init__(reason)
        self.retry = retry
        self.status = status
        self.retry_after = retry_after


class Notifier(Protocol):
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
