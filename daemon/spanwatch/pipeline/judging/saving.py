"""How a judge and an agent's backup are stored."""

from __future__ import annotations

from msgspec import Struct, ValidationError, field

from spanwatch.pipeline.alerts.model import AlertEvent
from spanwatch.pipeline.judging import run_sentinels
from spanwatch.pipeline.judging.state import AgentState, Backup, LearnedState, Stream
from spanwatch.state import formats
from spanwatch_detectors import arrays
from spanwatch_detectors.facts import AgentKey
from spanwatch_detectors.stats import Monitor

Place = tuple[AgentKey, str]
"""An agent, and the drill whose scratch state is meant, if any."""


class Clock(Struct):
    """The judge's time, and its count of inputs."""

    now: float | None = None
    uptime: float = field(default=0.0, name="watched")
    """Seconds spent running. It never jumps and never goes back."""
    swept: float = 0.0
    inputs: int = 0


class Snapshot(Struct):
    """All that is stored of a judge."""

    format: int
    clock: Clock = field(default_factory=Clock)
    agents: list[AgentState] = field(default_factory=list)
    due: list[tuple[float, Place, float]] = field(default_factory=list)
    events: list[AlertEvent] = field(default_factory=list)
    counters: dict[str, int] = field(default_factory=dict)
    ended_drills: list[Place] = field(default_factory=list)


def encoded(whole: AgentState | Backup, state: AgentState) -> bytes:
    """Encode an agent's state or backup, without any plug-in's state that cannot be stored."""
    # Release 0.1.0 takes a side stream for its main stream, and keeps whichever is stored last.
    monitors = state.learned.monitors
    state.learned.monitors = _ordered(monitors, sides_first=True)
    try:
        return arrays.encode(whole)
    except Exception:
        run_sentinels.drop_unstorable(state)
        return arrays.encode(whole)
    finally:
        state.learned.monitors = monitors


def load_snapshot(data: bytes) -> Snapshot:
    """Raises ValueError unless a judge could have written this."""
    return formats.JUDGE.load(data, _decode_snapshot)


def check_export(state: bytes) -> LearnedState:
    """Raises ValueError unless `export_agent` could have written this."""
    return formats.BASELINES.load(state, lambda data: _checked(arrays.decode(data, Backup).learned))


def _decode_snapshot(data: bytes) -> Snapshot:
    snapshot = arrays.decode(data, Snapshot)
    for state in snapshot.agents:
        _checked(state.learned)
    return snapshot


def _checked(learned: LearnedState) -> LearnedState:
    if not all(monitor.is_whole() for monitor in learned.monitors.values()):
        raise ValidationError("a baseline has the wrong shape")
    learned.monitors = _ordered(learned.monitors, sides_first=False)
    return learned


def _ordered(monitors: dict[Stream, Monitor], sides_first: bool) -> dict[Stream, Monitor]:
    return dict(sorted(monitors.items(), key=lambda item: bool(item[0].rule) != sides_first))
