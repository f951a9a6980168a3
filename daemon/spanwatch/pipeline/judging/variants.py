"""The forms that an agent's rules take under the `overrides`, which may differ from one task type to the next."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache, partial

from spanwatch.rules.model import Rule, RuleSet
from spanwatch_detectors.facts import AgentKey

CACHED_TASK_TYPES = 16_384
_HOW_IT_IS_SENT = {
    "severity",
    "severity_after_deploy",
    "labels",
    "runbook",
    "advice",
    "keep_firing_for",
    "accept_after",
}

Patterns = tuple[tuple[str, ...], ...]
"""The `task_type` patterns of the overrides that a task type matches. Task types that agree in them are alike."""


@dataclass(frozen=True, slots=True)
class Variant:
    """One form of a rule, and the task types in which it holds."""

    rule: Rule
    covers: Callable[[str], bool]
    scope: tuple[Patterns, ...]
    """Empty if the rule has this form everywhere."""

    @property
    def name(self) -> str:
        """Empty for the form that the rule has outside all overrides by task type, so that it keeps its state."""
        return json.dumps(self.scope[0]) if self.scope and self.scope[0] else ""


class Variants:
    """The rules of one agent. Patterns may overlap in many ways, so a form is made when a task type needs it."""

    def __init__(self, rules: RuleSet, agent: AgentKey) -> None:
        self.agent = agent
        self._overrides = [each for each in rules.overrides if each.match.covers_agent(agent)]
        self._by_task = [each for each in self._overrides if not each.match.is_for_every_task_type]
        self._patterns_of = lru_cache(CACHED_TASK_TYPES)(self._match)
        self._declared = [rule for rule in rules.enabled if rule.covers_agent(agent)]
        enabling = [each for each in self._by_task if each.settings.get("enabled")]
        self.rules = {
            name: rule
            for name, rule in self._overridden(()).items()
            if rule.enabled or any(each.is_for(name) for each in enabling)
        }
        self._forms: dict[Patterns, dict[str, Rule]] = {(): self.rules}
        self._admitted: set[Patterns] = {()}

    def admit(self, task_types: Iterable[str]) -> bool:
        """Returns whether one of the task types is unlike all earlier ones, so that `parts` may have changed."""
        new = set(map(self._patterns_of, task_types)) - self._admitted if self._by_task else set()
        self._admitted |= new
        return bool(new)

    def of(self, name: str, task_type: str) -> Rule:
        return self._under(self._patterns_of(task_type))[name] if self._by_task else self.rules[name]

    def covers(self, name: str, task_type: str) -> bool:
        rule = self.of(name, task_type)
        return rule.enabled and rule.covers(self.agent, task_type)

    def parts(self, name: str) -> list[Variant]:
        """The enabled forms of a rule, each of which is judged by itself."""
        parts: dict[str, list[Patterns]] = {}
        for patterns in sorted(self._admitted):
            if (rule := self._under(patterns)[name]).enabled:
                # A budget is not divided just because its task types have different owners.
                form = (
                    rule.model_dump_json(exclude=_HOW_IT_IS_SENT if rule.threshold else None) if self._by_task else ""
                )
                parts.setdefault(form, []).append(patterns)
        return [self._variant(name, tuple(scope)) for scope in parts.values()]

    def _variant(self, name: str, scope: tuple[Patterns, ...]) -> Variant:
        covers = lru_cache(CACHED_TASK_TYPES)(partial(self._is_in, name, scope))
        return Variant(self._under(scope[0])[name], covers, () if len(scope) == len(self._admitted) else scope)

    def _is_in(self, name: str, scope: tuple[Patterns, ...], task_type: str) -> bool:
        return self._patterns_of(task_type) in scope and self.covers(name, task_type)

    def _match(self, task_type: str) -> Patterns:
        return tuple(sorted({each.match.task_type for each in self._by_task if each.match.covers_task_type(task_type)}))

    def _under(self, patterns: Patterns) -> dict[str, Rule]:
        if patterns not in self._forms:
            self._forms[patterns] = self._overridden(patterns)
        return self._forms[patterns]

    def _overridden(self, patterns: Patterns) -> dict[str, Rule]:
        own = [o for o in self._overrides if o.match.is_for_every_task_type or o.match.task_type in patterns]
        return {rule.name: rule.overridden(own) for rule in self._declared}
