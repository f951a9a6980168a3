"""Export the counters of a breakdown, and the overflow that stands for the values without a label."""

from __future__ import annotations

from collections.abc import Container, Mapping

from spanwatch.edges.metrics import catalogue
from spanwatch.edges.metrics.breakdowns import Breakdown, Row, Rows
from spanwatch.edges.metrics.caps import OVERFLOW
from spanwatch.edges.metrics.exposition import Labels, Scrape
from spanwatch_detectors.facts import AgentKey

_OTHER_AGENTS = AgentKey(OVERFLOW)


def agent_labels(agent: AgentKey) -> tuple[str, ...]:
    return (agent.name, agent.environment, agent.namespace)


class TotalsExporter:
    """The exporter of one breakdown. An overflow sums increments, so an eviction or a move never lowers it."""

    def __init__(self, breakdown: Breakdown) -> None:
        self._breakdown = breakdown
        self._seen: Rows = {}
        self._overflow: dict[AgentKey, Row] = {}

    def skip_history(self, rows: Rows) -> None:
        """Note restored totals as seen, since an overflow that began with them would look like a burst of runs."""
        self._seen |= rows

    def export(self, rows: Rows, labelled: Mapping[AgentKey, Container[str]], scrape: Scrape) -> None:
        earlier, self._seen, overflowed = self._seen, dict(rows), 0
        shown: dict[Labels, Row] = {}
        for agent, own in rows.items():
            names, before = labelled.get(agent), earlier.get(agent, {})
            owner, labels = _OTHER_AGENTS if names is None else agent, agent_labels(agent)
            for name, row in own.items():
                if names and name in names and name != OVERFLOW:
                    shown[*labels, name] = row
                else:
                    overflowed += 1
                    if row != before.get(name) or owner not in self._overflow:
                        self._add(owner, row, before.get(name))
        self._overflow = {key: row for key, row in self._overflow.items() if key in rows or key == _OTHER_AGENTS}
        shown |= {(*agent_labels(agent), OVERFLOW): row for agent, row in self._overflow.items()}
        self._breakdown.export(scrape, shown)
        if self._breakdown.label:
            scrape.set(catalogue.OVERFLOWED, (self._breakdown.label,), overflowed)

    def _add(self, owner: AgentKey, row: Row, before: Row | None) -> None:
        zeros = (0,) * len(row)
        total = self._overflow.setdefault(owner, zeros)
        if before is None or any(new < old for new, old in zip(row, before, strict=True)):
            before = zeros
        self._overflow[owner] = tuple(held + (new - old) for held, new, old in zip(total, row, before, strict=True))
