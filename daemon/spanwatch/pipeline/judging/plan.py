"""Turn the rules into what the detectors need for one agent."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from msgspec import Struct

from spanwatch.pipeline.judging.plug_ins import guarded
from spanwatch.pipeline.judging.variants import CACHED_TASK_TYPES, Variant, Variants
from spanwatch.rules.base import SEVERITIES, matches
from spanwatch.rules.model import Maintenance, Rule, RuleSet
from spanwatch.rules.prices import cost_of
from spanwatch_detectors.api import Options, OutcomeDetector, Properties, Sentinel, ShiftDetector, Signal
from spanwatch_detectors.attributes import Attribute
from spanwatch_detectors.facts import AgentKey
from spanwatch_detectors.needs import Need
from spanwatch_detectors.registry import Detector, attributes_of, is_built_in, properties_of, sentinel_of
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
        self.of_runs = {name: guarded(each) for name, each in detectors.items() if isinstance(each, ShiftDetector)}
        self.of_outcomes = {name: each for name, each in detectors.items() if isinstance(each, OutcomeDetector)}
        self.traits_by_task = tuple(name for name, each in self.of_runs.items() if each.traits_by_task)
        signals = [(signal, each) for each in self.of_runs.values() for signal in each.signals]
        self.unchecked_shares = [
            (place, signal)
            for place, (signal, owner) in enumerate(signals)
            if signal.unit == "share" and not is_built_in(owner)
        ]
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


@dataclass(frozen=True, slots=True)
class TimeRule:
    """A rule whose threshold is over a stretch of time."""

    rule: Rule
    limits: FixedLimits
    covers: Callable[[str], bool]
    signal: Signal
    key: str
    """Its windows are stored under it. It names all that changes what they hold, but not their length or limits."""


@dataclass
class Plan:
    """The rules of one agent, arranged for judging. It is made anew at each reload, and never stored."""

    detectors: DetectorSet
    variants: Variants
    options: Options
    false_pages_per_year: float
    maintenance: tuple[Maintenance, ...] = ()
    budget_per_group: float = 0.0
    """The false pages a year that each rule group may cause."""
    run_groups: dict[BaselineKey, list[RuleGroup]] = field(default_factory=dict)
    outcome_groups: dict[BaselineKey, list[RuleGroup]] = field(default_factory=dict)
    limited: set[str] = field(default_factory=set)
    """The detectors with a threshold over runs, which also see the runs that are not sampled."""
    time_rules: list[TimeRule] = field(default_factory=list)
    sentinel_rules: list[SentinelRule] = field(default_factory=list)
    lower_is_better: list[str] = field(default_factory=list)
    _sentinels_by_task: dict[str, tuple[SentinelRule, ...]] = field(default_factory=dict)

    @cached_property
    def needed_attributes(self) -> list[Attribute]:
        """The attributes without which one of the rules is blind."""
        used = (self.detectors.by_name[rule.detector] for rule in self.rules.values())
        return list(
            {one.key: one for each in used if Need.ATTRIBUTE in each.needs for one in attributes_of(each)}.values()
        )

    @property
    def rules(self) -> dict[str, Rule]:
        """The rules by name, under the overrides that hold for the whole agent."""
        return self.variants.rules

    def rule_for(self, name: str, task_types: Iterable[str] = ()) -> Rule:
        """The rule under the overrides for these task types. Where they differ, the most severe form holds."""
        forms = (self.variants.of(name, task_type) for task_type in task_types)
        enabled = (form for form in forms if form.enabled)
        return max(enabled, key=lambda form: SEVERITIES.index(form.severity), default=self.rules[name])

    def sentinels_for(self, task_type: str) -> tuple[SentinelRule, ...]:
        """The sentinels that take a task type's runs. Each has one state for all, but may have a form for each."""
        if (found := self._sentinels_by_task.get(task_type)) is None:
            if len(self._sentinels_by_task) >= CACHED_TASK_TYPES:
                self._sentinels_by_task.clear()
            covering = (bound for bound in self.sentinel_rules if bound.covers(task_type))
            found = self._sentinels_by_task[task_type] = tuple(self._form(bound, task_type) for bound in covering)
        return found

    def _form(self, bound: SentinelRule, task_type: str) -> SentinelRule:
        rule = self.variants.of(bound.rule.name, task_type)
        if rule is bound.rule:
            return bound
        return replace(bound, rule=rule, options=replace(bound.options, max_repeats=rule.max_repeats))

    def score_channel(self, name: str) -> str:
        return (LOW_SCORE if matches(name, self.lower_is_better) else SCORE) + name

    def admit(self, task_types: Iterable[str]) -> None:
        """Make room for these task types, under whose overrides a rule may take a new form."""
        if self.variants.admit(task_types):
            self.arrange()

    def arrange(self) -> None:
        # The plain baseline always learns, so that a rule added later starts with one.
        self.run_groups, self.outcome_groups = {PLAIN: []}, {}
        self.limited, self.time_rules, self.sentinel_rules, self.lower_is_better = set(), [], [], []
        self._sentinels_by_task.clear()
        for rule in self.rules.values():
            detector = self.detectors.by_name[rule.detector]
            if isinstance(detector, OutcomeDetector | ShiftDetector):
                for variant in self.variants.parts(rule.name):
                    self._add(variant, detector)
            if sentinel := sentinel_of(detector):
                options = Options(rule.max_repeats, rule.policy.compiled() if rule.policy else None, self.options.cost)
                properties, key = self.detectors.properties[rule.detector], f"{rule.detector} {rule.name}"
                covers = partial(self.variants.covers, rule.name)
                self.sentinel_rules.append(SentinelRule(rule, sentinel, properties, options, covers, key))
        # A shadow rule pages nobody, and must not raise the thresholds of those that do.
        paging = sum(len(groups) for key, groups in self.run_groups.items() if not key.shadow)
        self.budget_per_group = self.false_pages_per_year / max(1, paging)

    def _add(self, variant: Variant, detector: ShiftDetector | OutcomeDetector) -> None:
        rule, is_outcome = variant.rule, isinstance(detector, OutcomeDetector)
        limits = FixedLimits(**rule.threshold.model_dump(exclude_none=True)) if rule.threshold else None
        if is_outcome:
            self.lower_is_better += rule.lower_is_better
        if limits and limits.over:
            signal = detector.signals[0]
            values = [rule.detector, signal.name, signal.revision, sorted(rule.exempt_tools), rule.split_by]
            key = json.dumps([rule.name, variant.name, *values, limits.percentile is not None])
            self.time_rules.append(TimeRule(rule, limits, variant.covers, signal, key))
            return
        if limits:
            self.limited.add(rule.detector)
        groups = (self.outcome_groups if is_outcome else self.run_groups).setdefault(BaselineKey.of(rule), [])
        excluded = rule.exclude.task_type if rule.exclude and rule.exclude.covers_agent(self.variants.agent) else ()
        key = json.dumps([rule.match.task_type, excluded, rule.for_, *variant.scope])
        # A group has room for one rule on each detector.
        while (group := next((group for group in groups if group.key == key), None)) and rule.detector in group.rules:
            key += "+"
        if group is None:
            groups.append(group := RuleGroup(key, {}, variant.covers, rule.for_, bool(variant.scope)))
        audience = rule.name if rule.severity_after_deploy else json.dumps([rule.severity, sorted(rule.labels.items())])
        group.rules[rule.detector] = GroupedRule(
            rule.name, rule.min_change, limits, audience, rule.min_step, variant.name
        )


def score_name(channel: str) -> str | None:
    return None if channel in (RUNS, VERDICTS) else channel.partition(":")[2]


def plan_for(rules: RuleSet, detectors: DetectorSet, agent: AgentKey) -> Plan:
    maintenance = tuple(window for window in rules.maintenance if window.match.covers_agent(agent))
    options = Options(cost=partial(cost_of, rules.prices))
    plan = Plan(detectors, Variants(rules, agent), options, rules.false_pages_per_year, maintenance)
    plan.arrange()
    return plan
