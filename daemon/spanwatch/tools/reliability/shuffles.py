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
SEED = 0
"""The seed is fixed, so that a gate gives the same answer each time."""
MAX_SCOPES = 200

Item = TypeVar("Item")
Sides = tuple[Sequence[Item], Sequence[Item]]
"""What a task's baseline runs and its candidate runs gave."""
Numbers = NDArray[np.float64]


def shift_p_values(tasks: Sequence[Sides[float]], relative: bool) -> tuple[float, float]:
    """One-sided p-values for a rise and for a fall. `relative` keeps large tasks from drowning small ones."""
    rng, totals = np.random.default_rng(SEED), np.zeros(SHUFFLES + 1)
    for baseline, candidate in tasks:
        values = np.array([*baseline, *candidate], dtype=np.float64)
        if values.min() < values.max():
            totals += _contrasts(len(baseline), len(candidate), rng) @ (values / values.mean() if relative else values)
    return _p_value(totals), _p_value(-totals)


def drift_p_value(tasks: Sequence[Sides[Set[str]]]) -> float:
    """The p-value of two tests together: of a difference within tasks, and of scopes used more or less across them."""
    names = sorted({scope for sides in tasks for side in sides for scopes in side for scope in scopes})
    column = {scope: index % MAX_SCOPES for index, scope in enumerate(names)}
    rng = np.random.default_rng(SEED)
    apart, usage = np.zeros(SHUFFLES + 1), np.zeros((len(names[:MAX_SCOPES]), SHUFFLES + 1))
    for baseline, candidate in tasks:
        runs = [*baseline, *candidate]
        contrasts = _contrasts(len(baseline), len(candidate), rng)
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
    """Jaccard's distance between two sets."""
    return 1 - len(one & other) / len(one | other) if one or other else 0.0


def _contrasts(baseline: int, candidate: int, rng: np.random.Generator) -> Numbers:
    """Weights that give the candidate's mean minus the baseline's. Row 0 has the real labels."""
    real = np.array([-1 / baseline] * baseline + [1 / candidate] * candidate)
    return np.vstack([real, rng.permuted(np.tile(real, (SHUFFLES, 1)), axis=1)])


def _p_value(statistics: Numbers) -> float:
    return float(np.mean(statistics >= statistics[0] - 1e-9))
