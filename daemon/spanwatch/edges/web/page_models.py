"""Choose and order what each view shows, so that what needs attention comes first and the rest is bounded."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from spanwatch.edges.web.search import matches
from spanwatch.edges.web.states import STATES, agent_state, by_rule, is_note, rule_state, shown_state
from spanwatch.formatting import words
from spanwatch.pipeline.alerts.fleet import FleetIncident
from spanwatch.pipeline.alerts.model import SEVERITY_RANK, Alert
from spanwatch.pipeline.judging.views import AgentView, Level, RuleView, TaskTypeView
from spanwatch.rules.model import RuleSet
from spanwatch_detectors.facts import AgentKey
from spanwatch_detectors.registry import detectors, signals_of

Item = TypeVar("Item")
Content = dict[str, Any]

_EXAMPLES = 5


@dataclass(frozen=True)
class Window(Generic[Item]):
    """One page of a long list."""

    shown: Sequence[Item]
    total: int
    offset: int
    size: int


def window(items: Sequence[Item], size: int, offset: int = 0) -> Window[Item]:
    offset = offset if offset < len(items) else 0
    return Window(items[offset : offset + size], len(items), offset, size)


@dataclass(frozen=True)
class Panel:
    """The plots of one task type."""

    task_type: TaskTypeView
    levels: list[Level]
    flat: list[Level]
    """The signals that are zero in the baseline and in every recent run, and so get no plot."""
    alerting: frozenset[str]
    """The detectors that fire on it."""


def by_urgency(alerts: Iterable[Alert]) -> list[Alert]:
    def urgency(a: Alert) -> tuple[Any, ...]:
        return a.shadow, a.drill is not None, -SEVERITY_RANK[a.severity], a.muted, a.acknowledged, -a.fired_at

    return sorted(alerts, key=urgency)


def agents_by_urgency(views: Iterable[AgentView]) -> list[AgentView]:
    def urgency(view: AgentView) -> tuple[Any, ...]:
        worst = max((SEVERITY_RANK[alert.severity] for alert in view.firing if not alert.shadow), default=-1)
        return -worst, agent_state(view) != "failed", view.agent

    return sorted(views, key=urgency)


def overview(
    views: list[AgentView],
    alerts: list[Alert],
    size: int,
    offset: int = 0,
    search: str = "",
    rule: str | None = None,
    state: str | None = None,
    incidents: Iterable[FleetIncident] = (),
) -> Content:
    """With `rule`, `state` is that rule's state and not the agent's."""

    def is_wanted(view: AgentView) -> bool:
        states = [agent_state(view)] if rule is None else [shown_state(view, r) for r in view.rules if r.rule == rule]
        return any(state in (None, found) for found in states) and matches(search, [str(view.agent)])

    firing = by_urgency(alert for alert in alerts if alert.resolved_at is None)
    found = list(filter(is_wanted, views))
    open_incidents = sorted((i for i in incidents if i.resolved_at is None), key=lambda i: -SEVERITY_RANK[i.severity])
    incident_of = {member.alert_id: incident.id for incident in open_incidents for member in incident.members}
    members: defaultdict[str | None, list[Alert]] = defaultdict(list)
    for alert in firing:
        members[incident_of.get(alert.id)].append(alert)
    alone = members[None]
    return {
        "incidents": open_incidents,
        "members": members,
        "firing": alone,
        "notified": [alert for alert in firing if not (alert.shadow or is_note(alert))],
        "notes": [alert for alert in firing if is_note(alert) and not alert.shadow],
        "shared": _shared_causes(alone),
        "past": window([alert for alert in alerts if alert.resolved_at is not None], 5),
        "agents": window(agents_by_urgency(found), size, offset),
        "fleet": Counter(agent_state(view) for view in views),
        "last_run_at": max((view.last_run_at for view in views if view.last_run_at), default=None),
        "search": search,
    }


def agent(
    view: AgentView,
    alerts: list[Alert],
    panels: int,
    size: int,
    offset: int = 0,
    search: str = "",
    task_type: str | None = None,
    examples: int = _EXAMPLES,
) -> Content:
    firing_task_types = {name for alert in view.firing if not is_note(alert) for name in alert.task_types}
    found = sorted(
        (t for t in view.task_types if task_type in (None, t.name) and matches(search, [t.name])),
        key=lambda t: (t.name not in firing_task_types, -t.totals.runs, t.name),
    )
    listed = window(found, size, offset)
    summaries = [_panel(shown, view.firing) for shown in listed.shown]
    findings = [finding for finding in view.findings if task_type in (None, finding.run.task_type)]
    runs = [run for run in view.examples if task_type in (None, run.task_type)]
    return {
        "view": view,
        "firing": by_urgency(view.firing),
        "past": window([a for a in alerts if a.agent == view.agent and a.resolved_at is not None], 10),
        "task_types": listed,
        "panels": summaries[:panels],
        "unplotted": summaries[panels:],
        "firing_task_types": firing_task_types,
        "rules": sorted(view.rules, key=lambda rule: STATES.index(shown_state(view, rule))),
        "findings": sorted(findings, key=lambda finding: -finding.run.ended)[:examples],
        "runs": sorted(runs, key=lambda run: -run.ended)[:examples],
        "search": search,
        "task_type": task_type,
        "period": None,
    }


def fleet_incident(incident: FleetIncident, alerts: list[Alert], size: int, offset: int = 0) -> Content:
    known = {alert.id: alert for alert in alerts}
    members = [known[member.alert_id] for member in incident.members if member.alert_id in known]
    # One press acknowledges every member, and is listed once.
    actions = {(each.kind, each.by, each.comment): each for alert in members for each in alert.actions}
    return {
        "incident": incident,
        "actions": sorted(actions.values(), key=lambda action: action.at)[-10:],
        "alerts": window(sorted(by_urgency(members), key=lambda alert: alert.resolved_at is not None), size, offset),
        "forgotten": [member for member in incident.members if member.alert_id not in known],
    }


def rules(rule_set: RuleSet | None, views: list[AgentView]) -> Content:
    seen = by_rule(views)
    defined = {rule.name: rule for rule in rule_set.rules} if rule_set else {}
    rows = []
    for name in defined or list(seen):
        rule_views = [rule for _, rule in seen[name]]
        agents = _agents_by_state(seen[name])
        rows.append(
            {
                "name": name,
                "rule": defined.get(name),
                "detector": defined[name].detector if defined else rule_views[0].detector,
                "state": rule_state(agents, enabled=name not in defined or defined[name].enabled),
                "agents": agents,
                "false_alarms": sum(rule.false_alarms for rule in rule_views),
                "evaluated_at": max((v.evaluated_at for v in rule_views if v.evaluated_at), default=None),
            }
        )
    return {"rows": sorted(rows, key=lambda row: row["state"] not in ("firing", "failed")), "cures": cures(views)}


def cures(views: Iterable[AgentView]) -> list[Content]:
    """Blind rules, grouped by what would let them see."""
    groups: dict[str, Content] = {}
    for view in views:
        for rule in view.rules:
            if cure := rule.cure:
                group = groups.setdefault(cure, {"cure": cure, "rules": {}, "agents": {}})
                group["rules"][rule.rule] = group["agents"][view.agent] = None
    return sorted(groups.values(), key=lambda group: -len(group["agents"]))


def signal_label(level: Level) -> str:
    # Another worker may have a plug-in that this one lacks.
    signals = signals_of(level.detector) if level.detector in detectors() else ()
    return next((signal.label for signal in signals if signal.name == level.signal), words(level.signal))


def count_states(view: AgentView) -> Counter[str]:
    return Counter(shown_state(view, rule) for rule in view.rules)


def _agents_by_state(seen: Iterable[tuple[AgentView, RuleView]]) -> dict[str, list[AgentKey]]:
    found: dict[str, list[AgentKey]] = {state: [] for state in STATES}
    for view, rule in seen:
        found[shown_state(view, rule)].append(view.agent)
    return {state: sorted(keys) for state, keys in found.items() if keys}


def _shared_causes(firing: list[Alert]) -> list[tuple[tuple[str, str | None], int]]:
    """Detectors and subjects that fire on several agents, as when one upstream fails, with the number of agents."""
    seen = dict.fromkeys(
        ((evidence.detector, evidence.dependency or evidence.subject), alert.agent)
        for alert in firing
        for evidence in alert.evidence
        if not (alert.shadow or alert.drill or evidence.is_over)
    )
    return [(cause, agents) for cause, agents in Counter(cause for cause, _ in seen).most_common(3) if agents > 1]


def _panel(task_type: TaskTypeView, firing: list[Alert]) -> Panel:
    alerting = frozenset(
        evidence.detector
        for alert in firing
        for evidence in alert.evidence
        if not (evidence.is_over or is_note(alert)) and task_type.name in (evidence.task_types or alert.task_types)
    )
    # Of two signals with one label, the later is there because it fires.
    distinct = {(level.detector, signal_label(level)): level for level in task_type.levels}.values()
    levels = sorted((lv for lv in distinct if not is_flat(lv)), key=lambda lv: lv.detector not in alerting)
    return Panel(task_type, levels, [level for level in distinct if is_flat(level)], alerting)


def is_flat(level: Level) -> bool:
    return not (level.baseline or level.current or any(value for _, value in level.points))
