"""Decide which agents and task types get series of their own."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Annotated

from pydantic import Field

from spanwatch.pipeline.judging.views import AgentView
from spanwatch.settings import EnvironmentSettings
from spanwatch_detectors.facts import AgentKey

OVERFLOW = "__overflow__"


class MetricsSettings(EnvironmentSettings):
    metrics_max_agents: Annotated[int, Field(ge=0)] = 200
    """Agents with series of their own. Further ones are counted under `agent="__overflow__"`."""
    metrics_max_task_types_per_agent: Annotated[int, Field(ge=0)] = 50
    """Task types of one agent with series of their own. Further ones are counted under `task_type="__overflow__"`."""
    metrics_max_task_types: Annotated[int, Field(ge=0)] = 1000
    """The same limit for all agents together."""


class LabelCaps:
    """The agents and task types that have a label. Each keeps it while it exists, so a newcomer displaces nobody."""

    def __init__(self, settings: MetricsSettings) -> None:
        self._settings = settings
        self._task_types = 0
        self.labelled: dict[AgentKey, set[str]] = {}

    def update(self, views: Sequence[AgentView]) -> None:
        """Free the labels of what has gone, and give free ones to the busiest."""
        self.labelled = {
            view.agent: self.labelled[view.agent].intersection(task_type.name for task_type in view.task_types)
            for view in views
            if view.agent in self.labelled
        }
        self._task_types = sum(map(len, self.labelled.values()))
        waiting: list[tuple[int, int, AgentKey, str]] = []
        for view in sorted(views, key=lambda view: -sum(task_type.totals.runs for task_type in view.task_types)):
            if view.agent not in self.labelled and len(self.labelled) < self._settings.metrics_max_agents:
                self.labelled[view.agent] = set()
            if view.agent in self.labelled and (room := self._room(view.agent)):
                names = self.labelled[view.agent]
                busiest = sorted((-kind.totals.runs, kind.name) for kind in view.task_types if kind.name not in names)
                waiting += [
                    (turn, runs, view.agent, name) for turn, (runs, name) in enumerate(busiest[:room], len(names))
                ]
        # Agents take turns, so that a few with many task types do not use up the labels of all.
        for _, _, agent, name in sorted(waiting)[: self._settings.metrics_max_task_types - self._task_types]:
            self.labelled[agent].add(name)
            self._task_types += 1

    def level_filter(self) -> Callable[[AgentKey, str], bool]:
        """Choose whose signal levels one scrape computes: labelled task types, and a limited number of others."""
        candidates = itertools.count()

        def wanted(agent: AgentKey, task_type: str) -> bool:
            if agent not in self.labelled and len(self.labelled) >= self._settings.metrics_max_agents:
                return False
            if task_type in self.labelled.get(agent, ()):
                return True
            return self._room(agent) > 0 and next(candidates) < self._settings.metrics_max_task_types

        return wanted

    def _room(self, agent: AgentKey) -> int:
        own = self._settings.metrics_max_task_types_per_agent - len(self.labelled.get(agent, ()))
        return min(own, self._settings.metrics_max_task_types - self._task_types)
