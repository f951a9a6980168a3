"""Turn the rules into what the detectors need for one agent."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import Any

from msgspec import Struct

from spanwatch.rules.base import matches
from spanwatch.rules.model import Rule, RuleSet
from spanwatch.rules.prices import cost_of
from spanwatch_detectors.api import Options, OutcomeDetector, Properties, Sentinel, ShiftDetector
from spanwatch_detectors.facts import AgentKey
from spanwatch_detectors.needs import Need
from spanwatch_detectors.registry import Detector, attributes_of, properties_of, sentinel_of
from spanwatch_detectors.stats import FixedLimits, GroupedRule, Layout, RuleGroup

# A stream's channel says what it carries. The name of a score follows its prefix.
RUNS, VERDICTS, SCORE = "", "verdicts", "score:"
LOW_SCORE = "low_score:"
"""The prefix of a score in which lower is better. Its values are negated."""


class DetectorSet:
    """The detectors that a set of rules can name, with the layout of their signals. All agents of a judge share it."""

    def __init__(self, detectors: Mapping[str, Detector]) -> None:
        self.by_name = detectors
        self.properties = {name: properties_of(detector) for name, detector in detectors.items()}
        self.order = {name: place for place, name in enumerate(detectors)}
        """Causes come before their symptoms."""
        self.of_runs = {name: each for name, each in detectors.items() if isinstance(each, ShiftDetector)}
        self.of_outcomes = {name: each for name, each in detectors.items() if isinstance(each, OutcomeDetector)}
        self.traits_by_task = tuple(name for name, each in self.of_runs.items() if each.traits_by_task)
        signals = [signal for each in self.of_runs.values() for signal in each.signals]
        self.share_signals = [(place, signal) for place, signal in enumerate(signals) if signal.unit == "share"]
        self._layouts = {
            RUNS: Layout({name: each.signals for name, each in self.of_runs.items()}),
            VERDICTS: Layout({name: each.signals for name, each in self.of_outcomes.items()}),
            SCORE: Layout({name: [each.score] for name, each in self.of_outcomes.items()}),
        }

    def layout(self, channel: str) -> Layout:
        return self._layouts[channel if channel in (RUNS, VERDICTS) else SCORE]


class BaselineKey(Struct, frozen=True, array_like=True, cache_hash=True):
    """The settings of a rule that call for a baseline of its own. Rules that agree in them share one."""

    exempt_tools: tuple[str, ...] = ()
    split_by: str | None = None
    shadow: bool = False
    """A shadow rule that fires must not hold back what other rules learn."""

    @classmethod
    def of(cls, rule: Rule) -> BaselineKey:
        return cls(tuple(sorted(rule.exempt_tools)), rule.split_by, rule.mode == "shadow")


PLAIN = BaselineKey()


@dataclass(frozen=True, slots=True)
class SentinelRule:
    """A rule whose detector is, or has, a sentinel."""

    rule: Rule
    sentinel: Sentinel[Any]
    properties: Properties
    options: Options
    covers: Callable[[str], bool]
    key: str
    """The sentinel's state is stored under it."""


@dataclass
class Plan:
    """The rules of one agent, arranged for judging. It is made anew at each reload, and never stored."""

    detectors: DetectorSet
    rules: dict[str, Rule]
    options: Options
    budget_per_group: float
    """The false pages a year that each rule group may cause."""
    run_groups: dict[BaselineKey, list[RuleGroup]] = field(default_factory=dict)
    outcome_groups: dict[BaselineKey, list[RuleGroup]] = field(default_factory=dict)
    sentinel_rules: list[SentinelRule] = field(default_factory=list)
    lower_is_better: list[str] = field(default_factory=list)

    @cached_property
    def needed_attributes(self) -> set[str]:
        """The keys of the attributes without which one of the rules is blind."""
        used = (self.detectors.by_name[rule.detector] for rule in self.rules.values())
        return {wanted.key for each in used if Need.ATTRIBUTE in each.needs for wanted in attributes_of(each)}

    def score_channel(self, name: str) -> str:
        return (LOW_SCORE if matches(name, self.lower_is_better) else SCORE) + name


def score_name(channel: str) -> str | None:
    return None if channel in (RUNS, VERDICTS) else channel.partition(":")[2]


def plan_for(rules: RuleSet, detectors: DetectorSet, agent: AgentKey) -> Plan:
    own = {rule.name: rule for rule in rules.enabled if rule.covers_agent(agent)}
    cost = partial(cost_of, rules.prices)
    # The plain baseline always learns, so that a rule added later starts with one.
    plan = Plan(detectors, own, Options(cost=cost), rules.false_pages_per_year, {PLAIN: []})
    for rule in own.values():
        detector, covers = detectors.by_name[rule.detector], lru_cache(16_384)(partial(rule.covers, agent))
        if isinstance(detector, OutcomeDetector):
            _add_to_group(plan.outcome_groups, rule, agent, covers)
            plan.lower_is_better += rule.lower_is_better
        elif isinstance(detector, ShiftDetector):
            _add_to_group(plan.run_groups, rule, agent, covers)
        if sentinel := sentinel_of(detector):
            options = Options(rule.max_repeats, rule.policy.compiled() if rule.policy else None, cost)
            properties, key = detectors.properties[rule.detector], f"{rule.detector} {rule.name}"
            plan.sentinel_rules.append(SentinelRule(rule, sentinel, properties, options, covers, key))
    # A shadow rule pages nobody, and must not raise the thresholds of those that do.
    plan.budget_per_group /= max(1, sum(len(groups) for key, groups in plan.run_groups.items() if not key.shadow))
    return plan


def _add_to_group(
    by_baseline: dict[BaselineKey, list[RuleGroup]], rule: Rule, agent: AgentKey, covers: Callable[[str], bool]
) -> None:
    groups = by_baseline.setdefault(BaselineKey.of(rule), [])
    excluded = rule.exclude.task_type if rule.exclude and rule.exclude.covers_agent(agent) else ()
    key = json.dumps([rule.match.task_type, excluded, rule.for_])
    # A group has room for one rule on each detector.
    while (group := next((group for group in groups if group.key == key), None)) and rule.detector in group.rules:
        key += "+"
    if group is None:
        groups.append(group := RuleGroup(key, {}, covers, rule.for_))
    limits = FixedLimits(**rule.threshold.model_dump()) if rule.threshold else None
    audience = rule.name if rule.severity_after_deploy else json.dumps([rule.severity, sorted(rule.labels.items())])
    group.rules[rule.detector] = GroupedRule(rule.name, rule.min_change, limits, audience)
