"""What rules ask of a monitor, with nothing of how rules are written."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

from spanwatch_detectors.api import Signal
from spanwatch_detectors.arrays import Array
from spanwatch_detectors.features.nearest import Specimen
from spanwatch_detectors.stats.effect_size import EffectSize


@dataclass(frozen=True, slots=True)
class FixedLimits:
    """Limits on the mean of the last `runs` runs: absolute, or a `band` around the baseline, as a fraction of it."""

    runs: int
    above: float | None = None
    below: float | None = None
    band: float | None = None


@dataclass(frozen=True, slots=True)
class GroupedRule:
    """What the statistics need to know of one rule."""

    name: str
    min_change: float | None = None
    limits: FixedLimits | None = None
    audience: str = ""
    """Rules with the same audience join each other's alerts without a new page."""

    def needed(self, signal: Signal, size: EffectSize) -> float:
        """The smallest step that matters."""
        min_change = signal.min_change if self.min_change is None else self.min_change
        return max(signal.min_step, min_change * abs(size.typical))


@dataclass(frozen=True)
class RuleGroup:
    """Rules that see the same runs and wait as long, and so can share their tests."""

    key: str
    """Evidence is stored under this key."""
    rules: dict[str, GroupedRule]
    """The rule of each detector."""
    covers: Callable[[str], bool] = lambda task_type: True
    must_last: float = 0.0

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
