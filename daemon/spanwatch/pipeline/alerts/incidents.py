"""Group conditions into incidents, each of which is one alert."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from hashlib import blake2b

from msgspec import Struct, field
from msgspec.structs import replace

from spanwatch.formatting import printable
from spanwatch.pipeline.alerts import wording
from spanwatch.pipeline.alerts.model import SEVERITY_RANK, Action, Alert, AlertEvent, Change, Evidence, Resolution
from spanwatch.rules.base import Severity
from spanwatch_detectors.api import Properties
from spanwatch_detectors.facts import AgentKey

JOIN_SECONDS = 6 * 3600.0
JOIN_RUNS = 100
"""A condition joins an incident that began at most this many seconds, or runs, ago. A later one pages anew."""
MAX_HISTORY = 200
MAX_CONDITIONS = 50
MAX_TRACES = 5
MAX_ACTIONS = 20
MAX_TASK_TYPES = 200
_CHANGE_SECONDS = 6 * 3600.0
_CHANGES_SHOWN = 3


class Condition(Struct, kw_only=True):
    """One firing condition of one rule: a shift, or an alarm."""

    key: str
    evidence: Evidence
    severity: Severity
    rank: int
    """The lower, the likelier to be the cause."""
    raised_at: float
    labels: dict[str, str] = field(default_factory=dict)
    split: str = ""
    shadow: bool = False
    standalone: bool = field(default=False, name="alone")
    """It joins only an incident of its own rule."""
    until: float | None = None
    deploy: str | None = None
    runbook: str | None = None
    advice: str | None = None
    fault_key: str | None = field(default=None, name="topic")
    """Only a shift has one. Shifts with the same one are one fault, found in different task types."""

    @property
    def is_shift(self) -> bool:
        return self.fault_key is not None

    def extend(self, later: Condition) -> None:
        old, new = self.evidence, later.evidence
        self.until = later.until and max(later.until, self.until or 0.0)
        self.evidence = replace(
            old,
            runs=old.runs + (0 if new.trace_ids and new.trace_ids[0] in old.trace_ids else new.runs),
            task_types=_united(old.task_types, new.task_types)[:MAX_TASK_TYPES],
            trace_ids=_united(old.trace_ids, new.trace_ids)[:MAX_TRACES],
        )

    def is_only_in(self, task_type: str) -> bool:
        return set(self.evidence.task_types) == {task_type}

    def could_cause(self, other: Condition) -> bool:
        is_upstream = self.is_shift and self.rank < other.rank
        return is_upstream and not set(self.evidence.task_types).isdisjoint(other.evidence.task_types)

    def group_key(self) -> tuple[bool, str, bool, str]:
        """Only conditions with the same group key share an incident."""
        return self.shadow, self.split, self.severity == "info", self.evidence.rule if self.standalone else ""


class Incident(Struct):
    """Conditions that probably have one cause, and the alert that reports them."""

    first: Condition
    conditions: dict[str, Condition] = field(name="matters")
    first_run: int
    alert: Alert

    def active(self) -> list[Condition]:
        return [each for each in self.conditions.values() if not each.evidence.recovered]

    def covers(self, condition: Condition) -> bool:
        """Whether this alert already reaches everyone whom the condition should."""
        enough = SEVERITY_RANK[self.first.severity] >= SEVERITY_RANK[condition.severity]
        return enough and condition.labels.items() <= self.first.labels.items()

    def can_group(self, condition: Condition, context: AlertContext) -> bool:
        if self.first.group_key() != condition.group_key():
            return False
        active, may_be_symptom = self.active(), context.properties_of(condition.evidence.detector).is_symptom
        # A faint side effect comes and goes for as long as its cause lasts.
        is_symptom = may_be_symptom and any(cause.could_cause(condition) for cause in active)
        rules = {each.evidence.rule for each in (self.first, *(self.conditions.values() if is_symptom else active))}
        recent = condition.raised_at - self.first.raised_at <= JOIN_SECONDS or context.run - self.first_run <= JOIN_RUNS
        return recent or condition.evidence.rule in rules


class AlertContext(Struct, gc=False):
    """What an alert needs to know of its agent at the moment when it fires, changes or resolves."""

    agent: AgentKey
    drill: str | None
    at: float
    run: int
    """How many runs the agent has had."""
    changes: Sequence[Change]
    properties: Mapping[str, Properties]

    def properties_of(self, detector: str) -> Properties:
        """An open incident may still name a detector that has since been uninstalled."""
        return self.properties.get(detector) or Properties()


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
            related = [incident for incident in self.open if incident.can_group(condition, context)]
            if covering := [incident for incident in related if incident.covers(condition)]:
                home = next((incident for incident in covering if condition.key in incident.conditions), covering[0])
                is_changed = self._join(home, condition)
                home.alert = _described(home, context)
                earlier = events.get(home.alert.id)
                if is_changed or earlier:
                    events[home.alert.id] = AlertEvent(earlier.status if earlier else "updated", context.at, home.alert)
                continue
            incident = Incident(condition, {condition.key: condition}, context.run, _new_alert(condition, context))
            outranked = [old for old in related if incident.covers(old.first)]
            for old in outranked:
                incident.conditions = old.conditions | incident.conditions
            self.open.append(incident)
            incident.alert = _described(incident, context)
            events[incident.alert.id] = AlertEvent("firing", context.at, incident.alert)
            events |= {old.alert.id: self._resolve(old, "escalated", context.at) for old in outranked}
        return list(events.values())

    def clear(self, keys: Collection[str], resolution: Resolution, context: AlertContext) -> list[AlertEvent]:
        events = []
        for incident in list(self.open):
            active = incident.active()
            over = [condition for condition in active if condition.key in keys]
            for condition in over:
                condition.evidence = replace(condition.evidence, recovered=True)
            if len(over) == len(active):
                incident.alert = replace(incident.alert, evidence=_ranked(incident))
                events.append(self._resolve(incident, resolution, context.at))
            elif over:
                incident.alert = _described(incident, context)
                events.append(AlertEvent("updated", max(context.at, incident.alert.fired_at), incident.alert))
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
        if known and not known.evidence.recovered:
            known.extend(condition)
            return False
        is_full = known is None and len(incident.conditions) >= MAX_CONDITIONS
        # Shifts in force stay, as they must be there to end the alert.
        spare = [c for c in incident.conditions.values() if c.evidence.recovered or not c.is_shift] if is_full else []
        if spare:
            del incident.conditions[min(spare, key=lambda c: (not c.evidence.recovered, c.until or math.inf)).key]
            self.overflow += 1
        incident.conditions[condition.key] = condition
        rules = {item.rule for item in incident.alert.evidence if not item.recovered}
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


def _united(*groups: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item for group in groups for item in group))


def _new_alert(condition: Condition, context: AlertContext) -> Alert:
    evidence, agent = condition.evidence, context.agent
    own = {
        "alertname": evidence.rule,
        "rule": evidence.rule,
        "detector": evidence.detector,
        "severity": condition.severity,
        "agent": agent.name,
        "environment": agent.environment,
        "service_namespace": agent.namespace,
        "cause": (evidence.subject or evidence.detector)[:100],
        "split": condition.split,
        "drill": context.drill or "",
    }
    labels = {name: printable(value) for name, value in (own | condition.labels).items() if value}
    identity = json.dumps([sorted(labels.items()), condition.key, round(context.at, 3)])
    return Alert(
        id=blake2b(identity.encode(), digest_size=8).hexdigest(),
        rule=evidence.rule,
        detector=evidence.detector,
        detectors=(evidence.detector,),
        severity=condition.severity,
        agent=agent,
        labels=labels,
        task_types=(),
        headline="",
        summary="",
        trace_ids=(),
        since=evidence.since,
        fired_at=context.at,
        runbook=condition.runbook,
        advice=condition.advice,
        shadow=condition.shadow,
        drill=context.drill,
    )


def _ranked(incident: Incident) -> tuple[Evidence, ...]:
    conditions = sorted(
        incident.conditions.values(), key=lambda condition: (condition.evidence.recovered, condition.rank)
    )
    rows: dict[tuple[str, str | None, bool], Evidence] = {}
    for condition in conditions:
        place = condition.fault_key or condition.key, condition.evidence.subject, condition.evidence.recovered
        rows[place] = _widened(rows[place], condition.evidence) if place in rows else condition.evidence
    return tuple(rows.values())


def _widened(first: Evidence, later: Evidence) -> Evidence:
    task_types = _united(first.task_types, later.task_types)[:MAX_TASK_TYPES]
    return replace(
        first,
        text=wording.spread(first.text, task_types) if task_types != first.task_types else first.text,
        runs=first.runs + later.runs,
        task_types=task_types,
        trace_ids=_united(first.trace_ids[:3], later.trace_ids, first.trace_ids)[:MAX_TRACES],
    )


def _described(incident: Incident, context: AlertContext) -> Alert:
    evidence, alert = _ranked(incident), incident.alert
    since = min(item.since for item in evidence)
    blamed = {condition.deploy for condition in incident.conditions.values()}
    changes = [
        change
        for change in context.changes
        if since - _CHANGE_SECONDS <= change.at <= alert.fired_at or {change.new, f"prompt {change.new}"} & blamed
    ][-_CHANGES_SHOWN:]
    preceding = () if context.properties_of(alert.detector).describes_deploy else changes
    quoted = {item.detector for item in evidence if context.properties_of(item.detector).quotes_agent}
    return replace(
        alert,
        detectors=_united(alert.detectors, (condition.evidence.detector for condition in incident.conditions.values())),
        task_types=_united(*(item.task_types for item in evidence))[:MAX_TASK_TYPES],
        trace_ids=_united(evidence[0].trace_ids[:3], *(item.trace_ids for item in evidence))[:MAX_TRACES],
        headline=evidence[0].text,
        summary=wording.summary(evidence, preceding, quoted),
        since=since,
        evidence=evidence,
        changes=tuple(changes),
    )
