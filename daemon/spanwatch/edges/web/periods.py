"""An agent's plots over a day or a week."""

from __future__ import annotations

import asyncio
from collections.abc import Collection
from dataclasses import dataclass

from spanwatch.edges.web import lookup
from spanwatch.errors import UserError
from spanwatch.interfaces import Runtime, blocks_of
from spanwatch.pacing import paced
from spanwatch.pipeline.history.paging import Wanted
from spanwatch.pipeline.history.plotting import Sample
from spanwatch.pipeline.judging.views import AgentView
from spanwatch.rules.model import RuleSet

PERIODS = {"day": 86400.0, "week": 7 * 86400.0}


@dataclass
class Period:
    """What the page says of the period that it plots."""

    name: str
    span: tuple[float, float] | None = None
    """None if the plots have only the recent runs after all."""
    note: str | None = None


class PeriodPlotter:
    """It plots for one caller at a time, which bounds the memory and the daemon's time that callers can take."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._turn = asyncio.Lock()

    async def replot(
        self, view: AgentView, task_types: Collection[str], name: str, rules: RuleSet, now: float
    ) -> Period:
        """Change the levels of these task types in the view."""
        lookup.check_names("period", [name], PERIODS)
        history, sample, since = self._runtime.history, Sample(), now - PERIODS[name]
        async with self._turn:
            try:
                extent = await history.extent()
                async for block in blocks_of(history, Wanted(view.agent, since)):
                    sample.add(block)
            except UserError as error:
                return Period(name, note=str(error))
            if sample.is_empty or (exported := await self._runtime.export_agent(view.agent)) is None:
                return Period(name, note=f"no run of this agent from the last {name} is kept")
            shown = [each for each in view.task_types if each.name in task_types]
            await paced(sample.replot(shown, exported, rules, since))
        return Period(name, (since, now), extent.warning if (extent.cut_at or 0) > since else None)
