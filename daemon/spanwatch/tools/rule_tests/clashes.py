"""Find where one rule file undoes another, or the default pack, without saying so."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations, takewhile
from typing import Any, NamedTuple

from spanwatch.rules.base import is_pattern, matches
from spanwatch.rules.document import Document, Location
from spanwatch.rules.loader import default_rule_names, uses_defaults
from spanwatch.rules.model import Match, Override, RuleSet
from spanwatch.tools.rule_tests.check import LintWarning
from spanwatch_detectors.registry import GIVE_WAY, replaced_by_plugins


class _Entry(NamedTuple):
    """One item of `rules` or `overrides`, as it is written."""

    document: Document
    location: Location
    keys: dict[str, Any]

    def place(self, key: str) -> str:
        return f"{self.document.name}:{self.document.line((*self.location, key))}"

    def warning(self, key: str, text: str) -> LintWarning:
        return LintWarning(text, place=(self.document, (*self.location, key)))


def clashes(documents: Sequence[Document], rules: RuleSet) -> Iterator[LintWarning]:
    defaults = default_rule_names() if uses_defaults(documents) else frozenset()
    defaults -= replaced_by_plugins() | {rule.name for rule in rules.rules if rule.name in GIVE_WAY - {rule.detector}}
    by_name: dict[str, list[_Entry]] = {}
    for entry in _entries(documents, "rules"):
        by_name.setdefault(entry.keys["name"], []).append(entry)
    for rule in rules.rules:
        entries = by_name.get(rule.name, [])
        yield from _set_twice(rule.name, entries, rule.name in defaults)
        narrowing = [entry for entry in entries if "match" in entry.keys]
        if narrowing and rule.name in defaults and rule.enabled and (others := _left_out(rule.match)):
            yield narrowing[-1].warning(
                "match",
                f"'match' takes the default rule {rule.name!r} away from all other {others}; "
                "to change it for some runs only, move this to 'overrides'",
            )
    yield from _overlapping(list(zip(_entries(documents, "overrides"), rules.overrides, strict=True)), rules)


def _entries(documents: Sequence[Document], section: str) -> Iterator[_Entry]:
    for document in documents:
        for index, keys in enumerate(document.data.get(section) or ()):
            yield _Entry(document, (section, index), keys)


def _left_out(match: Match) -> str:
    nouns = {"agent": "agents", "environment": "environments", "service_namespace": "namespaces"}
    return " and ".join(nouns.get(key, "task types") for key, patterns in match if "*" not in patterns)


def _set_twice(name: str, entries: Sequence[_Entry], is_default: bool) -> Iterator[LintWarning]:
    setters: dict[str, _Entry] = {}
    for entry in entries:
        for key, value in entry.keys.items():
            earlier, setters[key] = setters.get(key), entry
            if earlier is None or earlier.keys[key] == value:
                continue
            # A file may change a rule that another declares, but two that each declare it have chosen one name.
            if is_default or earlier is not entries[0] or "detector" in entry.keys:
                text = f"rule {name!r} also has its {key!r} set at {earlier.place(key)}, which this replaces"
                yield entry.warning(key, text)


def _overlapping(overrides: Sequence[tuple[_Entry, Override]], rules: RuleSet) -> Iterator[LintWarning]:
    names, warned = [rule.name for rule in rules.rules], set()
    for (first, earlier), (second, later) in combinations(overrides, 2):
        if first.document is second.document or not _may_share_runs(earlier.match, later.match):
            continue
        shared = [name for name in names if earlier.is_for(name) and later.is_for(name)]
        for field in _differing(earlier, later) if shared else ():
            key = Override.model_fields[field].alias or field
            if (id(second), key) not in warned:
                warned.add((id(second), key))
                which = f"the rule {shared[0]!r}" + (f" and {len(shared) - 1} more" if len(shared) > 1 else "")
                yield second.warning(
                    key,
                    f"the override at {first.place(key)} also sets {key!r} of {which}; "
                    "for runs that match both, this one wins as its file comes later",
                )


def _differing(earlier: Override, later: Override) -> Iterator[str]:
    for key, value in later.settings.items():
        if key == "labels":
            if any(earlier.labels.get(name, text) != text for name, text in later.labels.items()):
                yield key
        elif earlier.settings.get(key, value) != value:
            yield key


def _may_share_runs(one: Match, other: Match) -> bool:
    return all(any(_may_overlap(a, b) for a in patterns for b in getattr(other, key)) for key, patterns in one)


def _may_overlap(one: str, other: str) -> bool:
    """Two patterns are told apart only by what they begin and end with."""
    if not (is_pattern(one) and is_pattern(other)):
        return matches(other, [one]) if is_pattern(one) else matches(one, [other])

    def plain_start(pattern: str) -> str:
        return "".join(takewhile(lambda char: char not in "*?[]", pattern))

    ends = (sorted((plain_start(one[::step]), plain_start(other[::step])), key=len) for step in (1, -1))
    return all(longer.startswith(shorter) for shorter, longer in ends)
