"""Measure how much of a backtest's period went on learning what is normal, when no shift could be found."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass

from spanwatch.pipeline.judging.judge import Judge
from spanwatch_detectors.facts import AgentKey, RunFacts

_LOOK_EVERY = 0.1
"""A rule's state is costly to work out, so it is looked at only when an agent's runs have grown by this share."""


@dataclass
class _Progress:
    runs: int = 0
    next_look: float = 5.0
    is_warm: bool = False
    began: float = math.inf
    until: float = -math.inf
    """The times of its first and last run in the period while it was learning."""


class WarmUp:
    """A count of the period's runs that were judged while most of their agent's rules, or a changed one, learnt."""

    def __init__(self, since: float, changed: Mapping[AgentKey, Set[str]]) -> None:
        self.runs = self.all_runs = 0
        self._since, self._changed = since, changed
        self._agents: defaultdict[AgentKey, _Progress] = defaultdict(_Progress)

    def note(self, judge: Judge, run: RunFacts) -> None:
        own = self._agents[run.agent]
        own.runs += 1
        if not own.is_warm and own.runs >= own.next_look:
            own.next_look = own.runs + max(5.0, own.runs * _LOOK_EVERY)
            own.is_warm = self._is_warm(judge, run.agent)
        if run.ended >= self._since and not run.continued:
            self.all_runs += 1
            if not own.is_warm:
                self.runs += 1
                own.began, own.until = min(own.began, run.ended), max(own.until, run.ended)

    def longest(self) -> tuple[float, AgentKey]:
        """Ask only if `runs` is not zero."""
        return max((own.until - own.began, agent) for agent, own in self._agents.items())

    def unfinished(self, judge: Judge) -> list[AgentKey]:
        return sorted(agent for agent, own in self._agents.items() if not (own.is_warm or self._is_warm(judge, agent)))

    def _is_warm(self, judge: Judge, agent: AgentKey) -> bool:
        states = judge.rule_states(agent)
        counts = Counter(states.values())
        is_learning = any(states.get(name) == "learning" for name in self._changed[agent])
        return not is_learning and counts["learning"] <= counts["watching"] + counts["firing"]
