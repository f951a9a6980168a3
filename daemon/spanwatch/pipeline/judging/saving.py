"""How a judge and an agent's backup are stored."""

from __future__ import annotations

import msgspec
from msgspec import Struct, field

from spanwatch.pipeline.alerts.model import AlertEvent
from spanwatch.pipeline.judging import run_sentinels
from spanwatch.pipeline.judging.state import FORMAT, AgentState, Backup, Knowledge
from spanwatch_detectors.facts import AgentKey
from spanwatch_detectors.stats import arrays

Place = tuple[AgentKey, str]
"""An agent, and the drill whose scratch state is meant, if any."""


class Clock(Struct):
    now: float | None = None
    watched: float = 0.0
    """Seconds spent watching. It never jumps and never goes back."""
    swept: float = 0.0
    inputs: int = 0


class Snapshot(Struct):
    format: int
    clock: Clock = field(default_factory=Clock)
    agents: list[AgentState] = field(default_factory=list)
    due: list[tuple[float, Place, float]] = field(default_factory=list)
    events: list[AlertEvent] = field(default_factory=list)
    counters: dict[str, int] = field(default_factory=dict)
    ended_drills: list[Place] = field(default_factory=list)


class _Versioned(Struct):
    format: int


def encoded(whole: AgentState | Backup, state: AgentState) -> bytes:
    try:
        return arrays.encode(whole)
    except Exception:
        run_sentinels.drop_unstorable(state)
        return arrays.encode(whole)


def decoded(data: bytes, kind: type[arrays.T]) -> arrays.T:
    try:
        if (found := arrays.decode(data, _Versioned).format) > FORMAT:
            raise ValueError(f"it has format {found}, from a newer spanwatch; this one reads up to {FORMAT}")
        return arrays.decode(data, kind)
    except msgspec.DecodeError as error:
        raise ValueError(f"it is damaged: {error}") from None


def check_export(state: bytes) -> Knowledge:
    """Raises ValueError unless `export_agent` could have written this."""
    knowledge = decoded(state, Backup).knowledge
    if not all(monitor.is_whole() for monitor in knowledge.monitors.values()):
        raise ValueError("it is damaged: a baseline has the wrong shape")
    return knowledge
