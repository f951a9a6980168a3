"""What a monitor stores, and the operations on it that the statistics share."""

from __future__ import annotations

import math
from collections.abc import Iterable, Set
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Struct, field

from spanwatch_detectors.arrays import Array
from spanwatch_detectors.parameters import active
from spanwatch_detectors.sharing import shared, unless_empty
from spanwatch_detectors.stats.baseline import Baseline
from spanwatch_detectors.stats.creep import Creep
from spanwatch_detectors.stats.cusum import Cusum
from spanwatch_detectors.stats.definitions import Definition
from spanwatch_detectors.stats.effect_size import EffectSize, Row, effect_size
from spanwatch_detectors.stats.fingerprint import Fingerprint
from spanwatch_detectors.stats.layout import Layout
from spanwatch_detectors.stats.packed_rows import PackedRows
from spanwatch_detectors.stats.pending import PendingQueue
from spanwatch_detectors.stats.rule_group import Observation, RuleGroup
from spanwatch_detectors.stats.sampling import Conversations, Traffic
from spanwatch_detectors.stats.seasons import Seasons
from spanwatch_detectors.stats.segments import Segments
from spanwatch_detectors.stats.shift import ALL_RUNS, Shift, Subset
from spanwatch_detectors.stats.static_thresholds import Window

if TYPE_CHECKING:
    TaskRows = list[Row] | PackedRows
else:
    TaskRows = list[Row]


class GroupTests(Struct):
    """The sequential tests of one rule group: of all runs, and of each task type, topic, canary and suspect segment."""

    pooled: Cusum
    by_task: dict[str, Cusum] = field(default_factory=dict)
    by_deploy: dict[str, Cusum] = field(default_factory=dict)
    by_segment: dict[int, Cusum] = field(default_factory=dict)
    by_topic: dict[str, dict[int, Cusum]] = field(default_factory=dict)

    def within(self, task_type: str) -> list[Cusum]:
        """The tests of a task type and of its topics."""
        own = [self.by_task[task_type]] if task_type in self.by_task else []
        return [*own, *self.by_topic[task_type].values()] if task_type in self.by_topic else own

    def all(self, task_type: str | None = None) -> list[Cusum]:
        """With a task type, those of other task types are left out."""
        names = {**self.by_task, **self.by_topic} if task_type is None else [task_type]
        narrow = (cusum for name in names for cusum in self.within(name))
        return [self.pooled, *narrow, *self.by_deploy.values(), *self.by_segment.values()]

    def clear(self, scores: Array, task_type: str | None = None) -> None:
        for cusum in self.all(task_type):
            cusum.lower(scores)


class MonitorState(Struct, dict=True):
    """The baseline of one stream of runs, the evidence against it, and the shifts that are in force."""

    columns: list[str]
    baseline: Baseline
    definitions: dict[str, Definition] = field(default_factory=dict)
    stakes: tuple[float, ...] = (0.05, 0.15, 0.4, 0.75)
    """The stake of each row of evidence. The default is that of the first release, which did not store them."""
    pending: PendingQueue = field(default_factory=PendingQueue, name="admissions")
    traffic: Traffic = field(default_factory=Traffic)
    conversations: Conversations = field(default_factory=Conversations)
    rows: list[Row] = field(default_factory=list)
    task_rows: dict[str, TaskRows] = field(default_factory=dict)
    deploy_rows: dict[str, list[Row]] = field(default_factory=dict)
    fingerprints: dict[str, Fingerprint] = field(default_factory=dict)
    tests: dict[str, GroupTests] = field(default_factory=dict)
    windows: dict[str, Window] = field(default_factory=dict)
    shifts: list[Shift] = field(default_factory=list)
    recovered_at: dict[str, float] = field(default_factory=dict)
    """When each rule last recovered. Runs from before then that arrive late belong to a fault that is over."""
    changed_at: float = -math.inf
    """The time of the last run before a shift ended or was accepted. Later runs are not ranked among earlier ones."""
    base_threshold: float = field(default=math.inf, name="limit")
    """The threshold that the budget of false pages gives, before `thresholds` adjusts it for each test."""
    seasonal: tuple[str, ...] = ()
    """The signals that `seasons`, `creep` and the strata's references are about."""
    seasons: Seasons = field(default_factory=Seasons)
    creep: Creep = field(default_factory=Creep)
    segments: Segments = field(default_factory=Segments)
    missing_runs: dict[str, float] = field(default_factory=dict)
    """By task type, the runs that its established topics have missed while new ones took their place."""
    burst_at: float = -math.inf
    """When the latest burst that was kept from the baseline was found."""

    def __post_init__(self) -> None:
        # Each monitor shrinks as soon as it is decoded, or restoring would need the memory of them all unpacked.
        self.pack()

    @cached_property
    def layout(self) -> Layout:
        """The layout is not stored. It is assigned when the monitor is created or adapted."""
        raise RuntimeError("a decoded monitor needs `adapt` before it is used")

    def cusums(self) -> list[Cusum]:
        return [cusum for tests in self.tests.values() for cusum in tests.all()]

    def tables(self) -> list[Array]:
        """Every table that has a row of counts and a row of sums, but for the shared empty one."""
        tables = [
            table for task in self.baseline.strata() for table in (task.learnt, task.waiting) if table.flags.writeable
        ]
        tables += [sample.columns for sample in self.pending.queue] + self.segments.tables()
        return [*tables, self.baseline.drift.misfit] if self.baseline.drift else tables

    def all_rows(self) -> Iterable[Row]:
        """Each row once, although several lists may hold it. Packed ones are unpacked, so that they can be changed."""
        self.task_rows = {name: list(rows) for name, rows in self.task_rows.items()}
        lists = [self.rows, *self.task_rows.values(), *self.deploy_rows.values()]
        lists += [record.rows for record in self.segments.known.values()]
        return {id(row): row for rows in lists for row in rows}.values()

    def share(self) -> None:
        """Drop the copies that decoding has made of common values."""
        self.columns = self.layout.columns
        tallies = list(self.baseline.traits.values())
        for task in self.baseline.strata():
            task.learnt = task.learnt if task.runs else unless_empty(task.learnt)
            task.waiting = unless_empty(task.waiting)
            tallies += () if self.baseline.is_packed else task.traits.values()
        for tally in tallies:
            tally.counts, tally.sums, tally.entered = map(_with_shared_keys, (tally.counts, tally.sums, tally.entered))
        for sample in self.pending.queue:
            sample.traits = {detector: _with_shared_keys(shown) for detector, shown in sample.traits.items()}
        for row in self.rows if self.baseline.is_packed else self.all_rows():
            row.task_type, row.segments = shared(row.task_type), shared(row.segments)
        self.pack()

    def pack(self, task_type: str | None = None) -> None:
        """In a stream with many task types, compress what only their runs need, of one task type or of all."""
        if not self.baseline.is_packed:
            return
        for name in self.task_rows if task_type is None else [task_type]:
            if isinstance(rows := self.task_rows.get(name), list):
                self.task_rows[name] = PackedRows(rows)
            for tests in self.tests.values():
                for cusum in tests.within(name):
                    cusum.pack()
        for task in self.baseline.strata(task_type):
            task.pack()
        for sample in self.pending.queue if task_type is None else ():
            sample.pack()

    def keep(self, row: Row) -> None:
        p, own = active(), self.task_rows.setdefault(row.task_type, [])
        _append(self.rows, row, p.agent_rows)
        if row.deploy:
            _append(self.deploy_rows.setdefault(row.deploy, []), row, p.agent_rows)
        if isinstance(own, PackedRows):
            self.task_rows[row.task_type] = own.with_row(row, p.task_rows)
        else:
            _append(own, row, p.task_rows)

    def size(
        self, group: RuleGroup, subset: Subset, runs: int, signal: int, up: bool, is_onset: bool = False
    ) -> EffectSize | None:
        """How far a signal has moved in the subset's latest runs, as far as they are kept."""
        own = self.deploy_rows.get(subset.deploy) if subset.deploy else self.task_rows.get(subset.task_type or "")
        if segment := self.segments.known.get(subset.segment or 0):
            own = segment.rows
        pooled = [row for row in self.rows if subset.holds(row)]
        rows = [
            row for row in max(pooled, list(filter(subset.holds, own or [])), key=len) if group.covers(row.task_type)
        ][-runs:]
        if not (subset.deploy or subset.segment or subset.topic):
            rows = self._unexplained(rows, subset, self.layout.owners[signal])
        # A shift that took far more runs than are kept is faint. Its size is measured at every run until it looks
        # large by chance, so more standard errors are demanded of it.
        errors = min(max(runs / max(len(rows), 1) - 1, 1.0), active().max_standard_errors) if is_onset else 1.0
        return effect_size(self.layout, self.baseline, rows, signal, up, errors, self.offsets(subset))

    def offsets(self, subset: Subset) -> Array | None:
        """How far a subset usually is from the baseline."""
        segment = self.segments.known.get(subset.segment or 0)
        return segment.offsets() if segment else None

    def forget_long_term(self, columns: Array) -> None:
        """Drop the seasons, creep and segments' offsets of the columns in a mask."""
        seasonal = columns[self.layout.seasonal_levels]
        self.seasons.forget(seasonal)
        self.creep.forget(seasonal)
        self.segments.forget(columns)

    def _unexplained(self, rows: list[Row], subset: Subset, detector: str) -> list[Row]:
        """Leave out the runs that a narrower shift of this detector already explains."""
        known = [shift.subset for shift in self.shifts if shift.detector == detector]
        known = [each for each in known if (each != subset if subset == ALL_RUNS else each.topic or each.segment)]
        return [row for row in rows if not any(s.holds(row) for s in known)] if known else rows

    def in_force(self, run: Observation) -> list[Shift]:
        return [shift for shift in self.shifts if shift.subset.holds(run)]

    def close(self, shift: Shift) -> None:
        """End a shift, and drop the evidence that was gathered while it lasted."""
        self.shifts.remove(shift)
        if not shift.holds_baseline:
            return
        subset = shift.subset
        self.clear_evidence({shift.detector}, subset.task_type)
        self.mark_change()
        if not (subset.deploy or subset.segment) and not any(
            other.subset == subset and other.holds_baseline for other in self.shifts
        ):
            self.pending.recount(self.baseline, subset.task_type)
            self.clear_evidence(self.layout.detectors, subset.task_type)
            for tally in self.baseline.traits.values():
                tally.newcomers.clear()

    def drop_topics(self, task_type: str) -> None:
        """Go back to the task type's own baseline. The runs that wait to be learnt are dropped."""
        self.pending.drop(task_type)
        self.pending.recount(self.baseline, task_type)
        self.baseline.topics.evict(task_type)
        self.missing_runs.pop(task_type, None)
        if task := self.baseline.tasks.get(task_type):
            task.topics, task.by_topic = {}, False
        for tests in self.tests.values():
            tests.by_topic.pop(task_type, None)

    def mark_change(self) -> None:
        self.changed_at = max((row.at for row in self.rows), default=self.changed_at)

    def clear_evidence(self, detectors: Set[str], task_type: str | None = None) -> None:
        layout = self.layout
        for name, fingerprint in self.fingerprints.items():
            if layout.owners[layout.index[name]] in detectors:
                fingerprint.mean_residual[:] = 0
        for tests in self.tests.values():
            tests.clear(layout.mask(detectors)[layout.scored], task_type)


def _append(rows: list[Row], row: Row, most: int) -> None:
    rows.append(row)
    if len(rows) > most:
        del rows[0]


def _with_shared_keys(values: dict[str, float]) -> dict[str, float]:
    return dict(zip(map(shared, values), values.values(), strict=True))
