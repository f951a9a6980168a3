"""Find valid rules that can never fire, or whose keys do nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from spanwatch.rules.base import matches
from spanwatch.rules.document import Document
from spanwatch.rules.model import Match, Rule, RuleSet, Threshold
from spanwatch_detectors.api import Signal
from spanwatch_detectors.needs import Need
from spanwatch_detectors.registry import detectors, signals_of

_IGNORE_TOOLS = frozenset(
    {
        "answer_drift",
        "config_change",
        "model_change",
        "outcome",
        "run_duration",
        "silence",
        "summary_uncertainty",
        "token_usage",
        "trap",
    }
)


@dataclass(frozen=True)
class Doubt:
    text: str
    rule: str | None = None
    key: str | None = None
    """Of the rule, or of the file if there is no rule."""

    def placed(self, documents: Sequence[Document]) -> str:
        """At its key in the last file that sets it, else at the rule."""
        text = f"warning: rule {self.rule!r} {self.text}" if self.rule else f"warning: {self.text}"
        places: list[tuple[bool, int, Document, tuple[str | int, ...]]] = []
        for order, document in enumerate(documents):
            if self.rule is None and self.key in document.data:
                places.append((True, order, document, (self.key or "",)))
            for index, rule in enumerate(document.data.get("rules") or ()):
                if rule["name"] == self.rule:
                    places.append((self.key in rule, order, document, ("rules", index, self.key or "name")))
        if not places:
            return text
        *_, document, location = max(places, key=lambda place: place[:2])
        return document.problem(location, text)


def doubts_about(rules: RuleSet) -> Iterator[Doubt]:
    if not rules.enabled:
        yield Doubt("no rule is enabled, so nothing can fire", key="rules")
    for rule in rules.enabled:
        for key, text in _flaws(rule):
            yield Doubt(text, rule.name, key)


def _flaws(rule: Rule) -> Iterator[tuple[str, str]]:
    for key, patterns in rule.match:
        if not patterns:
            yield "match", f"can never fire: its list of {key} patterns is empty"
    if rule.exclude and _swallows(rule.exclude, rule.match):
        yield "exclude", "can never fire: 'exclude' covers everything that it matches"
    if "*" in rule.exempt_tools and Need.TOOL_CALLS in detectors()[rule.detector].needs:
        yield "exempt_tools", "can never fire: every tool is exempt"
    if rule.lower_is_better and rule.detector != "outcome":
        yield "lower_is_better", f"sets 'lower_is_better', which means nothing to the detector {rule.detector}"
    if rule.exempt_tools and rule.detector in _IGNORE_TOOLS:
        yield "exempt_tools", f"sets 'exempt_tools', which means nothing to the detector {rule.detector}"
    signals = signals_of(rule.detector)
    if not signals:
        if rule.severity_after_deploy and rule.detector != "model_change":
            key = "severity_after_deploy"
            yield key, f"sets {key!r}, which means nothing to the detector {rule.detector}"
        for key in ("threshold", "min_change", "split_by"):
            if getattr(rule, key) is not None:
                yield key, f"sets {key!r}, which means nothing to the detector {rule.detector}"
        if rule.for_ and rule.detector != "silence":
            yield "for", f"sets 'for', but the detector {rule.detector} fires on a single run"
    elif rule.threshold:
        yield from (("threshold", text) for text in _threshold_flaws(rule.threshold, signals[0]))
        if rule.min_change is not None:
            yield "min_change", "sets 'min_change', which means nothing beside a 'threshold'"


def _swallows(exclude: Match, match: Match) -> bool:
    return all(all(_within(pattern, getattr(exclude, key)) for pattern in patterns) for key, patterns in match)


def _within(pattern: str, wider: Sequence[str]) -> bool:
    """Read as a name, a pattern's wildcards can be absorbed only by a star."""
    literal = not set(pattern) & set("*?[")
    starred = [other for other in wider if literal or not (set(other) & set("?[") or "[" in pattern)]
    return pattern in wider or matches(pattern, starred)


def _threshold_flaws(threshold: Threshold, signal: Signal) -> Iterator[str]:
    above, below = threshold.above, threshold.below
    if above is not None and above >= 1 and (signal.unit == "share" or signal.name == "scope_drift"):
        yield f"can never pass 'above: {above:g}': the value for {signal.label} is between 0 and 1"
    if below is not None and below <= 0:
        yield f"can never pass 'below: {below:g}': the value for {signal.label} is never negative"
    if above is not None and (above < 0 or (below is not None and below > above)):
        yield "always fires: no value is within its limits"
