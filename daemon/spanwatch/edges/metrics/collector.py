"""Read the pipeline's state at each scrape. That state belongs to the event loop, so `scrape` must run there."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import Protocol
from weakref import WeakKeyDictionary

from prometheus_client import CollectorRegistry, Gauge, ProcessCollector, disable_created_metrics

from spanwatch.edges.metrics import catalogue
from spanwatch.edges.metrics.agents import export_agent, export_alert
from spanwatch.edges.metrics.breakdowns import BREAKDOWNS, TASK_TYPES, Breakdown, Rows
from spanwatch.edges.metrics.caps import LabelCaps, MetricsSettings
from spanwatch.edges.metrics.exposition import Scrape
from spanwatch.edges.metrics.totals import TotalsExporter, agent_labels
from spanwatch.interfaces import Runtime
from spanwatch.pipeline.alerts.model import Alert
from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.judging.judge import Judge
from spanwatch.pipeline.judging.views import AgentView

TURN_SECONDS = 0.05
"""How long a scrape runs before it yields: about as long as a request of spans, so that neither starves the other."""


class _Stage(Protocol):
    @property
    def counters(self) -> Mapping[str, int]: ...


def new_registry(runtime: str) -> CollectorRegistry:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    build = Gauge("spanwatch_build_info", "1, with the version and runtime.", ["version", "runtime"], registry=registry)
    build.labels(version("spanwatch"), runtime).set(1)
    return registry


def _rows(breakdown: Breakdown, judges: dict[Judge, list[AgentView]]) -> Rows:
    return breakdown.rows((view, judge.usage(view.agent)) for judge in judges for view in judges[judge])


class PipelineCollector:
    """The source of the pipeline's series. It exports only what this process owns, so sums across workers hold."""

    def __init__(
        self,
        runtime: Runtime,
        reader: Callable[[], SpanReader],
        settings: MetricsSettings,
        alert_page: Callable[[Alert], str | None],
    ) -> None:
        self._alert_page = alert_page
        self._runtime = runtime
        self._reader = reader
        self._caps = LabelCaps(settings)
        self._totals = {breakdown: TotalsExporter(breakdown) for breakdown in BREAKDOWNS}
        self._counted: WeakKeyDictionary[_Stage, dict[str, int]] = WeakKeyDictionary()
        self._events: Counter[tuple[str, str]] = Counter()
        self._scraping = asyncio.Lock()
        self.observe()

    def observe(self) -> None:
        """Follow stages as they come and go, on a rebalance or a reload. Cheap, and meant to be called often."""
        self._count("reader", self._reader())
        for assembler in self._runtime.assemblers():
            self._counted.setdefault(assembler, dict(assembler.counters))
            self._count("assembler", assembler)
        for judge in self._runtime.judges():
            if judge not in self._counted:
                self._counted[judge] = dict(judge.counters)
                views = list(judge.overviews(lambda agent, task_type: False, lambda agent: False))
                for breakdown, totals in self._totals.items():
                    totals.skip_history(_rows(breakdown, {judge: views}))
            self._count("judge", judge)

    def _count(self, name: str, stage: _Stage) -> None:
        before, counters = self._counted.get(stage, {}), dict(stage.counters)
        for event, count in counters.items():
            self._events[name, event] += max(0, count - before.get(event, 0))
        self._counted[stage] = counters

    async def scrape(self) -> Scrape:
        """This yields to the event loop as it goes, so that spans and probes are served meanwhile."""
        async with self._scraping:
            return self._export(await self._views())

    async def _views(self) -> dict[Judge, list[AgentView]]:
        wanted, seen = self._caps.level_filter(), dict[Judge, list[AgentView]]()
        turn_ends = time.monotonic() + TURN_SECONDS
        # Partitions may come and go between two turns.
        while judge := next((judge for judge in self._runtime.judges() if judge not in seen), None):
            self.observe()
            views = seen[judge] = []
            for view in judge.overviews(wanted, self._caps.may_show):
                views.append(view)
                if time.monotonic() >= turn_ends:
                    await asyncio.sleep(0)
                    turn_ends = time.monotonic() + TURN_SECONDS
        return {judge: seen[judge] for judge in self._runtime.judges()}

    def _export(self, judges: dict[Judge, list[AgentView]]) -> Scrape:
        self.observe()
        scrape, views = Scrape(), [view for own in judges.values() for view in own]
        rows = {breakdown: _rows(breakdown, judges) for breakdown in BREAKDOWNS}
        self._caps.update(rows)
        for breakdown, totals in self._totals.items():
            totals.export(rows[breakdown], self._caps.values[breakdown].labelled, scrape)
        scrape.set(catalogue.OVERFLOWED, ("agent",), len(views) - len(self._caps.agents))
        for view in views:
            if view.agent in self._caps.agents:
                export_agent(view, self._caps.values[TASK_TYPES].labelled[view.agent], scrape)
        for judge in judges:
            for alert in judge.firing():
                export_alert(alert, self._runtime.is_muted(alert), self._alert_page(alert), scrape)
            for agent, passed_at in judge.drills_passed().items():
                scrape.set(catalogue.DRILL_PASSED, agent_labels(agent), passed_at)
        scrape.set(catalogue.AGENTS, (), len(views))
        scrape.set(catalogue.TASK_TYPES, (), sum(len(view.task_types) for view in views))
        scrape.set(catalogue.OPEN_TRACES, (), sum(assembler.open_traces for assembler in self._runtime.assemblers()))
        scrape.set(catalogue.PENDING_RUNS, (), sum(judge.pending for judge in judges))
        for labels, count in self._events.items():
            scrape.set(catalogue.EVENTS, labels, count)
        return scrape
