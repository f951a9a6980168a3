"""Find valid rules that can never fire, or whose keys do nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from spanwatch.rules.base import is_pattern, matches
from spanwatch.rules.document import Document, Location
from spanwatch.rules.model import Match, Override, Rule, RuleSet, Threshold
from spanwatch_detectors.needs import Need
from spanwatch_detectors.registry import properties_of


@dataclass(frozen=True)
class LintWarning:
    """A likely mistake in valid rules."""

    text: str
    rule: str | None = None
    key: str | None = None
    """The key at fault: one of the rule, or of the file if there is no rule."""
    index: int | None = None
    """The item at fault in the file's `key`, counted through all files."""
    place: tuple[Document, Location] | None = None

    def located(self, documents: Sequence[Document]) -> str:
        """The warning with a file and line: of its key in the last file that sets it, else of its rule."""
        text = f"warning: rule {self.rule!r} {self.text}" if self.rule else f"warning: {self.text}"
        if self.place:
            return self.place[0].problem(self.place[1], text)
        if self.index is not None and (section := self.key):
            items = [(each, index) for each in documents for index in range(len(each.data.get(section) or ()))]
            return items[self.index][0].problem((section, items[self.index][1]), text)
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


def lint(rules: RuleSet) -> Iterator[LintWarning]:
    if not rules.enabled:
        yield LintWarning("no rule is enabled, so nothing can fire", key="rules")
    for rule in rules.enabled:
        for key, text in _rule_warnings(rule, rules):
            yield LintWarning(text, rule.name, key)
    for index, override in enumerate(rules.overrides):
        for text in _override_warnings(override, rules):
            yield LintWarning(f"this override {text}", key="overrides", index=index)


def _override_warnings(override: Override, rules: RuleSet) -> Iterator[str]:
    """An override for many rules may well set a key that only some of them take."""
    for key, patterns in override.match:
        if not patterns:
            yield f"matches nothing: its list of {key} patterns is empty"
    named = [rule for rule in rules.rules if override.is_for(rule.name)]
    if not named:
        yield "changes nothing: no rule has a name that fits its 'rules'"
        return
    found = [dict(_rule_warnings(rule.overridden([override]), rules)) for rule in named]
    for key in (Override.model_fields[field].alias or field for field in override.settings):
        if all(key in warnings for warnings in found):
            yield f"is of no use: the rule {named[0].name!r} then {found[0][key]}"


def _rule_warnings(rule: Rule, rules: RuleSet) -> Iterator[tuple[str, str]]:
    detector = rules.detectors[rule.detector]
    for key, patterns in rule.match:
        if not patterns:
            yield "match", f"can never fire: its list of {key} patterns is empty"
    if rule.exclude and _excludes_all(rule.exclude, rule.match):
        yield "exclude", "can never fire: 'exclude' covers everything that it matches"
    if "*" in rule.exempt_tools and Need.TOOL_CALLS in detector.needs:
        yield "exempt_tools", "can never fire: every tool is exempt"
    for key in _ignored_keys(rule, rules):
        yield key, f"sets {key!r}, which means nothing to the detector {rule.detector}"
    if not rules.signals_of(rule.detector):
        if rule.for_ and not properties_of(detector).on_idle:
            yield "for", f"sets 'for', but the detector {rule.detector} fires on a single run"
    elif rule.threshold:
        yield from (("threshold", text) for text in _threshold_warnings(rule.threshold, rule.detector, rules))
        for key in ("min_change", "min_step"):
            if getattr(rule, key) is not None:
                yield key, f"sets {key!r}, which means nothing beside a 'threshold'"


def _ignored_keys(rule: Rule, rules: RuleSet) -> Iterator[str]:
    properties = properties_of(rules.detectors[rule.detector])
    yield from (
        key for key in ("lower_is_better", "max_repeats") if getattr(rule, key) and key not in properties.rule_keys
    )
    if rule.exempt_tools and not properties.uses_tools:
        yield "exempt_tools"
    if not rules.signals_of(rule.detector):
        if rule.severity_after_deploy and "severity_after_deploy" not in properties.rule_keys:
            yield "severity_after_deploy"
        yield from (
            key for key in ("threshold", "min_change", "min_step", "split_by") if getattr(rule, key) is not None
        )


def _excludes_all(exclude: Match, match: Match) -> bool:
    return all(all(_within(pattern, getattr(exclude, key)) for pattern in patterns) for key, patterns in match)


def _within(pattern: str, wider: Sequence[str]) -> bool:
    """Whether `wider` matches all that `pattern` does. Only a `*` is sure to cover a wildcard of the pattern."""
    literal = not is_pattern(pattern)
    starred = [other for other in wider if literal or not (set(other) & set("?[") or "[" in pattern)]
    return pattern in wider or matches(pattern, starred)


def _threshold_warnings(threshold: Threshold, detector: str, rules: RuleSet) -> Iterator[str]:
    above, below, signal = threshold.above, threshold.below, rules.signals_of(detector)[0]
    is_fraction = signal.unit == "share" or properties_of(rules.detectors[detector]).is_fraction
    may_be_negative = any(each.name == detector and each.equals is None for each in rules.signals)
    if above is not None and above >= 1 and is_fraction and threshold.of != "sum":
        yield f"can never pass 'above: {above:g}': the value for {signal.label} is between 0 and 1"
    if below is not None and below <= 0 and not may_be_negative:
        yield f"can never pass 'below: {below:g}': the value for {signal.label} is never negative"
    if above is not None and ((above < 0 and not may_be_negative) or (below is not None and below > above)):
        yield "always fires: no value is within its limits"
