"""Hold back what mutes and maintenance windows cover, and release what outlasts them. No I/O: time is an argument."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from spanwatch.pipeline.alerts.model import Alert, AlertEvent
from spanwatch.pipeline.alerts.mutes import Mute, in_maintenance
from spanwatch.pipeline.judging.views import AgentView
from spanwatch.rules.maintenance import Maintenance

BACKLOG_SECONDS = 60.0
"""An alert from a window that is already over on the wall clock has this long to show that it ended in the window."""
KEEP_ENDED = 3600.0
"""A removed mute is remembered for this long, so that a repeat of the request that added it changes nothing."""


class Held(Struct):
    """The latest transition of a muted alert. Its status is `firing` if no receiver has heard of the alert."""

    event: AlertEvent
    not_before: float = 0.0


@dataclass
class Muter:
    """The mutes and maintenance windows of one outbox, and the transitions that they hold back."""

    mutes: dict[str, Mute] = field(default_factory=dict)
    held: dict[str, Held] = field(default_factory=dict)
    windows: Sequence[Maintenance] = ()

    def put(self, mute: Mute) -> None:
        if (known := self.mutes.get(mute.id)) is None or known.removed_by is None:
            self.mutes[mute.id] = mute

    def active(self, now: float) -> list[Mute]:
        return sorted((mute for mute in self.mutes.values() if mute.holds(now)), key=lambda mute: -mute.starts_at)

    def is_muted(self, alert: Alert, now: float) -> bool:
        by_mute = any(mute.holds(now) and mute.covers(alert) for mute in self.mutes.values())
        return by_mute or in_maintenance(alert, self.windows, now)

    def marked(self, alert: Alert, now: float) -> Alert:
        """The alert as the API shows it. One that is over is not muted."""
        return replace(alert, muted=True) if alert.resolved_at is None and self.is_muted(alert, now) else alert

    def marked_view(self, view: AgentView, now: float) -> AgentView:
        return replace(view, firing=[self.marked(alert, now) for alert in view.firing])

    def admit(self, event: AlertEvent, now: float, was_sent: bool, acknowledges: bool) -> list[AlertEvent]:
        """Return what may be sent now. The end or acknowledgement of an alert that was sent always may."""
        alert, held = event.alert, self.held.pop(event.alert.id, None)
        muted, in_window = self.is_muted(alert, now), in_maintenance(alert, self.windows, event.at)
        if was_sent and (event.status == "resolved" or acknowledges or not muted):
            return [replace(event, alert=replace(alert, muted=muted))]
        if event.status == "resolved":
            return [] if muted or in_window else [*([held.event] if held else []), event]
        if was_sent or held:
            event = replace(event, status="updated" if was_sent else "firing")
        if not muted and not in_window:
            return [event]
        not_before = held.not_before if held else 0.0 if muted else now + BACKLOG_SECONDS
        self.held[alert.id] = Held(event, not_before)
        return []

    def release(self, now: float) -> list[AlertEvent]:
        """Take the transitions of the alerts that have outlasted their mutes."""
        self.mutes = {name: mute for name, mute in self.mutes.items() if now < mute.ends_at + KEEP_ENDED}
        due = [name for name, held in self.held.items() if now >= held.not_before]
        return [self.held.pop(name).event for name in due if not self.is_muted(self.held[name].event.alert, now)]
