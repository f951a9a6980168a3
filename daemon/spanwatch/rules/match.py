"""Which runs a rule, an override or a maintenance window is for."""

from __future__ import annotations

from spanwatch.rules.base import Strict, Texts, matches
from spanwatch_detectors.facts import AgentKey


class Match(Strict):
    """Shell-style patterns. A key that is left out matches everything."""

    agent: Texts = ("*",)
    environment: Texts = ("*",)
    service_namespace: Texts = ("*",)
    task_type: Texts = ("*",)

    @property
    def is_for_every_task_type(self) -> bool:
        return "*" in self.task_type

    def covers(self, key: AgentKey, task_type: str | None) -> bool:
        """Without a task type, whether it covers all of the agent's runs."""
        covers_task = self.is_for_every_task_type if task_type is None else self.covers_task_type(task_type)
        return covers_task and self.covers_agent(key)

    def covers_agent(self, key: AgentKey) -> bool:
        return (
            matches(key.name, self.agent)
            and matches(key.environment, self.environment)
            and matches(key.namespace, self.service_namespace)
        )

    def covers_task_type(self, task_type: str) -> bool:
        return matches(task_type, self.task_type)
