"""Sum up the states of rules, by agent and by rule, the same way for the API and the pages."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from spanwatch.pipeline.extract.setup_hints import cure
from spanwatch.pipeline.judging.views import AgentView, RuleView
from spanwatch_detectors.needs import Need

STATES = ("firing", "failed", "learning", "watching", "blind")
"""The states of a rule, the most urgent first."""


def agent_state(view: AgentView) -> str:
    if any(not alert.shadow for alert in view.firing):
        return "firing"
    states = [rule.state for rule in view.rules]
    if "failed" in states:
        return "failed"
    # Some rules need no warm-up and some need weeks, so the majority decides.
    if states.count("learning") > states.count("watching"):
        return "learning"
    return "watching" if "watching" in states or "firing" in states else "blind"


def rule_state(agents: Iterable[RuleView], enabled: bool) -> str:
    if not enabled:
        return "disabled"
    states = {seen.state for seen in agents}
    return next((state for state in ("firing", "failed", "watching", "learning", "blind") if state in states), "unused")


def by_rule(views: Iterable[AgentView]) -> defaultdict[str, list[tuple[AgentView, RuleView]]]:
    found: defaultdict[str, list[tuple[AgentView, RuleView]]] = defaultdict(list)
    for view in views:
        for rule in view.rules:
            found[rule.rule].append((view, rule))
    return found


def cure_for(view: AgentView, rule: RuleView) -> str | None:
    return cure(view.dialects, Need(rule.missing)) if rule.state == "blind" and rule.missing else None
