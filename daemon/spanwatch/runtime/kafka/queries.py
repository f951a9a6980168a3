"""Answer for all agents by asking their owners over the control topic, so workers need not reach each other."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any, Literal

import msgspec
import structlog

from spanwatch.interfaces import Overloaded
from spanwatch.pipeline.alerts.model import Alert
from spanwatch.pipeline.judging.judge import Judge
from spanwatch.pipeline.judging.views import AgentView
from spanwatch.runtime.kafka.context import Context
from spanwatch.runtime.kafka.framing import frame
from spanwatch.runtime.kafka.messages import Answer, Question, partition_of_agent
from spanwatch.runtime.kafka.ownership import Ownership
from spanwatch.runtime.kafka.stateful import JudgingPartition
from spanwatch_detectors.facts import AgentKey

ANSWER_SECONDS = 20.0
"""Long enough for a dead worker's partitions to find a new owner."""
ASK_AGAIN_SECONDS = 2.0

About = Literal["agents", "agent", "alerts", "export"]

log = structlog.get_logger()


class _Inquiry:
    def __init__(self, partitions: Iterable[int]) -> None:
        self.missing = set(partitions)
        self.answers: dict[int, msgspec.Raw] = {}
        self.complete = asyncio.Event()

    def add(self, answer: Answer) -> None:
        self.missing.discard(answer.partition)
        self.answers[answer.partition] = answer.value
        if not self.missing:
            self.complete.set()


class KafkaFleet:
    def __init__(self, context: Context, ownership: Ownership) -> None:
        self.inquiries: dict[bytes, _Inquiry] = {}
        """By the key of the records that answer them."""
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

    async def reply(self, question: Question) -> None:
        topic, key = self._context.topics.control, question.id.encode()
        try:
            records = [record for answer in self._answers(question) for record in frame(topic, 0, answer, key)]
        except Exception:
            # It changed nothing, and the question is repeated to each next owner.
            log.exception("a question from another worker could not be answered", about=question.about)
            return
        await self._context.writer.write(records)

    async def _ask(
        self, about: About, shape: Any, agent: AgentKey | None = None, task_types: list[str] | None = None
    ) -> list[Any]:
        """All partitions answer or none: a list without some agents would pass for the whole."""
        context = self._context
        inquiry = _Inquiry([partition_of_agent(agent, context.partitions)] if agent else range(context.partitions))
        name = secrets.token_hex(8)
        self.inquiries[name.encode()] = inquiry
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                while inquiry.missing:
                    for answer in self._answers(Question(name, about, sorted(inquiry.missing), agent, task_types)):
                        inquiry.add(answer)
                    if inquiry.missing:
                        question = Question(name, about, sorted(inquiry.missing), agent, task_types)
                        await context.writer.write(frame(context.topics.control, 0, question))
                    with suppress(TimeoutError):
                        async with asyncio.timeout(ASK_AGAIN_SECONDS):
                            await inquiry.complete.wait()
        except TimeoutError:
            missing = ", ".join(map(str, sorted(inquiry.missing)))
            raise Overloaded(f"no worker answers for these partitions of {context.topics.runs}: {missing}", 5) from None
        finally:
            del self.inquiries[name.encode()]
        return [msgspec.msgpack.decode(value, type=shape) for _, value in sorted(inquiry.answers.items())]

    def _answers(self, question: Question) -> list[Answer]:
        return [
            Answer(each.address.partition, msgspec.Raw(msgspec.msgpack.encode(_look_up(each.stage.judge, question))))
            for each in self._ownership.active(JudgingPartition)
            if each.address.partition in question.partitions
        ]


def _look_up(judge: Judge, question: Question) -> object:
    if question.agent is None:
        return judge.agents() if question.about == "agents" else judge.alerts()
    if question.about == "agent":
        return judge.agent(question.agent, question.task_types)
    return judge.export_agent(question.agent)
