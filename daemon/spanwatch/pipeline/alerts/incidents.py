"""Group conditions into incidents, each of which is one alert."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable

from msgspec import Struct, field
from msgspec.structs import replace

from spanwatch.pipeline.alerts import grouping
from spanwatch.pipeline.alerts.condition import AlertContext, Condition, Incident
from spanwatch.pipeline.alerts.describe import described, new_alert
from spanwatch.pipeline.alerts.model import SEVERITY_RANK, Action, Alert, AlertEvent, Evidence, Resolution, Status

MAX_HISTORY = 200
MAX_CONDITIONS = 50
MAX_ACTIONS = 20
FIRST_RETELL_SECONDS, LAST_RETELL_SECONDS = 300.0, 3600.0
"""New figures or a new culprit are sent no sooner than this after an event. The wait doubles from first to last."""
RETELL_RATIO = 1.5
"""A figure is news when its distance from the baseline has grown or shrunk by this factor."""


class Incidents(Struct):
    """One agent's open incidents and resolved alerts."""

    open: list[Incident] = field(default_factory=list)
    history: list[Alert] = field(default_factory=list)
    overflow: int = 0
    """Conditions dropped since the judge last took this count."""
    rolled_over: int = 0
    """Resolved alerts dropped since the judge last took this count."""

    def conditions(self) -> list[Condition]:
        return [condition for incident in self.open for condition in incident.active()]

    def report(self, conditions: Iterable[Condition], context: AlertContext) -> list[AlertEvent]:
        """Take conditions that were found together. They give at most one event for each alert."""
        events: dict[str, AlertEvent] = {}
        for condition in sorted(conditions, key=lambda c: (-SEVERITY_RANK[c.severity], -len(c.labels), c.rank)):
            related = grouping.related(self.open, condition, context)
            if home := next((incident for incident in related if incident.covers(condition)), None):
                is_changed = self._join(home, condition)
                home.alert = described(home, context)
                earlier = events.get(home.alert.id)
                if is_changed or earlier:
                    events[home.alert.id] = _tell(home, earlier.status if earlier else "updated", context.at)
                continue
            alert = new_alert(condition, context, [each.alert.labels for each in self.open])
            incident = Incident(condition, {condition.key: condition}, context.run, alert)
            outranked = [old for old in related if incident.covers(old.first)]
            for old in outranked:
                incident.conditions = old.conditions | incident.conditions
            self.open.append(incident)
            incident.alert = described(incident, context)
            events[incident.alert.id] = _tell(incident, "firing", context.at)
            events |= {old.alert.id: self._resolve(old, "escalated", context.at) for old in outranked}
        return list(events.values())

    def clear(self, keys: Collection[str], resolution: Resolution, context: AlertContext) -> list[AlertEvent]:
        events = []
        for incident in list(self.open):
            over = [condition for condition in incident.active() if condition.key in keys]
            for condition in over:
                condition.end(resolution, context.at)
            if over:
                incident.alert = described(incident, context)
            if not incident.active():
                events.append(self._resolve(incident, resolution, context.at))
            elif over:
                events.append(_tell(incident, "updated", context.at))
        return events

    def retell(self, context: AlertContext) -> list[AlertEvent]:
        """Bring each alert up to date with its conditions. Receivers hear only of news, and ever more seldom."""
        events = []
        for incident in self.open:
            told, incident.alert = incident.told or incident.alert.lead, described(incident, context)
            incident.told, lead = told, incident.alert.lead
            wait = min(FIRST_RETELL_SECONDS * 2.0 ** min(incident.retold, 10), LAST_RETELL_SECONDS)
            is_news = (told and lead and _is_news(told, lead)) or incident.told_segment not in (
                None,
                incident.alert.segment,
            )
            if is_news and abs(context.at - incident.told_at) >= wait:
                incident.retold += 1
                events.append(_tell(incident, "updated", context.at))
        return events

    def find(self, alert_id: str) -> Alert | None:
        alerts = (*(incident.alert for incident in self.open), *reversed(self.history))
        return next((alert for alert in alerts if alert.id == alert_id), None)

    def record(self, alert_id: str, action: Action) -> list[AlertEvent]:
        """Note an action on a firing or past alert. Receivers hear of it only if the alert is firing."""
        for incident in self.open:
            if incident.alert.id == alert_id:
                before, incident.alert = incident.alert, with_action(incident.alert, action)
                at = max(action.at, before.fired_at)
                return [] if incident.alert is before else [AlertEvent("updated", at, incident.alert)]
        self.history = [with_action(alert, action) if alert.id == alert_id else alert for alert in self.history]
        return []

    def archive(self, alerts: Iterable[Alert]) -> None:
        self.history += alerts
        self.rolled_over += max(0, len(self.history) - MAX_HISTORY)
        del self.history[:-MAX_HISTORY]

    def _join(self, incident: Incident, condition: Condition) -> bool:
        """Returns whether the alert has changed enough to be sent again."""
        known = incident.conditions.get(condition.key)
        if known and not known.evidence.is_over:
            known.extend(condition)
            return False
        incident.conditions = {
            key: each
            for key, each in incident.conditions.items()
            if not (each.is_placeholder and each.evidence.rule == condition.evidence.rule)
        }
        is_full = known is None and len(incident.conditions) >= MAX_CONDITIONS
        # Shifts in force stay, as they must be there to end the alert.
        spare = [c for c in incident.conditions.values() if c.evidence.is_over or not c.is_shift] if is_full else []
        if spare:
            del incident.conditions[min(spare, key=lambda c: (not c.evidence.is_over, c.until or math.inf)).key]
            self.overflow += 1
        incident.conditions[condition.key] = condition
        rules = {item.rule for item in incident.alert.evidence if not item.is_over}
        return condition.evidence.rule not in rules or condition.is_shift or not is_full

    def _resolve(self, incident: Incident, resolution: Resolution, at: float) -> AlertEvent:
        at = max(at, incident.alert.fired_at)
        self.open.remove(incident)
        self.archive([replace(incident.alert, resolved_at=at, resolution=resolution)])
        return AlertEvent("resolved", at, self.history[-1])


def with_action(alert: Alert, action: Action) -> Alert:
    """The alert itself if the action only repeats one. Past the limit, the first action of each kind stays."""
    if any(replace(known, at=action.at) == action for known in alert.actions):
        return alert
    actions = [*alert.actions, action]
    if len(actions) > MAX_ACTIONS:
        kinds = [each.kind for each in actions]
        del actions[next(place for place, kind in enumerate(kinds) if kind in kinds[:place])]
    return replace(alert, actions=tuple(actions), acknowledged=alert.acknowledged or action.kind == "acknowledge")


def _tell(incident: Incident, status: Status, at: float) -> AlertEvent:
    incident.told, incident.told_at = incident.alert.lead, at
    incident.told_segment = incident.alert.segment
    return AlertEvent(status, max(at, incident.alert.fired_at), incident.alert)


def _is_news(told: Evidence, lead: Evidence) -> bool:
    # A fault that is spread over several tools has a different leader by chance, while its text names them all.
    is_cleared = told.dependency and told.subject != lead.subject and (told.subject or "") not in lead.text
    if told.rule != lead.rule or is_cleared:
        return True
    if told.current is None or lead.current is None:
        return False
    small, large = sorted(abs((each.current or 0.0) - (each.baseline or 0.0)) for each in (told, lead))
    return large > RETELL_RATIO * small
