"""One stream of runs: its baseline, the evidence against it, and the shifts that are in force."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field

from spanwatch_detectors import arrays
from spanwatch_detectors.arrays import rearranged
from spanwatch_detectors.stats.baseline import Baseline
from spanwatch_detectors.stats.cusum import STAKES, Cusum
from spanwatch_detectors.stats.effect_size import Row, Size, size_of
from spanwatch_detectors.stats.fingerprint import Fingerprint
from spanwatch_detectors.stats.layout import Layout
from spanwatch_detectors.stats.pending import Admissions
from spanwatch_detectors.stats.rule_group import Observation, RuleGroup
from spanwatch_detectors.stats.sampling import Conversations, Traffic
from spanwatch_detectors.stats.shift import EVERYTHING, Scope, Shift
from spanwatch_detectors.stats.static_thresholds import Window

AGENT_ROWS = 200
TASK_ROWS = 30
_MOST_DOUBT = 3.0


class Tests(Struct):
    """The evidence of one watch."""

    pooled: Cusum
    by_task: dict[str, Cusum] = field(default_factory=dict)
    by_deploy: dict[str, Cusum] = field(default_factory=dict)

    def all(self) -> list[Cusum]:
        return [self.pooled, *self.by_task.values(), *self.by_deploy.values()]


class MonitorResult(Struct, gc=False):
    opened: list[Shift] = field(default_factory=list)
    closed: list[Shift] = field(default_factory=list)
    odd: list[int] = field(default_factory=list)
    """The scores by which this run alone is far from its baseline."""


class Monitor(Struct):
    columns: list[str]
    baseline: Baseline
    admissions: Admissions = field(default_factory=Admissions)
    traffic: Traffic = field(default_factory=Traffic)
    conversations: Conversations = field(default_factory=Conversations)
    rows: list[Row] = field(default_factory=list)
    task_rows: dict[str, list[Row]] = field(default_factory=dict)
    deploy_rows: dict[str, list[Row]] = field(default_factory=dict)
    fingerprints: dict[str, Fingerprint] = field(default_factory=dict)
    tests: dict[str, Tests] = field(default_factory=dict)
    windows: dict[str, Window] = field(default_factory=dict)
    shifts: list[Shift] = field(default_factory=list)
    recovered_at: dict[str, float] = field(default_factory=dict)
    """By rule. Runs from before then that arrive late belong to a fault that is over."""
    changed_at: float = -math.inf
    """Of the last run before a shift ended or was accepted. Later runs are not ranked among those up to then."""
    limit: float = math.inf

    @classmethod
    def empty(cls, layout: Layout) -> Monitor:
        return cls(layout.columns, Baseline.empty(layout))

    def fork(self) -> Monitor:
        """A monitor that starts from a copy of this baseline."""
        twin = Monitor(self.columns, arrays.decode(arrays.encode(self.baseline), Baseline))
        twin.admissions.recount(twin.baseline, None)
        return twin

    def is_whole(self) -> bool:
        width, baseline = len(self.columns), self.baseline
        tables = [table for task in baseline.tasks.values() for table in (task.admitted, task.waiting)]
        tables += [lesson.columns for lesson in self.admissions.queue]
        shapes = baseline.moments.shape, baseline.fit.shape
        if any(len(cusum.nats) != len(STAKES) for tests in self.tests.values() for cusum in tests.all()):
            return False
        if baseline.drift and baseline.drift.misfit.shape != (2, width):
            return False
        return shapes == ((7, width), (6, width)) and all(table.shape == (2, width) for table in tables)

    def takes(self, at: float, task_type: str) -> bool:
        """Whether to measure and observe this run."""
        rows = self.task_rows.get(task_type)
        return self.traffic.takes(at, rows[-1].at if rows else None)

    def forget(self, layout: Layout, detectors: set[str], task_type: str | None = None) -> None:
        self.admissions.drop(task_type)
        self.admissions.recount(self.baseline, task_type)
        self.baseline.forget(layout, detectors, task_type)
        firing = {shift.rule for shift in self.shifts}
        self.windows = {rule: window for rule, window in self.windows.items() if rule in firing}
        self.clear_evidence(layout, detectors, Scope(task_type))
        self._mark_change()

    def evict(self, task_type: str) -> None:
        self.admissions.drop(task_type)
        self.baseline.tasks.pop(task_type, None)
        self.task_rows.pop(task_type, None)
        for tests in self.tests.values():
            tests.by_task.pop(task_type, None)

    def retire(self, deploys_on_trial: set[str]) -> None:
        """Drop the separate tests of every other deploy."""
        keep = deploys_on_trial | {shift.scope.deploy for shift in self.shifts}
        self.deploy_rows = {deploy: rows for deploy, rows in self.deploy_rows.items() if deploy in keep}
        for tests in self.tests.values():
            tests.by_deploy = {deploy: cusum for deploy, cusum in tests.by_deploy.items() if deploy in keep}

    def rewind(self, now: float) -> None:
        """The clock was set back, and nothing may wait for a time that is now far ahead."""
        self.baseline.learnt_at = min(self.baseline.learnt_at, now)
        for task in self.baseline.tasks.values():
            task.learnt_at = min(task.learnt_at, now)
        for lesson in self.admissions.queue:
            lesson.at = min(lesson.at, now)
        for window in self.windows.values():
            window.changed_at = min(window.changed_at, now)
        for shift in self.shifts:
            shift.seen_at = min(shift.seen_at, now)
        self.recovered_at.clear()
        self.changed_at = min(self.changed_at, now)
        self.traffic.last_at = self.traffic.last_at and min(self.traffic.last_at, now)

    def withdraw(self, layout: Layout, deploy: str) -> None:
        """The deploy's runs are going to another monitor, so they are neither normal nor evidence here."""
        if rows := self.deploy_rows.get(deploy):
            self.admissions.quarantine(layout, self.baseline, EVERYTHING, rows[0].at)
            self.admissions.recount(self.baseline, None)
            self.rows = [row for row in self.rows if row.deploy != deploy]
            self.clear_evidence(layout, set(layout.owners), EVERYTHING)

    def keep_only(self, layout: Layout, watches: Sequence[RuleGroup]) -> None:
        """Drop the evidence of rules that are gone."""
        self.tests = {watch.key: self.tests[watch.key] for watch in watches if watch.key in self.tests}
        for watch in watches:
            if watch.key in self.tests and (idle := set(layout.owners) - watch.tested):
                self.clear_evidence(layout, idle, EVERYTHING, [self.tests[watch.key]])
        fixed = {rule.name for watch in watches for rule in watch.rules.values() if rule.limits}
        self.windows = {name: window for name, window in self.windows.items() if name in fixed}

    def progress(self, layout: Layout, watch: RuleGroup, detector: str) -> float:
        """Of warm-up, from 0 to 1."""
        rule = watch.rules[detector]
        if rule.limits and rule.limits.band is None:
            return min(1.0, len(self.windows.get(rule.name, Window()).samples) / rule.limits.runs)
        return self.baseline.progress(layout.main_signal(detector))

    def close(self, layout: Layout, shift: Shift) -> None:
        self.shifts.remove(shift)
        if not shift.holds_baseline:
            return
        self.clear_evidence(layout, {shift.detector}, shift.scope)
        self._mark_change()
        if shift.scope.deploy is None and not any(s.scope == shift.scope and s.holds_baseline for s in self.shifts):
            self.admissions.recount(self.baseline, shift.scope.task_type)
            self.clear_evidence(layout, set(layout.owners), shift.scope)
            for tally in self.baseline.traits.values():
                tally.newcomers.clear()

    def _mark_change(self) -> None:
        self.changed_at = max((row.at for row in self.rows), default=self.changed_at)

    def nats(self, layout: Layout, watch: RuleGroup) -> dict[str, float]:
        """Each detector's strongest evidence."""
        best = arrays.zeros(len(STAKES), len(layout.scores))
        for cusum in self.tests[watch.key].all() if watch.key in self.tests else ():
            np.maximum(best, cusum.nats, out=best)
        strongest = dict.fromkeys(layout.owners, 0.0)
        for score, nats in zip(layout.scores, best.max(0).tolist(), strict=True):
            detector = layout.owners[score.signal]
            strongest[detector] = max(strongest[detector], nats)
        return strongest

    def adapt(self, layout: Layout) -> None:
        """Keep what was learnt of the signals that this layout still has."""
        old, new = self.columns, layout.columns
        if old == new:
            return
        self.columns = new
        self.baseline.moments = rearranged(self.baseline.moments, old, new)
        self.baseline.fit = rearranged(self.baseline.fit, old, new)
        self.baseline.drift = None
        self.baseline.refit(layout)
        for task in self.baseline.tasks.values():
            task.admitted, task.waiting = rearranged(task.admitted, old, new), rearranged(task.waiting, old, new)
        for lesson in self.admissions.queue:
            lesson.columns = rearranged(lesson.columns, old, new)
        lists = (self.rows, *self.task_rows.values(), *self.deploy_rows.values())
        for row in {id(row): row for rows in lists for row in rows}.values():
            row.values = rearranged(row.values, old[: len(row.values)], layout.names, math.nan)
        self.tests.clear()
        self.fingerprints.clear()
        self.conversations.open.clear()
        self.shifts = [s for s in self.shifts if s.signal in layout.index and s.score in (None, *layout.score_index)]

    def keep(self, row: Row) -> None:
        lists = [(self.rows, AGENT_ROWS), (self.task_rows.setdefault(row.task_type, []), TASK_ROWS)]
        if row.deploy:
            lists.append((self.deploy_rows.setdefault(row.deploy, []), AGENT_ROWS))
        for rows, most in lists:
            rows.append(row)
            if len(rows) > most:
                del rows[0]

    def size(
        self, layout: Layout, watch: RuleGroup, scope: Scope, runs: int, signal: int, up: bool, is_onset: bool = False
    ) -> Size | None:
        """Of the scope's latest runs, as far as they are kept."""
        own = self.deploy_rows.get(scope.deploy) if scope.deploy else self.task_rows.get(scope.task_type or "")
        pooled = [row for row in self.rows if scope.holds(row.task_type, row.deploy)]
        rows = [row for row in max(pooled, own or [], key=len) if watch.covers(row.task_type)][-runs:]
        # Runs that another shift of this signal already explains are no news.
        known = [s.scope for s in self.shifts if s.detector == layout.owners[signal] and s.scope != EVERYTHING]
        if scope == EVERYTHING and known:
            rows = [row for row in rows if not any(other.holds(row.task_type, row.deploy) for other in known)]
        # Evidence that took far more runs than are kept is of a faint shift, whose latest runs get measured again and
        # again until they happen to look large.
        doubt = min(max(runs / max(len(rows), 1) - 1, 1.0), _MOST_DOUBT) if is_onset else 1.0
        return size_of(layout, self.baseline, rows, signal, up, doubt)

    def in_force(self, run: Observation) -> list[Shift]:
        return [shift for shift in self.shifts if shift.scope.holds(run.task_type, run.deploy)]

    def clear_evidence(
        self, layout: Layout, detectors: set[str], scope: Scope, among: list[Tests] | None = None
    ) -> None:
        mask = layout.mask(detectors)[layout.scored]
        for name, fingerprint in self.fingerprints.items() if among is None else ():
            if layout.owners[layout.index[name]] in detectors:
                fingerprint.leaning[:] = 0
        for tests in among or self.tests.values():
            by_task = [cusum for name, cusum in tests.by_task.items() if scope.task_type in (None, name)]
            for cusum in (tests.pooled, *by_task, *tests.by_deploy.values()):
                cusum.lower(mask)
