"""A shift that has been found, and the test of whether it is over."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from typing import Protocol, TypeVar

import numpy as np
from msgspec import Struct, field

from spanwatch_detectors.parameters import active
from spanwatch_detectors.stats.baseline import Baseline
from spanwatch_detectors.stats.effect_size import EffectSize, Row
from spanwatch_detectors.stats.topics import opening

_MAX_TRACES = 30
_Key = TypeVar("_Key")


class Placed(Protocol):
    """What says which subsets a run is in."""

    task_type: str
    deploy: str | None
    topic: int | None
    segments: tuple[int, ...]


class Subset(Struct, frozen=True, omit_defaults=True):
    """Some of an agent's runs: all, or those of one task type, topic, segment, or new version or prompt."""

    task_type: str | None = None
    deploy: str | None = None
    segment: int | None = None
    topic: int | None = None

    def holds(self, run: Placed) -> bool:
        return (
            self.task_type in (None, run.task_type)
            and self.deploy in (None, run.deploy)
            and (self.segment is None or self.segment in run.segments)
            and (self.topic is None or self.topic == opening(run.topic or 0))
        )


ALL_RUNS = Subset()


class Location(Struct, frozen=True):
    """The segment that a shift lies in."""

    attribute: str
    value: str
    share: float
    """The segment's share of the runs."""
    is_confined: bool = True
    """The other runs hardly show the shift."""


class Recovery(Struct):
    """A CUSUM that bets against the faulty level, so that it is as slow to err as the test that fired."""

    stake: float
    excess: float = 0.0
    room: float = 0.0
    """`excess` over `room` is the fault's strength: how far its score has gone from the baseline towards 1."""
    statistic: float = field(default=0.0, name="nats")
    runs: int = 0
    since: float = 0.0
    recent_excess: float = 0.0
    recent_room: float = 0.0
    """These two cover the runs since the statistic stood at zero, which may be healthy and so are kept apart."""
    runs_unchecked: int = 0
    last_at: float | None = None
    """The time of the last run that carried the signal."""

    @classmethod
    def after(cls, winning_stake: float, runs: int) -> Recovery:
        """The stake that found a shift says roughly how strong it is, until the following runs say it better."""
        p = active()
        room = min(runs, p.strength_guess_runs) / 2
        return cls(p.recovery_stake, p.strength_per_stake * winning_stake * room, room)

    def add(self, score: float, mean: float, at: float) -> None:
        p = active()
        self.since = min(self.since, at) if self.runs else at
        self.last_at = at
        strength = max(self.excess / max(self.room, 1.0), 0.0)
        faulty = min(mean + strength * (1 - mean), p.max_faulty_score)
        log_return = math.log(1 - self.stake + self.stake * (1 - score) / (1 - faulty))
        self.statistic += min(log_return, p.recovery_max_log_return)
        self.runs += 1
        self.runs_unchecked += 1
        self.recent_excess += score - mean
        self.recent_room += 1 - mean
        if self.statistic <= 0:
            self.restart()

    def restart(self, most_room: float = math.inf) -> None:
        """Add the recent runs to the strength, in which the earlier ones then count as at most this many."""
        keep = min(most_room / max(self.room, 1.0), 1.0)
        self.excess = self.excess * keep + self.recent_excess
        self.room = self.room * keep + self.recent_room
        self.statistic, self.runs, self.recent_excess, self.recent_room = 0.0, 0, 0.0, 0.0


class PlainRecovery(Struct):
    """A test on plain means for the end of a shift whose signal was redefined, and so has no baseline to bet on."""

    faulty: float | None
    """The mean during the fault. If the measurement has changed, it is taken from the next runs."""
    values: list[float] = field(default_factory=list)

    def is_over(self, shift: Shift, value: float) -> bool:
        p = active()
        self.values = [*self.values, value][-p.agent_rows :]
        if len(self.values) < p.recovery_runs or shift.baseline is None:
            return False
        if self.faulty is None:
            self.faulty = sum(self.values) / len(self.values)
        # The old figures carry over in proportion, as they do when a unit changes.
        normal = shift.baseline * (self.faulty / shift.current if shift.current else 1.0)
        goal, sign = normal + p.recovery_remainder * (self.faulty - normal), 1 if shift.up else -1
        return any(
            sign * (goal - np.mean(values)) > p.relearnt_standard_errors * np.std(values) / math.sqrt(len(values))
            for values in (self.values[-p.recovery_runs :], self.values)
        )


class Shift(Struct, kw_only=True):
    """A lasting change of one signal in some runs, with its figures as they were when it was found."""

    rule: str
    detector: str
    signal: str
    score: str | None
    """The score that recovery is tested on, or None for a fixed limit."""
    up: bool
    subset: Subset = field(name="scope")
    since: float
    seen_at: float = 0.0
    """The latest run that showed it when it was found. Earlier runs that arrive late say nothing of its end."""
    baseline: float | None
    current: float
    step: float = 0.0
    typical: float = 0.0
    """The shift and the baseline on the scale that `min_change` applies to."""
    runs: int
    nats: float | None = None
    threshold: float | None = None
    task_types: tuple[str, ...]
    trace_ids: tuple[str, ...]
    """The traces of the runs that show it most."""
    recovery: Recovery
    plain_recovery: PlainRecovery | None = None
    """Takes the place of `recovery` once the signal has been redefined."""
    holds_baseline: bool = True
    """False past an absolute limit, which says nothing about what is normal and must not stop others learning."""
    lasted: float = 0.0
    """The seconds that its evidence took to gather, which for a busy agent is longer than the kept runs span."""
    found_in: str = ""
    """Its first task type, if its rule has several forms, which may then have a shift each."""
    judged_in: str = ""
    """The task type whose form of the rule waits for its end. A reload may change it, unlike `found_in`."""
    topic: int | None = None
    """The topic that is nearly all of it, if there is one."""
    location: Location | None = None
    was_yesterday: bool = False
    """Much the same happened at this hour of the day before."""

    @property
    def is_fixed_limit(self) -> bool:
        return self.score is None

    @property
    def last_measured_at(self) -> float | None:
        """The time of the last run since the onset that carried the signal."""
        return self.recovery.last_at


def narrowed(subset: Subset, size: EffectSize, baseline: Baseline) -> Subset:
    """The one deploy, task type or topic that is a minority of the runs and nearly all of the shift, if any is."""
    if subset == ALL_RUNS and (deploy := _culprit(size, lambda row: row.deploy)):
        return Subset(deploy=deploy)
    if subset == ALL_RUNS and (task_type := _culprit(size, lambda row: row.task_type)):
        return Subset(task_type=task_type)
    if subset.deploy or subset.segment or not (topic := moved_topic(size)):
        return subset
    task_type = next(row.task_type for row in size.rows if opening(row.topic or 0) == topic)
    own = baseline.find(task_type, topic)
    # Among many thin topics, some will be far from their baselines by chance.
    return Subset(task_type, topic=topic) if own and own.runs >= active().task_test_runs else subset


def moved_topic(size: EffectSize) -> int | None:
    return _culprit(size, lambda row: row.topic and opening(row.topic)) or None


def _culprit(size: EffectSize, key: Callable[[Row], _Key]) -> _Key | None:
    p = active()
    name, excess = max(_excess_by(size, key).items(), key=lambda item: item[1])
    runs = sum(key(row) == name for row in size.rows)
    stands_out = excess >= max(
        p.culprit_net_share * size.excess.sum(), p.culprit_gross_share * size.excess.clip(0).sum()
    )
    return name if stands_out and p.culprit_min_runs <= runs <= p.culprit_max_share * len(size.rows) else None


def _excess_by(size: EffectSize, key: Callable[[Row], _Key]) -> dict[_Key, float]:
    totals: dict[_Key, float] = {}
    for row, excess in zip(size.rows, size.excess.tolist(), strict=True):
        totals[key(row)] = totals.get(key(row), 0.0) + excess
    return totals


def moved_task_types(size: EffectSize) -> tuple[str, ...]:
    """The task types that took part in the shift, the one with the largest part first."""
    runs = Counter(row.task_type for row in size.rows)
    totals = _excess_by(size, lambda row: row.task_type)
    least = float(size.excess.mean()) / active().moved_divisor
    moved = [name for name in runs if totals[name] >= least * runs[name]]
    return tuple(sorted(moved, key=lambda name: -totals[name]))


def clearest_traces(size: EffectSize) -> tuple[str, ...]:
    order = sorted(range(len(size.rows)), key=lambda place: (-round(float(size.excess[place]), 1), -place))
    clear = [place for place in order if size.excess[place] >= size.excess.mean() - 1e-6]
    return tuple(size.rows[place].trace_id for place in clear[:_MAX_TRACES])
