"""The interface between delivery and each notifier."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from spanwatch.edges.notify.entry import Entry
from spanwatch.edges.notify.transport import Transport


class Notifier(Protocol):
    """A client that turns one alert transition into a request to one kind of service."""

    spacing: float
    """The seconds between requests that keep within the receiver's rate limit."""
    is_pager: bool
    """True where each message disturbs someone. It then gets one page for many alerts, and no updates."""
    takes_acknowledgements: bool
    """Whether a pager is sent an `updated` transition when its alert is acknowledged."""

    async def time_to_page(self, transport: Transport, now: float) -> float:
        """The seconds for which an alert must stay up after its delivery to be sure of reaching a person."""

    async def send(self, entry: Entry, transport: Transport, now: float) -> None:
        """Raises `DeliveryError`, or `UserError` for a secret that cannot be read."""


@runtime_checkable
class Repeater(Protocol):
    """A notifier whose receiver forgets alerts that are not repeated."""

    resend_interval: float

    async def repeat(self, entries: Sequence[Entry], transport: Transport, now: float) -> None: ...

    async def adopt(self, transport: Transport, now: float) -> None:
        """Repeat the alerts that the receiver holds and that nobody repeats any more."""
