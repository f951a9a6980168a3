"""Turn the rules into what the detectors need for one agent."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from typing import Any

from msgspec import Struct

from spanwatch.rules.base import matches
from spanwatch.rules.model import Rule, RuleSet
from spanwatch.rules.prices import cost_of
from spanwatch_detectors.api import Options, Sentinel, ShiftDetector
from spanwatch_detectors.builtin import outcome
from spanwatch_detectors.facts import AgentKey
from spanwatch_detectors.registry import detectors, sentinel_of, signals_of
from spanwatch_detectors.stats.layout import Layout
from spanwatch_detectors.stats.rule_group import FixedLimits, GroupedRule, RuleGroup

RUNS, VERDICTS, SCORE, LOW_SCORE = "", "verdicts", "score:", "low_score:"
"""The channels of an agent's streams. A score's name follows the last two; where lower is better, it is negated."""


class Lens(Struct, frozen=True, array_like=True, cache_hash=True):
    """A way of seeing runs that needs a baseline of its own. A shadow rule must not hold back what others learn."""

    exempt_tools: tuple[str, ...] = ()
    split_by: str | None = None
    shadow: bool = False

    @classmethod
    def of(cls, rule: Rule) -> Lens:
        return cls(tuple(sorted(rule.exempt_tools)), rule.split_by, rule.mode == "shadow")


PLAIN = Lens()


@dataclass(frozen=True, slots=True)
class Guard:
    """A rule whose detector is, or has, a sentinel."""

    rule: Rule
    sentinel: Sentinel[Any]
    options: Options
    covers: Callable[[str], bool]
    key: str
    """The sentinel's state is stored under it."""


@dataclass
class Plan:
    rules: dict[str, Rule]
    options: Options
    budget_per_watch: float
    """False pages a year."""
    run_watches: dict[Lens, list[RuleGroup]] = field(default_factory=dict)
    outcome_watches: dict[Lens, list[RuleGroup]] = field(default_factory=dict)
    guards: list[Guard] = field(default_factory=list)
    lower_is_better: list[str] = field(default_factory=list)

    def score_channel(self, name: str) -> str:
        return (LOW_SCORE if matches(name, self.lower_is_better) else SCORE) + name


def score_name(channel: str) -> str | None:
    return None if channel in (RUNS, VERDICTS) else channel.partition(":")[2]


@cache
def shift_detectors() -> dict[str, ShiftDetector]:
    return {name: detector for name, detector in detectors().items() if isinstance(detector, ShiftDetector)}


@cache
def _layouts() -> dict[str, Layout]:
    return {
        RUNS: Layout({name: detector.signals for name, detector in shift_detectors().items()}),
        VERDICTS: Layout({"outcome": outcome.VERDICT_SIGNALS}),
        SCORE: Layout({"outcome": outcome.SCORE_SIGNALS}),
    }


def layout_of(channel: str) -> Layout:
    return _layouts()[channel if channel in (RUNS, VERDICTS) else SCORE]


def plan_for(rules: RuleSet, agent: AgentKey) -> Plan:
    mine = [rule for rule in rules.enabled if rule.covers_agent(agent)]
    cost = partial(cost_of, rules.prices)
    # The plain lens always learns, so that a rule added later starts with a baseline.
    plan = Plan({rule.name: rule for rule in mine}, Options(cost=cost), rules.false_pages_per_year, {PLAIN: []})
    for rule in mine:
        covers = lru_cache(16_384)(partial(rule.covers, agent))
        if sentinel := sentinel_of(rule.detector):
            options = Options(rule.max_repeats, rule.policy.compiled() if rule.policy else None, cost)
            plan.guards.append(Guard(rule, sentinel, options, covers, f"{rule.detector} {rule.name}"))
        if signals_of(rule.detector):
            watches = plan.outcome_watches if rule.detector == "outcome" else plan.run_watches
            _enlist(watches.setdefault(Lens.of(rule), []), rule, agent, covers)
    plan.lower_is_better = [name for rule in mine if rule.detector == "outcome" for name in rule.lower_is_better]
    # A shadow rule pages nobody, and must not raise the thresholds of those that do.
    plan.budget_per_watch /= max(1, sum(len(own) for lens, own in plan.run_watches.items() if not lens.shadow))
    return plan


def _enlist(watches: list[RuleGroup], rule: Rule, agent: AgentKey, covers: Callable[[str], bool]) -> None:
    excluded = rule.exclude.task_type if rule.exclude and rule.exclude.covers_agent(agent) else ()
    key = json.dumps([rule.match.task_type, excluded, rule.for_])
    while (watch := next((watch for watch in watches if watch.key == key), None)) and rule.detector in watch.rules:
        key += "+"
    if watch is None:
        watches.append(watch := RuleGroup(key, {}, covers, rule.for_))
    limits = FixedLimits(**rule.threshold.model_dump()) if rule.threshold else None
    audience = rule.name if rule.severity_after_deploy else json.dumps([rule.severity, sorted(rule.labels.items())])
    watch.rules[rule.detector] = GroupedRule(rule.name, rule.min_change, limits, audience)
