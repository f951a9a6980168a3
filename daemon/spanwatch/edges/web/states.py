"""Sum up the states of rules, by agent and by rule, the same way for the API and the pages."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from spanwatch.pipeline.alerts.model import Alert, Evidence
from spanwatch.pipeline.judging.views import AgentView, RuleView

STATES = ("firing", "failed", "noting", "learning", "watching", "blind")
"""The states of a rule on the pages, the most urgent first."""


def is_note(alert: Alert) -> bool:
    return alert.severity == "info"


def ending(alert: Alert, evidence: Evidence) -> str | None:
    """Evidence that an earlier version stored says `recovered` however it ended, so there the alert decides."""
    return evidence.resolution or ((alert.resolution or "recovered") if evidence.recovered else None)


def shown_state(view: AgentView, rule: RuleView) -> str:
    """A rule that fires only `info` notes is `noting` on the pages, so that it is not red."""
    alerts = [a for a in view.firing if rule.rule in (a.rule, *(evidence.rule for evidence in a.evidence))]
    return "noting" if rule.state == "firing" and alerts and all(map(is_note, alerts)) else rule.state


def agent_state(view: AgentView) -> str:
    if any(not (alert.shadow or is_note(alert)) for alert in view.firing):
        return "firing"
    states = [rule.state for rule in view.rules]
    if "failed" in states:
        return "failed"
    # Some rules need no warm-up and some need weeks, so the majority decides.
    if states.count("learning") > states.count("watching"):
        return "learning"
    return "watching" if "watching" in states or "firing" in states else "blind"


def rule_state(states: Iterable[str], enabled: bool) -> str:
    if not enabled:
        return "disabled"
    order = ("firing", "failed", "noting", "watching", "learning", "blind")
    return min(states, key=order.index, default="unused")


def by_rule(views: Iterable[AgentView]) -> defaultdict[str, list[tuple[AgentView, RuleView]]]:
    found: defaultdict[str, list[tuple[AgentView, RuleView]]] = defaultdict(list)
    for view in views:
        for rule in view.rules:
            found[rule.rule].append((view, rule))
    return found
