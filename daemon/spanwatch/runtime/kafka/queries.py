"""Ask things of the owners of partitions. Queries travel on the control topic, so workers need not reach each other."""

from __future__ import annotations

import asyncio
import secrets
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

import msgspec
import structlog

from spanwatch.interfaces import Overloaded
from spanwatch.pipeline.alerts.fleet import FleetIncident
from spanwatch.pipeline.alerts.model import Alert
from spanwatch.pipeline.alerts.mutes import Mute
from spanwatch.pipeline.history.blocks import Block
from spanwatch.pipeline.history.paging import Wanted
from spanwatch.pipeline.judging.views import AgentView
from spanwatch.runtime.history import blocks_in
from spanwatch.runtime.kafka.context import Context
from spanwatch.runtime.kafka.framing import frame
from spanwatch.runtime.kafka.messages import GROUPING_PARTITION, Query, Reply, Subject, partition_of_agent
from spanwatch.runtime.kafka.ownership import Ownership
from spanwatch.runtime.kafka.stages import JudgingStage
from spanwatch.runtime.kafka.stateful import JudgingPartition
from spanwatch_detectors.facts import AgentKey

REPLY_SECONDS = 20.0
"""This is long enough for a dead worker's partitions to find a new owner."""
ASK_AGAIN_SECONDS = 2.0
FORWARD_BATCH = 200
FORWARD_ATTEMPTS = 3
"""After this many queries without an answer each outbox pages by itself, since twice is better than never."""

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
        view: AgentView | None = (await self._ask("agent", AgentView | None, agent=key, task_types=wanted))[0]
        return view

    async def alerts(self) -> list[Alert]:
        parts = await self._ask("alerts", list[Alert])
        return sorted((alert for part in parts for alert in part), key=lambda alert: alert.fired_at, reverse=True)

    async def export_agent(self, key: AgentKey) -> bytes | None:
        state: bytes | None = (await self._ask("export", bytes | None, agent=key))[0]
        return state

    async def fleet_incidents(self) -> list[FleetIncident]:
        parts = await self._ask("incidents", list[FleetIncident])
        return sorted((incident for part in parts for incident in part), key=lambda incident: -incident.fired_at)

    async def mutes(self) -> list[Mute]:
        """A mute is listed while any partition has it, so one that a failed request left in some can be removed."""
        found = {mute.id: mute for part in await self._ask("mutes", list[Mute]) for mute in part}
        return sorted(found.values(), key=lambda mute: -mute.starts_at)

    async def unwritten(self, wanted: Wanted) -> list[Block]:
        parts = await self._ask("unwritten", list[Block], agent=wanted.agent)
        return [block for part in parts for block in part if wanted.covers(block)]

    async def put_mute(self, mute: Mute) -> None:
        self._context.older.refuse("a mute")
        await self._ask("put_mute", None, mute=mute)

    async def keep_forwarding(self) -> None:
        """Take each outbox's alerts to the grouping partition. They stay in their outbox until it has stored them."""
        released, failures = self._context.alerts_released, 0
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await released.wait()
            released.clear()
            outboxes = [each.stage.outbox for each in self._ownership.active(JudgingPartition)]
            for outbox in outboxes:
                outbox.page_singly(self._context.older.present, time.time())
            batches = {outbox: outbox.to_forward[:FORWARD_BATCH] for outbox in outboxes if outbox.to_forward}
            if not batches or GROUPING_PARTITION in self._context.older.partitions:
                failures = 0
                continue
            try:
                await self._ask("group", None, events=[entry.event for batch in batches.values() for entry in batch])
            except Overloaded as error:
                failures += 1
                log.warning("alerts could not be handed over for grouping", reason=str(error), attempts=failures)
                for each in self._ownership.active(JudgingPartition) if failures >= FORWARD_ATTEMPTS else ():
                    each.stage.outbox.group_here(time.time())
                continue
            failures = 0
            for outbox, batch in batches.items():
                outbox.forwarded(batch)
            released.set()

    async def reply(self, query: Query) -> None:
        topic, key = self._context.topics.control, query.id.encode()
        try:
            replies = await self._change(query) if query.changes_state else self._replies(query)
            records = [record for reply in replies for record in frame(topic, 0, reply, key)]
        except Exception:
            # Stopping here would stop each next owner too, as the query is repeated.
            log.exception("a query from another worker could not be answered", about=query.about)
            return
        await self._context.writer.write(records)

    async def _ask(self, about: Subject, shape: Any, **details: Any) -> list[Any]:
        """Return the reply of each partition concerned. Raise if one is missing, so no list lacks agents."""
        context = self._context
        query = Query(secrets.token_hex(8), about, list(range(context.partitions)), **details)
        if query.agent:
            query.partitions = [partition_of_agent(query.agent, context.partitions)]
        elif about == "group":
            query.partitions = [GROUPING_PARTITION]
        pending = self.pending[query.id.encode()] = _PendingQuery(query.partitions)
        try:
            async with asyncio.timeout(REPLY_SECONDS):
                while pending.missing:
                    if about in ("mutes", "incidents", "unwritten"):
                        pending.missing -= context.older.partitions
                    # A change goes round by the control topic even to this worker, so that it takes one path.
                    for reply in () if query.changes_state else self._replies(query):
                        pending.add(reply)
                    query.partitions = sorted(pending.missing)
                    if not pending.missing:
                        break
                    await context.writer.write(frame(context.topics.control, 0, query))
                    with suppress(TimeoutError):
                        async with asyncio.timeout(ASK_AGAIN_SECONDS):
                            await pending.complete.wait()
        except TimeoutError:
            missing = ", ".join(map(str, sorted(pending.missing)))
            raise Overloaded(f"no worker answers for these partitions of {context.topics.runs}: {missing}", 5) from None
        finally:
            del self.pending[query.id.encode()]
        return [msgspec.msgpack.decode(value, type=shape) for _, value in sorted(pending.replies.items())]

    def _asked(self, query: Query) -> list[JudgingPartition]:
        owned = self._ownership.active(JudgingPartition)
        # During a rebalance the next owner may already have loaded its snapshot, and would miss the change.
        may_answer = self._ownership.is_member or not query.changes_state
        return [each for each in owned if may_answer and each.address.partition in query.partitions]

    def _replies(self, query: Query) -> list[Reply]:
        return [_reply(each, _look_up(each.stage, query, time.time())) for each in self._asked(query)]

    async def _change(self, query: Query) -> list[Reply]:
        changed = self._asked(query)
        for partition in changed:
            partition.stage.ungrouped += query.events
            if query.mute:
                partition.stage.outbox.put_mute(query.mute, time.time())
        await asyncio.gather(*(partition.wait_for_snapshot() for partition in changed))
        return [_reply(partition, None) for partition in self._asked(query) if partition in changed]


def _reply(partition: JudgingPartition, value: object) -> Reply:
    return Reply(partition.address.partition, msgspec.Raw(msgspec.msgpack.encode(value)))


def _look_up(stage: JudgingStage, query: Query, now: float) -> object:
    judge, muter = stage.judge, stage.outbox.muter
    match query.about:
        case "agents":
            return [muter.marked_view(view, now) for view in judge.agents()]
        case "alerts":
            return [muter.marked(alert, now) for alert in judge.alerts()]
        case "mutes":
            return muter.active(now)
        case "incidents":
            return stage.outbox.grouping.incidents()
        case "unwritten":
            return blocks_in(stage.unwritten, Wanted(query.agent), now)
        case "agent" if query.agent:
            view = judge.agent(query.agent, query.task_types)
            return view and muter.marked_view(view, now)
    return query.agent and judge.export_agent(query.agent)
