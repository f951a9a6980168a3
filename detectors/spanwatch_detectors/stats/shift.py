"""A shift that has been found, and the test of whether it is over."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable

from msgspec import Struct

from spanwatch_detectors.stats.effect_size import Row, Size

MAX_NAMED = 10
_MIN_RUNS_TO_BLAME = 3


class Scope(Struct, frozen=True, omit_defaults=True):
    """Some of an agent's runs: all, one task type's, or those of one new version or prompt."""

    task_type: str | None = None
    deploy: str | None = None

    def holds(self, task_type: str, deploy: str | None) -> bool:
        return self.task_type in (None, task_type) and self.deploy in (None, deploy)


EVERYTHING = Scope()


class Recovery(Struct):
    """A CUSUM that bets against the faulty level, so that it is as slow to err as the test that fired."""

    stake: float
    excess: float = 0.0
    room: float = 0.0
    """Their ratio is how far the score has gone from its baseline towards 1."""
    nats: float = 0.0
    runs: int = 0
    since: float = 0.0
    recent_excess: float = 0.0
    recent_room: float = 0.0
    """Of the runs since `nats` stood at zero, which may be healthy and so do not count as the fault's yet."""
    runs_unchecked: int = 0
    last_at: float | None = None
    """Of the last run that carried the signal."""

    def add(self, score: float, mean: float, at: float) -> None:
        self.since = min(self.since, at) if self.runs else at
        self.last_at = at
        strength = min(max(self.excess / (self.room + 2), 0.0), 0.95)
        faulty = min(mean + strength * (1 - mean), 0.99)
        self.nats += min(math.log(1 - self.stake + self.stake * (1 - score) / (1 - faulty)), 2.0)
        self.runs += 1
        self.runs_unchecked += 1
        self.recent_excess += score - mean
        self.recent_room += 1 - mean
        if self.nats <= 0:
            self.restart()

    def restart(self, keep: float = 0.995) -> None:
        self.excess = self.excess * keep + self.recent_excess
        self.room = self.room * keep + self.recent_room
        self.nats, self.runs, self.recent_excess, self.recent_room = 0.0, 0, 0.0, 0.0


class Shift(Struct, kw_only=True):
    rule: str
    detector: str
    signal: str
    score: str | None
    """None for a fixed threshold."""
    up: bool
    scope: Scope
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
    """Of the runs that show it most."""
    recovery: Recovery
    holds_baseline: bool = True
    """False past an absolute limit, which says nothing about what is normal and must not stop others learning."""

    @property
    def subset(self) -> Scope:
        return self.scope

    @property
    def is_fixed_limit(self) -> bool:
        return self.score is None

    @property
    def last_measured_at(self) -> float | None:
        """The time of the last run since the onset that carried the signal."""
        return self.recovery.last_at


def narrowed(scope: Scope, size: Size) -> Scope:
    """The one deploy or task type that is a minority of the runs and nearly all of the shift, if there is one."""
    if scope != EVERYTHING:
        return scope
    if deploy := _culprit(size, lambda row: row.deploy):
        return Scope(deploy=deploy)
    return Scope(task_type=_culprit(size, lambda row: row.task_type))


def _culprit(size: Size, key: Callable[[Row], str | None]) -> str | None:
    name, excess = max(_excess_by(size, key).items(), key=lambda item: item[1])
    runs = sum(key(row) == name for row in size.rows)
    stands_out = excess >= max(0.9 * size.excess.sum(), 0.4 * size.excess.clip(0).sum())
    return name if stands_out and _MIN_RUNS_TO_BLAME <= runs <= 0.6 * len(size.rows) else None


def _excess_by(size: Size, key: Callable[[Row], str | None]) -> dict[str | None, float]:
    totals: dict[str | None, float] = {}
    for row, excess in zip(size.rows, size.excess.tolist(), strict=True):
        totals[key(row)] = totals.get(key(row), 0.0) + excess
    return totals


def moved_task_types(size: Size) -> tuple[str, ...]:
    """Those that moved at least a third as far as the average, the largest part of the shift first."""
    runs = Counter(row.task_type for row in size.rows)
    totals = _excess_by(size, lambda row: row.task_type)
    least = float(size.excess.mean()) / 3
    moved = [name for name in runs if totals[name] >= least * runs[name]]
    return tuple(sorted(moved, key=lambda name: -totals[name]))


def clearest_traces(size: Size) -> tuple[str, ...]:
    order = sorted(range(len(size.rows)), key=lambda place: (-round(float(size.excess[place]), 1), -place))
    clear = [place for place in order if size.excess[place] >= size.excess.mean() - 1e-6]
    return tuple(size.rows[place].trace_id for place in clear[: 3 * MAX_NAMED])
