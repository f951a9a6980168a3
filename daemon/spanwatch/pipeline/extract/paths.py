"""The names in a mapping: an attribute, perhaps followed by a dotted path into its value."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from spanwatch.pipeline.extract.reprs import from_repr
from spanwatch.pipeline.extract.values import parsed
from spanwatch.pipeline.otlp.model import Attributes

_MAX_QUOTINGS = 3
_INDEX = re.compile(r"-?\d{1,9}")


@lru_cache(maxsize=1024)
def splits(name: str) -> tuple[tuple[str, str], ...]:
    """Each way to part a name into an attribute and a path, with the longest attribute first."""
    return tuple((name[:at], name[at + 1 :]) for at in reversed(range(len(name))) if name[at] == ".")


def found_at(attributes: Attributes, name: str) -> Any:
    """The attribute of this name, else what the rest of the name leads to within one. Keys may hold dots too."""
    return next(_candidates(attributes, name), None)


def _candidates(holder: Any, name: str) -> Iterator[Any]:
    if (whole := _member(holder, name)) is not None:
        yield whole
    for key, rest in splits(name):
        if (inner := _member(holder, key)) is not None:
            yield from _candidates(unquoted(inner), rest)


def _member(holder: Any, key: str) -> Any:
    if type(holder) is list and _INDEX.fullmatch(key):
        return holder[int(key)] if -len(holder) <= int(key) < len(holder) else None
    return holder.get(key) if type(holder) is dict else None


def unquoted(value: Any) -> Any:
    """What a text holds that is written as JSON or as a Python repr, even several times over."""
    for _ in range(_MAX_QUOTINGS):
        if type(value) is not str:
            break
        if value in ("null", "None"):
            return None
        inner = parsed(value)
        if inner is value and (inner := _python_literal(value)) is value:
            break
        value = inner
    return value


def _python_literal(text: str) -> Any:
    if not text.startswith("'"):
        return from_repr(text)
    items = from_repr(f"[{text}]")
    return items[0] if type(items) is list and len(items) == 1 else text
