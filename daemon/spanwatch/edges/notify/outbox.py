"""What is still to be delivered. Plain state without I/O, which a runtime stores beside its judge."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from heapq import nsmallest
from operator import itemgetter

import msgspec
from msgspec import Struct, field

from spanwatch.pipeline.alerts.model import Alert, AlertEvent
from spanwatch.state import formats

DEFAULT_LIMIT = 5000
REPEAT_RESOLVED_FOR = 300.0
KEEP_FOR_UNKNOWN_RECEIVER = 86400.0
"""A receiver that is missing from the settings for one restart still gets what was waiting for it."""

Identity = tuple[tuple[str, str], ...]


class Entry(Struct, frozen=True):
    """An alert transition that waits in the outbox."""

    number: int
    queued_at: float
    """The wall-clock time, whereas the event's own times may be hours old."""
    event: AlertEvent

    @property
    def identity(self) -> Identity:
        """The labels, not the id: to Alertmanager, a later incident with the same labels is the same alert."""
        return tuple(sorted(self.event.alert.labels.items()))


class _Stored(Struct):
    """The snapshot of an outbox. Entries are stored once, and referred to by number."""

    format: int
    next_number: int = 0
    entries: list[Entry] = field(default_factory=list)
    unrouted: list[int] = field(default_factory=list)
    queues: dict[str, list[int]] = field(default_factory=dict)
    latest: list[int] = field(default_factory=list)
    told: dict[str, list[str]] = field(default_factory=dict)


class Outbox:
    """A durable queue of alert transitions for each receiver, and the latest transition of each alert."""

    def __init__(self) -> None:
        self.revision = 0
        """Rises with each addition and delivery; a snapshot taken soon after keeps a crash from repeating them."""
        self.limit = DEFAULT_LIMIT
        """The most entries in one receiver's queue."""
        self.on_add: Callable[[], None] | None = None
        self.dropped: Counter[tuple[str, str]] = Counter()
        """Dropped entries by receiver and reason, until the dispatcher moves the counts to its metric."""
        self._next_number = 0
        self._unrouted: list[Entry] = []
        self._queues: dict[str, dict[int, Entry]] = {}
        self._latest: dict[Identity, Entry] = {}
        self._notified: dict[str, list[str]] = {}  # For each firing alert's id, the receivers that it was sent to.

    def add(self, events: Iterable[AlertEvent], now: float) -> None:
        added = [Entry(number, now, event) for number, event in enumerate(events, self._next_number)]
        if not added:
            return
        self._next_number += len(added)
        self._unrouted += added
        self.revision += 1
        if self.on_add:
            self.on_add()

    def route(self, receivers_of: Callable[[AlertEvent], Iterable[str]]) -> list[AlertEvent]:
        """Queue what was added since the last call for its receivers, and return it."""
        entries, self._unrouted = self._unrouted, []
        for entry in entries:
            self.revision += 1
            event, alert = entry.event, entry.event.alert
            if alert.shadow:
                continue
            self._latest[entry.identity] = entry
            receivers = set(receivers_of(event))
            if event.status == "resolved":
                # Nothing else closes a PagerDuty alert, so a change of routing must not strand one.
                receivers.update(self._notified.pop(alert.id, ()))
            elif receivers:
                self._notified[alert.id] = sorted(receivers.union(self._notified.get(alert.id, ())))
            for receiver in sorted(receivers):
                self._queues.setdefault(receiver, {})[entry.number] = entry
        for receiver, queue in self._queues.items():
            for entry in self._excess(queue.values()):
                del queue[entry.number]
                self.dropped[receiver, "overflow"] += 1
        return [entry.event for entry in entries]

    def head(self, receiver: str) -> Entry | None:
        return next(iter(self._queues.get(receiver, {}).values()), None)

    def remove(self, receiver: str, entry: Entry) -> None:
        self._queues.get(receiver, {}).pop(entry.number, None)
        self.revision += 1

    def postpone(self, receiver: str, entry: Entry) -> None:
        """Let other alerts pass this one, whose own transitions stay in order."""
        queue, identity = self._queues.get(receiver, {}), entry.identity
        for number in [number for number, other in queue.items() if other.identity == identity]:
            queue[number] = queue.pop(number)

    def waiting(self, receiver: str) -> int:
        return len(self._queues.get(receiver, ()))

    @property
    def pending(self) -> int:
        return len(self._unrouted) + sum(map(len, self._queues.values()))

    def current(self) -> list[Entry]:
        """The latest transition of each alert that fires or has just resolved."""
        return list(self._latest.values())

    def firing(self) -> list[Alert]:
        latest = self._latest | {entry.identity: entry for entry in self._unrouted if not entry.event.alert.shadow}
        return [entry.event.alert for entry in latest.values() if entry.event.status != "resolved"]

    def expire(self, now: float, receivers: Collection[str]) -> None:
        for identity, entry in list(self._latest.items()):
            if entry.event.status == "resolved" and now - entry.queued_at > REPEAT_RESOLVED_FOR:
                del self._latest[identity]
        for receiver in [name for name in self._queues if name not in receivers]:
            while (oldest := self.head(receiver)) and now - oldest.queued_at > KEEP_FOR_UNKNOWN_RECEIVER:
                self.remove(receiver, oldest)
                self.dropped[receiver, "receiver_removed"] += 1

    def snapshot(self) -> bytes:
        groups = [self._unrouted, self._latest.values(), *(queue.values() for queue in self._queues.values())]
        stored = _Stored(
            formats.OUTBOX.number,
            self._next_number,
            entries=list({entry.number: entry for group in groups for entry in group}.values()),
            unrouted=[entry.number for entry in self._unrouted],
            queues={receiver: list(queue) for receiver, queue in self._queues.items() if queue},
            latest=[entry.number for entry in self._latest.values()],
            told=self._notified,
        )
        return msgspec.msgpack.encode(stored)

    def restore(self, snapshot: bytes) -> None:
        stored = formats.OUTBOX.load(snapshot, msgspec.msgpack.Decoder(_Stored).decode)
        entries = {entry.number: entry for entry in stored.entries}
        self._next_number = stored.next_number
        self._unrouted = [entries[number] for number in stored.unrouted]
        self._queues = {receiver: {n: entries[n] for n in numbers} for receiver, numbers in stored.queues.items()}
        self._latest = {entries[number].identity: entries[number] for number in stored.latest}
        self._notified = stored.told
        if self.on_add:
            self.on_add()

    def _excess(self, queue: Collection[Entry]) -> list[Entry]:
        """The entries to drop from a full queue, each taken from the agent that has the most in it."""
        if len(queue) <= self.limit:
            return []
        held = Counter(entry.event.alert.agent for entry in queue)
        ranked: list[tuple[int, Entry]] = []
        for entry in sorted(queue, key=self._drop_order):
            ranked.append((-held[entry.event.alert.agent], entry))
            held[entry.event.alert.agent] -= 1
        return [entry for _, entry in nsmallest(len(queue) - self.limit, ranked, key=itemgetter(0))]

    def _drop_order(self, entry: Entry) -> tuple[int, int]:
        """An agent gives up updates first, then the starts of alerts that are over, then the oldest."""
        if entry.event.status == "updated":
            return 0, entry.number
        if entry.event.status == "firing" and entry.event.alert.id not in self._notified:
            return 1, entry.number
        return 2, entry.number
