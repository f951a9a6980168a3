"""The ways in which an agent's counters are broken down: by task type, by tool, by model, and not at all."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import attrgetter
from typing import Any, NamedTuple

from spanwatch.edges.metrics import catalogue
from spanwatch.edges.metrics.catalogue import Scrape, Series
from spanwatch.pipeline.judging.usage import Usage
from spanwatch.pipeline.judging.views import AgentView
from spanwatch_detectors.facts import AdmissionKind, ErrorKind, Finish, ModelError

Row = tuple[float, ...]
"""The values of a breakdown's columns, in order. The first says how busy the row's owner is."""


class Column(NamedTuple):
    """One series of a breakdown, with the values of its further labels."""

    series: Series
    labels: tuple[str, ...]
    read: Callable[[Any], Any]


@dataclass(frozen=True, eq=False)
class Breakdown:
    """A set of counters that an agent has once for each value of a label."""

    label: str | None
    entries: Callable[[AgentView, Usage], Mapping[str, Any]]
    columns: Sequence[Column]

    def rows(self, view: AgentView, usage: Usage) -> dict[str, Row]:
        return {name: self._row(entry) for name, entry in self.entries(view, usage).items()}

    def _row(self, entry: object) -> Row:
        row: list[float] = []
        for series, _, read in self.columns:
            value = read(entry)
            if series.bounds:
                row += [*accumulate(value.counts or [0] * (len(series.bounds) + 1)), value.total]
            else:
                row.append(value or 0)
        return tuple(row)

    def export(self, scrape: Scrape, agent: tuple[str, ...], name: str, row: Row) -> None:
        labels, place = (*agent, name) if self.label else agent, 0
        for series, further, _ in self.columns:
            if series.bounds:
                width = len(series.bounds) + 2
                scrape.set_histogram(series, labels, row[place : place + width])
            else:
                width = 1
                # A model without a price must not look free.
                if row[place] or series is not catalogue.COST:
                    scrape.set(series, labels + further, row[place])
            place += width


def _column(series: Series, field: str, *labels: str) -> Column:
    return Column(series, labels, attrgetter(field))


def _by_kind(series: Series, field: str, kinds: Iterable[str]) -> list[Column]:
    """Every kind is exported from the start, as `rate()` misses the increment with which a series appears."""

    def column(kind: str) -> Column:
        return Column(series, (kind,), lambda entry: getattr(entry, field).get(kind))

    return [column(str(kind)) for kind in kinds]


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
