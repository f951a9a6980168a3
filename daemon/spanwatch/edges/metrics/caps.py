"""Decide which agents, task types, tools and models get series of their own."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from typing import Annotated

from pydantic import Field

from spanwatch.edges.metrics.breakdowns import MODELS, TASK_TYPES, TOOLS, WHOLE_AGENT, Breakdown, Rows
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
    metrics_max_tools_per_agent: Annotated[int, Field(ge=0)] = 50
    """Tools of one agent with series of their own. Further ones are counted under `tool="__overflow__"`."""
    metrics_max_tools: Annotated[int, Field(ge=0)] = 500
    """The same limit for all agents together."""
    metrics_max_models_per_agent: Annotated[int, Field(ge=0)] = 10
    """Models of one agent with series of their own. Further ones are counted under `model="__overflow__"`."""
    metrics_max_models: Annotated[int, Field(ge=0)] = 400
    """The same limit for all agents together."""


class ValueCap:
    """The values of one label that have series. Each keeps them while it exists, so a newcomer displaces nobody."""

    def __init__(self, per_agent: int, in_all: int) -> None:
        self._per_agent, self.in_all, self._used = per_agent, in_all, 0
        self.labelled: dict[AgentKey, set[str]] = {}

    def update(self, agents: set[AgentKey], rows: Rows) -> None:
        """Free the labels of what has gone, and give free ones to the busiest."""
        self.labelled = {agent: self.labelled.get(agent, set()).intersection(rows[agent]) for agent in agents}
        self._used = sum(map(len, self.labelled.values()))
        waiting: list[tuple[int, float, AgentKey, str]] = []
        for agent, names in self.labelled.items():
            if room := self.room(agent):
                busiest = sorted((-row[0], name) for name, row in rows[agent].items() if name not in names)
                waiting += [(turn, use, agent, name) for turn, (use, name) in enumerate(busiest[:room], len(names))]
        # Agents take turns, so that a few with many values do not use up the labels of all.
        for _, _, agent, name in sorted(waiting)[: self.in_all - self._used]:
            self.labelled[agent].add(name)
            self._used += 1

    def room(self, agent: AgentKey) -> int:
        return min(self._per_agent - len(self.labelled.get(agent, ())), self.in_all - self._used)


class LabelCaps:
    """The agents that have a label, and the cap of each breakdown."""

    def __init__(self, settings: MetricsSettings) -> None:
        self._max_agents = settings.metrics_max_agents
        self.agents: set[AgentKey] = set()
        self.values = {
            TASK_TYPES: ValueCap(settings.metrics_max_task_types_per_agent, settings.metrics_max_task_types),
            TOOLS: ValueCap(settings.metrics_max_tools_per_agent, settings.metrics_max_tools),
            MODELS: ValueCap(settings.metrics_max_models_per_agent, settings.metrics_max_models),
            WHOLE_AGENT: ValueCap(1, self._max_agents),
        }

    def update(self, rows: Mapping[Breakdown, Rows]) -> None:
        tasks = rows[TASK_TYPES]
        self.agents &= tasks.keys()
        waiting = [agent for agent in tasks if agent not in self.agents]
        waiting.sort(key=lambda agent: -sum(row[0] for row in tasks[agent].values()))
        self.agents.update(waiting[: self._max_agents - len(self.agents)])
        for breakdown, cap in self.values.items():
            cap.update(self.agents, rows[breakdown])

    def may_show(self, agent: AgentKey) -> bool:
        """Whether an agent has a label, or might get one in this scrape."""
        return agent in self.agents or len(self.agents) < self._max_agents

    def level_filter(self) -> Callable[[AgentKey, str], bool]:
        """Choose whose signal levels one scrape computes: labelled task types, and a limited number of others."""
        candidates, cap = itertools.count(), self.values[TASK_TYPES]

        def wanted(agent: AgentKey, task_type: str) -> bool:
            if not self.may_show(agent):
                return False
            if task_type in cap.labelled.get(agent, ()):
                return True
            return cap.room(agent) > 0 and next(candidates) < cap.in_all

        return wanted
