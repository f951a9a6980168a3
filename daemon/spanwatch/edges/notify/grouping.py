"""Gather alerts into fleet incidents, and decide what each pager is told of them. No I/O: time is an argument.

A pager gets an incident's first alert at once, as it would a lone one. It gets one more page for all the others, and
a further one only for a higher severity. Each pager is told only of the alerts that it is for.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from spanwatch.pipeline.alerts.fleet import FleetIncident, Member
from spanwatch.pipeline.alerts.model import SEVERITY_RANK, Alert, AlertEvent, Resolution

QUIET_SECONDS = 10.0
"""The page for a whole incident waits until no alert has joined for this long, so that it can list them all."""
GATHER_SECONDS = 60.0
"""It never waits longer than this."""
LINGER_SECONDS = 300.0
"""An incident that is over still takes members for this long, since a backlog brings them one after another."""
PAST_INCIDENTS = 50


class Page(NamedTuple):
    """A transition for one pager: of an alert, or of the page that stands for `fleet`."""

    receiver: str
    event: AlertEvent
    fleet: FleetIncident | None = None
    number: int = 1


class _Paging(Struct):
    """What one pager knows of one incident."""

    alert_ids: list[str]
    first: Alert | None
    """The alert that was sent as itself, until its page is resolved."""
    rank: int
    """The highest severity that has paged."""
    example: Alert | None = None
    """The alert shown on the page for the whole incident, while that page is open."""
    fleet_pages: int = 0
    waiting: list[Alert] = field(default_factory=list)
    """The alerts that no page covers yet."""
    waiting_since: float = 0.0
    joined_at: float = 0.0

    def is_gathering(self, now: float) -> bool:
        return 0 <= now - self.joined_at < QUIET_SECONDS and now - self.waiting_since < GATHER_SECONDS


class _Group(Struct):
    """An incident, of one alert or more, with its pages."""

    incident: FleetIncident
    pagers: dict[str, _Paging] = field(default_factory=dict)
    last_resolution: Resolution | None = None
    changed_at: float = 0.0

    def seen_by(self, paging: _Paging) -> FleetIncident:
        wanted = set(paging.alert_ids)
        return replace(self.incident, members=[member for member in self.incident.members if member.alert_id in wanted])

    def join(self, event: AlertEvent, receiver: str, now: float) -> Iterator[Page]:
        alert, paging = event.alert, self.pagers.get(receiver)
        if paging is None:
            self.pagers[receiver] = _Paging([alert.id], alert, _rank(alert))
            yield Page(receiver, event)
            return
        paging.alert_ids.append(alert.id)
        if paging.example is None or _rank(alert) > paging.rank:
            paging.waiting_since = paging.waiting_since if paging.waiting else now
            paging.waiting.append(alert)
            paging.joined_at = now

    def page(self, receiver: str, news: list[Alert]) -> Iterator[Page]:
        """Open the page for the whole incident, in place of a less severe one."""
        paging, example = self.pagers[receiver], max(news, key=_rank)
        replaced, fleet = paging.example, self.seen_by(paging)
        if paging.fleet_pages and fleet.resolved_at is not None and _rank(example) <= paging.rank:
            # These are late news of an incident whose start and end this pager has been told.
            return
        paging.fleet_pages += 1
        paging.rank = max(paging.rank, _rank(example))
        severity = next(name for name, rank in SEVERITY_RANK.items() if rank == paging.rank)
        paging.example = replace(example, severity=severity, labels=example.labels | {"severity": severity})
        yield Page(receiver, AlertEvent("firing", example.fired_at, paging.example), fleet, paging.fleet_pages)
        if replaced:
            yield Page(receiver, _ended(replaced, example.fired_at, "escalated"), fleet, paging.fleet_pages - 1)

    def close(self, receiver: str) -> Iterator[Page]:
        """Resolve the pager's pages, if the last of its alerts is over."""
        paging = self.pagers[receiver]
        if paging.waiting or (ended := (fleet := self.seen_by(paging)).resolved_at) is None:
            return
        if first := paging.first:
            yield Page(receiver, AlertEvent("resolved", first.resolved_at or ended, first))
        if paging.example:
            yield Page(receiver, _ended(paging.example, ended, self.last_resolution), fleet, paging.fleet_pages)
        paging.first = paging.example = None


class Grouping(Struct):
    """The fleet incidents of one outbox. A transition that is repeated changes nothing."""

    groups: list[_Group] = field(default_factory=list)
    past: list[FleetIncident] = field(default_factory=list)

    def incidents(self) -> list[FleetIncident]:
        found = [*(each.incident for each in self.groups if len(each.incident.members) > 1), *self.past]
        return sorted(found, key=lambda incident: -incident.fired_at)

    def take(self, event: AlertEvent, pagers: Collection[str], now: float) -> list[Page]:
        """Take an alert's start, with the pagers that it is for, or its acknowledgement (`updated`), or its end."""
        group = self._group_of(event.alert.id)
        if event.status == "firing":
            return [] if group else list(self._fire(event, pagers, now))
        if group is None:
            return []
        return list(_resolve(group, event, now) if event.status == "resolved" else _acknowledge(group, event))

    def due(self, now: float, is_muted: Callable[[Alert], bool]) -> list[Page]:
        """The pages that have gathered for long enough. A muted alert waits, and is forgotten if it ends."""
        pages: list[Page] = []
        for group in self.groups:
            for receiver, paging in group.pagers.items():
                if not paging.waiting or paging.is_gathering(now):
                    continue
                news = [alert for alert in paging.waiting if not is_muted(alert)]
                if news:
                    pages += group.page(receiver, news)
                firing = {member.alert_id for member in group.incident.members if member.resolved_at is None}
                covered = paging.rank if paging.example else -1
                paging.waiting = [alert for alert in paging.waiting if alert.id in firing and _rank(alert) > covered]
                pages += group.close(receiver)
        return pages

    def expire(self, now: float) -> None:
        for group in [each for each in self.groups if now - each.changed_at > LINGER_SECONDS]:
            if group.incident.resolved_at is not None and not any(each.waiting for each in group.pagers.values()):
                self.groups.remove(group)
                if len(group.incident.members) > 1:
                    self.past = [*self.past[1 - PAST_INCIDENTS :], group.incident]

    def _fire(self, event: AlertEvent, pagers: Collection[str], now: float) -> Iterator[Page]:
        alert, member = event.alert, Member.of(event.alert)
        group = next((each for each in self.groups if each.incident.admits(member, alert.drill)), None)
        if group is None:
            group = _Group(FleetIncident(id=f"fleet-{alert.id}", members=[], drill=alert.drill))
            self.groups.append(group)
        group.incident.members.append(member)
        group.changed_at = now
        for receiver in pagers:
            yield from group.join(event, receiver, now)

    def _group_of(self, alert_id: str) -> _Group | None:
        return next((each for each in self.groups for old in each.incident.members if old.alert_id == alert_id), None)


def _acknowledge(group: _Group, event: AlertEvent) -> Iterator[Page]:
    """Whoever takes on one alert takes on its cause, so each page of the incident is acknowledged."""
    for receiver, paging in group.pagers.items():
        if event.alert.id in paging.alert_ids:
            if paging.first:
                yield Page(receiver, replace(event, alert=paging.first))
            if paging.example and _rank(event.alert) >= paging.rank:
                yield Page(receiver, replace(event, alert=paging.example), group.seen_by(paging), paging.fleet_pages)


def _resolve(group: _Group, event: AlertEvent, now: float) -> Iterator[Page]:
    alert, incident = event.alert, group.incident
    incident.members = [
        replace(member, resolved_at=event.at) if member.alert_id == alert.id else member for member in incident.members
    ]
    group.changed_at, group.last_resolution = now, alert.resolution
    for receiver, paging in group.pagers.items():
        if paging.first and paging.first.id == alert.id:
            paging.first = alert
        yield from group.close(receiver)


def _rank(alert: Alert) -> int:
    return SEVERITY_RANK[alert.severity]


def _ended(page: Alert, at: float, resolution: Resolution | None) -> AlertEvent:
    return AlertEvent("resolved", at, replace(page, resolved_at=at, resolution=resolution))
