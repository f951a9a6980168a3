"""Find the rules that a backtest cannot test, since the kept runs lack their input."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import dataclass
from functools import partial

from spanwatch.formatting import ALERT_TIME, moment, words
from spanwatch.pipeline.judging.judge import Judge
from spanwatch.rules.model import Rule, RuleSet
from spanwatch.tools.backtest.changes import READING_SECTIONS, changed_rules, forms_of
from spanwatch_detectors.facts import AgentKey, RunFacts
from spanwatch_detectors.needs import Need
from spanwatch_detectors.registry import attributes_of

LATE_SHARE = 0.1
"""An input that first shows after this share of an agent's runs was probably not read before then."""

Holds = Callable[[RunFacts], bool]


@dataclass(frozen=True)
class Untested:
    """A rule that could not be tested, or a section of the rule file."""

    name: str
    reason: str
    agents: tuple[AgentKey, ...] = ()
    is_changed: bool = True


class Inputs:
    """A record of when each input that is read only on request first shows in each agent's runs."""

    def __init__(self, old: RuleSet, new: RuleSet, agents: Iterable[AgentKey]) -> None:
        self._old, self._new = old, new
        self.changed = {agent: changed_rules(old, new, agent) for agent in agents}
        self._unseen = {agent: dict(self._wanted(agent)) for agent in self.changed}
        self._runs: Counter[AgentKey] = Counter()
        self._first: list[tuple[AgentKey, str, str, int, float]] = []

    def note(self, run: RunFacts) -> None:
        unseen = self._unseen[run.agent]
        for rule, what in [key for key, holds in unseen.items() if holds(run)]:
            del unseen[rule, what]
            self._first.append((run.agent, rule, what, self._runs[run.agent], run.ended))
        self._runs[run.agent] += 1

    def untested(self, judge: Judge) -> list[Untested]:
        """`judge` has judged the runs under the new rules."""
        found: defaultdict[tuple[str, str], list[AgentKey]] = defaultdict(list)
        for agent, unseen in self._unseen.items():
            for rule, what in unseen:
                found[rule, f"no kept run holds {what}"].append(agent)
            for rule, gap in judge.gaps(agent).items():
                if rule in self.changed[agent] and gap.need is not Need.ATTRIBUTE and rule not in dict(unseen.keys()):
                    found[rule, f"the kept runs have no {words(gap.need)}"].append(agent)
        for agent, rule, what, earlier, at in self._first:
            if rule in self.changed[agent] and earlier > LATE_SHARE * self._runs[agent]:
                found[rule, f"no kept run before {moment(at, ALERT_TIME)} holds {what}"].append(agent)
        for rule, reason, agents in self._unjudged(judge, {rule for rule, _ in found}):
            found[rule, reason] = agents
        sections = (name for name in READING_SECTIONS if getattr(self._old, name) != getattr(self._new, name))
        return [Untested(f"The change to `{name}`", "the kept runs were read without it") for name in sections] + [
            Untested(f"The rule {rule}", reason, tuple(agents), any(rule in self.changed[each] for each in agents))
            for (rule, reason), agents in sorted(found.items())
        ]

    def _unjudged(self, judge: Judge, named: Set[str]) -> Iterator[tuple[str, str, list[AgentKey]]]:
        """A changed rule that failed, or that no agent had enough runs for, raises nothing whatever it is worth."""
        states = {agent: judge.rule_states(agent) for agent, names in self.changed.items() if names}
        for rule in sorted(set().union(*self.changed.values()) - named):
            own = {agent: each.get(rule) for agent, each in states.items() if rule in self.changed[agent]}
            if failed := [agent for agent, state in own.items() if state == "failed"]:
                yield rule, "it failed", failed
            elif set(own.values()) == {"learning"}:
                yield rule, "it is still learning at the end of the kept runs", list(own)

    def _wanted(self, agent: AgentKey) -> Iterator[tuple[tuple[str, str], Holds]]:
        for name, forms in forms_of(self._new, agent).items():
            for form in forms:
                yield from (((name, what), holds) for what, holds in _inputs_of(form, self._new))


def _inputs_of(rule: Rule, rules: RuleSet) -> Iterator[tuple[str, Holds]]:
    policy = rule.policy
    for attribute in (*attributes_of(rules.detectors[rule.detector]), *(policy.limited_attributes() if policy else ())):
        yield f"the attribute {attribute.title}", partial(_has, "attributes", attribute.key)
    if rule.split_by:
        yield f"the attribute {rule.split_by}", partial(_has, "splits", rule.split_by)
    if policy:
        for name in sorted(policy.run_attributes()):
            yield f"the attribute {name}", partial(_has, "values", name)
        for name in sorted(policy.compared_arguments()):
            yield f"the argument {name}", partial(_has_argument, name, name in policy.limited_arguments())


def _has(field: str, key: str, run: RunFacts) -> bool:
    value = (getattr(run, field) or {}).get(key)
    return value is not None and value == value


def _has_argument(name: str, needs_number: bool, run: RunFacts) -> bool:
    values = (call.values[name] for call in run.calls if call.values and name in call.values)
    return any(value.number is not None or not needs_number for value in values)
