"""What workers send each other. All of it is stored, so a new field needs a default."""

from __future__ import annotations

from typing import Literal
from zlib import crc32

from msgspec import Raw, Struct

from spanwatch.pipeline.extract.reduced_span import ReducedSpan
from spanwatch.pipeline.judging.inputs import JudgeInput
from spanwatch_detectors.facts import AgentKey


class Tick(Struct, tag="tick"):
    """Everything that arrived before `at` is earlier in this partition."""

    at: int


class Arrival(Struct, array_like=True):
    """One partition's share of a source record or of an OTLP request."""

    at: float
    steps: list[ReducedSpan]
    offset: int = 0
    timestamp: int = 0
    """The source record's own, which tells a repeat from a new record in a topic that was created again."""


class Steps(Struct, tag="steps"):
    arrivals: list[Arrival]
    source: str | None = None
    """The source partition, as `topic:number`."""


class Closed(Struct, tag="closed"):
    """What an assembler gave, each with the time of the tick that gave it."""

    inputs: list[tuple[int, JudgeInput]]


class Command(Struct, tag="command"):
    input: JudgeInput


class Marks(Struct, tag="marks"):
    """How far a worker has come: up to each mark, the output of that partition is safely in the next topic."""

    worker: str
    at: int
    sources: dict[str, int]
    assemblers: dict[int, int]


class Question(Struct, tag="question"):
    id: str
    about: Literal["agents", "agent", "alerts", "export"]
    partitions: list[int]
    agent: AgentKey | None = None
    task_types: list[str] | None = None


class Answer(Struct, tag="answer"):
    partition: int
    value: Raw


def partition_of_trace(trace_id: str, partitions: int) -> int:
    return crc32(trace_id.encode(errors="replace")) % partitions


def partition_of_agent(agent: AgentKey, partitions: int) -> int:
    return crc32(f"{agent.name}\0{agent.environment}\0{agent.namespace}".encode(errors="replace")) % partitions
