"""Span attributes that a detector asks for, which then arrive in `RunFacts.attributes`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

from spanwatch_detectors.facts import RunFacts

PerRun = Literal["sum", "mean", "min", "max", "last"]


@dataclass(frozen=True)
class Attribute:
    """A span attribute that a detector wants, and how its values on a run's spans become one value.

    List it in the detector's `attributes`, and read it from a run with `of`.
    """

    name: str
    """The attribute's key, on any span of the run or else on its resource."""
    span: str | None = None
    """Read only the spans whose names match this pattern, in which `*` stands for any text."""
    path: str | None = None
    """A dotted path into the attribute's JSON, such as `hits.0.score`."""
    per_run: PerRun = "last"
    """`last` keeps a number or a short text. The others take only numbers, and numbers written as text."""
    equals: str | tuple[str, ...] | None = None
    """Turns each value into 1 where it reads as this text or one of these, and 0 where it does not."""
    as_number: bool = False
    """A run whose value is a text counts as lacking it."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise ValueError(f"an attribute needs a name, not {self.name!r}")
        if self.per_run not in get_args(PerRun):
            raise ValueError(f"per_run of {self.name} is {self.per_run!r}; use one of {', '.join(get_args(PerRun))}")
        for part, text in (("span", self.span), ("path", self.path), *(("equals", text) for text in self.texts)):
            if not isinstance(text, str | None):
                raise ValueError(f"{part} of {self.name} must be text, not {text!r}")

    @cached_property
    def texts(self) -> tuple[str, ...]:
        """The texts of `equals`."""
        return self.equals if isinstance(self.equals, tuple) else () if self.equals is None else (self.equals,)

    @property
    def title(self) -> str:
        """What a sentence calls it."""
        return f"{self.name}.{self.path}" if self.path else self.name

    @cached_property
    def key(self) -> str:
        """The key in `RunFacts.attributes`, such as `min(app.hits, span='search')`. It is stored with runs."""
        parts = {"span": self.span, "path": self.path, "equals": self.equals}
        narrowing = "".join(f", {part}={text!r}" for part, text in parts.items() if text is not None)
        return f"{self.per_run}({self.name}{narrowing})"

    def of(self, run: RunFacts) -> float | str | None:
        """The run's value, or None where none of its spans had one."""
        value = run.attributes.get(self.key) if run.attributes else None
        return None if self.as_number and isinstance(value, str) else value

    @property
    def cure(self) -> str:
        """What to do when runs lack it."""
        spans = f"spans named {self.span}" if self.span else "the run's spans"
        is_number = self.equals is None and (self.as_number or self.per_run != "last")
        return f"record {self.title} on {spans}{' as a number' * is_number}, or correct it in the rules"
