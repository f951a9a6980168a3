"""Say in the log what the daemon cannot see: rules that are blind, and spans that form no run."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

import structlog

from spanwatch.pipeline.extract.unread import Unread, UnreadSpans
from spanwatch.pipeline.judging.judge import Judge
from spanwatch_detectors.facts import AgentKey
from spanwatch_detectors.needs import Gap

_POLL_SECONDS = 3.0
_PATIENCE_SECONDS = 60.0
"""How long a request that has not ended may take over its first model or tool call."""

log = structlog.get_logger()


class CoverageLog:
    """A writer of one line for each change, so that a lasting gap does not fill the log."""

    def __init__(self, unread: UnreadSpans, judges: Callable[[], Sequence[Judge]], otlp_url: str) -> None:
        self._unread, self._judges, self._otlp_url = unread, judges, otlp_url
        self._waiting_since: dict[AgentKey, float] = {}
        self._told: set[AgentKey] = set()
        self._runs: dict[AgentKey, int] = {}
        self._gaps: dict[AgentKey, set[Gap]] = {}

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            for _ in self.poll(time.monotonic()):
                await asyncio.sleep(0)

    def poll(self, now: float) -> Iterator[None]:
        """Pauses after each agent that has had runs, so that a large fleet does not hold up the stream."""
        self._tell_unread(self._unread.services.values(), now)
        runs = {}
        for judge in self._judges():
            for agent, count in judge.run_counts().items():
                runs[agent] = count
                if count != self._runs.get(agent, 0):
                    self._tell_gaps(agent, judge.gaps(agent))
                    yield
        self._runs = runs
        self._gaps = {agent: gaps for agent, gaps in self._gaps.items() if agent in runs}

    def _tell_unread(self, services: Iterable[Unread], now: float) -> None:
        waiting = {}
        for unread in services:
            since = waiting[unread.service] = self._waiting_since.get(unread.service, now)
            is_due = now > since if unread.has_ended else now - since >= _PATIENCE_SECONDS
            if is_due and unread.service not in self._told:
                self._told.add(unread.service)
                log.warning(
                    "spans look like an agent's and form no run",
                    service=str(unread.service),
                    library=unread.library,
                    example=unread.name,
                    otlp_address=self._otlp_url,
                    cure="describe them under mapping.spans in the rules",
                )
        self._waiting_since = waiting

    def _tell_gaps(self, agent: AgentKey, by_rule: dict[str, Gap]) -> None:
        before, now = self._gaps.get(agent, set()), set(by_rule.values())
        for gap in sorted(now - before):
            rules = ", ".join(rule for rule, own in by_rule.items() if own == gap)
            log.info("rules are blind", agent=str(agent), rules=rules, missing=gap.need.value, cure=gap.cure)
        for need in sorted({gap.need for gap in before} - {gap.need for gap in now}):
            log.info("an input is no longer missing", agent=str(agent), input=need.value)
        self._gaps[agent] = now
