"""What is normal for an agent and for each of its task types.

Each column has a rolling mean per task type, shrunk towards the agent's mean by as much as task types turn out to
be alike in that column (empirical Bayes, from the intraclass correlation). A type with three runs thereby borrows
"never fails" from the others, and keeps its own number of tool calls. Where requests are known, each topic of a task
type takes its place in this. Either is a stratum.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Set
from functools import reduce

import numpy as np
from msgspec import Struct, field

from spanwatch_detectors.arrays import FLOAT, ONE, Array, zeros
from spanwatch_detectors.features.frequencies import Tally
from spanwatch_detectors.features.nearest import Specimen, Specimens
from spanwatch_detectors.packing import Packable, PackedField, pack
from spanwatch_detectors.parameters import active
from spanwatch_detectors.sharing import empty_table, unless_empty, writable
from spanwatch_detectors.stats.drift import Drift
from spanwatch_detectors.stats.layout import Layout
from spanwatch_detectors.stats.topics import Topics

MAX_UNPACKED_TASK_TYPES = 32
"""A stream with more task types packs each between its runs, which halves their memory and costs some speed."""
# These name the rows of `Baseline.moments` and of `Baseline.fit`.
_COUNT, _SUM, _SQUARES, _PAIRS, _PRODUCTS, _THIN_COUNT, _THIN_SUM = range(7)
_MEAN, _THIN_MEAN, _STRENGTH, _WITHIN, _WARM, _LEAST = range(6)


class PendingSample(Struct, array_like=True):
    """What the baseline can learn from one run."""

    at: float
    task_type: str
    _columns: Packable[Array] = field(name="columns")
    """A row of counts, each 0 or 1, and a row of values."""
    _traits: Packable[dict[str, dict[str, float]]] = field(name="traits")
    specimens: dict[str, Specimen]
    topic: int | None = None
    is_copy: bool = False
    """Another stratum learns the same run."""

    columns = PackedField(Array)
    traits = PackedField(dict[str, dict[str, float]])

    def pack(self) -> None:
        pack(self, "_columns", "_traits")


class TaskBaseline(Struct):
    """What is normal for one task type, or for one topic."""

    learnt: Array = field(name="admitted")
    """A row of counts and a row of sums, of the runs that have been learnt."""
    waiting: Array
    """The same of the runs that wait to be learnt. Either may be the shared `empty_table`, as most are empty."""
    runs: float = 0.0
    learnt_at: float = 0.0
    _traits: Packable[dict[str, Tally]] = field(default_factory=dict, name="traits")
    _specimens: Packable[dict[str, Specimens]] = field(default_factory=dict, name="specimens")
    topics: dict[int, TaskBaseline] = field(default_factory=dict)
    by_topic: bool = False
    """Its topics have learnt enough to take over from it."""
    reference: Array | None = None
    """Counts and sums of its first runs' seasonal levels, against which creep is measured. They never fade."""
    is_accepted: bool = False
    """Someone has declared its runs normal."""

    traits = PackedField(dict[str, Tally])
    specimens = PackedField(dict[str, Specimens])

    def pack(self) -> None:
        pack(self, "_traits", "_specimens")

    @property
    def backlog(self) -> float:
        """The runs that wait to be learnt, and the one at hand."""
        return float(self.waiting.item(self.waiting[0].argmax())) + 1

    @property
    def all_runs(self) -> float:
        """The runs that it has learnt, itself or in its topics. A topic's first run is also among the uncommon ones."""
        if not self.by_topic:
            return self.runs
        return sum([runs for number, each in self.topics.items() if (runs := each.runs - (number > 1)) > 0])

    def whole(self) -> TaskBaseline:
        """Its topics taken together."""
        if not (self.by_topic and self.topics):
            return self
        learnt = reduce(np.add, [each.learnt for each in self.topics.values()])
        return TaskBaseline(learnt, empty_table(learnt.shape[1]), self.all_runs)

    @property
    def is_seldom(self) -> bool:
        """Whether it has so few runs that age hardly fades them."""
        return 0 < self.runs <= active().task_min_runs + active().seldom_margin_runs

    def add_waiting(self, columns: Array, fade: float = 1.0) -> None:
        self.waiting = (self.waiting if fade == 1 else self.waiting * FLOAT(fade)) + columns

    def clear_waiting(self, mask: Array) -> None:
        self.waiting = unless_empty(np.where(mask, FLOAT(0), self.waiting))

    def keep_traits_of(self, detectors: Iterable[str]) -> None:
        traits = self.traits
        for detector in detectors:
            if detector not in traits:
                traits[detector] = Tally()


class Forecast(Struct, gc=False):
    """What is expected of a task type's next run."""

    means: Array
    variance: Array
    widening: Array
    """The factor by which the error of the mean adds to the variance."""
    counts: Array
    ready: Array
    """Which scores have a baseline."""


class Baseline(Struct):
    """What is normal for one stream of runs: the agent's moments, the shrinkage fitted to them, and each task type."""

    moments: Array
    fit: Array
    runs: float = 0.0
    updates: int = field(default=0, name="lessons")
    learnt_at: float = 0.0
    tasks: dict[str, TaskBaseline] = field(default_factory=dict)
    traits: dict[str, Tally] = field(default_factory=dict)
    drift: Drift | None = None
    pruned: int = 0
    """Traits forgotten for lack of room since the caller last took this count."""
    late: tuple[str, ...] = ()
    """The signals that were added or relearnt after the baseline began."""
    topics: Topics = field(default_factory=Topics)
    topics_dropped: int = 0
    """Topics of several runs that were forgotten for lack of room since the caller last took this count."""

    @classmethod
    def empty(cls, layout: Layout) -> Baseline:
        baseline = cls(zeros(7, len(layout.columns)), zeros(6, len(layout.columns)))
        baseline.refit(layout)
        return baseline

    def has_width(self, columns: int) -> bool:
        return (self.moments.shape, self.fit.shape) == ((7, columns), (6, columns)) and self.topics.is_whole()

    @property
    def is_packed(self) -> bool:
        return len(self.tasks) > MAX_UNPACKED_TASK_TYPES

    def task(self, name: str, topic: int | None = None) -> TaskBaseline:
        """A stratum, which is made on first use."""
        if (task := self.find(name, topic)) is None:
            task = TaskBaseline(empty_table(self.moments.shape[1]), empty_table(self.moments.shape[1]))
            if topic is None:
                self.tasks[name] = task
            else:
                self.task(name).topics[topic] = task
        return task

    def find(self, name: str, topic: int | None) -> TaskBaseline | None:
        task = self.tasks.get(name)
        return task if task is None or topic is None else task.topics.get(topic)

    def is_on_probation(self, task_type: str, topic: int | None) -> bool:
        """Whether a topic is too young to say how many inexcusable faults are normal. Its task type says so instead."""
        own = None if topic is None else self.find(task_type, topic)
        return own is not None and own.runs < active().task_test_runs and not own.is_accepted

    def strata(self, task_type: str | None = None) -> Iterator[TaskBaseline]:
        """The task types and their topics, or one task type and its own."""
        for task in self.tasks.values() if task_type is None else filter(None, [self.tasks.get(task_type)]):
            yield task
            yield from task.topics.values()

    def tally(self, detector: str) -> Tally:
        return self.traits.get(detector) or self.traits.setdefault(detector, Tally())

    def progress(self, column: int) -> float:
        return min(1.0, float(self.moments[_COUNT, column]) / (active().warm_up_runs - 0.5))

    def expected(self, task: TaskBaseline) -> Array:
        """The means, from learnt runs alone."""
        strength = self.fit[_STRENGTH]
        means: Array = (task.learnt[1] + strength * self.fit[_MEAN]) / (task.learnt[0] + strength)
        return means

    def expected_value(self, task_type: str, topic: int | None, column: int) -> float | None:
        task = self.find(task_type, topic)
        is_known = task is not None and self.progress(column) >= 1 and task.learnt[0, column] > 0
        return float(self.expected(task)[column]) if task and is_known else None

    def variance(self, layout: Layout, counts: Array, sums: Array) -> Array:
        """The variance of each amount's level, within a task type."""
        prior_runs = active().variance_prior_runs
        borrowed = prior_runs * self.fit[_WITHIN, layout.levels]
        variance: Array = (sums[layout.spreads] + borrowed) / (counts[layout.spreads] + prior_runs)
        return variance

    def deviations(self, layout: Layout) -> Array:
        """The standard deviation of each seasonal signal's level, within a stratum."""
        places = layout.seasonal_levels
        least = layout.min_variance[places - layout.levels.start]
        deviations: Array = np.sqrt(np.maximum(self.fit[_WITHIN][places], least))
        return deviations

    def forecast(self, layout: Layout, task: TaskBaseline, is_topic: bool = False) -> Forecast:
        # Waiting runs count, or a baseline's chance error would pile up as evidence.
        # The first hits of a sparse fault would double its baseline, and so hide the rest.
        is_settled = layout.is_sparse & (self.moments[_COUNT] >= active().sparse_from_runs)
        # A faint change of habits would hide itself too. A topic cannot afford this, as its runs come in batches.
        weights = FLOAT(1) if is_topic else layout.waiting_weights
        counts, sums = task.learnt + task.waiting * (weights * ~is_settled)
        strength = self.fit[_STRENGTH]
        weight = counts + strength
        means = (sums + strength * self.fit[_THIN_MEAN if task.runs < active().thin_runs else _MEAN]) / weight
        np.maximum(means, self.fit[_LEAST], out=means)
        return Forecast(
            means,
            np.maximum(self.variance(layout, counts, sums), layout.min_variance),
            ONE + ONE / weight,
            counts,
            counts[layout.score_signals] > self.fit[_WARM, layout.scored],
        )

    def standardised(self, layout: Layout, forecast: Forecast, features: Array) -> Array:
        """How far each feature is from what its task type would have."""
        part = layout.featured
        variance = (self.fit[_WITHIN, part] + active().feature_min_variance) * forecast.widening[part]
        residuals: Array = (features - forecast.means[part]) / np.sqrt(variance)
        return residuals

    def update(self, layout: Layout, sample: PendingSample) -> None:
        p, task = active(), self.task(sample.task_type, sample.topic)
        if task.is_seldom and not sample.is_copy:
            self._follow_drift(layout, task, sample)
        if not sample.is_copy or (task.runs and sample.topic is not None):
            self._update_agent(task, sample.columns, sample.at)
        self._update_task(layout, task, sample.columns, sample.at)
        self._update_traits(task, sample.traits, sample.specimens, sample.is_copy)
        if sample.topic is not None and not (parent := self.tasks[sample.task_type]).by_topic:
            learnt = sum(each.runs for each in parent.topics.values())
            parent.by_topic = learnt >= min(parent.runs / 2, p.agent_min_runs)
        self.updates += 1
        if self.updates % min(1 + self.updates // p.warm_up_runs, p.refit_max_interval) == 0:
            self.refit(layout)

    def warm_up_late_signals(self, layout: Layout, sample: PendingSample, runs: int | None = None) -> None:
        """Learn at once, and take out of the sample, what a baseline that was as young as its signal would not queue.

        Otherwise the first runs would all be scored against an empty baseline, and those scores would become normal.
        """
        task, runs = self.task(sample.task_type, sample.topic), runs or active().warm_up_runs
        is_first, late = task.learnt[0] == 0, layout.signal_mask(self.late)
        young = late & (sample.columns[0] > 0) & (is_first | (self.moments[_COUNT] < runs - 0.5))
        if young.any():
            # A relative column means nothing until the task type has a level to compare with.
            columns = sample.columns * (young & ~(layout.is_relative & is_first[layout.column_signals]))
            self._add_moments(task, columns)
            task.learnt = writable(task.learnt)
            task.learnt += columns
            sample.columns = sample.columns * ~young
            self.refit(layout, late)
        traits, specimens = {}, {}
        for name in self.late:
            index = layout.index[name]
            owner = layout.owners[index]
            if owner in sample.traits and (young[index] or self.tally(owner).runs < runs):
                traits[owner] = sample.traits.pop(owner)
            if owner in sample.specimens and (young[index] or owner not in task.specimens):
                specimens[owner] = sample.specimens.pop(owner)
        self._update_traits(task, traits, specimens, sample.is_copy)

    def _update_traits(
        self, task: TaskBaseline, traits: dict[str, dict[str, float]], specimens: dict[str, Specimen], is_copy: bool
    ) -> None:
        tallies, samples = task.traits, task.specimens
        for detector, shown in traits.items():
            if not is_copy:
                self.pruned += self.tally(detector).learn(shown, task.runs > 1)
            if detector in tallies:
                self.pruned += tallies[detector].learn(shown)
        for detector, specimen in specimens.items():
            if detector not in samples:
                samples[detector] = Specimens()
            samples[detector].learn(specimen, task.runs)

    def _follow_drift(self, layout: Layout, task: TaskBaseline, sample: PendingSample) -> None:
        self.drift = self.drift or Drift(sample.at, np.zeros_like(task.learnt))
        self.drift.note(sample.columns, task.learnt)
        if (step := self.drift.step(sample.at)) is not None:
            for each in self.strata():
                if each.is_seldom:
                    layout.move(each.learnt, step)

    def _update_agent(self, task: TaskBaseline, columns: Array, at: float) -> None:
        p, moments = active(), self.moments
        fade = _fading(self.runs, at - self.learnt_at, p.agent_min_runs, p.agent_max_runs)
        self.runs, self.learnt_at = self.runs * fade + 1, max(at, self.learnt_at)
        moments[:_THIN_COUNT] *= fade
        self._add_moments(task, columns)
        if task.runs < p.thin_runs:
            moments[_THIN_COUNT:] = moments[_THIN_COUNT:] * (1 - 1 / p.agent_min_runs) + columns

    def _update_task(self, layout: Layout, task: TaskBaseline, columns: Array, at: float) -> None:
        p = active()
        if not task.runs:
            # A type's first run was measured against the other types, which says nothing about its later ones.
            columns = columns * ~layout.is_relative
        fade = _fading(task.runs, at - task.learnt_at, p.task_min_runs, p.task_max_runs)
        settling = fade * p.settling_pace / (task.runs + p.settling_pace + p.settling_grace_runs)
        task.learnt = writable(task.learnt)
        task.learnt *= fade - layout.is_settling * settling
        task.runs, task.learnt_at = task.runs * fade + 1, max(at, task.learnt_at)
        task.learnt += columns

    def _add_moments(self, task: TaskBaseline, columns: Array) -> None:
        seen, values, moments = columns[0], columns[1], self.moments
        moments[:_SQUARES] += columns
        mean = moments[_SUM] / np.maximum(moments[_COUNT], ONE)
        departure = (values - mean) * seen
        moments[_SQUARES] += departure * departure
        if task.runs:
            counts, sums = task.learnt[0], task.learnt[1]
            paired = seen * np.sign(counts)
            moments[_PAIRS] += paired
            moments[_PRODUCTS] += departure * paired * (sums / np.maximum(counts, 1e-3) - mean)

    def refit(self, layout: Layout, only: Array | None = None) -> None:
        """Estimate the agent's means and the shrinkage from the moments, in all columns or in those of a mask."""
        count, total, squares, pairs, products, thin_count, thin_sum = self.moments
        p, scored, fit = active(), layout.scored, np.empty_like(self.fit)
        fit[_MEAN] = total / np.maximum(count, 1)
        pseudocounts = np.where(layout.is_fault, p.fault_pseudocount, p.score_pseudocount)
        fit[_MEAN, scored] = (total[scored] + pseudocounts) / (count[scored] + 1)
        thin = np.where(layout.is_novelty, thin_sum / (thin_count + 1), fit[_MEAN])
        fit[_THIN_MEAN] = np.maximum(fit[_MEAN], thin)
        # A type's own record of being far from its own baseline is too noisy to be trusted when it is low.
        fit[_LEAST] = -np.inf
        floors = np.where(layout.is_relative[scored], p.amount_score_floor, p.other_score_floor)
        fit[_LEAST, scored] = fit[_MEAN, scored] * floors
        variance = squares / np.maximum(count - 1, 1) + 1e-9
        icc = ((products / variance + p.icc_prior * p.icc_prior_runs) / (pairs + p.icc_prior_runs)).clip(*p.icc_bounds)
        fit[_STRENGTH] = (1 - icc) / icc
        fit[_WITHIN] = (1 - icc) * variance
        # This is the count that a task type must exceed: any at all once the agent is warm, and none will do before.
        fit[_WARM] = np.where(count >= p.warm_up_runs - 0.5, 0.01, np.inf)
        self.fit = fit if only is None else np.where(only, fit, self.fit)

    def forget(self, layout: Layout, detectors: Set[str], task_type: str | None) -> None:
        mask, self.drift = layout.mask(detectors), None
        for task in self.strata(task_type):
            task.learnt = np.where(mask, FLOAT(0), task.learnt)
            task.clear_waiting(mask)
            task.traits = {key: Tally() if key in detectors else tally for key, tally in task.traits.items()}
            task.specimens = {key: kept for key, kept in task.specimens.items() if key not in detectors}
            task.runs, task.is_accepted = float(task.learnt[0].max()), True
            if task.reference is not None:
                task.reference[:, mask[layout.seasonal_levels]] = 0
        if task_type is None:
            self.moments[:, mask] = 0
            self.traits = {key: tally for key, tally in self.traits.items() if key not in detectors}
            self.runs, self.updates = float(self.moments[_COUNT].max()), 0
            self.refit(layout)


def _fading(runs: float, elapsed: float, least: float, most: float) -> float:
    """The weight that earlier runs keep when one more is learnt."""
    if runs <= least:
        return 1.0
    return min(max(math.exp(-max(elapsed, 0.0) / active().memory_seconds), least / runs), (most - 1) / runs)
