"""What workers write to Kafka. All of it is stored, so a new field needs a default."""

from __future__ import annotations

from typing import Any, Literal
from zlib import crc32

from msgspec import Raw, Struct, field, json

from spanwatch.pipeline.alerts.model import AlertEvent
from spanwatch.pipeline.alerts.mutes import Mute
from spanwatch.pipeline.extract.reduced_span import ReducedSpan
from spanwatch.pipeline.judging.inputs import JudgeInput
from spanwatch.runtime.kafka.framing import Outgoing
from spanwatch_detectors.facts import AgentKey

PUBLIC_VERSION = 1
"""The `version` on the alert and dead-letter topics. Users read it, so it never follows a private format."""

PROTOCOL = 1
"""What a worker understands. Release 0.1.0 states none."""

Subject = Literal["agents", "agent", "alerts", "export", "mutes", "incidents", "put_mute", "group", "unwritten"]
GROUPING_PARTITION = 0
"""The judging partition whose outbox groups the alerts of all partitions into fleet incidents."""


class Tick(Struct, tag="tick"):
    """A promise that everything that arrived before `at` lies earlier in this partition."""

    at: int


class Arrival(Struct, array_like=True):
    """The spans of one source record or OTLP request that belong to one partition."""

    at: float
    spans: list[ReducedSpan]
    offset: int = 0
    timestamp: int = 0
    """The source record's timestamp. It tells a duplicate from a new record in a topic that was created again."""


class SpanBatch(Struct, tag="steps"):
    arrivals: list[Arrival]
    source: str | None = None
    """The source partition, as `topic:number`."""


class RunBatch(Struct, tag="closed"):
    """The closed runs and other outputs of an assembler, each with the time of the tick that produced it."""

    inputs: list[tuple[int, JudgeInput]]


class Command(Struct, tag="command"):
    """An operator's command, such as a reset, for the judge that owns the agent."""

    input: JudgeInput


class Watermarks(Struct, tag="marks"):
    """A worker's progress: for each of its partitions, the time up to which the output is in the next topic."""

    worker: str
    at: int
    sources: dict[str, int]
    assemblers: dict[int, int]
    protocol: int = 0


class Query(Struct, tag="question"):
    id: str
    about: Subject
    partitions: list[int]
    agent: AgentKey | None = None
    task_types: list[str] | None = None
    mute: Mute | None = None
    events: list[AlertEvent] = field(default_factory=list)

    @property
    def changes_state(self) -> bool:
        """Such a query is answered once a snapshot holds the change. Repeating it changes nothing more."""
        return self.about in ("put_mute", "group")


class Reply(Struct, tag="answer"):
    partition: int
    value: Raw


def public_record(topic: str, key: str, document: dict[str, Any]) -> Outgoing:
    return Outgoing(topic, None, json.encode({"version": PUBLIC_VERSION} | document), key.encode())


def partition_of_trace(trace_id: str, partitions: int) -> int:
    return crc32(trace_id.encode(errors="replace")) % partitions


def partition_of_agent(agent: AgentKey, partitions: int) -> int:
    return crc32(f"{agent.name}\0{agent.environment}\0{agent.namespace}".encode(errors="replace")) % partitions
