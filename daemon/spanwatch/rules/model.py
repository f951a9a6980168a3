"""The model of a rule file."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from spanwatch.rules.base import Duration, Severity, Share, Strict, Texts, matches, nearest
from spanwatch.rules.phrases import Phrases
from spanwatch.rules.policy import Policy
from spanwatch.rules.reading import Mapping, ToolSettings
from spanwatch_detectors.attributes import Attribute
from spanwatch_detectors.facts import AgentKey
from spanwatch_detectors.registry import Detector, attributes_of, detector_names, detectors, properties_of

RESERVED_LABELS = frozenset(
    {
        "alertname",
        "agent",
        "environment",
        "service_namespace",
        "severity",
        "rule",
        "detector",
        "cause",
        "split",
        "drill",
    }
)
_LABEL_NAME = re.compile(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*")


class Match(Strict):
    """Shell-style patterns. A key that is left out matches everything."""

    agent: Texts = ("*",)
    environment: Texts = ("*",)
    service_namespace: Texts = ("*",)
    task_type: Texts = ("*",)

    def covers_agent(self, key: AgentKey) -> bool:
        return (
            matches(key.name, self.agent)
            and matches(key.environment, self.environment)
            and matches(key.namespace, self.service_namespace)
        )

    def covers_task_type(self, task_type: str) -> bool:
        return matches(task_type, self.task_type)


class Threshold(Strict):
    """A fixed limit on the mean of the detector's signal over a window of runs, in place of the sequential test."""

    runs: Annotated[int, Field(ge=1, le=1000)] = 20
    """The size of the window."""
    above: float | None = None
    below: float | None = None
    band: Share | None = None
    """The largest allowed departure from the baseline's mean, either way."""

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.above is None and self.below is None and self.band is None:
            raise ValueError("a threshold needs 'above', 'below' or 'band'")
        return self


class Rule(Strict):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=100)]
    """The name of a default rule overrides that rule, key by key."""
    detector: str
    enabled: bool = True
    match: Match = Match()
    exclude: Match | None = None
    """Runs that this rule leaves alone, although they match."""
    exempt_tools: Texts = ()
    """Patterns of tools or scopes whose calls this rule does not see."""
    severity: Severity = "warning"
    severity_after_deploy: Severity | None = None
    """The severity when the shift follows a new version or prompt."""
    mode: Literal["notify", "shadow"] = "notify"
    """`shadow` evaluates and records without notifying."""
    min_change: Share | None = None
    """The smallest shift worth a page, relative to the baseline. Each detector has its own default."""
    for_: Annotated[Duration, Field(alias="for")] = 0.0
    """How long a shift must have lasted, in event time."""
    accept_after: Duration | None = None
    """Adopt the new behaviour as normal once the alert has fired this long."""
    split_by: str | None = None
    """An attribute with few values, such as the tenant; each value is judged by itself."""
    threshold: Threshold | None = None
    max_repeats: Annotated[int, Field(ge=5)] | None = None
    """For `tool_loop`: the identical calls after which one run pages by itself."""
    lower_is_better: Texts = ()
    """For `outcome`: patterns of the names of scores that worsen by rising, such as toxicity."""
    policy: Policy | None = None
    """For the `policy` detector: what must hold."""
    labels: dict[str, Annotated[str, Field(coerce_numbers_to_str=True, max_length=200)]] = Field(default_factory=dict)
    runbook: Annotated[str, Field(pattern=r"^https?://\S+$")] | None = None
    advice: str | None = None
    """What to check first; sent with the alert."""

    @field_validator("detector")
    @classmethod
    def _known_detector(cls, name: str) -> str:
        if name not in detector_names():
            raise ValueError(f"unknown detector {name!r}; {nearest(name, detector_names())}")
        return name

    @field_validator("labels")
    @classmethod
    def _usable_labels(cls, labels: dict[str, Any]) -> dict[str, Any]:
        for name in labels:
            if name in RESERVED_LABELS:
                raise ValueError(f"the label {name!r} is set by spanwatch")
            if not _LABEL_NAME.fullmatch(name):
                raise ValueError(f"the label name {name!r} may hold only letters, digits and single underscores")
        return labels

    @model_validator(mode="after")
    def _keys_suit_the_detector(self) -> Self:
        taken = properties_of(detectors()[self.detector]).rule_keys
        if ("policy" in taken) != (self.policy is not None):
            raise ValueError(f"the key 'policy' and the detector {_detectors_taking('policy')} go together")
        if self.max_repeats is not None and "max_repeats" not in taken:
            raise ValueError(f"'max_repeats' is a key of the detector {_detectors_taking('max_repeats')}")
        return self

    def covers(self, key: AgentKey, task_type: str) -> bool:
        if self.exclude and self.exclude.covers_agent(key) and self.exclude.covers_task_type(task_type):
            return False
        return self.match.covers_agent(key) and self.match.covers_task_type(task_type)

    def covers_agent(self, key: AgentKey) -> bool:
        if self.exclude and self.exclude.task_type == ("*",) and self.exclude.covers_agent(key):
            return False
        return self.match.covers_agent(key)


def _detectors_taking(key: str) -> str:
    return " or ".join(repr(name) for name, each in detectors().items() if key in properties_of(each).rule_keys)


class Price(Strict):
    """Per million tokens, in any one currency."""

    input: Annotated[float, Field(ge=0)]
    output: Annotated[float, Field(ge=0)]
    cached_input: Annotated[float, Field(ge=0)] | None = None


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

    @property
    def enabled(self) -> list[Rule]:
        return [rule for rule in self.rules if rule.enabled]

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
        return {rule.split_by for rule in self.enabled if rule.split_by}
