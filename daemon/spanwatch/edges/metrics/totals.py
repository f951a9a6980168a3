"""The counters of task types, and of the overflow that stands for those without a label."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from spanwatch.edges.metrics import catalogue
from spanwatch.edges.metrics.caps import OVERFLOW, LabelCaps
from spanwatch.edges.metrics.catalogue import Scrape
from spanwatch.pipeline.judging.views import AgentView, Totals
from spanwatch_detectors.facts import AdmissionKind, AgentKey, ErrorKind

_OTHER_AGENTS = AgentKey(OVERFLOW)
# For each count in `Totals`, its series and the values of that series' further labels.
_COUNTS = {
    "runs": (catalogue.RUNS, ()),
    "incomplete_runs": (catalogue.INCOMPLETE_RUNS, ()),
    "tool_calls": (catalogue.TOOL_CALLS, ()),
    "hidden_errors": (catalogue.HIDDEN_ERRORS, ()),
    "retries": (catalogue.RETRIES, ()),
    "llm_calls": (catalogue.LLM_CALLS, ()),
    "input_tokens": (catalogue.TOKENS, ("input",)),
    "output_tokens": (catalogue.TOKENS, ("output",)),
}
# Every kind is exported from the start, as `rate()` misses the first increment of a series that appears with it.
_COUNTS_BY_KIND = [
    *(("tool_errors", catalogue.TOOL_ERRORS, kind.value) for kind in ErrorKind),
    *(("admissions", catalogue.ADMISSIONS, kind.value) for kind in AdmissionKind),
    *(("outcomes", catalogue.OUTCOMES, kind) for kind in ("success", "failure")),
]
_COLUMNS = [*_COUNTS.values(), *((series, (kind,)) for _, series, kind in _COUNTS_BY_KIND)]
_ZEROS = (0,) * len(_COLUMNS)

Row = tuple[int, ...]


def _row(totals: Totals) -> Row:
    counts = [getattr(totals, name) for name in _COUNTS]
    return (*counts, *[getattr(totals, name).get(kind, 0) for name, _, kind in _COUNTS_BY_KIND])


def agent_labels(agent: AgentKey) -> tuple[str, ...]:
    return (agent.name, agent.environment, agent.namespace)


class TotalsExporter:
    """The exporter of task types' counters. An overflow sums increments, so an eviction or a move never lowers it."""

    def __init__(self, caps: LabelCaps) -> None:
        self._caps = caps
        self._seen: dict[AgentKey, dict[str, Row]] = {}
        self._overflow: dict[AgentKey, Row] = {}

    def skip_history(self, views: Sequence[AgentView]) -> None:
        """Note restored totals as seen, since an overflow that began with them would look like a burst of runs."""
        for view in views:
            self._seen[view.agent] = {task_type.name: _row(task_type.totals) for task_type in view.task_types}

    def export(self, views: Sequence[AgentView], scrape: Scrape) -> None:
        earlier, self._seen = self._seen, {}
        overflowed: Counter[str] = Counter(agent=0, task_type=0)
        for view in views:
            labelled = self._caps.labelled.get(view.agent)
            owner = _OTHER_AGENTS if labelled is None else view.agent
            overflowed["agent"] += labelled is None
            before = earlier.get(view.agent, {})
            seen = self._seen[view.agent] = {}
            for task_type in view.task_types:
                row = seen[task_type.name] = _row(task_type.totals)
                if labelled and task_type.name in labelled and task_type.name != OVERFLOW:
                    _export(scrape, view.agent, task_type.name, row)
                else:
                    overflowed["task_type"] += 1
                    self._add(owner, row, before.get(task_type.name, _ZEROS))
        self._overflow = {key: row for key, row in self._overflow.items() if key in self._seen or key == _OTHER_AGENTS}
        for agent, row in self._overflow.items():
            _export(scrape, agent, OVERFLOW, row)
        for label, count in overflowed.items():
            scrape.set(catalogue.OVERFLOWED, (label,), count)

    def _add(self, owner: AgentKey, row: Row, before: Row) -> None:
        total = self._overflow.setdefault(owner, _ZEROS)
        if row == before:
            return
        if any(new < old for new, old in zip(row, before, strict=True)):
            before = _ZEROS
        self._overflow[owner] = tuple(held + new - old for held, new, old in zip(total, row, before, strict=True))


def _export(scrape: Scrape, agent: AgentKey, task_type: str, row: Row) -> None:
    labels = (*agent_labels(agent), task_type)
    for (series, extra), value in zip(_COLUMNS, row, strict=True):
        scrape.set(series, labels + extra, value)
