"""Find rules that match nothing in real runs, or lack the input that they need."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from spanwatch.pipeline.extract.setup_hints import cure
from spanwatch.rules.base import matches, nearest
from spanwatch.rules.model import Rule, RuleSet
from spanwatch.rules.policy import Policy
from spanwatch.tools.rule_tests.check import Doubt
from spanwatch_detectors.facts import AgentKey, RunFacts
from spanwatch_detectors.needs import Need, carried
from spanwatch_detectors.registry import detectors


@dataclass
class _Kind:
    """What the runs of one agent and task type have shown."""

    runs: int = 0
    carried: set[Need] = field(default_factory=set)
    lacked: set[Need] = field(default_factory=set)
    tools: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    arguments: set[str] = field(default_factory=set)
    dialects: set[str] = field(default_factory=set)


class Traffic:
    def __init__(self, runs: Iterable[RunFacts]) -> None:
        self._kinds: dict[tuple[AgentKey, str], _Kind] = defaultdict(_Kind)
        for run in runs:
            kind = self._kinds[run.agent, run.task_type]
            kind.runs += 1
            for need in Need:
                if (present := carried(run, need)) is not None:
                    (kind.carried if present else kind.lacked).add(need)
            kind.attributes.update(run.splits or (), run.values or ())
            kind.dialects.update(run.dialects)
            for call in run.calls:
                kind.tools.update((call.tool, call.scope))
                kind.arguments.update(call.values or ())
        self.runs = sum(kind.runs for kind in self._kinds.values())

    def doubts_about(self, rules: RuleSet) -> Iterator[Doubt]:
        if not self.runs:
            yield Doubt("the span files hold no agent run, so every rule matches nothing")
            return
        tools = {tool for kind in self._kinds.values() for tool in kind.tools}
        for rule in rules.enabled:
            if kinds := [kind for key, kind in self._kinds.items() if rule.covers(*key)]:
                yield from (Doubt(text, rule.name, key) for key, text in _lacks(rule, kinds))
                yield from (Doubt(text, rule.name, "policy") for text in _unmeetable(rule.policy, tools))
            else:
                yield Doubt(f"matches nothing in the span files: {self._why_unmatched(rule)}", rule.name, "match")
        for pattern in _unused((pattern for entry in rules.tools for pattern in entry.match), tools):
            yield Doubt(f"'tools' names {pattern!r}, which no run calls{_hint(pattern, tools)}", key="tools")

    def _why_unmatched(self, rule: Rule) -> str:
        seen = {
            "agent": {agent.name for agent, _ in self._kinds},
            "environment": {agent.environment for agent, _ in self._kinds},
            "service_namespace": {agent.namespace for agent, _ in self._kinds},
            "task_type": {task_type for _, task_type in self._kinds},
        }
        for key, patterns in rule.match:
            if patterns and len(_unused(patterns, seen[key])) == len(patterns):
                hint = _hint(patterns[0], seen[key]) or "; the runs have none"
                return f"no {key} fits {', '.join(map(repr, patterns))}{hint}"
        return "no run fits all of 'match' at once" + (" without being excluded" if rule.exclude else "")


def _lacks(rule: Rule, kinds: list[_Kind]) -> Iterator[tuple[str, str]]:
    for need in detectors()[rule.detector].needs:
        if not any(need in kind.carried for kind in kinds) and any(need in kind.lacked for kind in kinds):
            dialects = sorted({dialect for kind in kinds for dialect in kind.dialects})
            yield "detector", f"is blind: its runs carry no {need.replace('_', ' ')}. Cure: {cure(dialects, need)}"
            return
    tools = {tool for kind in kinds for tool in kind.tools}
    for pattern in _unused(rule.exempt_tools, tools):
        yield "exempt_tools", f"exempts {pattern!r}, which none of its runs calls{_hint(pattern, tools)}"
    attributes = {name for kind in kinds for name in kind.attributes}
    if rule.split_by and rule.split_by not in attributes:
        yield "split_by", f"splits by {rule.split_by!r}, which none of its runs carries"
    if policy := rule.policy:
        for name in sorted(policy.run_attributes() - attributes):
            yield "policy", f"compares with the attribute {name!r}, which none of its runs carries"
        for name in sorted(policy.compared_arguments().difference(*(kind.arguments for kind in kinds))):
            yield "policy", f"checks the argument {name!r}, which no call of its runs has"
        # Forbidden tools are left out: that nobody calls them is the point.
        guarded = (policy.arguments, policy.order, policy.read_back, policy.at_most_once, policy.hand_off)
        for pattern in _unused((name for demands in guarded for each in demands for name in each.tool), tools):
            yield "policy", f"guards {pattern!r}, which none of its runs calls{_hint(pattern, tools)}"


def _unmeetable(policy: Policy | None, tools: set[str]) -> Iterator[str]:
    """A misspelt demand pages on every run. An approval may come under any task type, so all tools count."""
    if policy is None:
        return
    choices = [order.after for order in policy.order] + [write.read for write in policy.read_back]
    for patterns in dict.fromkeys([*choices, *((name,) for name in policy.required_tools)]):
        if not any(matches(tool, patterns) for tool in tools):
            yield f"demands {' or '.join(map(repr, patterns))}, which no run calls{_hint(patterns[0], tools)}"


def _unused(patterns: Iterable[str], names: set[str]) -> list[str]:
    return [pattern for pattern in dict.fromkeys(patterns) if not any(matches(name, [pattern]) for name in names)]


def _hint(pattern: str, names: set[str]) -> str:
    return f"; {nearest(pattern, sorted(names - {''}))}" if names - {""} else ""
