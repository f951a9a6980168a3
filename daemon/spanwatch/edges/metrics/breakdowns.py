"""The ways in which an agent's counters are broken down: by task type, by tool, by model, and not at all."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, repeat
from operator import add, attrgetter, itemgetter
from typing import Any, NamedTuple

from spanwatch.edges.metrics import catalogue
from spanwatch.edges.metrics.catalogue import Series
from spanwatch.edges.metrics.exposition import Labels, Scrape
from spanwatch.pipeline.judging.usage import Usage
from spanwatch.pipeline.judging.views import AgentView
from spanwatch_detectors.facts import AdmissionKind, AgentKey, ErrorKind, Finish, ModelError

Row = tuple[float, ...]
"""The values of a breakdown's columns, in order. The first says how busy the row's owner is."""
Rows = dict[AgentKey, dict[str, Row]]
"""The rows of one breakdown, by agent and then by the value of its label."""


class Column(NamedTuple):
    """One series of a breakdown, with the values of its further labels."""

    series: Series
    labels: Labels
    field: str
    kind: str | None = None
    """The key of its count, where the field is a dictionary."""

    def read(self, values: Sequence[Any]) -> Iterable[Iterable[float]]:
        """Its numbers, from the values of its field. A histogram has several in each, and any other series has one."""
        if bounds := self.series.bounds:
            empty = [0] * (len(bounds) + 1)
            return zip(*[(*accumulate(value.counts or empty), value.total) for value in values], strict=True)
        if self.kind is not None:
            return [map(dict.get, values, repeat(self.kind), repeat(0))]
        return [[value or 0 for value in values] if self.series is catalogue.COST else values]


@dataclass(frozen=True, eq=False)
class Breakdown:
    """A set of counters that an agent has once for each value of a label."""

    label: str | None
    entries: Callable[[AgentView, Usage], Mapping[str, Any]]
    columns: Sequence[Column]

    def rows(self, agents: Iterable[tuple[AgentView, Usage]]) -> Rows:
        by_agent = {view.agent: self.entries(view, usage) for view, usage in agents}
        entries = [entry for own in by_agent.values() for entry in own.values()]
        fields = {name: list(map(attrgetter(name), entries)) for name in {column.field for column in self.columns}}
        rows = zip(*(numbers for column in self.columns for numbers in column.read(fields[column.field])), strict=True)
        # Each agent takes as many of the rows as it has names.
        return {agent: dict(zip(own, rows, strict=False)) for agent, own in by_agent.items()}

    def export(self, scrape: Scrape, rows: Mapping[Labels, Row]) -> None:
        """The rows come by the labels of their agent, followed by their name."""
        owners, place = [labels if self.label else labels[:-1] for labels in rows], 0
        for series, further, *_ in self.columns:
            if series.bounds:
                width = len(series.bounds) + 2
                for labels, row in zip(owners, rows.values(), strict=True):
                    scrape.set_histogram(series, labels, row[place : place + width])
            else:
                width = 1
                samples = zip(map(add, owners, repeat(further)), map(itemgetter(place), rows.values()), strict=True)
                # A model without a price must not look free.
                scrape.samples(series).update(filter(itemgetter(1), samples) if series is catalogue.COST else samples)
            place += width


def _column(series: Series, field: str, *labels: str) -> Column:
    return Column(series, labels, field)


def _by_kind(series: Series, field: str, kinds: Iterable[str]) -> list[Column]:
    """Every kind is exported from the start, as `rate()` misses the increment with which a series appears."""
    return [Column(series, (kind,), field, kind) for kind in map(str, kinds)]


TASK_TYPES = Breakdown(
    "task_type",
    lambda view, _: {task_type.name: task_type.totals for task_type in view.task_types},
    [
        _column(catalogue.RUNS, "runs"),
        _column(catalogue.INCOMPLETE_RUNS, "incomplete_runs"),
        _column(catalogue.FAILED_RUNS, "failed_runs"),
        _column(catalogue.TOOL_CALLS, "tool_calls"),
        _column(catalogue.HIDDEN_ERRORS, "hidden_errors"),
        _column(catalogue.RETRIES, "retries"),
        _column(catalogue.LLM_CALLS, "llm_calls"),
        _column(catalogue.TOKENS, "input_tokens", "input"),
        _column(catalogue.TOKENS, "output_tokens", "output"),
        *_by_kind(catalogue.TOOL_ERRORS, "tool_errors", ErrorKind),
        *_by_kind(catalogue.ADMISSIONS, "admissions", AdmissionKind),
        *_by_kind(catalogue.OUTCOMES, "outcomes", ("success", "failure")),
    ],
)
TOOLS = Breakdown(
    "tool",
    lambda _, usage: usage.tools,
    [
        _column(catalogue.CALLS_BY_TOOL, "calls"),
        *_by_kind(catalogue.ERRORS_BY_TOOL, "errors", ErrorKind),
        _column(catalogue.TOOL_DURATION, "durations"),
    ],
)
MODELS = Breakdown(
    "model",
    lambda _, usage: usage.models,
    [
        _column(catalogue.MODEL_CALLS, "calls"),
        _column(catalogue.MODEL_TOKENS, "uncached_tokens", "input", "none"),
        _column(catalogue.MODEL_TOKENS, "cache_read_tokens", "input", "read"),
        _column(catalogue.MODEL_TOKENS, "cache_write_tokens", "input", "write"),
        _column(catalogue.MODEL_TOKENS, "output_tokens", "output", "none"),
        _column(catalogue.COST, "cost"),
        _column(catalogue.UNPRICED_TOKENS, "unpriced_tokens"),
        *_by_kind(catalogue.MODEL_ERRORS, "errors", ModelError),
        *_by_kind(catalogue.FINISHES, "finishes", Finish),
        _column(catalogue.MODEL_DURATION, "durations"),
    ],
)
WHOLE_AGENT = Breakdown(None, lambda _, usage: {"": usage}, [_column(catalogue.RUN_DURATION, "durations")])
BREAKDOWNS = (TASK_TYPES, TOOLS, MODELS, WHOLE_AGENT)
