"""What an agent's runs used, by tool and by model, and how long they took. Detection reads none of it."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from typing import TypeVar

from msgspec import Struct, field

from spanwatch_detectors.facts import RunFacts

# Counts are stored by position, so a change of these bounds needs an upgrade step.
RUN_BOUNDS = (1.0, 2.5, 5.0, 10.0, 20.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0)
MODEL_BOUNDS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0, 120.0)
TOOL_BOUNDS = (0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 120.0)
MAX_NAMES = 200
"""How many tools of one agent are counted apart, and how many models."""
OTHER = "(other)"


class Durations(Struct, array_like=True):
    """A histogram of seconds."""

    counts: list[int] = field(default_factory=list)
    """One for each bound and one for the rest, not cumulative. It is empty until the first value."""
    total: float = 0.0

    def add(self, seconds: float | None, bounds: Sequence[float]) -> None:
        if seconds is not None:
            if not self.counts:
                self.counts = [0] * (len(bounds) + 1)
            self.counts[bisect_left(bounds, seconds)] += 1
            self.total += seconds


class ToolUsage(Struct, omit_defaults=True):
    """The calls of one tool."""

    calls: int = 0
    errors: dict[str, int] = field(default_factory=dict)
    """By kind."""
    durations: Durations = field(default_factory=Durations)
    last_used_uptime: float = 0.0


class ModelUsage(ToolUsage, omit_defaults=True):
    """The calls of one model."""

    finishes: dict[str, int] = field(default_factory=dict)
    """By reason."""
    uncached_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """None until a call has had a price."""
    unpriced_tokens: int = 0


_Used = TypeVar("_Used", bound=ToolUsage)


class Usage(Struct, omit_defaults=True):
    """One agent's counters. They are part of its state, so they survive restarts and move with it."""

    durations: Durations = field(default_factory=Durations)
    tools: dict[str, ToolUsage] = field(default_factory=dict)
    models: dict[str, ModelUsage] = field(default_factory=dict)

    def count(self, run: RunFacts, uptime: float, counters: Counter[str]) -> None:
        if not run.continued:
            self.durations.add(run.seconds, RUN_BOUNDS)
        for call in run.calls:
            tool = _entry(self.tools, call.tool, ToolUsage, uptime, counters)
            tool.calls += 1
            tool.durations.add(call.seconds, TOOL_BOUNDS)
            if call.error:
                _bump(tool.errors, call.error)
        # Tokens come from the totals, since some libraries report them only on the agent's span.
        for use in run.models:
            model = _entry(self.models, use.model or "", ModelUsage, uptime, counters)
            tokens = use.input_tokens or 0
            read = min(use.cached_tokens or 0, tokens)
            written = min(use.cache_write_tokens or 0, tokens - read)
            model.calls += use.calls
            model.uncached_tokens += tokens - read - written
            model.cache_read_tokens += read
            model.cache_write_tokens += written
            model.output_tokens += use.output_tokens or 0
            if use.cost is None:
                model.unpriced_tokens += tokens + (use.output_tokens or 0)
            else:
                model.cost = (model.cost or 0.0) + use.cost
        for each in run.model_calls:
            model = _entry(self.models, each.model or "", ModelUsage, uptime, counters)
            model.durations.add(each.seconds, MODEL_BOUNDS)
            if each.finish:
                _bump(model.finishes, each.finish)
            if each.error:
                _bump(model.errors, each.error)

    def evict(self, unused_since: float) -> None:
        self.tools = {name: tool for name, tool in self.tools.items() if tool.last_used_uptime >= unused_since}
        self.models = {name: model for name, model in self.models.items() if model.last_used_uptime >= unused_since}


def _entry(entries: dict[str, _Used], name: str, kind: type[_Used], uptime: float, counters: Counter[str]) -> _Used:
    if (entry := entries.get(name)) is None:
        if len(entries) >= MAX_NAMES:
            counters["usage_overflow"] += 1
            name = OTHER
        entry = entries.setdefault(name, kind())
    entry.last_used_uptime = uptime
    return entry


def _bump(counts: dict[str, int], key: StrEnum) -> None:
    counts[str(key)] = counts.get(key, 0) + 1
