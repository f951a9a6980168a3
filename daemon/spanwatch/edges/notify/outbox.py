"""What is still to be delivered. Plain state without I/O, which a runtime stores beside its judge.

A transition passes the mutes first. It is then queued for each receiver that takes every alert, and goes through the
grouping on its way to the pagers.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from math import inf
from typing import NamedTuple

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from spanwatch.edges.notify.entry import Entry, Identity, identity_of
from spanwatch.edges.notify.grouping import Grouping, Page
from spanwatch.edges.notify.muting import Held, Muter
from spanwatch.edges.notify.queues import ENDS_BY_ITSELF, Queue
from spanwatch.pipeline.alerts.model import Alert, AlertEvent
from spanwatch.pipeline.alerts.mutes import Mute
from spanwatch.state import formats

DEFAULT_LIMIT = 5000
REPEAT_RESOLVED_FOR = 300.0
KEEP_FOR_UNKNOWN_RECEIVER = 86400.0
"""A receiver that is missing from the settings for one restart still gets what was waiting for it."""


class Routes(NamedTuple):
    """The names of the receivers, as an outbox needs them."""

    receivers_of: Callable[[Alert], Collection[str]]
    pagers: Collection[str] = ()
    """Those that get pages for fleet incidents, and no updates."""
    acknowledging: Collection[str] = ()
    """The pagers that can be told of an acknowledgement."""


class _Stored(Struct):
    """The snapshot of an outbox. Entries are stored once, and referred to by number."""

    format: int
    next_number: int = 0
    entries: list[Entry] = field(default_factory=list)
    unrouted: list[int] = field(default_factory=list)
    queues: dict[str, list[int]] = field(default_factory=dict)
    latest: list[int] = field(default_factory=list)
    told: dict[str, list[str]] = field(default_factory=dict)
    up_until: dict[str, dict[str, float]] = field(default_factory=dict)
    superseded: dict[str, list[int]] = field(default_factory=dict)
    mutes: dict[str, Mute] = field(default_factory=dict)
    held: dict[str, Held] = field(default_factory=dict)
    grouping: Grouping = field(default_factory=Grouping)
    to_forward: list[int] = field(default_factory=list)


class Outbox:
    """A durable queue of alert transitions for each receiver, and the latest transition of each alert."""

    def __init__(self, forwards: bool = False) -> None:
        """An outbox that `forwards` leaves grouping to another, which sees the alerts of all agents."""
        self.revision = 0
        """Rises with each addition and delivery; a snapshot taken soon after keeps a crash from repeating them."""
        self.limit = DEFAULT_LIMIT
        """The most entries in one receiver's queue."""
        self.routes = Routes(lambda _: ())
        self.on_add: Callable[[], None] | None = None
        self.dropped: Counter[tuple[str, str]] = Counter()
        """Dropped entries by receiver and reason, until the dispatcher moves the counts to its metric."""
        self.muter = Muter()
        self.grouping = Grouping()
        self.to_forward: list[Entry] = []
        """The starts, acknowledgements and ends that the grouping outbox has yet to take."""
        self._forwards = forwards
        self._pages_singly = False
        self._next_number = 0
        self._unrouted: list[Entry] = []
        self._queues: defaultdict[str, Queue] = defaultdict(Queue)
        self._latest: dict[Identity, Entry] = {}
        self._notified: dict[str, list[str]] = {}  # For each firing alert's id, the receivers that got it ungrouped.

    def add(self, events: Iterable[AlertEvent], now: float) -> None:
        if added := [self._entry(event, now) for event in events]:
            self._unrouted += added
            self._changed()

    def route(self) -> list[AlertEvent]:
        """Queue what was added since the last call for its receivers, and return it."""
        entries, self._unrouted = self._unrouted, []
        for entry in entries:
            self.revision += 1
            if not entry.event.alert.shadow:
                was_sent, acknowledges = bool(self._sent(entry.event)), self._acknowledges(entry.event)
                for event in self.muter.admit(entry.event, entry.queued_at, was_sent, acknowledges):
                    self._send(event, entry.queued_at)
        for receiver, queue in self._queues.items():
            if count := queue.trim(self.limit):
                self.dropped[receiver, "overflow"] += count
        return [replace(each.event, alert=self.muter.marked(each.event.alert, each.queued_at)) for each in entries]

    def review(self, now: float) -> None:
        """Queue what has become due: alerts that outlasted their mutes, and the pages of fleet incidents."""
        before, is_muted = self._next_number, partial(self.muter.is_muted, now=now)
        for event in self.muter.release(now):
            self._send(event, now)
        self._queue_pages(self.grouping.due(now, is_muted), now)
        for queue in self._queues.values():
            queue.apply_mutes(is_muted)
        if self._next_number != before:
            self._changed()

    def put_mute(self, mute: Mute, now: float) -> None:
        """Add a mute, or replace it with its removed form."""
        self.muter.put(mute)
        self.review(now)
        self._changed()

    def group(self, events: Iterable[AlertEvent], now: float) -> None:
        """Take what another outbox forwards."""
        for event in events:
            self._group(event, now)
        self._changed()

    def forwarded(self, entries: Iterable[Entry]) -> None:
        taken = {entry.number for entry in entries}
        self.to_forward = [entry for entry in self.to_forward if entry.number not in taken]
        self.revision += 1

    def group_here(self, now: float) -> None:
        """Stop waiting for the grouping outbox. The ends are still forwarded, in case it did take the starts."""
        waiting = self.to_forward
        self.to_forward = [entry for entry in waiting if entry.event.status != "firing"][-self.limit :]
        if any(entry.event.status == "firing" for entry in waiting):
            self.group((entry.event for entry in waiting), now)

    def page_singly(self, singly: bool, now: float) -> None:
        """Page as release 0.1.0 does, or stop doing so. The pages that wait for grouping are queued at once."""
        self._pages_singly = singly
        if not singly:
            return
        self.group_here(now)
        if pages := self.grouping.due(inf, partial(self.muter.is_muted, now=now)):
            self._queue_pages(pages, now)
            self._changed()

    def head(self, receiver: str, now: float) -> Entry | None:
        return self._queues[receiver].head(now)

    def due_at(self, receiver: str, entry: Entry) -> float:
        return self._queues[receiver].due_at(entry)

    def remove(self, receiver: str, entry: Entry, up_until: float | None = None) -> None:
        """`up_until` is the time before which the receiver must not be told of this alert's end."""
        self._queues[receiver].entries.pop(entry.number, None)
        if up_until is not None:
            self._queues[receiver].up_until[entry.key] = up_until
        self.revision += 1

    def postpone(self, receiver: str, entry: Entry) -> None:
        self._queues[receiver].postpone(entry)

    def waiting(self, receiver: str) -> int:
        return len(self._queues[receiver].entries)

    @property
    def pending(self) -> int:
        return len(self._unrouted) + sum(len(queue.entries) for queue in self._queues.values())

    def current(self, receiver: str) -> Iterator[Entry]:
        """The latest transition of each alert that fires or has just resolved, as this receiver should know it."""
        queue = self._queues[receiver]
        held_up = queue.held_up()
        for entry in self._latest.values():
            if entry.key in held_up:
                alert = replace(entry.event.alert, resolved_at=None, resolution=None)
                yield replace(entry, event=AlertEvent("updated", entry.event.at, alert))
            elif entry.key not in queue.muted:
                yield entry

    def just_ended(self) -> list[Alert]:
        """The alerts that were sent, and have lately ended by themselves."""
        alerts = (entry.event.alert for entry in self._latest.values())
        return [alert for alert in alerts if alert.resolution in ENDS_BY_ITSELF and not alert.muted]

    def firing(self) -> list[Alert]:
        """Every alert whose start was added, and not its end."""
        events = [
            *(entry.event for entry in self._latest.values()),
            *(held.event for held in self.muter.held.values()),
            *(entry.event for entry in self._unrouted if not entry.event.alert.shadow),
        ]
        return [event.alert for event in {identity_of(e): e for e in events}.values() if event.status != "resolved"]

    def expire(self, now: float, receivers: Collection[str]) -> None:
        self.grouping.expire(now)
        for queue in self._queues.values():
            queue.forget(before=now - REPEAT_RESOLVED_FOR)
        for identity, entry in list(self._latest.items()):
            is_old = entry.event.status == "resolved" and now - entry.queued_at > REPEAT_RESOLVED_FOR
            if is_old and not any(entry.key in queue.up_until for queue in self._queues.values()):
                del self._latest[identity]
        for receiver in [name for name in self._queues if name not in receivers]:
            while (oldest := self.head(receiver, now)) and now - oldest.queued_at > KEEP_FOR_UNKNOWN_RECEIVER:
                self.remove(receiver, oldest)
                self.dropped[receiver, "receiver_removed"] += 1

    def snapshot(self) -> bytes:
        queues = self._queues.items()
        groups = [self._unrouted, self._latest.values(), self.to_forward, *(q.entries.values() for _, q in queues)]
        stored = _Stored(
            formats.OUTBOX.number,
            self._next_number,
            entries=list({entry.number: entry for group in groups for entry in group}.values()),
            unrouted=[entry.number for entry in self._unrouted],
            queues={receiver: list(queue.entries) for receiver, queue in queues if queue.entries},
            latest=[entry.number for entry in self._latest.values()],
            told=self._notified,
            up_until={receiver: queue.up_until for receiver, queue in queues if queue.up_until},
            superseded={receiver: sorted(queue.superseded) for receiver, queue in queues if queue.superseded},
            mutes=self.muter.mutes,
            held=self.muter.held,
            grouping=self.grouping,
            to_forward=[entry.number for entry in self.to_forward],
        )
        return msgspec.msgpack.encode(stored)

    def restore(self, snapshot: bytes) -> None:
        stored = formats.OUTBOX.load(snapshot, msgspec.msgpack.Decoder(_Stored).decode)
        entries = {entry.number: entry for entry in stored.entries}
        self._next_number = stored.next_number
        self._unrouted = [entries[number] for number in stored.unrouted]
        self._queues.clear()
        for receiver in {*stored.queues, *stored.up_until}:
            queued = {number: entries[number] for number in stored.queues.get(receiver, ())}
            up_until, superseded = stored.up_until.get(receiver, {}), set(stored.superseded.get(receiver, ()))
            self._queues[receiver] = Queue(queued, up_until, superseded)
        self._latest = {entries[number].identity: entries[number] for number in stored.latest}
        self._notified = stored.told
        self.muter.mutes, self.muter.held, self.grouping = stored.mutes, stored.held, stored.grouping
        self.to_forward = [entries[number] for number in stored.to_forward]
        if self.on_add:
            self.on_add()

    def _changed(self) -> None:
        self.revision += 1
        if self.on_add:
            self.on_add()

    def _entry(self, event: AlertEvent, now: float) -> Entry:
        self._next_number += 1
        return Entry(self._next_number - 1, now, event)

    def _sent(self, event: AlertEvent) -> Entry | None:
        """The last transition that was sent of this alert, if receivers know it as firing."""
        latest = self._latest.get(identity_of(event))
        return latest if latest and latest.key == event.alert.id and latest.event.status != "resolved" else None

    def _acknowledges(self, event: AlertEvent) -> bool:
        sent = self._sent(event) if event.status == "updated" and event.alert.acknowledged else None
        return sent is not None and not sent.event.alert.acknowledged

    def _send(self, event: AlertEvent, now: float) -> None:
        alert, routes, acknowledges = event.alert, self.routes, self._acknowledges(event)
        before = self._latest.get(identity_of(event))
        is_single = self._pages_singly and event.status == "firing"
        # Release 0.1.0 would repeat the alert without the added labels, which is a new alert to Alertmanager.
        is_ours = event.status == "firing" and not is_single
        may_add_labels = before.may_add_labels if before and before.key == alert.id else is_ours
        entry = replace(self._entry(event, now), may_add_labels=may_add_labels)
        self._latest[entry.identity] = entry
        receivers = {name for name in routes.receivers_of(alert) if is_single or name not in routes.pagers}
        if event.status == "resolved":
            # Nothing else closes a PagerDuty alert, so a change of routing must not strand one.
            receivers.update(self._notified.pop(alert.id, ()))
        elif receivers:
            self._notified[alert.id] = sorted(receivers.union(self._notified.get(alert.id, ())))
        if acknowledges:
            receivers.update(name for name in self._notified.get(alert.id, ()) if name in routes.acknowledging)
        for receiver in receivers:
            queue = self._queues[receiver]
            queue.entries[entry.number] = entry
            if before and before.key != alert.id and before.number in queue.entries:
                queue.superseded.add(before.number)
        if is_single or (event.status == "updated" and not acknowledges):
            return
        if self._forwards:
            self.to_forward.append(entry)
        # An alert may have been grouped here while the grouping outbox was out of reach.
        if not self._forwards or event.status != "firing":
            self._group(event, now)

    def _group(self, event: AlertEvent, now: float) -> None:
        pagers = [name for name in self.routes.receivers_of(event.alert) if name in self.routes.pagers]
        self._queue_pages(self.grouping.take(event, pagers, now), now)

    def _queue_pages(self, pages: Iterable[Page], now: float) -> None:
        for receiver, event, fleet, number in pages:
            if event.status != "updated" or receiver in self.routes.acknowledging:
                entry = replace(self._entry(event, now), fleet=fleet, page=number)
                self._queues[receiver].entries[entry.number] = entry
