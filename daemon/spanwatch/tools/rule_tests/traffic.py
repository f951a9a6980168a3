"""Find rules that match nothing in real runs, or lack the input that they need."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from spanwatch.pipeline.extract.setup_hints import cure
from spanwatch.rules.base import matches, nearest
from spanwatch.rules.model import Match, Rule, RuleSet
from spanwatch.rules.policy import Policy
from spanwatch.tools.rule_tests.check import LintWarning
from spanwatch_detectors.facts import AgentKey, RunFacts
from spanwatch_detectors.needs import Need, carried
from spanwatch_detectors.registry import attributes_of


@dataclass
class _Inventory:
    """The inputs and names that some runs hold."""

    carried: set[Need] = field(default_factory=set)
    lacked: set[Need] = field(default_factory=set)
    tools: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    arguments: set[str] = field(default_factory=set)
    dialects: set[str] = field(default_factory=set)
    numbers: set[str] = field(default_factory=set)
    """The keys of the declared attributes that had a number."""

    def add(self, run: RunFacts) -> None:
        for need in Need:
            if (present := carried(run, need)) is not None:
                (self.carried if present else self.lacked).add(need)
        self.attributes.update(run.splits or (), run.values or ())
        self.numbers.update(key for key, value in (run.attributes or {}).items() if not isinstance(value, str))
        self.dialects.update(run.dialects)
        for call in run.calls:
            self.tools.update((call.tool, call.scope))
            self.arguments.update(call.values or ())

    @classmethod
    def union(cls, parts: Iterable[_Inventory]) -> _Inventory:
        whole = cls()
        for part in parts:
            for name, values in vars(part).items():
                getattr(whole, name).update(values)
        return whole


class Traffic:
    """An inventory of real runs, to check rules against."""

    def __init__(self, runs: Iterable[RunFacts]) -> None:
        self._by_task_type: dict[tuple[AgentKey, str], _Inventory] = defaultdict(_Inventory)
        self.runs = 0
        for run in runs:
            self._by_task_type[run.agent, run.task_type].add(run)
            self.runs += 1

    def lint(self, rules: RuleSet) -> Iterator[LintWarning]:
        if not self.runs:
            yield LintWarning("the span files hold no agent run, so every rule matches nothing")
            return
        tools = _Inventory.union(self._by_task_type.values()).tools
        for rule in rules.enabled:
            if covered := [seen for key, seen in self._by_task_type.items() if rule.covers(*key)]:
                seen = _Inventory.union(covered)
                yield from (LintWarning(text, rule.name, key) for key, text in _missing_inputs(rule, rules, seen))
                yield from (LintWarning(text, rule.name, "policy") for text in _unmet_demands(rule.policy, tools))
            else:
                yield LintWarning(
                    f"matches nothing in the span files: {self._why_unmatched(rule.match, rule.exclude)}",
                    rule.name,
                    "match",
                )
        for index, override in enumerate(rules.overrides):
            if not any(override.match.covers(*key) for key in self._by_task_type):
                text = f"this override matches nothing in the span files: {self._why_unmatched(override.match)}"
                yield LintWarning(text, key="overrides", index=index)
        for pattern in _unused((pattern for entry in rules.tools for pattern in entry.match), tools):
            yield LintWarning(f"'tools' names {pattern!r}, which no run calls{_hint(pattern, tools)}", key="tools")

    def _why_unmatched(self, match: Match, exclude: Match | None = None) -> str:
        seen = {
            "agent": {agent.name for agent, _ in self._by_task_type},
            "environment": {agent.environment for agent, _ in self._by_task_type},
            "service_namespace": {agent.namespace for agent, _ in self._by_task_type},
            "task_type": {task_type for _, task_type in self._by_task_type},
        }
        for key, patterns in match:
            if patterns and len(_unused(patterns, seen[key])) == len(patterns):
                hint = _hint(patterns[0], seen[key]) or "; the runs have none"
                return f"no {key} fits {', '.join(map(repr, patterns))}{hint}"
        return "no run fits all of 'match' at once" + (" without being excluded" if exclude else "")


def _missing_inputs(rule: Rule, rules: RuleSet, seen: _Inventory) -> Iterator[tuple[str, str]]:
    detector, terms = rules.detectors[rule.detector], rule.policy and rule.policy.compiled()
    wanted = [limit.attribute for limit in terms.attributes] if terms else attributes_of(detector)
    for attribute in {each.title: each for each in wanted if each.as_number and each.key not in seen.numbers}.values():
        yield (
            "policy" if terms else "detector",
            f"is blind: its runs carry no {attribute.title}. Cure: {attribute.cure}",
        )
    for need in () if terms and not terms.reads_calls else detector.needs:
        if need in seen.lacked - seen.carried:
            hint = cure(sorted(seen.dialects), need)
            yield "detector", f"is blind: its runs carry no {need.replace('_', ' ')}. Cure: {hint}"
            return
    for pattern in _unused(rule.exempt_tools, seen.tools):
        yield "exempt_tools", f"exempts {pattern!r}, which none of its runs calls{_hint(pattern, seen.tools)}"
    if rule.split_by and rule.split_by not in seen.attributes:
        yield "split_by", f"splits by {rule.split_by!r}, which none of its runs carries"
    if rule.policy:
        yield from (("policy", text) for text in _missing_policy_inputs(rule.policy, seen))


def _missing_policy_inputs(policy: Policy, seen: _Inventory) -> Iterator[str]:
    for name in sorted(policy.run_attributes() - seen.attributes):
        yield f"compares with the attribute {name!r}, which none of its runs carries"
    for name in sorted(policy.compared_arguments() - seen.arguments):
        yield f"checks the argument {name!r}, which no call of its runs has"
    # Forbidden tools are left out: that nobody calls them is the point.
    guarded = (policy.arguments, policy.order, policy.read_back, policy.at_most_once, policy.hand_off)
    for pattern in _unused((name for demands in guarded for each in demands for name in each.tool), seen.tools):
        yield f"guards {pattern!r}, which none of its runs calls{_hint(pattern, seen.tools)}"


def _unmet_demands(policy: Policy | None, tools: set[str]) -> Iterator[str]:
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
