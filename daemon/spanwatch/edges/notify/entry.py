"""One item of a receiver's queue."""

from __future__ import annotations

from msgspec import Struct

from spanwatch.pipeline.alerts.fleet import FleetIncident
from spanwatch.pipeline.alerts.model import AlertEvent

Identity = tuple[tuple[str, str], ...]


class Entry(Struct, frozen=True):
    """An alert transition that waits in the outbox."""

    number: int
    queued_at: float
    """The wall-clock time, whereas the event's own times may be hours old."""
    event: AlertEvent
    fleet: FleetIncident | None = None
    """The incident that this page stands for. The event's alert is then one member, shown as an example."""
    page: int = 1
    """Which of the incident's pages this is. A further one needs a new key, or it would not ring."""
    may_add_labels: bool = False
    """False for an alert that release 0.1.0 sent first, since under further labels it would page again."""

    @property
    def key(self) -> str:
        """What a pager knows it by."""
        return f"{self.fleet.id}-{self.page}" if self.fleet else self.event.alert.id

    @property
    def identity(self) -> Identity:
        return identity_of(self.event)


def identity_of(event: AlertEvent) -> Identity:
    """The labels, not the id: to Alertmanager, a later incident with the same labels is the same alert."""
    return tuple(sorted(event.alert.labels.items()))
