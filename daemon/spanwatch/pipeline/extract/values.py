"""Attribute values, which may be of any type and often hold JSON as text."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec

from spanwatch.pipeline.extract import clipping
from spanwatch.pipeline.otlp.model import Attributes
from spanwatch.privacy import NAME_LENGTH, safe_name, safe_short_name

MAX_JSON_LENGTH = 4 * 2**20
"""Longer values are treated as opaque text."""
MAX_COUNT = 10**12

_JSON_OPENINGS = ("{", "[", '"', " ", "\n")
_decode = msgspec.json.Decoder().decode
canonical_json = msgspec.json.Encoder(order="sorted").encode


def parsed(value: Any) -> Any:
    """The object, list or string that a JSON text holds. Anything else comes back as it is."""
    if type(value) is str and value.startswith(_JSON_OPENINGS):
        if len(value) > MAX_JSON_LENGTH:
            clipping.count()
            return value
        try:
            decoded = _decode(value)
            return decoded if type(decoded) in (dict, list, str) else value
        except (ValueError, RecursionError):
            pass
    return value


def members(value: Any) -> dict[str, Any]:
    """The members of a JSON object; none for anything else."""
    value = parsed(value)
    return value if type(value) is dict else {}


def as_text(value: Any) -> str:
    if type(value) is str:
        return value
    if type(value) is float and value.is_integer():
        return str(int(value))
    return "" if value is None else canonical_json(value).decode()


def as_name(value: Any) -> str:
    """`safe_name` of any value."""
    return safe_short_name(value) if type(value) is str and len(value) <= NAME_LENGTH else safe_name(as_text(value))


def as_number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def as_count(value: Any) -> int | None:
    if value is None or (type(value) is int and 0 <= value < MAX_COUNT):
        return value
    number = as_number(value)
    return int(number) if number is not None and 0 <= number < MAX_COUNT else None


def from_milliseconds(value: Any) -> float | None:
    return None if value is None or (number := as_number(value)) is None else number / 1000


def seconds_until(moment: Any, start: float) -> float | None:
    """From a Unix time to a moment in ISO 8601, which may be quoted as JSON. One without a time zone is in UTC."""
    if moment is None:
        return None
    try:
        at = datetime.fromisoformat(as_text(parsed(moment)))
        return at.replace(tzinfo=at.tzinfo or UTC).timestamp() - start
    except (ValueError, OverflowError):
        return None


def is_true(value: Any) -> bool:
    return value is True or (value is not None and as_text(value).lower() in ("true", "1", "yes"))


def first(attributes: Attributes, *keys: str) -> Any:
    for key in keys:
        if (value := attributes.get(key)) is not None:
            return value
    return None


def numbered(attributes: Attributes, prefix: str, dropping: Iterable[str] = ()) -> list[dict[str, Any]]:
    """The list that a library flattened to `PREFIX.0.key`, `PREFIX.1.key`; `dropping` is cut from each key."""
    items: dict[int, dict[str, Any]] = {}
    start = len(prefix) + 1
    prefix += "."
    for key, value in attributes.items():
        if key.startswith(prefix):
            index, _, rest = key[start:].partition(".")
            if index.isdecimal() and len(index) < 7:
                for part in dropping:
                    rest = rest.removeprefix(part)
                items.setdefault(int(index), {})[rest] = value
    return [items[index] for index in sorted(items)]


def at_path(value: Any, path: str) -> Any:
    """The value at a dotted path, such as `items.0.price`, through JSON texts on the way."""
    if type(value) is dict and path in value:
        return value[path]
    for key in path.split("."):
        value = parsed(value)
        if type(value) is list and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        elif type(value) is dict:
            value = value.get(key)
        else:
            return None
    return value


def slot_cache(size: int) -> Callable[..., list[Any]]:
    """A bounded cache that gives a list to fill for each key. Keyed by a text's hash, it holds no content."""
    return lru_cache(size)(lambda *key: [])


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())
