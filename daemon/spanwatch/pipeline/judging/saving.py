"""How a judge and an agent's backup are stored."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

from msgspec import Raw, Struct, ValidationError, field
from msgspec.structs import replace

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


def open_snapshot(data: bytes) -> tuple[Snapshot, Iterator[AgentState]]:
    """A snapshot without its agents, and then those. Either raises ValueError unless a judge could have written it.

    The agents wait compressed, so that the caller can let go of `data` before it holds them all.
    """
    snapshot, waiting = formats.JUDGE.load(data, _split)

    def agents() -> Iterator[AgentState]:
        while waiting:
            yield formats.JUDGE.load(waiting.popleft().stored(), _decode_agent, formats.JUDGE.number)

    return snapshot, agents()


def check_export(state: bytes) -> LearnedState:
    """Raises ValueError unless `export_agent` could have written this."""
    return formats.BASELINES.load(state, lambda data: _checked(arrays.decode(data, Backup).learned))


class _Outline(Snapshot):
    agents: list[Raw] = field(default_factory=list)  # type: ignore[assignment]


def _split(data: bytes) -> tuple[Snapshot, deque[arrays.Packed]]:
    outline = arrays.decode(data, _Outline)
    return replace(outline, agents=[]), deque(map(arrays.Packed, outline.agents))


def _decode_agent(data: bytes) -> AgentState:
    state = arrays.decode(data, AgentState)
    _checked(state.learned)
    return state


def _checked(learned: LearnedState) -> LearnedState:
    if not all(monitor.is_whole() for monitor in learned.monitors.values()):
        raise ValidationError("a baseline has the wrong shape")
    learned.monitors = _ordered(learned.monitors, sides_first=False)
    return learned


def _ordered(monitors: dict[Stream, Monitor], sides_first: bool) -> dict[Stream, Monitor]:
    return dict(sorted(monitors.items(), key=lambda item: bool(item[0].rule) != sides_first))
