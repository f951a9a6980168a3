"""Tell the decoders what the reader would not read, so that they need not make objects of it."""

from __future__ import annotations

from collections.abc import Iterable, Set

from spanwatch.pipeline.extract.dialects import registry
from spanwatch.pipeline.extract.outcomes import SCORE_PREFIX
from spanwatch.pipeline.extract.paths import splits
from spanwatch.pipeline.extract.unread import has_agent_words
from spanwatch.pipeline.otlp.selection import Selection
from spanwatch.rules.base import matches
from spanwatch.rules.model import RuleSet


def selection_for(rules: RuleSet, wanted: Iterable[str]) -> Selection:
    """`wanted` has the attributes that are read on a span of any kind."""
    entries = rules.mapping.spans
    mapped = [name for entry in entries for name in registry.mapped_attributes(entry)]
    named = frozenset((*wanted, *mapped, *(holder for name in mapped for holder, _ in splits(name))))
    patterns = tuple(pattern for entry in entries for pattern in entry.match)

    def are_plain(library: str, keys: Set[str], names: Set[str]) -> bool:
        return not (
            registry.may_be_in_dialect(library, keys, names)
            or not named.isdisjoint(keys)
            or SCORE_PREFIX in "".join(keys)
            or (patterns and any(matches(name[: registry.MATCHED_LENGTH], patterns) for name in names))
            or has_agent_words(library, keys, names)
        )

    histories = registry.declared(lambda dialect: dialect.histories)
    unnamed = (each for each in histories if not any(name.startswith(f"{each.prefix}.") for name in named))
    return Selection(tuple(unnamed), are_plain)
