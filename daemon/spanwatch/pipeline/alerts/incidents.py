"""Group what rules have found into incidents, each of which is one alert."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Iterable, Sequence
from hashlib import blake2b

from msgspec import Struct, field
from msgspec.structs import replace

from spanwatch.formatting import printable
from spanwatch.pipeline.alerts import wording
from spanwatch.pipeline.alerts.model import SEVERITY_RANK, Alert, AlertEvent, Change, Evidence, Resolution
from spanwatch.rules.base import Severity
from spanwatch_detectors.facts import AgentKey

JOIN_SECONDS = 6 * 3600.0
JOIN_RUNS = 100
"""What fires within either of an incident's start is part of it. Later it is news, and pages."""
MAX_HISTORY = 200
MAX_MATTERS = 50
MAX_TRACES = 5
MAX_TASK_TYPES = 200
_CHANGE_SECONDS = 6 * 3600.0
_CHANGES_SHOWN = 3
_SIDE_EFFECTS = frozenset({"tool_calls", "token_usage", "run_duration", "answer_drift"})
"""The detectors that nearly any fault moves."""


class Matter(Struct, kw_only=True):
    """One thing that one rule has found."""

    key: str
    evidence: Evidence
    severity: Severity
    rank: int
    """The lower, the likelier to be the cause."""
    raised_at: float
    labels: dict[str, str] = field(default_factory=dict)
    split: str = ""
    shadow: bool = False
    alone: bool = False
    """Joins only its own rule's incident."""
    until: float | None = None
    deploy: str | None = None
    runbook: str | None = None
    advice: str | None = None
    topic: str | None = None
    """Only a shift has one. Those of one topic are the same fault, found in different task types."""

    @property
    def is_shift(self) -> bool:
        return self.topic is not None

    def could_cause(self, other: Matter) -> bool:
        is_upstream = self.is_shift and self.rank < other.rank and other.evidence.detector in _SIDE_EFFECTS
        return is_upstream and not set(self.evidence.task_types).isdisjoint(other.evidence.task_types)

    def circle(self) -> tuple[bool, str, bool, str]:
        """Only matters of one circle share an incident."""
        return self.shadow, self.split, self.severity == "info", self.evidence.rule if self.alone else ""


class Incident(Struct):
    first: Matter
    matters: dict[str, Matter]
    first_run: int
    alert: Alert

    def covers(self, matter: Matter) -> bool:
        """Whether this alert already reaches everyone whom the matter should."""
        enough = SEVERITY_RANK[self.first.severity] >= SEVERITY_RANK[matter.severity]
        return enough and matter.labels.items() <= self.first.labels.items()

    def is_kin(self, matter: Matter, run: int) -> bool:
        if self.first.circle() != matter.circle():
            return False
        active = [m for m in self.matters.values() if not m.evidence.recovered]
        # A faint side effect comes and goes for as long as its cause lasts.
        is_symptom = any(cause.could_cause(matter) for cause in active)
        rules = {m.evidence.rule for m in (self.first, *(self.matters.values() if is_symptom else active))}
        recent = matter.raised_at - self.first.raised_at <= JOIN_SECONDS or run - self.first_run <= JOIN_RUNS
        return recent or matter.evidence.rule in rules


class Setting(Struct, gc=False):
    """The circumstances of a transition."""

    agent: AgentKey
    drill: str | None
    at: float
    run: int
    changes: Sequence[Change]


class Incidents(Struct):
    open: list[Incident] = field(default_factory=list)
    history: list[Alert] = field(default_factory=list)
    overflow: int = 0
    """Matters dropped since the judge last took this count."""
    rolled_over: int = 0
    """The same, of resolved alerts."""

    def matters(self) -> list[Matter]:
        return [m for incident in self.open for m in incident.matters.values() if not m.evidence.recovered]

    def report(self, matters: Iterable[Matter], setting: Setting) -> list[AlertEvent]:
        """Matters that were found together. They give at most one event for each alert."""
        events: dict[str, AlertEvent] = {}
        for matter in sorted(matters, key=lambda m: (-SEVERITY_RANK[m.severity], -len(m.labels), m.rank)):
            kin = [incident for incident in self.open if incident.is_kin(matter, setting.run)]
            home = next((i for i in kin if matter.key in i.matters and i.covers(matter)), None)
            if home := home or next((incident for incident in kin if incident.covers(matter)), None):
                is_news = self._join(home, matter)
                home.alert = _described(home, setting)
                earlier = events.get(home.alert.id)
                if is_news or earlier:
                    events[home.alert.id] = AlertEvent(earlier.status if earlier else "updated", setting.at, home.alert)
                continue
            incident = Incident(matter, {matter.key: matter}, setting.run, _new_alert(matter, setting))
            outranked = [old for old in kin if incident.covers(old.first)]
            for old in outranked:
                incident.matters = old.matters | incident.matters
            self.open.append(incident)
            incident.alert = _described(incident, setting)
            events[incident.alert.id] = AlertEvent("firing", setting.at, incident.alert)
            events |= {old.alert.id: self._resolve(old, "escalated", setting.at) for old in outranked}
        return list(events.values())

    def clear(self, keys: Collection[str], resolution: Resolution, setting: Setting) -> list[AlertEvent]:
        events = []
        for incident in list(self.open):
            active = [matter for matter in incident.matters.values() if not matter.evidence.recovered]
            over = [matter for matter in active if matter.key in keys]
            for matter in over:
                matter.evidence = replace(matter.evidence, recovered=True)
            if len(over) == len(active):
                incident.alert = replace(incident.alert, evidence=_ranked(incident))
                events.append(self._resolve(incident, resolution, setting.at))
            elif over:
                incident.alert = _described(incident, setting)
                events.append(AlertEvent("updated", max(setting.at, incident.alert.fired_at), incident.alert))
        return events

    def archive(self, alerts: Iterable[Alert]) -> None:
        self.history += alerts
        self.rolled_over += max(0, len(self.history) - MAX_HISTORY)
        del self.history[:-MAX_HISTORY]

    def _join(self, incident: Incident, matter: Matter) -> bool:
        known = incident.matters.get(matter.key)
        if known and not known.evidence.recovered:
            old, new = known.evidence, matter.evidence
            known.until = matter.until and max(matter.until, known.until or 0.0)
            known.evidence = replace(
                old,
                runs=old.runs + (0 if new.trace_ids and new.trace_ids[0] in old.trace_ids else new.runs),
                task_types=_united(old.task_types, new.task_types)[:MAX_TASK_TYPES],
                trace_ids=_united(old.trace_ids, new.trace_ids)[:MAX_TRACES],
            )
            return False
        is_full = known is None and len(incident.matters) >= MAX_MATTERS
        # Shifts in force stay, as they must be there to end the alert.
        spare = [m for m in incident.matters.values() if m.evidence.recovered or not m.is_shift] if is_full else []
        if spare:
            del incident.matters[min(spare, key=lambda m: (not m.evidence.recovered, m.until or math.inf)).key]
            self.overflow += 1
        incident.matters[matter.key] = matter
        rules = {item.rule for item in incident.alert.evidence if not item.recovered}
        return matter.evidence.rule not in rules or matter.is_shift or not is_full

    def _resolve(self, incident: Incident, resolution: Resolution, at: float) -> AlertEvent:
        at = max(at, incident.alert.fired_at)
        self.open.remove(incident)
        self.archive([replace(incident.alert, resolved_at=at, resolution=resolution)])
        return AlertEvent("resolved", at, self.history[-1])


def _united(*groups: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item for group in groups for item in group))


def _new_alert(matter: Matter, setting: Setting) -> Alert:
    evidence, agent = matter.evidence, setting.agent
    own = {
        "alertname": evidence.rule,
        "rule": evidence.rule,
        "detector": evidence.detector,
        "severity": matter.severity,
        "agent": agent.name,
        "environment": agent.environment,
        "service_namespace": agent.namespace,
        "cause": (evidence.subject or evidence.detector)[:100],
        "split": matter.split,
        "drill": setting.drill or "",
    }
    labels = {name: printable(value) for name, value in (own | matter.labels).items() if value}
    identity = json.dumps([sorted(labels.items()), matter.key, round(setting.at, 3)])
    return Alert(
        id=blake2b(identity.encode(), digest_size=8).hexdigest(),
        rule=evidence.rule,
        detector=evidence.detector,
        detectors=(evidence.detector,),
        severity=matter.severity,
        agent=agent,
        labels=labels,
        task_types=(),
        headline="",
        summary="",
        trace_ids=(),
        since=evidence.since,
        fired_at=setting.at,
        runbook=matter.runbook,
        advice=matter.advice,
        shadow=matter.shadow,
        drill=setting.drill,
    )


def _ranked(incident: Incident) -> tuple[Evidence, ...]:
    matters = sorted(incident.matters.values(), key=lambda matter: (matter.evidence.recovered, matter.rank))
    rows: dict[tuple[str, str | None, bool], Evidence] = {}
    for matter in matters:
        place = matter.topic or matter.key, matter.evidence.subject, matter.evidence.recovered
        rows[place] = _widened(rows[place], matter.evidence) if place in rows else matter.evidence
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


def _described(incident: Incident, setting: Setting) -> Alert:
    evidence, alert = _ranked(incident), incident.alert
    since = min(item.since for item in evidence)
    blamed = {matter.deploy for matter in incident.matters.values()}
    changes = [
        change
        for change in setting.changes
        if since - _CHANGE_SECONDS <= change.at <= alert.fired_at or {change.new, f"prompt {change.new}"} & blamed
    ][-_CHANGES_SHOWN:]
    is_announcement = alert.detector == "config_change"
    return replace(
        alert,
        detectors=_united(alert.detectors, (matter.evidence.detector for matter in incident.matters.values())),
        task_types=_united(*(item.task_types for item in evidence))[:MAX_TASK_TYPES],
        trace_ids=_united(evidence[0].trace_ids[:3], *(item.trace_ids for item in evidence))[:MAX_TRACES],
        headline=evidence[0].text,
        summary=wording.summary(evidence, () if is_announcement else changes),
        since=since,
        evidence=evidence,
        changes=tuple(changes),
    )
