"""A rule, and the overrides that change its keys for some runs."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from spanwatch.rules.base import SEVERITIES, Duration, Number, Severity, Share, Strict, Texts, matches
from spanwatch.rules.match import Match
from spanwatch.rules.policy import Policy
from spanwatch_detectors.facts import AgentKey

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
MAX_WINDOW_DAYS = 31
_LABEL_NAME = re.compile(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*")
_RULE_NAME = re.compile(r"^[A-Za-z0-9][A-Za-z0-9_.-]*$")


class Threshold(Strict):
    """A fixed limit on the detector's signal over a window of runs or of time, in place of the sequential test."""

    of: Literal["mean", "sum", "max", "p50", "p90", "p95", "p99"] = "mean"
    """The statistic of the window's runs that is limited."""
    runs: Annotated[int, Field(ge=1, le=1000)] = 20
    """The size of the window."""
    over: Duration | None = None
    """The length of a window of time, which takes the place of `runs`."""
    min_runs: Annotated[int, Field(ge=1)] | None = None
    """With `over`: a window with fewer runs is within its limits."""
    above: Number | None = None
    below: Number | None = None
    band: Share | None = None
    """The largest allowed departure from the baseline's mean, either way."""

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.above is None and self.below is None and self.band is None:
            raise ValueError("a threshold needs 'above', 'below' or 'band'")
        if self.band is not None and (self.over is not None or self.of != "mean"):
            raise ValueError("'band' limits the mean of the last 'runs', so it goes with neither 'over' nor 'of'")
        if self.over is None:
            if self.min_runs is not None:
                raise ValueError("'min_runs' goes with 'over'")
        elif "runs" in self.model_fields_set:
            raise ValueError("'over' takes the place of 'runs'; for the fewest runs to judge, use 'min_runs'")
        elif not 1 <= self.over <= MAX_WINDOW_DAYS * 86400:
            raise ValueError(f"'over' must be from 1s to {MAX_WINDOW_DAYS}d")
        return self


class RuleSettings(Strict):
    """The keys that a rule and an override have in common."""

    enabled: bool = True
    exempt_tools: Texts = ()
    """Patterns of tools or scopes whose calls this rule does not see."""
    severity: Severity = "warning"
    severity_after_deploy: Severity | None = None
    """The severity when the shift follows a new version or prompt."""
    mode: Literal["notify", "shadow"] = "notify"
    """`shadow` evaluates and records without notifying."""
    min_change: Share | None = None
    """The smallest shift worth a page, relative to the baseline. Each detector has its own default."""
    min_step: Annotated[Number, Field(gt=0)] | None = None
    """The smallest shift worth a page, in the signal's own unit. A shift must reach this and `min_change`."""
    for_: Annotated[Duration, Field(alias="for")] = 0.0
    """How long a shift must have lasted, in event time."""
    keep_firing_for: Duration | None = None
    """How long the alert stays up after the rule has stopped firing."""
    accept_after: Duration | None = None
    """Adopt the new behaviour as normal once the alert has fired this long."""
    split_by: str | None = None
    """An attribute with few values, such as the tenant; each value is judged by itself."""
    threshold: Threshold | None = None
    max_repeats: Annotated[int, Field(ge=5)] | None = None
    """For `tool_loop`: the identical calls after which one run pages by itself."""
    lower_is_better: Texts = ()
    """For `outcome`: patterns of the names of scores that worsen by rising, such as toxicity."""
    labels: dict[str, Annotated[str, Field(coerce_numbers_to_str=True, max_length=200)]] = Field(default_factory=dict)
    runbook: Annotated[str, Field(pattern=r"^https?://\S+$")] | None = None
    advice: str | None = None
    """What to check first; sent with the alert."""

    @field_validator("labels")
    @classmethod
    def _usable_labels(cls, labels: dict[str, Any]) -> dict[str, Any]:
        for name in labels:
            if name in RESERVED_LABELS:
                raise ValueError(f"the label {name!r} is set by spanwatch")
            if not _LABEL_NAME.fullmatch(name):
                raise ValueError(f"the label name {name!r} may hold only letters, digits and single underscores")
        return labels


class Override(RuleSettings):
    """Keys to lay over rules, for the runs that match. Later overrides win."""

    match: Match = Match()
    rules: Texts = ("*",)
    """Patterns of the names of the rules to change; every rule by default."""

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not self.settings:
            raise ValueError("an override needs a key to change, such as 'severity' or 'labels'")
        for key in ("threshold", "min_step"):
            if getattr(self, key) is not None and "rules" not in self.model_fields_set:
                raise ValueError(f"{key!r} is in one detector's unit, so the override needs 'rules'")
        return self

    @property
    def settings(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in RuleSettings.model_fields if key in self.model_fields_set}

    def is_for(self, rule: str) -> bool:
        return matches(rule, self.rules)


class Rule(RuleSettings):
    """A detector joined to some agents, with how its alerts are sent."""

    name: Annotated[str, Field(max_length=100, json_schema_extra={"pattern": _RULE_NAME.pattern})]
    """The name of a default rule changes that rule, key by key."""
    detector: str
    """A built-in detector, a plug-in, or one of `signals`."""
    match: Match = Match()
    exclude: Match | None = None
    """Runs that this rule leaves alone, although they match."""
    policy: Policy | None = None
    """For the `policy` detector: what must hold."""

    @field_validator("name")
    @classmethod
    def _usable_name(cls, name: str) -> str:
        if not _RULE_NAME.fullmatch(name):
            raise ValueError(
                f"{name!r} cannot be a rule's name, which starts with a letter or digit and holds only "
                "letters from A to Z, digits, underscores, dots and hyphens"
            )
        return name

    def covers(self, key: AgentKey, task_type: str) -> bool:
        return self.match.covers(key, task_type) and not (self.exclude and self.exclude.covers(key, task_type))

    def covers_agent(self, key: AgentKey) -> bool:
        return self.match.covers_agent(key) and not (self.exclude and self.exclude.covers(key, None))

    def overridden(self, overrides: Iterable[Override]) -> Rule:
        """This rule under those of the overrides that name it. The caller has checked their `match`."""
        rule = self
        for override in overrides:
            if override.is_for(self.name):
                settings = override.settings | {"labels": rule.labels | override.labels}
                if "severity" in settings and rule.severity_after_deploy:
                    # Runs that never page must not do so after a deploy either.
                    lower = min(override.severity, rule.severity_after_deploy, key=SEVERITIES.index)
                    settings.setdefault("severity_after_deploy", lower)
                rule = rule.model_copy(update=settings)
        return rule
