"""When runs join the baseline: late, and not while they are under suspicion, so that a fault is never learnt."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from msgspec import Struct, field

from spanwatch_detectors.arrays import Array
from spanwatch_detectors.stats.baseline import AGENT_RUNS, TASK_RUNS, WARM_UP_RUNS, Baseline, Lesson
from spanwatch_detectors.stats.layout import Layout
from spanwatch_detectors.stats.rule_group import Observation
from spanwatch_detectors.stats.shift import Scope

DELAY_RUNS = 80
DELAY_SHARE = 0.15
"""A young baseline cannot spare many runs."""
DELAY_SECONDS = (600.0, 86400.0)
MAX_WAITING = 400
SPACING_SECONDS = 30.0
"""A busy task type gives one run this often, so that its baseline spans hours and not seconds."""
_UNSPACED_TASK_RUNS = 500
"""Until then it learns from every run, since thousands of runs would be tested against the errors of a few."""


class Admissions(Struct):
    queue: list[Lesson] = field(default_factory=list)
    offered_at: dict[str, float] = field(default_factory=dict)

    def offer(self, layout: Layout, baseline: Baseline, run: Observation, columns: Array) -> None:
        task = baseline.task(run.task_type)
        plenty = task.runs >= _UNSPACED_TASK_RUNS and baseline.runs >= AGENT_RUNS[0]
        if plenty and abs(run.at - self.offered_at.get(run.task_type, 0.0)) < SPACING_SECONDS:
            return
        self.offered_at[run.task_type] = run.at
        if not task.runs or baseline.runs < WARM_UP_RUNS:
            teach(layout, baseline, run, columns)
            return
        task.keep_traits_of(run.traits_by_task)
        task.waiting += columns
        self.queue.append(Lesson(run.at, run.task_type, columns, run.traits, run.specimens))

    def release(self, layout: Layout, baseline: Baseline, now: float, suspect: Callable[[str], bool]) -> None:
        delay = min(DELAY_RUNS, baseline.runs * DELAY_SHARE)
        shortest, longest = DELAY_SECONDS
        for _ in range(min(4, len(self.queue))):
            lesson = self.queue[0]
            age, overfull = now - lesson.at, len(self.queue) > MAX_WAITING
            ripe = len(self.queue) > delay and (age >= shortest or baseline.runs < AGENT_RUNS[0])
            if not (overfull or ripe or age >= longest):
                return
            if not overfull and suspect(lesson.task_type):
                if suspect(""):
                    return
                self.queue.append(self.queue.pop(0))
            else:
                _settle(layout, baseline, self.queue.pop(0))

    def quarantine(self, layout: Layout, baseline: Baseline, scope: Scope, since: float) -> None:
        """Admit the scope's runs from before a shift. Later ones stay in `waiting` until the shift is over."""
        inside = [lesson for lesson in self.queue if scope.task_type in (None, lesson.task_type)]
        self.queue = [lesson for lesson in self.queue if scope.task_type not in (None, lesson.task_type)]
        # The onset is an estimate, so the runs just before it are left out as well.
        for lesson in sorted((lesson for lesson in inside if lesson.at < since), key=lambda lesson: lesson.at)[:-5]:
            _settle(layout, baseline, lesson)

    def recount(self, baseline: Baseline, task_type: str | None) -> None:
        """Leave in `waiting` only what is queued."""
        for name, task in baseline.tasks.items():
            if task_type in (None, name):
                task.waiting[:] = 0
        for lesson in self.queue:
            if task_type in (None, lesson.task_type):
                baseline.task(lesson.task_type).waiting += lesson.columns

    def drop(self, task_type: str | None) -> None:
        self.queue = [lesson for lesson in self.queue if task_type not in (None, lesson.task_type)]
        self.offered_at = {name: at for name, at in self.offered_at.items() if task_type not in (None, name)}


def as_lesson(columns: Array) -> Array:
    seen = columns == columns
    return np.array((seen, np.where(seen, columns, 0)), columns.dtype)


def teach(layout: Layout, baseline: Baseline, run: Observation, columns: Array) -> None:
    task = baseline.task(run.task_type)
    task.keep_traits_of(run.traits_by_task)
    baseline.admit(layout, task, Lesson(run.at, run.task_type, columns, run.traits, run.specimens))


def hold(baseline: Baseline, run: Observation, columns: Array) -> None:
    """During a shift, signals that did not fire follow the stream for the time being, without being learnt."""
    task = baseline.task(run.task_type)
    task.waiting *= 1 - 1 / TASK_RUNS[1]
    task.waiting += columns


def _settle(layout: Layout, baseline: Baseline, lesson: Lesson) -> None:
    task = baseline.task(lesson.task_type)
    task.waiting -= lesson.columns
    task.waiting *= task.waiting[0] > 0.01
    baseline.admit(layout, task, lesson)
