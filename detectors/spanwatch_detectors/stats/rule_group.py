"""What rules ask of a monitor, with nothing of how rules are written."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

from spanwatch_detectors.api import Signal
from spanwatch_detectors.arrays import Array
from spanwatch_detectors.facts import Segment
from spanwatch_detectors.features.nearest import Specimen
from spanwatch_detectors.stats.effect_size import EffectSize, Row
from spanwatch_detectors.stats.shift import Shift
from spanwatch_detectors.stats.topics import Match


@dataclass(frozen=True, slots=True)
class FixedLimits:
    """Limits on a statistic of the latest runs: absolute, or a `band` around the baseline, as a fraction of it."""

    runs: int
    above: float | None = None
    below: float | None = None
    band: float | None = None
    of: str = "mean"
    """`mean`, `sum`, `max`, or a percentile such as `p95`."""
    over: float = 0.0
    """The seconds of a window of time, which takes the place of `runs`."""
    min_runs: int | None = None

    @property
    def percentile(self) -> int | None:
        return int(self.of[1:]) if self.of.startswith("p") else None

    def rank(self, runs: int) -> int:
        """The place of the percentile among so many values, counted from 1 at the lowest (the nearest-rank method)."""
        return math.ceil(runs * (self.percentile or 100) / 100)

    def statistic(self, values: Sequence[float]) -> float:
        if self.of in ("mean", "sum"):
            return sum(values) / (len(values) if self.of == "mean" else 1)
        return sorted(values)[self.rank(len(values)) - 1]

    def side(self, value: float) -> bool | None:
        """True above the absolute limits, False below them, and None within them."""
        if self.above is not None and value > self.above:
            return True
        return False if self.below is not None and value < self.below else None


@dataclass(frozen=True, slots=True)
class GroupedRule:
    """What the statistics need to know of one rule."""

    name: str
    min_change: float | None = None
    limits: FixedLimits | None = None
    audience: str = ""
    """Rules with the same audience join each other's alerts without a new page."""
    min_step: float | None = None
    variant: str = ""
    """Tells apart the forms that one rule takes in different task types."""

    @property
    def window(self) -> str:
        """The key of its window of runs."""
        return f"{self.name} {self.variant}".strip()

    def needed(self, signal: Signal, size: EffectSize) -> float:
        """The smallest step that matters."""
        min_change = signal.min_change if self.min_change is None else self.min_change
        return max(signal.min_step if self.min_step is None else self.min_step, min_change * abs(size.typical))


@dataclass(frozen=True)
class RuleGroup:
    """Rules that see the same runs and wait as long, and so can share their tests."""

    key: str
    """Evidence is stored under this key."""
    rules: dict[str, GroupedRule]
    """The rule of each detector."""
    covers: Callable[[str], bool] = lambda task_type: True
    must_last: float = 0.0
    is_partial: bool = False
    """Its rules take other forms, in other groups, for some task types."""

    def owns(self, shift: Shift) -> bool:
        rule = self.rules.get(shift.detector)
        if rule is None or rule.name != shift.rule:
            return False
        return not self.is_partial or self.covers(shift.judged_in)

    @cached_property
    def tested(self) -> frozenset[str]:
        """The detectors whose rules have no fixed limits. Ask only once the rules are complete."""
        return frozenset(detector for detector, rule in self.rules.items() if not rule.limits)

    def all_join(self, rule: str) -> bool:
        """Whether every rule here would join an alert of this one."""
        rules = self.rules.values()
        return any(own.name == rule for own in rules) and len({own.audience for own in rules}) == 1


class Observation(Struct, gc=False):
    """One run, measured."""

    at: float
    task_type: str
    trace_id: str
    values: Array
    features: Array | None = None
    traits: dict[str, dict[str, float]] = {}
    specimens: dict[str, Specimen] = {}
    traits_by_task: tuple[str, ...] = ()
    conversation: int | None = None
    deploy: str | None = None
    """The version or prompt, while it is new."""
    canary: bool = False
    """The deploy is new and the incumbent still runs, so this run says nothing about what is normal."""
    in_maintenance: bool = False
    """The run is tested, and nothing is learnt from it."""
    topic: int | None = None
    """The stratum of its task type that it was measured against."""
    own_topic: Match | None = None
    """The topic of its request, which the later turns of its chat will keep."""
    segments: tuple[int, ...] = ()
    """The keys of the segments that it is in."""
    watched: tuple[Segment, ...] = ()
    """Those of them that are to be tested and named."""
    season: Array | None = None
    """As in `Row`. Observing the run sets it."""

    def as_row(self) -> Row:
        return Row(
            self.at, self.task_type, self.trace_id, self.deploy, self.values, self.topic, self.segments, self.season
        )
