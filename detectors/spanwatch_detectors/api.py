"""What a detector is.

A `ShiftDetector` turns each run into numbers, and the shared sequential test decides when they have moved.
A `Sentinel` keeps its own state and raises alarms itself, for things that one run can prove.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from msgspec import Struct

from spanwatch_detectors.facts import LateOutcome, OpenRun, RunFacts
from spanwatch_detectors.features.frequencies import Usual
from spanwatch_detectors.features.nearest import Specimen
from spanwatch_detectors.needs import Need

if TYPE_CHECKING:
    from spanwatch_detectors.stats.arrays import Array


class Direction(Enum):
    UP = "up"
    DOWN = "down"
    BOTH = "both"


@dataclass(frozen=True, slots=True)
class Signal:
    """A number per run that is compared with the baseline of the run's task type."""

    name: str
    label: str
    """Completes "... rose from 3 to 5", such as "tool calls per run"."""
    direction: Direction = Direction.UP
    min_change: float = 0.5
    """The smallest shift that matters, relative to the baseline, unless a rule says otherwise."""
    min_step: float = 0.03
    """The smallest shift that matters in the signal's own unit, since any change of zero is infinite."""
    unit: str = "share"
    """`share` for a signal that is 0 or 1. Otherwise `s`, `x` for a ratio, `sd` for a fingerprint, or empty."""
    log_offset: float | None = None
    """Compare log(value + this), which tames heavy tails."""
    novelty: bool = False
    """Marks something unseen, which is more common the less a task type has run."""
    settling: bool = False
    """Marks one that falls as its task type gathers runs, so that only the later ones say what is normal."""
    fault: bool = False
    """Marks a plain fault, which a healthy agent may never show at all. Its evidence counts for more."""
    weight: float = 1.0
    """At most 1, and less for a signal whose evidence builds up by chance more often than that of others."""
    margin: float = 0.1
    """How much worse than fair the odds on it are, so that an error in its baseline does not add up to evidence."""
    aspect: str = ""
    """What it describes, such as `work` or `answers`. Signals of different aspects corroborate each other."""
    ranked: bool = False
    """Also rank it among the first few runs of its task type, which is exact where a baseline is mostly a guess."""
    sign_of: tuple[str, Direction] | None = None
    """Makes it only evidence that another signal of the detector went that way, which is then sized and reported."""
    features: tuple[str, ...] = ()
    """Makes this a fingerprint: `measure` gives None for it, and its value is drawn from the detector's `features`.

    Each name completes "more of them ...", or is empty.
    """


@dataclass(frozen=True, slots=True)
class Explanation:
    subject: str | None = None
    """The tool, model or sub-agent to look at."""
    detail: str = ""
    """A sentence to follow the figures."""
    quotes: tuple[str, ...] = ()
    explains: tuple[str, ...] = ()
    """Detectors whose shifts this one would cause, so that an alert with both leads with this one."""


Examples = Sequence[tuple[RunFacts, Usual]]
"""The runs that show a shift most, each with what is usual for it."""


@dataclass(frozen=True, slots=True)
class Options:
    """The parts of a rule that sentinels see."""

    max_repeats: int | None = None
    policy: Any = None
    """The rule's `policy`, as the `policy` detector defines it."""
    cost: Callable[[RunFacts], float | None] = field(default=lambda run: None)
    """What a run cost, by the prices in the rules."""


class Swap(Struct, frozen=True):
    """Something that was replaced: a `model`, `requested_model`, `prompt`, `tools` or `version`."""

    kind: str
    old: str | None
    new: str


class Alarm(Struct, frozen=True, kw_only=True):
    """Something wrong that a sentinel has seen."""

    key: str
    """Alarms of one rule with the same key are one matter; a later one extends it."""
    text: str
    at: float
    until: float | None = None
    """When it lapses unless extended; None to last until an alarm with this key has `until` no later than `at`."""
    subject: str | None = None
    task_type: str | None = None
    trace_id: str | None = None
    informational: bool = False
    """Severity `info`, whatever the rule says."""
    swap: Swap | None = None


State = TypeVar("State")


class Sentinel(Protocol, Generic[State]):
    """Holds no state itself: each rule and agent gets its own `state_type()`, a msgspec Struct that is stored."""

    name: str
    needs: tuple[Need, ...]
    state_type: type[State]

    def observe(self, state: State, event: RunFacts | OpenRun | LateOutcome, options: Options) -> Sequence[Alarm]: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class ShiftDetector:
    name: str
    signals: tuple[Signal, ...]
    """The first is the one that plots and fixed thresholds use."""
    measure: Callable[[RunFacts, Usual], Sequence[float | None]]
    """A value for each signal; None where the run says nothing about it."""
    needs: tuple[Need, ...] = ()
    traits: Callable[[RunFacts], Mapping[str, float]] | None = None
    """What the baseline should count and average, to be shown to `measure` as `Usual`."""
    traits_by_task: bool = False
    """Keep them for each task type too."""
    features: Callable[[RunFacts], Array | Sequence[float] | None] | None = None
    """For the detector's one fingerprint. Each should vary by about 1."""
    specimen: Callable[[RunFacts], Specimen | None] | None = None
    """Describes the run. Its task type keeps a sample of them, which `Usual` shows to `measure`."""
    explain: Callable[[Signal, bool, Examples], Explanation] | None = None
    """Given the signal that moved and whether it rose."""
    sentinel: Sentinel[Any] | None = None
    """For a detector that can also page on one run."""
