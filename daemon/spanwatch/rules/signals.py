"""The `signals` section of a rule file: span attributes that become detectors."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema, field_validator

from spanwatch.rules.base import Strict
from spanwatch_detectors.api import Direction, ShiftDetector
from spanwatch_detectors.attributes import Attribute, PerRun
from spanwatch_detectors.from_attribute import attribute_detector

MAX_SIGNALS = 32
_NAME = re.compile(r"^[A-Za-z][A-Za-z0-9_]*$")


def _as_text(value: Any) -> Any:
    """YAML reads `true` and `404` as a truth value and a number, and so may a span."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.15g}" if isinstance(value, int | float) else value


def _as_texts(values: Any) -> Any:
    if values == []:
        raise ValueError("needs at least one value")
    return [_as_text(value) for value in (values if isinstance(values, list | tuple) else [values])]


Text = Annotated[str, Field(min_length=1, max_length=200)]
_SCALAR = {"type": ["string", "number", "boolean"]}
Values = Annotated[
    tuple[Annotated[str, Field(max_length=200)], ...],
    BeforeValidator(_as_texts),
    WithJsonSchema({"anyOf": [_SCALAR, {"type": "array", "items": _SCALAR, "minItems": 1}]}),
]
"""One value or a list of them, with which an attribute is compared."""


class AttributeSource(Strict):
    """Where on a run's spans a value is found."""

    attribute: Text
    """Its key, on any span of the run or else on the resource."""
    span: Text | None = None
    """Read only the spans whose names match this pattern."""
    path: Text | None = None
    """A dotted path into the attribute's JSON, such as `hits.0.score`."""

    def declared(self, per_run: PerRun, equals: tuple[str, ...] | None = None, as_number: bool = True) -> Attribute:
        return Attribute(self.attribute, self.span, self.path, per_run, equals, as_number)


class CustomSignal(AttributeSource):
    """An attribute that is watched as a detector of this name."""

    name: Annotated[str, Field(max_length=100, json_schema_extra={"pattern": _NAME.pattern})]
    per_run: PerRun | None = None
    """How the values on a run's spans become one: `last` by default, and `max` (on any span) with `equals`."""
    equals: Values | None = None
    """Watch the share of runs in which the attribute has this value, or one of these."""
    direction: Literal["up", "down", "both"] | None = None
    """The move that is a fault: `both` by default, and `up` with `equals`."""
    label: Text | None = None
    """What alerts call it, as in "... fell from 8 to 2"."""

    @field_validator("name")
    @classmethod
    def _usable_name(cls, name: str) -> str:
        if not _NAME.fullmatch(name):
            raise ValueError(
                f"{name!r} cannot be a signal's name, which starts with a letter and holds only "
                "letters from A to Z, digits and underscores"
            )
        return name

    @property
    def detector(self) -> ShiftDetector:
        return _detector(self)


@lru_cache(4 * MAX_SIGNALS)
def _detector(signal: CustomSignal) -> ShiftDetector:
    is_number = signal.equals is None
    attribute = signal.declared(signal.per_run or ("last" if is_number else "max"), signal.equals)
    direction = Direction(signal.direction or ("both" if is_number else "up"))
    return attribute_detector(signal.name, attribute, direction, signal.label)
