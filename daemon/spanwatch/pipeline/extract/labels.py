"""The attributes that say whose run a span belongs to and what it was for, wherever a library puts them."""

from __future__ import annotations

from functools import lru_cache

from spanwatch.pipeline.extract.dialects.registry import DIALECTS, declared
from spanwatch.pipeline.extract.paths import found_at, splits
from spanwatch.pipeline.extract.reduced_span import Labels
from spanwatch.pipeline.extract.values import as_text, members, parsed
from spanwatch.pipeline.otlp.model import Attributes
from spanwatch.privacy import digest, safe_name
from spanwatch.rules.model import RuleSet
from spanwatch_detectors.facts import AgentKey

SPLIT, VALUE = "split:", "value:"
METADATA_PREFIXES = declared(lambda dialect: dialect.metadata_prefixes)
METADATA_OBJECTS = frozenset(declared(lambda dialect: dialect.metadata_objects))
_READ_LENGTH = 2000
_STANDARD = {
    "agent": (),
    "environment": ("deployment.environment.name", "deployment.environment"),
    "task_type": ("task.type", "task_type"),
    "conversation": ("gen_ai.conversation.id", "session.id"),
    "task_id": ("task.id",),
    "task_variant": ("task.variant",),
    "trap": ("task.trap",),
    "version": ("gen_ai.agent.version", "service.version"),
    "drill": ("spanwatch.drill",),
    "outcome": ("task.outcome",),
    "outcome_source": ("task.outcome.source",),
    "outcome_severity": ("task.outcome.severity",),
}
_shared_key = lru_cache(maxsize=4096)(AgentKey)


def with_metadata(attributes: Attributes) -> Attributes:
    """A span's attributes, with the user's own that a library keeps in a JSON object."""
    for key in sorted(METADATA_OBJECTS.intersection(attributes)):
        attributes = members(attributes[key]) | attributes
    return attributes


class LabelReader:
    """A reader of labels: the standard ones, and those that the rules map, split by or compare in a policy."""

    def __init__(self, rules: RuleSet) -> None:
        sources = {field: (*getattr(rules.mapping, field, ()), *names) for field, names in _STANDARD.items()}
        for dialect in DIALECTS:
            sources |= {field: sources[field] + names for field, names in dialect.labels.items()}
        sources |= {SPLIT + name: (name,) for name in sorted(rules.split_attributes)}
        sources |= {VALUE + name: (name,) for policy in rules.policies for name in sorted(policy.run_attributes())}
        self._fields: dict[str, list[tuple[str, int]]] = {}
        for field, names in sources.items():
            for rank, name in enumerate(names):
                for prefix in ("", *METADATA_PREFIXES):
                    self._fields.setdefault(prefix + name, []).append((field, rank))
        self._paths = [name for field in _STANDARD for name in getattr(rules.mapping, field, ()) if "." in name]
        self._holders = frozenset(attribute for name in self._paths for attribute, _ in splits(name))
        self._wanted = METADATA_OBJECTS.union(self._fields)
        self.keys = self._wanted | self._holders
        """The attributes that may give a label."""
        self.standard = frozenset(key for key, found in self._fields.items() if any(f in _STANDARD for f, _ in found))
        """The attributes that give a standard label."""
        self._labels = lru_cache(maxsize=4096)(self._find_labels)

    def agent_of(self, resource: Attributes) -> tuple[AgentKey, Labels | None]:
        labels = self.read(resource) or {}
        name = labels["agent"][1] if "agent" in labels else safe_name(as_text(resource.get("service.name")))
        environment = labels["environment"][1] if "environment" in labels else ""
        key = _shared_key(name or "unknown_service", environment, safe_name(as_text(resource.get("service.namespace"))))
        # The key already holds the standard environment, and most spans then need no labels at all.
        if environment and labels["environment"][0] == 0:
            labels = {field: label for field, label in labels.items() if field != "environment"}
        return key, labels or None

    def read(self, attributes: Attributes) -> Labels | None:
        """The result is shared between spans."""
        if self._holders and not self._holders.isdisjoint(attributes):
            inside = {name: value for name in self._paths if (value := found_at(attributes, name)) is not None}
            attributes = attributes | inside
        if self._wanted.isdisjoint(attributes):
            return None
        keys = self._wanted.intersection(attributes)
        if not METADATA_OBJECTS.isdisjoint(keys):
            attributes = with_metadata(attributes)
            keys = self._wanted.intersection(attributes) - METADATA_OBJECTS
        return self._labels(*[(key, as_text(attributes[key])[:_READ_LENGTH]) for key in keys])

    def _find_labels(self, *found: tuple[str, str]) -> Labels | None:
        labels: Labels = {}
        for key, text in sorted(found):
            if text[:1] == '"':  # Some libraries write every value as JSON.
                text = as_text(parsed(text))
            for field, rank in self._fields[key] if text else ():
                if field not in labels or rank < labels[field][0]:
                    only_compared = field == "conversation" or field.startswith(VALUE)
                    labels[field] = (rank, str(digest(text)) if only_compared else safe_name(text))
        return labels or None
