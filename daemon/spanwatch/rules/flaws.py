"""Errors of a rule file that show only beside the other files, as it may name what any of them declares."""

from __future__ import annotations

from collections.abc import Iterator

from spanwatch.rules.base import is_pattern, nearest
from spanwatch.rules.document import Location
from spanwatch.rules.model import RuleSet
from spanwatch.rules.signals import MAX_SIGNALS
from spanwatch_detectors.registry import detectors, properties_of

Flaws = Iterator[tuple[Location, str]]


def flaws_of(part: RuleSet, whole: RuleSet) -> Flaws:
    yield from _of_signals(part, whole)
    yield from _of_rules(part, whole)
    yield from _of_overrides(part, whole)


def _of_signals(part: RuleSet, whole: RuleSet) -> Flaws:
    allowed, seen = {signal.name for signal in whole.signals[:MAX_SIGNALS]}, set()
    for index, signal in enumerate(part.signals):
        place = "signals", index, "name"
        if signal.name in detectors():
            yield place, f"name: {signal.name!r} is already a detector; give the signal another name"
        elif signal.name in seen:
            yield place, f"name: the signal {signal.name!r} is declared twice"
        elif signal.name not in allowed:
            yield place, f"signals: there may be at most {MAX_SIGNALS}"
            return
        seen.add(signal.name)


def _of_rules(part: RuleSet, whole: RuleSet) -> Flaws:
    known = whole.detectors

    def taking(key: str) -> str:
        return " or ".join(repr(name) for name, each in known.items() if key in properties_of(each).rule_keys)

    for index, rule in enumerate(part.rules):
        place = "rules", index
        if rule.detector not in known:
            yield (*place, "detector"), f"detector: unknown detector {rule.detector!r}; {nearest(rule.detector, known)}"
            continue
        taken = properties_of(known[rule.detector]).rule_keys
        if ("policy" in taken) != (rule.policy is not None):
            yield place, f"rules: the key 'policy' and the detector {taking('policy')} go together"
        if rule.max_repeats is not None and "max_repeats" not in taken:
            yield place, f"rules: 'max_repeats' is a key of the detector {taking('max_repeats')}"


def _of_overrides(part: RuleSet, whole: RuleSet) -> Flaws:
    names = [rule.name for rule in whole.rules]
    for index, override in enumerate(part.overrides):
        for name in override.rules:
            if name not in names and not is_pattern(name):
                yield ("overrides", index, "rules"), f"rules: no rule is named {name!r}; {nearest(name, names)}"
