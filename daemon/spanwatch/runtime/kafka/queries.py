"""Answer API requests for all agents. Queries travel on the control topic, so workers need not reach each other."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

import msgspec
import structlog

from spanwatch.interfaces import Overloaded
from spanwatch.pipeline.alerts.model import Alert
from spanwatch.pipeline.judging.judge import Judge
from spanwatch.pipeline.judging.views import AgentView
from spanwatch.runtime.kafka.context import Context
from spanwatch.runtime.kafka.framing import frame
from spanwatch.runtime.kafka.messages import Query, Reply, Subject, partition_of_agent
from spanwatch.runtime.kafka.ownership import Ownership
from spanwatch.runtime.kafka.stateful import JudgingPartition
from spanwatch_detectors.facts import AgentKey

REPLY_SECONDS = 20.0
"""This is long enough for a dead worker's partitions to find a new owner."""
ASK_AGAIN_SECONDS = 2.0

log = structlog.get_logger()


class _PendingQuery:
    def __init__(self, partitions: Iterable[int]) -> None:
        self.missing = set(partitions)
        self.replies: dict[int, msgspec.Raw] = {}
        self.complete = asyncio.Event()

    def add(self, reply: Reply) -> None:
        self.missing.discard(reply.partition)
        self.replies[reply.partition] = reply.value
        if not self.missing:
            self.complete.set()


class FleetQueries:
    """The `Fleet` on Kafka: it queries the owner of each judging partition, and replies for its own."""

    def __init__(self, context: Context, ownership: Ownership) -> None:
        self.pending: dict[bytes, _PendingQuery] = {}
        """The queries that await replies, by the key of those replies."""
        self._context = context
        self._ownership = ownership

    async def agents(self) -> list[AgentView]:
        parts = await self._ask("agents", list[AgentView])
        return sorted((view for part in parts for view in part), key=lambda view: view.agent)

    async def agent(self, key: AgentKey, task_types: Collection[str] | None = None) -> AgentView | None:
        wanted = None if task_types is None else sorted(task_types)
        view: AgentView | None = (await self._ask("agent", AgentView | None, key, wanted))[0]
        return view

    async def alerts(self) -> list[Alert]:
        parts = await self._ask("alerts", list[Alert])
        return sorted((alert for part in parts for alert in part), key=lambda alert: alert.fired_at, reverse=True)

    async def export_agent(self, key: AgentKey) -> bytes | None:
        state: bytes | None = (await self._ask("export", bytes | None, key))[0]
        return state

    async def reply(self, query: Query) -> None:
        topic, key = self._context.topics.control, query.id.encode()
        try:
            records = [record for reply in self._replies(query) for record in frame(topic, 0, reply, key)]
        except Exception:
            # A query changes no state, and stopping here would stop each next owner too, as the query is repeated.
            log.exception("a query from another worker could not be answered", about=query.about)
            return
        await self._context.writer.write(records)

    async def _ask(
        self, about: Subject, shape: Any, agent: AgentKey | None = None, task_types: list[str] | None = None
    ) -> list[Any]:
        """Return the reply of each partition concerned. Raise if one is missing, so no list lacks agents."""
        context = self._context
        pending = _PendingQuery([partition_of_agent(agent, context.partitions)] if agent else range(context.partitions))
        name = secrets.token_hex(8)
        self.pending[name.encode()] = pending
        try:
            async with asyncio.timeout(REPLY_SECONDS):
                while pending.missing:
                    for reply in self._replies(Query(name, about, sorted(pending.missing), agent, task_types)):
                        pending.add(reply)
                    if pending.missing:
                        query = Query(name, about, sorted(pending.missing), agent, task_types)
                        await context.writer.write(frame(context.topics.control, 0, query))
                    with suppress(TimeoutError):
                        async with asyncio.timeout(ASK_AGAIN_SECONDS):
                            await pending.complete.wait()
        except TimeoutError:
            missing = ", ".join(map(str, sorted(pending.missing)))
            raise Overloaded(f"no worker answers for these partitions of {context.topics.runs}: {missing}", 5) from None
        finally:
            del self.pending[name.encode()]
        return [msgspec.msgpack.decode(value, type=shape) for _, value in sorted(pending.replies.items())]

    def _replies(self, query: Query) -> list[Reply]:
        return [
            Reply(each.address.partition, msgspec.Raw(msgspec.msgpack.encode(_look_up(each.stage.judge, query))))
            for each in self._ownership.active(JudgingPartition)
            if each.address.partition in query.partitions
        ]


def _look_up(judge: Judge, query: Query) -> object:
    if query.agent is None:
        return judge.agents() if query.about == "agents" else judge.alerts()
    if query.about == "agent":
        return judge.agent(query.agent, query.task_types)
    return judge.export_agent(query.agent)
