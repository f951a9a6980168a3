"""The queue of one receiver. No I/O: time is an argument."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from heapq import nsmallest
from operator import itemgetter

from spanwatch.edges.notify.entry import Entry
from spanwatch.pipeline.alerts.model import Alert

MAX_MIN_DURATION = 3600.0
ENDS_BY_ITSELF = ("recovered", "expired")
"""Any other resolution is the work of a person, or leaves a more severe alert up."""


@dataclass
class Queue:
    """The entries that one receiver has yet to take. Those of one alert leave in order."""

    entries: dict[int, Entry] = field(default_factory=dict)
    up_until: dict[str, float] = field(default_factory=dict)
    """By key, the wall-clock time before which an alert that was delivered must not end, or it might not page."""
    superseded: set[int] = field(default_factory=set)
    """The resolves that must not wait, since they would then end a later alert with the same labels."""
    muted: set[str] = field(default_factory=set)
    """The keys of alerts that were muted before their start could be delivered."""

    def head(self, now: float) -> Entry | None:
        return next((entry for entry in self.entries.values() if not self._waits(entry, now)), None)

    def due_at(self, entry: Entry) -> float:
        return max(entry.queued_at, self._held_until(entry))

    def held_up(self) -> set[str]:
        """The keys of alerts that are over, but whose end the receiver has not been told."""
        return {entry.key for entry in self.entries.values() if entry.event.status == "resolved"}

    def postpone(self, entry: Entry) -> None:
        """Let other alerts pass this one, whose own transitions stay in order."""
        identity = entry.identity
        for number in [number for number, other in self.entries.items() if other.identity == identity]:
            self.entries[number] = self.entries.pop(number)

    def apply_mutes(self, is_muted: Callable[[Alert], bool]) -> None:
        """Hold back the starts of muted alerts. Of one that is over only the end stays, in case the start got there."""
        starts = (entry for entry in self.entries.values() if entry.event.status == "firing" and not entry.fleet)
        self.muted = {entry.key for entry in starts if is_muted(entry.event.alert)}
        if over := self.muted and self.muted & self.held_up():
            for entry in [each for each in self.entries.values() if each.key in over]:
                if entry.event.status != "resolved":
                    del self.entries[entry.number]
            self.muted -= over

    def forget(self, before: float) -> None:
        self.up_until = {key: until for key, until in self.up_until.items() if until > before}
        self.superseded &= self.entries.keys()

    def trim(self, limit: int) -> int:
        """Drop what exceeds the limit, each entry from the agent that has the most. Returns how many were dropped."""
        if (excess := len(self.entries) - limit) <= 0:
            return 0
        for _, entry in nsmallest(excess, self._ranked_for_dropping(), key=itemgetter(0)):
            del self.entries[entry.number]
        return excess

    def _ranked_for_dropping(self) -> Iterator[tuple[int, Entry]]:
        """An agent gives up updates first, then the starts of alerts that are over, then the oldest."""
        held, over = Counter(entry.event.alert.agent for entry in self.entries.values()), self.held_up()

        def order(entry: Entry) -> tuple[bool, bool, int]:
            status = entry.event.status
            return status != "updated", not (status == "firing" and entry.key in over), entry.number

        for entry in sorted(self.entries.values(), key=order):
            yield -held[entry.event.alert.agent], entry
            held[entry.event.alert.agent] -= 1

    def _waits(self, entry: Entry, now: float) -> bool:
        # The upper bound keeps a clock that was set back from holding a resolve for long.
        return entry.key in self.muted or 0 < self._held_until(entry) - now <= MAX_MIN_DURATION

    def _held_until(self, entry: Entry) -> float:
        may_wait = entry.event.alert.resolution in ENDS_BY_ITSELF and entry.number not in self.superseded
        return self.up_until.get(entry.key, 0.0) if may_wait else 0.0
