"""What a detector is.

A `ShiftDetector` turns each run into numbers, and the shared sequential test decides when they have moved.
A `Sentinel`, also called `EventDetector`, keeps its own state and raises alarms itself, for what one run can prove.
Either may declare `Properties`, which tell the engine how to treat it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from msgspec import Struct

from spanwatch_detectors.attributes import Attribute
from spanwatch_detectors.facts import LateOutcome, OpenRun, RunFacts
from spanwatch_detectors.features.frequencies import Usual
from spanwatch_detectors.features.nearest import Specimen
from spanwatch_detectors.needs import Gap, Need

if TYPE_CHECKING:
    from spanwatch_detectors.arrays import Array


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
    """`share` for 0 or 1; a value outside that range is reported. Else `fraction`, `s`, `x`, `sd` or empty."""
    log_offset: float | None = None
    """Compare log(value + this), which tames heavy tails."""
    novelty: bool = False
    """Marks something unseen, which is more common the less a task type has run."""
    settling: bool = False
    """Marks a signal that falls as its task type gathers runs, so that only the later ones say what is normal."""
    fault: bool = False
    """Marks a plain fault, which a healthy agent may never show at all. Its test has a lower threshold."""
    weight: float = 1.0
    """What its evidence is multiplied by: at most 1, and less for a signal that often gains some by chance."""
    margin: float = 0.1
    """The slack that its test allows the baseline, so that an error in the baseline does not add up to evidence."""
    aspect: str = ""
    """What it describes, such as `work` or `answers`. Signals of different aspects corroborate each other."""
    ranked: bool = False
    """Also rank it among the first few runs of its task type, which is exact where a baseline is mostly a guess."""
    sign_of: tuple[str, Direction] | None = None
    """Counts its evidence towards this move of another of the detector's signals, which the alert then reports."""
    features: tuple[str, ...] = ()
    """Makes this a fingerprint: `measure` gives None for it, and its value is drawn from the detector's `features`.

    Each name completes "more of them ...", or is empty.
    """
    revision: int = 0
    """Raise it when the way of measuring changes. The signal's baseline is then learnt again, without an alert."""
    sparse: bool = False
    """Marks a fault that matters in only one run in ten. Its test is quicker there, and errs more often."""
    seasonal: bool = False
    """It follows the load, so its daily and weekly cycles are learnt and its creep is watched. Needs `log_offset`."""
    inexcusable: bool = False
    """Marks a fault, 0 in a healthy run, that no kind of request makes normal. A new topic is held to its task type."""


@dataclass(frozen=True, slots=True)
class Explanation:
    """What a detector adds to the figures of a shift."""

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
    """Alarms of one rule with the same key are one condition; a later one extends it."""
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


@dataclass(frozen=True, slots=True)
class Idle:
    """A stretch of time in which no run of a rule has arrived."""

    seconds: float
    """It goes by arrival and not by the runs' own dates, so a late backlog counts as activity."""
    downtime: float = 0.0
    """Further seconds since the last run, in which spanwatch was not running."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Properties:
    """How the engine treats a detector. The hooks are for sentinels, and each takes the sentinel's state first."""

    standalone: bool = False
    """Its findings are no symptom of anything else, so they never join the alert of another rule."""
    is_symptom: bool = False
    """Nearly any fault moves it, so it may come and go within the alert of a likelier cause."""
    marks_change: bool = False
    """Its alarms date a change of the agent, so accepting one relearns the baselines from that time."""
    describes_deploy: bool = False
    """Its alarms say what was deployed, so its alerts do not list the preceding changes again."""
    quotes_agent: bool = False
    """Its quotes are the agent's own account, which an alert shows even when it leads with another detector."""
    uses_tools: bool = True
    """It looks at tool calls, so a rule's `exempt_tools` has an effect."""
    is_fraction: bool = False
    """Its first signal stays between 0 and 1, whatever its unit."""
    keeps_state_on_reset: bool = False
    """Its state holds facts and not a baseline, so resetting or importing baselines leaves it alone."""
    rule_keys: tuple[str, ...] = ()
    """Which it takes of `policy` (then required), `max_repeats`, `lower_is_better` and `severity_after_deploy`."""
    on_idle: Callable[[Any, Idle, Options], Sequence[Alarm]] | None = None
    """Called about twice a minute, once no run of the rule has arrived for as long as the rule's `for`."""
    on_uncovered_run: Callable[[Any, RunFacts, Options], None] | None = None
    """Called with each run of the agent that the rule does not cover, for context."""
    progress: Callable[[Any], float] | None = None
    """Gives the part of its warm-up that is done, from 0 to 1. Below 1, the rule is `learning`."""
    gap: Callable[[Any, Options], Gap | None] | None = None
    """Gives an input that this one rule has been found to lack, which makes it `blind`."""
    rewind: Callable[[Any, float], None] | None = None
    """Called with the time after a clock that was far ahead has been set back, to forget what lies beyond it."""


State = TypeVar("State")


class Sentinel(Protocol, Generic[State]):
    """A detector that sees each event and raises alarms itself.

    It holds no state: each rule and agent gets its own `state_type()`, a msgspec Struct that is stored.
    It may also have `attributes` and `properties`, as a `ShiftDetector` does.
    """

    name: str
    needs: tuple[Need, ...]
    state_type: type[State]

    def observe(self, state: State, event: RunFacts | OpenRun | LateOutcome, options: Options) -> Sequence[Alarm]: ...


EventDetector = Sentinel


@dataclass(frozen=True, slots=True, kw_only=True)
class ShiftDetector:
    """A detector that measures each run, and leaves it to the sequential test to say when the values have moved."""

    name: str
    signals: tuple[Signal, ...]
    """The first is the one that plots and fixed thresholds use."""
    measure: Callable[[RunFacts, Usual], Sequence[float | None]]
    """A value for each signal; None where the run says nothing about it."""
    needs: tuple[Need, ...] = ()
    traits: Callable[[RunFacts], Mapping[str, float]] | None = None
    """What the baseline should count and average, to be shown to `measure` as `Usual`."""
    traits_by_task: bool = False
    """Keep the traits for each task type too."""
    features: Callable[[RunFacts], Array | Sequence[float] | None] | None = None
    """The features of the detector's one fingerprint. Each should vary by about 1."""
    specimen: Callable[[RunFacts], Specimen | None] | None = None
    """Describes the run. Its task type keeps a sample of them, which `Usual` shows to `measure`."""
    explain: Callable[[Signal, bool, Examples], Explanation] | None = None
    """Says why. It is given the signal that moved, whether it rose, and the runs that show it most."""
    sentinel: Sentinel[Any] | None = None
    """For a detector that can also page on one run."""
    attributes: tuple[Attribute, ...] = ()
    """The span attributes that it wants to find on each run."""
    properties: Properties = field(default_factory=Properties)


class Verdict(Struct, frozen=True):
    """A run's verified result."""

    success: bool
    claimed: bool | None
    """Whether the agent claimed success."""
    tokens: float | None = None
    cost: float | None = None
    """Tokens and cost come only with a success, and include those of the failures since the last one."""


@dataclass(frozen=True, slots=True, kw_only=True)
class OutcomeDetector:
    """A shift detector that measures verdicts and scores, whenever they arrive. It is not open to plug-ins."""

    name: str
    signals: tuple[Signal, ...]
    measure: Callable[[Verdict], Sequence[float | None]]
    score: Signal
    """Each named score is tested as this signal."""
    needs: tuple[Need, ...]
    properties: Properties
