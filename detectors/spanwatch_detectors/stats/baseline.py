"""What is normal for an agent and for each of its task types.

Each column has a rolling mean per task type, shrunk towards the agent's mean by as much as task types turn out to
be alike in that column (empirical Bayes, from the intraclass correlation). A type with three runs thereby borrows
"never fails" from the others, and keeps its own number of tool calls.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np
from msgspec import Struct, field

from spanwatch_detectors.arrays import Array, zeros
from spanwatch_detectors.features.frequencies import NOTHING, Tally, Usual
from spanwatch_detectors.features.nearest import Specimen, Specimens
from spanwatch_detectors.stats.drift import Drift
from spanwatch_detectors.stats.layout import Layout

WARM_UP_RUNS = 30
MEMORY_SECONDS = 8 * 86400.0
AGENT_RUNS = (300.0, 2000.0)
TASK_RUNS = (12.0, 1000.0)
"""Age never shrinks a baseline below the first figure, and it never grows past the second."""
THIN_RUNS = 4

_COUNT, _SUM, _SQUARES, _PAIRS, _PRODUCTS, _THIN_COUNT, _THIN_SUM = range(7)
_MEAN, _THIN_MEAN, _STRENGTH, _WITHIN, _WARM, _LEAST = range(6)
_SPREAD_STRENGTH = 6.0
_UNSEEN = (0.15, 0.5)
"""The hits added to a fault's score and to any other, since what a baseline has never seen may still happen."""
_TRUST = (0.9, 0.3)
"""The least share of the agent's mean that a type's may be: for the scores of amounts, and for the others."""
_SETTLING = (3.0, 10.0)
"""A settling signal fades this many times faster than runs are added, so it rests on the last quarter of them. The
second figure spares a type's first runs."""
_LEAST_FEATURE_VARIANCE = 0.02
_LIKENESS_PRIOR = (0.5, 5.0)
"""The assumed intraclass correlation, and how many runs that assumption is worth."""


class Lesson(Struct, array_like=True):
    """What a run can teach."""

    at: float
    task_type: str
    columns: Array
    """Counts (0 or 1) and values."""
    traits: dict[str, dict[str, float]]
    specimens: dict[str, Specimen]


class TaskBaseline(Struct):
    admitted: Array
    """Counts and sums."""
    waiting: Array
    """The same, of runs that are not admitted yet."""
    runs: float = 0.0
    learnt_at: float = 0.0
    traits: dict[str, Tally] = field(default_factory=dict)
    specimens: dict[str, Specimens] = field(default_factory=dict)

    @property
    def is_seldom(self) -> bool:
        """Whether it has so few runs that age hardly fades them."""
        return 0 < self.runs <= TASK_RUNS[0] + 1.5

    def keep_traits_of(self, detectors: Iterable[str]) -> None:
        for detector in detectors:
            if detector not in self.traits:
                self.traits[detector] = Tally()


class Forecast(Struct, gc=False):
    means: Array
    variance: Array
    widening: Array
    """How much the doubt about the mean adds to the variance."""
    counts: Array
    ready: Array
    """Which scores have a baseline."""


class Baseline(Struct):
    moments: Array
    fit: Array
    runs: float = 0.0
    lessons: int = 0
    learnt_at: float = 0.0
    tasks: dict[str, TaskBaseline] = field(default_factory=dict)
    traits: dict[str, Tally] = field(default_factory=dict)
    drift: Drift | None = None
    pruned: int = 0
    """Traits forgotten for lack of room since the caller last took this count."""

    @classmethod
    def empty(cls, layout: Layout) -> Baseline:
        baseline = cls(zeros(7, len(layout.columns)), zeros(6, len(layout.columns)))
        baseline.refit(layout)
        return baseline

    def task(self, name: str) -> TaskBaseline:
        if name not in self.tasks:
            width = self.moments.shape[1]
            self.tasks[name] = TaskBaseline(zeros(2, width), zeros(2, width))
        return self.tasks[name]

    def usual(self, detector: str, task_type: str) -> Usual:
        agent, task = self.traits.get(detector, NOTHING), self.tasks.get(task_type)
        if task is None:
            return Usual(agent, NOTHING)
        return Usual(agent, task.traits.get(detector, NOTHING), task.specimens.get(detector))

    def tally(self, detector: str) -> Tally:
        return self.traits.get(detector) or self.traits.setdefault(detector, Tally())

    def progress(self, column: int) -> float:
        return min(1.0, float(self.moments[_COUNT, column]) / (WARM_UP_RUNS - 0.5))

    def expected(self, task: TaskBaseline) -> Array:
        """The means, from admitted runs alone."""
        strength = self.fit[_STRENGTH]
        means: Array = (task.admitted[1] + strength * self.fit[_MEAN]) / (task.admitted[0] + strength)
        return means

    def variance(self, layout: Layout, counts: Array, sums: Array) -> Array:
        """Of each amount's level, within a task type."""
        borrowed = _SPREAD_STRENGTH * self.fit[_WITHIN, layout.levels]
        variance: Array = (sums[layout.spreads] + borrowed) / (counts[layout.spreads] + _SPREAD_STRENGTH)
        return variance

    def forecast(self, layout: Layout, task: TaskBaseline) -> Forecast:
        counts, sums = task.admitted + task.waiting * layout.waiting_weights
        strength = self.fit[_STRENGTH]
        weight = counts + strength
        means = (sums + strength * self.fit[_THIN_MEAN if task.runs < THIN_RUNS else _MEAN]) / weight
        np.maximum(means, self.fit[_LEAST], out=means)
        return Forecast(
            means,
            np.maximum(self.variance(layout, counts, sums), layout.least_variance),
            1 + 1 / weight,
            counts,
            counts[layout.score_signals] > self.fit[_WARM, layout.scored],
        )

    def standardised(self, layout: Layout, forecast: Forecast, features: Array) -> Array:
        """How far each feature is from what its task type would have."""
        part = layout.featured
        variance = (self.fit[_WITHIN, part] + _LEAST_FEATURE_VARIANCE) * forecast.widening[part]
        residuals: Array = (features - forecast.means[part]) / np.sqrt(variance)
        return residuals

    def admit(self, layout: Layout, task: TaskBaseline, lesson: Lesson) -> None:
        if task.is_seldom:
            self._follow_drift(layout, task, lesson)
        self._admit_columns(layout, task, lesson.columns, lesson.at)
        for detector, shown in lesson.traits.items():
            self.pruned += self.tally(detector).learn(shown, task.runs > 1)
            if detector in task.traits:
                self.pruned += task.traits[detector].learn(shown)
        for detector, specimen in lesson.specimens.items():
            if detector not in task.specimens:
                task.specimens[detector] = Specimens()
            task.specimens[detector].learn(specimen, task.runs)
        self.lessons += 1
        if self.lessons % (1 + min(self.lessons // 64, 15)) == 0:
            self.refit(layout)

    def _follow_drift(self, layout: Layout, task: TaskBaseline, lesson: Lesson) -> None:
        self.drift = self.drift or Drift(lesson.at, np.zeros_like(task.admitted))
        self.drift.note(lesson.columns, task.admitted)
        if (step := self.drift.step(lesson.at)) is not None:
            for each in self.tasks.values():
                if each.is_seldom:
                    layout.move(each.admitted, step)

    def _admit_columns(self, layout: Layout, task: TaskBaseline, lesson: Array, at: float) -> None:
        seen, values = lesson[0], lesson[1]
        fade = _fading(self.runs, at - self.learnt_at, AGENT_RUNS)
        self.runs, self.learnt_at = self.runs * fade + 1, max(at, self.learnt_at)
        moments = self.moments
        moments[:_THIN_COUNT] *= fade
        moments[:_SQUARES] += lesson
        mean = moments[_SUM] / np.maximum(moments[_COUNT], 1)
        departure = (values - mean) * seen
        moments[_SQUARES] += departure * departure
        if task.runs:
            counts, sums = task.admitted
            paired = seen * (counts > 0)
            moments[_PAIRS] += paired
            moments[_PRODUCTS] += departure * paired * (sums / np.maximum(counts, 1e-3) - mean)
        if task.runs < THIN_RUNS:
            moments[_THIN_COUNT:] = moments[_THIN_COUNT:] * (1 - 1 / AGENT_RUNS[0]) + lesson

        if not task.runs:
            # A type's first run was measured against the other types, which says nothing about its later ones.
            lesson = lesson * ~layout.is_relative
        fade = _fading(task.runs, at - task.learnt_at, TASK_RUNS)
        pace, grace = _SETTLING
        task.admitted *= fade - layout.is_settling * (fade * pace / (task.runs + pace + grace))
        task.runs, task.learnt_at = task.runs * fade + 1, max(at, task.learnt_at)
        task.admitted += lesson

    def refit(self, layout: Layout) -> None:
        count, total, squares, pairs, products, thin_count, thin_sum = self.moments
        fit = self.fit
        fit[_MEAN] = total / np.maximum(count, 1)
        fit[_MEAN, layout.scored] = (total[layout.scored] + np.where(layout.is_fault, *_UNSEEN)) / (
            count[layout.scored] + 1
        )
        thin = np.where(layout.is_novelty, thin_sum / (thin_count + 1), fit[_MEAN])
        fit[_THIN_MEAN] = np.maximum(fit[_MEAN], thin)
        # A type's own record of being far from its own baseline is too noisy to be trusted when it is low.
        fit[_LEAST] = -np.inf
        fit[_LEAST, layout.scored] = fit[_MEAN, layout.scored] * np.where(layout.is_relative[layout.scored], *_TRUST)
        variance = squares / np.maximum(count - 1, 1) + 1e-9
        assumed, worth = _LIKENESS_PRIOR
        likeness = np.clip((products / variance + assumed * worth) / (pairs + worth), 0.02, 0.95)
        fit[_STRENGTH] = (1 - likeness) / likeness
        fit[_WITHIN] = (1 - likeness) * variance
        # The count that a task type must exceed: any at all once the agent is warm, and none will do before.
        fit[_WARM] = np.where(count >= WARM_UP_RUNS - 0.5, 0.01, np.inf)

    def forget(self, layout: Layout, detectors: set[str], task_type: str | None) -> None:
        mask, self.drift = layout.mask(detectors), None
        for name, task in self.tasks.items():
            if task_type in (None, name):
                task.admitted[:, mask] = task.waiting[:, mask] = 0
                task.traits = {key: Tally() if key in detectors else tally for key, tally in task.traits.items()}
                task.specimens = {key: kept for key, kept in task.specimens.items() if key not in detectors}
                task.runs = float(task.admitted[0].max())
        if task_type is None:
            self.moments[:, mask] = 0
            self.traits = {key: tally for key, tally in self.traits.items() if key not in detectors}
            self.runs, self.lessons = float(self.moments[_COUNT].max()), 0
            self.refit(layout)


def _fading(runs: float, elapsed: float, bounds: tuple[float, float]) -> float:
    least, most = bounds
    if runs <= least:
        return 1.0
    return min(max(math.exp(-max(elapsed, 0.0) / MEMORY_SECONDS), least / runs), (most - 1) / runs)
