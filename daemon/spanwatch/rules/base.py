"""What every part of the rule model is made of: strictness, units and patterns."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, WithJsonSchema

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_SPELT_OUT = {"millis": "ms", "sec": "s", "min": "m", "hour": "h", "hr": "h", "day": "d", "week": "w"}
_AMOUNT = re.compile(r"\s*(\d{1,12}(?:\.\d{1,12})?)\s*([^\d\s.]*)")
_NEAR = 0.7
"""The least similarity of a misspelling. Two swapped letters in a word of four give 0.75."""
_STEM = 3
_NAMES_LISTED = 50

Severity = Literal["info", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = ("info", "warning", "critical")


class Strict(BaseModel):
    """An unknown key is an error. Docstrings of attributes become descriptions in the JSON Schema."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)


def nearest(word: str, names: Iterable[str]) -> str:
    """The end of an error message: a valid name that is close to the word, or else a list of them."""
    names = list(dict.fromkeys(names))
    if close := close_name(word, names):
        return f"did you mean {close!r}?"
    rest = f" and {len(names) - _NAMES_LISTED} more" if len(names) > _NAMES_LISTED else ""
    return f"choose from {', '.join(names[:_NAMES_LISTED])}{rest}." if names else "none is valid here."


def close_name(word: str, names: Iterable[str]) -> str | None:
    """The name of which the word is a misspelling, or else the only one that it begins, but for an ending."""
    word, by_spelling = word.lower(), {name.lower(): name for name in names}
    stem = word[: max(_STEM, len(word) - 2)]
    begun = [name for name in by_spelling if len(stem) >= _STEM and name.startswith(stem)]
    close = get_close_matches(word, by_spelling, n=1, cutoff=_NEAR) or (begun if len(begun) == 1 else [])
    return by_spelling[close[0]] if close else None


def parse_duration(value: Any) -> float:
    """Seconds in a text such as `90s` or `1h30m`."""
    text = str(value).strip()
    if text == "0":
        return 0.0
    parts = list(_AMOUNT.finditer(text))
    if not parts or "".join(part[0] for part in parts) != text:
        raise ValueError(f"{text!r} is not a duration; write it like 30s, 2m or 1h30m")
    for amount, unit in (part.groups() for part in parts):
        if not unit:
            raise ValueError(f"{text!r} needs a unit; did you mean '{amount}s' or '{amount}m'?")
        if unit not in _SECONDS:
            meant = [short for long, short in _SPELT_OUT.items() if unit.lower().startswith(long)]
            hint = f"did you mean {meant[0]!r}?" if meant else nearest(unit, _SECONDS)
            raise ValueError(f"unknown unit {unit!r} in {text!r}; {hint}")
    return float(sum(float(part[1]) * _SECONDS[part[2]] for part in parts))


def duration_text(seconds: float) -> str:
    """A duration as a rule file has it, in the largest unit that divides it."""
    unit = next((unit for unit in "dhm" if seconds and seconds % _SECONDS[unit] == 0), "s")
    return f"{seconds / _SECONDS[unit]:.12g}{unit}"


def parse_share(value: Any) -> float:
    """0.25 from `25%` or `0.25`. A bare 25 could mean either, so it is refused."""
    text = str(value).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        amount = _AMOUNT.fullmatch(text)
        if amount:
            raise ValueError(f"unknown unit {amount[2]!r} in {text!r}; did you mean '{amount[1]}%'?") from None
        raise ValueError(f"{text!r} is not a share; write it like 25%") from None
    if not math.isfinite(number) or number < 0:
        raise ValueError(f"{text!r} is not a share; write it like 25%")
    if text.endswith("%"):
        return number / 100
    if number >= 1:
        raise ValueError(f"{text!r} needs a unit; did you mean '{text}%'?")
    return number


def _as_number(value: Any) -> Any:
    return parse_share(value) if isinstance(value, str) and value.strip().endswith("%") else value


def _as_texts(value: Any) -> Any:
    items = value if isinstance(value, list | tuple) else [value]
    # YAML reads a name such as 2024 as a number.
    return tuple(str(item) if type(item) in (int, float) else item for item in items)


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Shell-style patterns. Python translates them without backtracking, so none can stall the stream."""
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def is_pattern(text: str) -> bool:
    return not set(text).isdisjoint("*?[")


_TEXTS = {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]}
_DURATION = {"anyOf": [{"type": "string", "pattern": r"^(\s*[0-9.]+\s*(ms|s|m|h|d|w))+$"}, {"const": 0}]}
_SHARE = {"anyOf": [{"type": "string", "pattern": r"^[0-9.]+\s*%$"}, {"type": "number", "minimum": 0}]}
_NUMBER = {"anyOf": [{"type": "string", "pattern": r"^[0-9.]+\s*%$"}, {"type": "number"}]}

# As JSON a model is a rule file again, so that a daemon can tell a backtest its rules.
_AS_DURATION = PlainSerializer(lambda seconds: f"{seconds:f}".rstrip("0").rstrip(".") + "s", when_used="json")
_AS_SHARE = PlainSerializer(lambda share: share if share < 1 else f"{share * 100:.15g}%", when_used="json")

Duration = Annotated[float, BeforeValidator(parse_duration), _AS_DURATION, WithJsonSchema(_DURATION)]
Share = Annotated[float, BeforeValidator(parse_share), _AS_SHARE, WithJsonSchema(_SHARE)]
Number = Annotated[float, BeforeValidator(_as_number), WithJsonSchema(_NUMBER)]
"""A number in a signal's own unit, which for a share may be written as a percentage."""
Texts = Annotated[tuple[str, ...], BeforeValidator(_as_texts), WithJsonSchema(_TEXTS)]
"""One text or a list of them."""
