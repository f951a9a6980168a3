"""The model of a rule file."""

from __future__ import annotations

import json
from typing import Annotated, Any, Literal
from zlib import crc32

from pydantic import Field

from spanwatch.rules.base import Strict
from spanwatch.rules.maintenance import Maintenance
from spanwatch.rules.match import Match
from spanwatch.rules.phrases import Phrases
from spanwatch.rules.policy import Policy
from spanwatch.rules.reading import Mapping, ToolSettings
from spanwatch.rules.rule import RESERVED_LABELS, Override, Rule, RuleSettings, Threshold
from spanwatch.rules.signals import CustomSignal
from spanwatch_detectors.api import OutcomeDetector, ShiftDetector, Signal
from spanwatch_detectors.attributes import Attribute
from spanwatch_detectors.facts import AgentKey
from spanwatch_detectors.registry import Detector, attributes_of, detectors

__all__ = ["RESERVED_LABELS", "Maintenance", "Match", "Override", "Price", "Rule", "RuleSet", "Threshold"]


class Price(Strict):
    """Per million tokens, in any one currency."""

    input: Annotated[float, Field(ge=0)]
    output: Annotated[float, Field(ge=0)]
    cached_input: Annotated[float, Field(ge=0)] | None = None
    cache_write: Annotated[float, Field(ge=0)] | None = None
    """Of tokens that are read from and written to the prompt cache. Each defaults to `input`."""


class RuleSet(Strict):
    """A rule file; once loaded, the user's files laid over the default pack."""

    version: Literal[1]
    defaults: bool = True
    """False leaves out the default pack."""
    false_pages_per_year: Annotated[float, Field(gt=0, le=10_000)] = 1.0
    """The budget of each agent, shared by its rules."""
    mapping: Mapping = Mapping()
    tools: tuple[ToolSettings, ...] = ()
    summaries: Phrases = Phrases()
    prices: dict[str, Price] = Field(default_factory=dict)
    """By pattern of model ids; the first that matches is used."""
    signals: tuple[CustomSignal, ...] = ()
    """Span attributes to watch. Each becomes a detector of its name."""
    rules: tuple[Rule, ...] = ()
    overrides: tuple[Override, ...] = ()
    """Laid over every rule, or those in `rules`, for the runs that match. Later ones win."""
    maintenance: tuple[Maintenance, ...] = ()

    def as_file(self) -> dict[str, Any]:
        """The content of one rule file that holds all of this, and that `model_validate` reads."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True) | {"defaults": False}

    def checksum(self) -> int:
        return crc32(json.dumps(self.as_file(), sort_keys=True).encode())

    @property
    def enabled(self) -> list[Rule]:
        """The rules that are enabled, at least by an override for some runs."""
        enabling = [override for override in self.overrides if override.settings.get("enabled")]
        return [rule for rule in self.rules if rule.enabled or any(each.is_for(rule.name) for each in enabling)]

    @property
    def detectors(self) -> dict[str, Detector]:
        """The detectors that these rules can name, causes before their symptoms."""
        return detectors() | {signal.name: signal.detector for signal in self.signals}

    def signals_of(self, name: str) -> tuple[Signal, ...]:
        """Empty for a sentinel, which has no use for `min_change`, `threshold` or `split_by`, or an unknown name."""
        detector = self.detectors.get(name)
        return detector.signals if isinstance(detector, ShiftDetector | OutcomeDetector) else ()

    @property
    def attributes(self) -> list[Attribute]:
        """The span attributes that the enabled rules ask for, and those of signals, which are plotted anyway."""
        known, names = self.detectors, [*(rule.detector for rule in self.enabled), *(s.name for s in self.signals)]
        limited = [attribute for policy in self.policies for attribute in policy.limited_attributes()]
        return [attribute for name in names for attribute in attributes_of(known[name])] + limited

    @property
    def policies(self) -> list[Policy]:
        return [rule.policy for rule in self.enabled if rule.policy]

    @property
    def split_attributes(self) -> set[str]:
        return {each.split_by for each in self._settings() if each.split_by}

    @property
    def repeat_limits(self) -> frozenset[int]:
        return frozenset(each.max_repeats for each in self._settings() if each.max_repeats)

    def _settings(self) -> list[RuleSettings]:
        return [*self.enabled, *self.overrides]

    def rule_for(self, rule: Rule, agent: AgentKey, task_type: str | None = None) -> Rule:
        """The rule under the overrides for these runs. Without a task type, under those for the whole agent."""
        return rule.overridden(each for each in self.overrides if each.match.covers(agent, task_type))

    def in_maintenance(self, agent: AgentKey, at: float, task_type: str | None = None) -> bool:
        """Whether a run is in a window at this time. Without a task type, whether the whole agent is."""
        return any(window.covers(agent, at, task_type) for window in self.maintenance)
