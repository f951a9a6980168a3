"""The interface through which the engine uses the statistics."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence, Set
from functools import reduce
from itertools import count

import numpy as np

from spanwatch_detectors import arrays
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.features.frequencies import NOTHING, Usual
from spanwatch_detectors.parameters import active
from spanwatch_detectors.stats import observing, ongoing, onset, redefinition, strata
from spanwatch_detectors.stats.baseline import Baseline
from spanwatch_detectors.stats.creep import Crept
from spanwatch_detectors.stats.layout import Layout
from spanwatch_detectors.stats.levels import SignalLevel, signal_levels, signal_means
from spanwatch_detectors.stats.observing import MonitorResult
from spanwatch_detectors.stats.rule_group import Observation, RuleGroup
from spanwatch_detectors.stats.seasons import Seasons
from spanwatch_detectors.stats.shift import ALL_RUNS, Shift
from spanwatch_detectors.stats.state import MonitorState
from spanwatch_detectors.stats.static_thresholds import Window
from spanwatch_detectors.stats.strata import Placement
from spanwatch_detectors.stats.topics import Topic


class Monitor(MonitorState):
    """The change detection of one stream of runs: it learns what is normal, and opens and closes shifts.

    Of what it inherits, only `shifts`, `layout`, `close` and `pack` are for use outside this package. It is stored
    with `arrays.encode`, and needs `adapt` once it is decoded.
    """

    @classmethod
    def empty(cls, layout: Layout) -> Monitor:
        return cls._starting_from(layout, Baseline.empty(layout))

    @classmethod
    def _starting_from(cls, layout: Layout, baseline: Baseline) -> Monitor:
        monitor = cls(layout.columns, baseline, layout.definitions, active().stakes, seasonal=layout.seasonal_names)
        monitor.layout, monitor.traffic.allowance = layout, active().burst_runs
        monitor.pending.recount(baseline, None)
        return monitor

    def fork(self) -> Monitor:
        """A monitor that starts from a copy of this baseline."""
        fork = self._starting_from(self.layout, arrays.decode(arrays.encode(self.baseline), Baseline))
        fork.inherit_seasons(self)
        return fork

    def is_whole(self) -> bool:
        """Whether the arrays of a decoded monitor fit its own columns and stakes."""
        width, seasonal = len(self.columns), len(self.seasonal)
        references = (task.reference for task in self.baseline.strata() if task.reference is not None)
        return (
            self.baseline.has_width(width)
            and all(table.shape == (2, width) for table in self.tables())
            and self.seasons.is_whole(seasonal)
            and self.creep.is_whole(seasonal)
            and all(reference.shape == (2, seasonal) for reference in references)
            and all(len(cusum.statistic) == len(self.stakes) for cusum in self.cusums())
        )

    def adapt(self, layout: Layout) -> None:
        """Take on this layout. Signals that are new or defined differently warm up, and the others carry on."""
        redefinition.adapt(self, layout)
        self.share()

    def takes(self, at: float, task_type: str) -> bool:
        """Whether to measure and observe this run."""
        rows = self.task_rows.get(task_type)
        return self.traffic.takes(at, rows[-1].at if rows else None)

    def place(self, run: RunFacts) -> Placement:
        """Find the topic of a run that is about to be observed."""
        return strata.place(self, run)

    def recall(self, run: RunFacts) -> Placement:
        """Find the topic of any other run."""
        return strata.recall(self, run)

    def may_copy(self, run: Observation) -> bool:
        """Whether the strata in an observed run's `Placement.also` may learn it."""
        return observing.may_copy(self, run)

    def learn_copy(self, run: Observation) -> None:
        """Queue a run to be learnt by one of them, against which it has been measured again."""
        observing.learn_copy(self, run)
        self.pack(run.task_type)

    def observe(self, run: Observation, groups: Sequence[RuleGroup], budget: float) -> MonitorResult:
        """Test a run, and queue it to be learnt. `budget` is the false pages a year that each group may cause."""
        result = observing.observe(self, run, groups, budget)
        self.pack(run.task_type)
        return result

    def check_limits(self, run: Observation, groups: Sequence[RuleGroup]) -> MonitorResult:
        """Hold a run that is not tested to the fixed limits alone."""
        result = MonitorResult([])
        for group in groups:
            if group.covers(run.task_type):
                opened, closed = onset.check_limits(self, group, run)
                result.opened += opened
                result.closed += closed
        return result

    def learn(self, run: Observation, detectors: Set[str], is_copy: bool = False) -> None:
        """Take a run as normal for these detectors, at once."""
        observing.learn_now(self, run, detectors, is_copy)

    def present(self, group: RuleGroup, shift: Shift, runs: Sequence[Observation] | None = None) -> Shift | None:
        """A copy of a shift with the figures of the latest runs, or of these. None if they do not carry its signal."""
        return ongoing.present(self, group, shift, runs)

    def began_after(self, group: RuleGroup, shift: Shift, at: float, is_fault: bool, ignored: Set[str]) -> bool:
        """Whether a shift began after this time, and was not merely found late. A plain fault needs less evidence.

        `ignored` has the traces of runs that could not have shown it.
        """
        return ongoing.began_after(self, group, shift, at, is_fault, ignored)

    def has_grown(self, group: RuleGroup, shift: Shift, at: float) -> bool:
        """Whether a shift has been clearly larger since this time than it was before."""
        return ongoing.has_grown(self, group, shift, at)

    def relearn(self, signals: Iterable[str]) -> None:
        """Warm these signals (`detector.signal`) up again, since their values have changed meaning. Shifts stay."""
        redefinition.relearn(self, self.layout.index.keys() & signals)

    def forget(self, detectors: Set[str], task_type: str | None = None) -> None:
        """Drop these detectors' baselines and evidence, so that `learn` can replace them."""
        self.pending.drop(task_type)
        self.pending.recount(self.baseline, task_type)
        self.baseline.forget(self.layout, detectors, task_type)
        if task_type is None:
            self.segments.forget(self.layout.mask(detectors))
        firing = {shift.rule for shift in self.shifts}
        self.windows = {key: window for key, window in self.windows.items() if key.partition(" ")[0] in firing}
        self.clear_evidence(detectors, task_type)
        self.mark_change()

    def accept_change(self, detectors: Set[str], since: float) -> None:
        """Measure these detectors' creep from now on, and take nothing since this time for a season."""
        seasonal = self.layout.mask(detectors)[self.layout.seasonal_levels]
        self.seasons.forget(seasonal, since)
        self.creep.forget(seasonal)

    def inherit_seasons(self, other: Monitor) -> None:
        self.seasons = arrays.decode(arrays.encode(other.seasons), Seasons)

    def measure_creep(self) -> list[Crept]:
        """The slow change of each seasonal signal that has been watched for long enough."""
        offsets = (self.layout.signal(name).log_offset or 0.0 for name in self.seasonal)
        return list(filter(None, map(self.creep.measure, count(), self.seasonal, offsets)))

    def mark_creep(self, signal: str, is_reported: bool) -> None:
        self.creep.reported = sorted({*self.creep.reported, signal} - (set() if is_reported else {signal}))

    def accept_creep(self, signal: str) -> None:
        self.creep.forget(self.seasonal.index(signal))
        self.mark_creep(signal, is_reported=False)

    def has_left(self, shift: Shift, idle_since: float) -> bool:
        """Whether a shift's topic is forgotten, or its segment has had no run since this time where many were due."""
        if shift.subset.topic:
            return self.baseline.topics.find(shift.subset.topic) is None
        if (record := self.segments.known.get(shift.subset.segment or 0)) is None:
            return shift.subset.segment is not None
        return (
            record.last_at < idle_since and (self.segments.runs - record.last) * record.share >= active().warm_up_runs
        )

    def clear_window(self, rule: str) -> None:
        """Drop the runs that a rule with fixed limits has averaged."""
        self.windows = {key: window for key, window in self.windows.items() if key.partition(" ")[0] != rule}

    def evict(self, task_type: str) -> None:
        self.drop_topics(task_type)
        self.baseline.tasks.pop(task_type, None)
        self.task_rows.pop(task_type, None)
        for tests in self.tests.values():
            tests.by_task.pop(task_type, None)

    def retire(self, deploys_on_trial: Set[str]) -> None:
        """Drop the separate tests of every other deploy."""
        keep = deploys_on_trial | {shift.subset.deploy for shift in self.shifts}
        self.deploy_rows = {deploy: rows for deploy, rows in self.deploy_rows.items() if deploy in keep}
        for tests in self.tests.values():
            tests.by_deploy = {deploy: cusum for deploy, cusum in tests.by_deploy.items() if deploy in keep}

    def withdraw(self, deploy: str) -> None:
        """The deploy's runs are going to another monitor, so they are neither normal nor evidence here."""
        if rows := self.deploy_rows.get(deploy):
            self.pending.quarantine(self.layout, self.baseline, ALL_RUNS, rows[0].at)
            self.pending.recount(self.baseline, None)
            self.rows = [row for row in self.rows if row.deploy != deploy]
            self.clear_evidence(self.layout.detectors)

    def keep_only(self, groups: Sequence[RuleGroup]) -> None:
        """Drop the evidence of rules that are gone."""
        layout = self.layout
        self.tests = {group.key: self.tests[group.key] for group in groups if group.key in self.tests}
        for group in groups:
            if group.key in self.tests and (idle := layout.detectors - group.tested):
                self.tests[group.key].clear(layout.mask(idle)[layout.scored])
        fixed = {rule.window for group in groups for rule in group.rules.values() if rule.limits}
        self.windows = {name: window for name, window in self.windows.items() if name in fixed}

    def rewind(self, now: float) -> None:
        """The clock was set back, and nothing may wait for a time that is now far ahead."""
        self.baseline.learnt_at = min(self.baseline.learnt_at, now)
        for task in self.baseline.strata():
            task.learnt_at = min(task.learnt_at, now)
        for sample in self.pending.queue:
            sample.at = min(sample.at, now)
        for window in self.windows.values():
            window.changed_at = min(window.changed_at, now)
        for shift in self.shifts:
            shift.seen_at = min(shift.seen_at, now)
        self.recovered_at.clear()
        self.changed_at = min(self.changed_at, now)
        self.traffic.last_at = self.traffic.last_at and min(self.traffic.last_at, now)
        self.traffic.counted_until = min(self.traffic.counted_until, now)

    @property
    def last_run_at(self) -> float | None:
        return self.traffic.last_at

    @property
    def threshold(self) -> float | None:
        """The evidence that a shift needs, in nats. None before the first run."""
        return self.base_threshold if math.isfinite(self.base_threshold) else None

    def usual(self, detector: str, task_type: str, topic: int | None) -> Usual:
        return self.usuals(task_type, topic)(detector)

    def usuals(self, task_type: str, topic: int | None) -> Callable[[str], Usual]:
        """`usual` for each detector, with the stratum looked up once."""
        agent, task = self.baseline.traits, self.baseline.find(task_type, topic)
        traits, specimens = (task.traits, task.specimens) if task else ({}, {})
        return lambda name: Usual(agent.get(name, NOTHING), traits.get(name, NOTHING), specimens.get(name))

    def topics(self) -> list[Topic]:
        return self.baseline.topics.known

    def is_by_topic(self, task_type: str) -> bool:
        """Whether the task type's runs are compared with their topics."""
        return task_type in self.baseline.tasks and self.baseline.tasks[task_type].by_topic

    def task_types(self) -> dict[str, float]:
        """The time of each task type's last tested run."""
        return {name: rows[-1].at for name, rows in self.task_rows.items()}

    def baseline_runs(self, task_type: str | None = None) -> float:
        if task_type is None:
            return self.baseline.runs
        return task.all_runs if (task := self.baseline.tasks.get(task_type)) else 0.0

    def levels(self, task_type: str, signals: Iterable[str]) -> list[SignalLevel]:
        """A summary of each of these signals that has a baseline in this task type."""
        return signal_levels(self, task_type, signals)

    def means(self, task_type: str, signals: Iterable[int]) -> list[tuple[int, float, float | None]]:
        """Only the baseline and the recent mean of `levels`, by each signal's index, which costs far less."""
        return signal_means(self, task_type, signals)

    def progress(self, group: RuleGroup, detector: str) -> float:
        """How far the detector's rule has warmed up, from 0 to 1."""
        rule = group.rules[detector]
        if rule.limits and rule.limits.band is None:
            return min(1.0, len(self.windows.get(rule.window, Window()).samples) / rule.limits.runs)
        return self.baseline.progress(self.layout.owners.index(detector))

    def evidence(self, group: RuleGroup) -> dict[str, float]:
        """Each detector's strongest evidence, in nats."""
        layout = self.layout
        strongest = dict.fromkeys(layout.owners, 0.0)
        if tests := self.tests.get(group.key):
            best = reduce(np.maximum, (cusum.statistic for cusum in tests.all()))
            for score, nats in zip(layout.scores, best.max(0).tolist(), strict=True):
                detector = layout.owners[score.signal]
                strongest[detector] = max(strongest[detector], nats)
        return strongest

    def moved_features(self, signal: str, most: int) -> list[tuple[str, bool]]:
        """The names of the features of a fingerprint that moved most, and whether each rose."""
        fingerprint, names = self.fingerprints.get(signal), self.layout.signal(signal).features
        return [(names[place], up) for place, up in fingerprint.strongest(most)] if fingerprint else []
