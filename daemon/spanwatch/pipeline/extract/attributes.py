"""Read the span attributes that detectors ask for."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

from spanwatch.pipeline.extract.labels import METADATA_PREFIXES, with_metadata
from spanwatch.pipeline.extract.values import MAX_COUNT, as_text, at_path, parsed
from spanwatch.pipeline.otlp.model import Attributes
from spanwatch.privacy import safe_name
from spanwatch_detectors.attributes import Attribute

MAX_ATTRIBUTES = 64
_MATCHED_LENGTH = 1000
# Text such as "007" or "+4420" is an id or a phone number, and stays text.
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,20})(?:\.[0-9]{1,30})?(?:[eE][-+]?[0-9]{1,3})?")


class AttributeReader:
    """A reader of declared attributes, which keeps each as a number or a short redacted text."""

    def __init__(self, attributes: Iterable[Attribute], counters: dict[str, int]) -> None:
        self._counters = counters
        self._by_name: dict[str, list[tuple[Attribute, bool]]] = {}
        """The declarations that a name serves, each with whether it is within the limit."""
        for place, attribute in enumerate(dict.fromkeys(attributes)):
            for prefix in ("", *METADATA_PREFIXES):
                self._by_name.setdefault(prefix + attribute.name, []).append((attribute, place < MAX_ATTRIBUTES))

    @property
    def keys(self) -> Iterable[str]:
        return self._by_name

    def read(self, attributes: Attributes, span_name: str | None = None) -> dict[str, float | str] | None:
        """The values by `Attribute.key`. Without a span's name, the attributes are those of a resource."""
        attributes = with_metadata(attributes)
        values: dict[str, float | str] = {}
        # The shortest name comes first, so that an attribute wins over its copy in the metadata.
        for name in sorted(self._by_name.keys() & attributes.keys(), key=lambda name: (len(name), name)):
            for attribute, within_limit in self._by_name[name]:
                if attribute.key in values or not _applies(attribute, span_name):
                    continue
                found = at_path(parsed(attributes[name]), attribute.path) if attribute.path else attributes[name]
                if found is None:
                    continue
                if within_limit and (value := _reduced(parsed(found), attribute)) is not None:
                    values[attribute.key] = value
                else:
                    self._counters["attributes_dropped"] += 1
        return values or None


def _applies(attribute: Attribute, span_name: str | None) -> bool:
    if attribute.span is None:
        return True
    return span_name is not None and fnmatchcase(span_name[:_MATCHED_LENGTH], attribute.span)


def _reduced(value: Any, attribute: Attribute) -> float | str | None:
    """None for a list, an object or bytes, and for text where a number is needed."""
    if type(value) not in (str, int, float, bool):
        return None
    if attribute.equals is not None:
        return float(as_text(value) in attribute.texts)
    number = float(value) if type(value) is str and _NUMBER.fullmatch(value) else value
    # A longer number may be a card or account number, which must be redacted.
    if type(number) is not str and abs(number) < MAX_COUNT:
        return float(number)
    return safe_name(as_text(value)) if attribute.per_run == "last" else None
