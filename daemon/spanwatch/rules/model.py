"""The model of a rule file."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from spanwatch.rules.base import Strict, nearest
from spanwatch.rules.document import Location
from spanwatch.rules.maintenance import Maintenance
from spanwatch.rules.match import Match
from spanwatch.rules.phrases import Phrases
from spanwatch.rules.policy import Policy
from spanwatch.rules.reading import Mapping, ToolSettings
from spanwatch.rules.rule import RESERVED_LABELS, Override, Rule, RuleSettings, Threshold
from spanwatch_detectors.attributes import Attribute
from spanwatch_detectors.facts import AgentKey
from spanwatch_detectors.registry import Detector, attributes_of, detectors, properties_of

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
    rules: tuple[Rule, ...] = ()
    overrides: tuple[Override, ...] = ()
    """Laid over every rule, or those in `rules`, for the runs that match. Later ones win."""
    maintenance: tuple[Maintenance, ...] = ()

    @property
    def enabled(self) -> list[Rule]:
        """The rules that are enabled, at least by an override for some runs."""
        enabling = [override for override in self.overrides if override.settings.get("enabled")]
        return [rule for rule in self.rules if rule.enabled or any(each.is_for(rule.name) for each in enabling)]

    @property
    def detectors(self) -> dict[str, Detector]:
        """The detectors that these rules can name, causes before their symptoms."""
        return detectors()

    @property
    def attributes(self) -> list[Attribute]:
        """The span attributes that the detectors of the enabled rules ask for."""
        return [attribute for rule in self.enabled for attribute in attributes_of(self.detectors[rule.detector])]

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

    def flaws_of(self, part: RuleSet) -> Iterator[tuple[Location, str]]:
        """What is wrong with one of the files of these rules. It may name what any other file declares."""
        known = self.detectors

        def taking(key: str) -> str:
            return " or ".join(repr(name) for name, each in known.items() if key in properties_of(each).rule_keys)

        for index, rule in enumerate(part.rules):
            place = "rules", index
            if rule.detector not in known:
                hint = nearest(rule.detector, known)
                yield (*place, "detector"), f"detector: unknown detector {rule.detector!r}; {hint}"
                continue
            taken = properties_of(known[rule.detector]).rule_keys
            if ("policy" in taken) != (rule.policy is not None):
                yield place, f"rules: the key 'policy' and the detector {taking('policy')} go together"
            if rule.max_repeats is not None and "max_repeats" not in taken:
                yield place, f"rules: 'max_repeats' is a key of the detector {taking('max_repeats')}"
        names = [rule.name for rule in self.rules]
        for index, override in enumerate(part.overrides):
            for name in override.rules:
                if name not in names and not set(name) & set("*?["):
                    yield ("overrides", index, "rules"), f"rules: no rule is named {name!r}; {nearest(name, names)}"
