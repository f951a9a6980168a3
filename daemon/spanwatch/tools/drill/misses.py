"""Why a fault was missed, and what to do about it."""

from __future__ import annotations

from collections.abc import Iterator

from spanwatch.formatting import paragraph
from spanwatch.pipeline.judging.views import AgentView, RuleView
from spanwatch.rules.model import Rule, RuleSet
from spanwatch.tools.drill.fault import Fault
from spanwatch.tools.drill.results import Result


def explain(fault: Fault, result: Result, rules: RuleSet, view: AgentView) -> Iterator[str]:
    """Describes each rule that was meant to page, as it stood after the faulty runs."""
    states = {state.rule: state for state in view.rules}
    rules_in_force = [
        rules.rule_for(rule, view.agent) for rule in rules.enabled if rule.name in states and _covers(rule, view)
    ]
    lines, too_faint = [], False
    for detector in fault.detectors:
        own = [rule for rule in rules_in_force if rule.detector == detector]
        if not own:
            lines.append(f"{detector}: no enabled rule with this detector matches these runs.")
        for rule in own:
            obstacle = _obstacle(rule, states[rule.name], result)
            too_faint |= obstacle is None
            lines.append(f"{rule.name}: {obstacle or _why_quiet(rule, rules)}")
    if too_faint and fault.advice:
        lines.append(fault.advice)
    yield ""
    yield f"Why {fault.name} was missed:"
    for line in lines:
        yield from paragraph(line, indent=2, hanging=2)


def could_page(fault: Fault, rules: RuleSet, view: AgentView) -> bool:
    """Whether a rule that is meant for the fault has its input and would page."""
    ready = {state.rule for state in view.rules if state.state not in ("blind", "learning")}
    return any(
        rule.detector in fault.detectors and rule.name in ready and rule.mode != "shadow" and rule.severity != "info"
        for rule in rules.enabled
        if _covers(rule, view)
    )


def _covers(rule: Rule, view: AgentView) -> bool:
    return any(rule.covers(view.agent, task_type.name) for task_type in view.task_types)


def _obstacle(rule: Rule, state: RuleView, result: Result) -> str | None:
    if state.state == "failed":
        return f"failed: {state.error}"
    if state.missing:
        return f"blind without {state.missing.replace('_', ' ')}. Cure: {state.cure}"
    if rule.mode == "shadow":
        return "pages nobody in shadow mode."
    if rule.severity == "info":
        return "pages nobody at severity info."
    if rule.name in result.false_pages:
        return "pages without the fault too."
    if state.state == "learning":
        return f"still learning ({state.progress:.0%}): too few runs of each task type carry its input."
    return None


def _why_quiet(rule: Rule, rules: RuleSet) -> str:
    if not rules.signals_of(rule.detector):
        return "watched, and saw nothing."
    if rule.threshold:
        return "watched, but its threshold was not passed."
    return "watched, but the change was too small, too brief or within the runs' own spread."
