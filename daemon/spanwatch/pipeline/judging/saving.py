"""How a judge and an agent's backup are stored."""

from __future__ import annotations

from functools import partial

from msgspec import Struct, field

from spanwatch.pipeline.alerts.model import AlertEvent
from spanwatch.pipeline.judging import run_sentinels
from spanwatch.pipeline.judging.state import AgentState, Backup, LearnedState
from spanwatch.state import formats
from spanwatch_detectors import arrays
from spanwatch_detectors.facts import AgentKey

Place = tuple[AgentKey, str]
"""An agent, and the drill whose scratch state is meant, if any."""


class Clock(Struct):
    now: float | None = None
    uptime: float = field(default=0.0, name="watched")
    """Seconds spent running. It never jumps and never goes back."""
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


def encoded(whole: AgentState | Backup, state: AgentState) -> bytes:
    try:
        return arrays.encode(whole)
    except Exception:
        run_sentinels.drop_unstorable(state)
        return arrays.encode(whole)


def load_snapshot(data: bytes) -> Snapshot:
    """Raises ValueError unless a judge could have written this."""
    snapshot = formats.JUDGE.load(data, partial(arrays.decode, kind=Snapshot))
    for state in snapshot.agents:
        _check_shapes(state.learned)
    return snapshot


def check_export(state: bytes) -> LearnedState:
    """Raises ValueError unless `export_agent` could have written this."""
    learned = formats.BASELINES.load(state, partial(arrays.decode, kind=Backup)).learned
    _check_shapes(learned)
    return learned


def _check_shapes(learned: LearnedState) -> None:
    if not all(monitor.is_whole() for monitor in learned.monitors.values()):
        cause = ValueError("a baseline has the wrong shape")
        raise formats.Damaged(formats.JUDGE.damaged.format(cause=cause)) from cause
