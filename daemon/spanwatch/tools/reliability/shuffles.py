"""Permutation tests that are paired by task.

If nothing has changed, which runs of a task are called the candidate's is arbitrary. So each test deals the labels
out again within every task, and asks how often the difference is as large as the real one.
"""

from __future__ import annotations

from collections.abc import Sequence, Set
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

SHUFFLES = 9999
MAX_SCOPES = 200

Item = TypeVar("Item")
Sides = tuple[Sequence[Item], Sequence[Item]]
"""What a task's baseline runs and its candidate runs gave."""
Numbers = NDArray[np.float64]


def chance_of_rise(tasks: Sequence[Sides[float]], relative: bool) -> tuple[float, float]:
    """One-sided p-values for a rise and for a fall. `relative` keeps large tasks from drowning small ones."""
    dice, totals = _dice(), np.zeros(SHUFFLES + 1)
    for baseline, candidate in tasks:
        values = np.array([*baseline, *candidate], dtype=np.float64)
        if values.min() < values.max():
            totals += _contrasts(len(baseline), len(candidate), dice) @ (values / values.mean() if relative else values)
    return _p_value(totals), _p_value(-totals)


def chance_of_drift(tasks: Sequence[Sides[Set[str]]]) -> float:
    """Whether the sides differ task by task, which takes repeats, or the same scopes come and go across tasks."""
    names = sorted({scope for sides in tasks for side in sides for scopes in side for scope in scopes})
    column = {scope: index % MAX_SCOPES for index, scope in enumerate(names)}
    dice, apart, usage = _dice(), np.zeros(SHUFFLES + 1), np.zeros((len(names[:MAX_SCOPES]), SHUFFLES + 1))
    for baseline, candidate in tasks:
        runs = [*baseline, *candidate]
        contrasts = _contrasts(len(baseline), len(candidate), dice)
        distances = np.array([[distance(one, other) for other in runs] for one in runs])
        # The energy distance between the two sides.
        apart -= ((contrasts @ distances) * contrasts).sum(axis=1)
        for scope in sorted({scope for scopes in runs for scope in scopes}):
            usage[column[scope]] += contrasts @ np.array([scope in scopes for scopes in runs], dtype=np.float64)
    across_tasks = _p_value((usage**2).sum(axis=0))
    if all(len(baseline) + len(candidate) == 2 for baseline, candidate in tasks):
        return across_tasks
    return min(1.0, 2 * min(across_tasks, _p_value(apart)))


def distance(one: Set[str], other: Set[str]) -> float:
    """One minus the overlap."""
    return 1 - len(one & other) / len(one | other) if one or other else 0.0


def _dice() -> np.random.Generator:
    """Seeded, so that a gate gives the same answer each time."""
    return np.random.default_rng(0)


def _contrasts(baseline: int, candidate: int, dice: np.random.Generator) -> Numbers:
    """Weights that give the candidate's mean minus the baseline's. Row 0 has the real labels."""
    real = np.array([-1 / baseline] * baseline + [1 / candidate] * candidate)
    return np.vstack([real, dice.permuted(np.tile(real, (SHUFFLES, 1)), axis=1)])


def _p_value(statistics: Numbers) -> float:
    return float(np.mean(statistics >= statistics[0] - 1e-9))
