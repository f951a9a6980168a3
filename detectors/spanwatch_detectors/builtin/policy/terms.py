"""What a policy demands, as plain values. Every tool pattern is shell-style and matches a tool or its scope."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fnmatch import translate
from functools import cached_property
from typing import Literal

from spanwatch_detectors.attributes import Attribute
from spanwatch_detectors.facts import ToolCall


@dataclass(frozen=True)
class Tools:
    patterns: tuple[str, ...]

    @cached_property
    def _expression(self) -> re.Pattern[str]:
        return re.compile("|".join(map(translate, self.patterns)) or "(?!)")

    def __contains__(self, call: ToolCall) -> bool:
        return bool(self._expression.match(call.tool) or self._expression.match(call.scope))

    def __str__(self) -> str:
        return " or ".join(self.patterns)


@dataclass(frozen=True)
class ArgumentCheck:
    tools: Tools
    argument: str
    min: float | None = None
    max: float | None = None
    equals_attribute: str | None = None


@dataclass(frozen=True)
class AttributeLimit:
    attribute: Attribute
    min: float | None = None
    max: float | None = None
    quoted: Attribute | None = None
    """The value to name in an alarm, where `attribute` only says whether it is in a list."""


@dataclass(frozen=True)
class Order:
    tools: Tools
    after: Tools
    same: tuple[str, ...] = ()


@dataclass(frozen=True)
class ReadBack:
    tools: Tools
    read: Tools
    same: tuple[str, ...] = ()


@dataclass(frozen=True)
class Once:
    tools: Tools
    key: tuple[str, ...]
    per: Literal["run", "conversation", "agent"] = "agent"


@dataclass(frozen=True)
class HandOff:
    tools: Tools
    max_failures: int
    to: Tools


@dataclass(frozen=True)
class Terms:
    """The demands of one policy. `rules/policy.py` in the daemon describes each."""

    forbidden: Tools | None = None
    allowed: Tools | None = None
    arguments: tuple[ArgumentCheck, ...] = ()
    order: tuple[Order, ...] = ()
    read_back: tuple[ReadBack, ...] = ()
    once: tuple[Once, ...] = ()
    hand_off: tuple[HandOff, ...] = ()
    required: tuple[Tools, ...] = ()
    remember: float = 86400.0
    """Seconds for which an earlier run counts."""
    attributes: tuple[AttributeLimit, ...] = ()

    @cached_property
    def reads_calls(self) -> bool:
        return self != Terms(remember=self.remember, attributes=self.attributes)
