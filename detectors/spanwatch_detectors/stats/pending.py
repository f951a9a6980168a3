"""When runs join the baseline: late, and not while they are under suspicion, so that a fault is never learnt."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from msgspec import Struct, field

from spanwatch_detectors.arrays import ZERO, Array
from spanwatch_detectors.parameters import active
from spanwatch_detectors.sharing import empty_table, unless_empty, writable
from spanwatch_detectors.stats.baseline import Baseline, PendingSample, TaskBaseline
from spanwatch_detectors.stats.layout import Layout
from spanwatch_detectors.stats.rule_group import Observation
from spanwatch_detectors.stats.shift import Subset


class PendingQueue(Struct):
    """The runs that wait to be learnt. Their counts and sums are also in their task types' `waiting`."""

    queue: list[PendingSample] = field(default_factory=list)
    offered_at: dict[str, float] = field(default_factory=dict)

    def offer(self, layout: Layout, baseline: Baseline, run: Observation, columns: Array, is_copy: bool) -> None:
        p, task = active(), baseline.task(run.task_type, run.topic)
        is_spaced = task.runs >= p.spacing_from_runs and baseline.runs >= p.agent_min_runs
        if is_spaced and abs(run.at - self.offered_at.get(run.task_type, 0.0)) < p.spacing_seconds:
            return
        # The runs of a young topic must not keep a busy one from ever being learnt.
        if is_spaced or (run.topic is None and not is_copy):
            self.offered_at[run.task_type] = run.at
        sample = sample_of(baseline, run, columns, is_copy)
        if not task.runs or baseline.runs < p.warm_up_runs:
            baseline.update(layout, sample)
            return
        if baseline.late:
            baseline.warm_up_late_signals(layout, sample)
        task.add_waiting(sample.columns)
        self.queue.append(sample)
        if baseline.is_packed:
            sample.pack()

    def release(self, layout: Layout, baseline: Baseline, now: float, is_suspect: Callable[[str], bool]) -> None:
        """Learn the runs that have waited long enough. `is_suspect("")` asks about the agent as a whole."""
        p = active()
        delay = min(p.delay_runs, baseline.runs * p.delay_share)
        for _ in range(min(p.releases_per_run, len(self.queue))):
            sample = self.queue[0]
            age, overfull = now - sample.at, len(self.queue) > p.max_pending
            is_due = len(self.queue) > delay and (age >= p.min_delay_seconds or baseline.runs < p.agent_min_runs)
            if not (overfull or is_due or age >= p.max_delay_seconds):
                return
            if not overfull and is_suspect(sample.task_type):
                if is_suspect(""):
                    return
                self.queue.append(self.queue.pop(0))
            else:
                _learn(layout, baseline, self.queue.pop(0))

    def quarantine(self, layout: Layout, baseline: Baseline, subset: Subset, since: float) -> None:
        """Learn the subset's runs from before a shift. Later ones stay in `waiting` until the shift is over."""
        inside = [sample for sample in self.queue if subset.task_type in (None, sample.task_type)]
        self.queue = [sample for sample in self.queue if subset.task_type not in (None, sample.task_type)]
        earlier = sorted((sample for sample in inside if sample.at < since), key=lambda sample: sample.at)
        for sample in earlier[: -active().onset_margin_runs or None]:
            _learn(layout, baseline, sample)

    def discard(self, baseline: Baseline, task_type: str | None, since: float) -> None:
        """Never learn the runs since this time, of one task type or of all."""
        queue, self.queue = self.queue, []
        for sample in queue:
            if sample.at >= since and task_type in (None, sample.task_type):
                _stop_waiting(baseline, sample)
            else:
                self.queue.append(sample)

    def recount(self, baseline: Baseline, task_type: str | None) -> None:
        """Leave in `waiting` only what is queued."""
        for task in baseline.strata(task_type):
            task.waiting = empty_table(task.waiting.shape[1])
        for sample in self.queue:
            if task_type in (None, sample.task_type):
                baseline.task(sample.task_type, sample.topic).add_waiting(sample.columns)

    def drop(self, task_type: str | None) -> None:
        self.queue = [sample for sample in self.queue if task_type not in (None, sample.task_type)]
        self.offered_at = {name: at for name, at in self.offered_at.items() if task_type not in (None, name)}


def as_table(columns: Array) -> Array:
    """A run's columns as a row of counts, which are 0 where it has no value, and a row of sums."""
    seen = columns == columns
    return np.array((seen, np.where(seen, columns, ZERO)), columns.dtype)


def sample_of(baseline: Baseline, run: Observation, columns: Array, is_copy: bool) -> PendingSample:
    baseline.task(run.task_type, run.topic).keep_traits_of(run.traits_by_task)
    return PendingSample(run.at, run.task_type, columns, {**run.traits}, {**run.specimens}, run.topic, is_copy)


def hold(baseline: Baseline, run: Observation, columns: Array) -> None:
    """During a shift, signals that did not fire follow the stream for the time being, without being learnt."""
    baseline.task(run.task_type, run.topic).add_waiting(columns, fade=1 - 1 / active().task_max_runs)


def _stop_waiting(baseline: Baseline, sample: PendingSample) -> TaskBaseline:
    task = baseline.task(sample.task_type, sample.topic)
    waiting = writable(task.waiting)
    waiting -= sample.columns
    waiting *= waiting[0] > 0.01
    task.waiting = unless_empty(waiting)
    return task


def _learn(layout: Layout, baseline: Baseline, sample: PendingSample) -> None:
    task = _stop_waiting(baseline, sample)
    baseline.update(layout, sample)
    if baseline.is_packed:
        task.pack()
