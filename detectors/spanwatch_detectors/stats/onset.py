"""Decide that a shift has begun: its evidence is past the threshold, and it is large and old enough."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from spanwatch_detectors.arrays import Array
from spanwatch_detectors.stats import thresholds
from spanwatch_detectors.stats.cusum import STAKES, Cusum
from spanwatch_detectors.stats.effect_size import Size
from spanwatch_detectors.stats.layout import Layout, Score
from spanwatch_detectors.stats.monitor import Monitor, MonitorResult, Tests
from spanwatch_detectors.stats.rule_group import Observation, RuleGroup
from spanwatch_detectors.stats.shift import (
    EVERYTHING,
    Recovery,
    Scope,
    Shift,
    clearest_traces,
    moved_task_types,
    narrowed,
)
from spanwatch_detectors.stats.static_thresholds import Sample, Window

OWN_TEST_RUNS = 20
"""A task type is also tested by itself once its baseline has this many runs."""
_OWN_TEST_WEIGHT = 0.88
"""A task type's baseline is thinner than the agent's, and errs more often."""
_JOIN_SECONDS = 5 * 3600.0
_TRIFLE_RUNS, _TRIFLE_CHECK_RUNS = 150, 25
"""Evidence that is this old is sized this often."""
_SIZABLE_RUNS, _STALE_RUNS = 20, 2000
"""A signal that too few runs carry to be sized keeps its evidence for longer."""


def weigh(
    monitor: Monitor, layout: Layout, watch: RuleGroup, run: Observation, gains: Array, news: MonitorResult
) -> None:
    """Add a run's evidence to the tests of one watch."""
    in_force = monitor.in_force(run) if monitor.shifts else []
    watched = _watched(monitor, watch, run.at, in_force)
    for detector in watch.rules if len(watch.tested) < len(watch.rules) else ():
        _check_limits(monitor, layout, watch, detector, run, news)
    joins = bool(in_force) and any(
        shift.score and 0 <= run.at - shift.since < _JOIN_SECONDS and watch.all_join(shift.rule) for shift in in_force
    )
    lowest = thresholds.lowest(monitor.limit, joins)
    for scope, cusum in _cusums(monitor, layout, watch, run) if watched else ():
        weighted = gains * layout.weights_of(watched, 1.0 if scope.task_type is None else _OWN_TEST_WEIGHT)
        cusum.add(weighted, run.at, watch.must_last, monitor.limit)
        while cusum.peak >= lowest:
            heights = thresholds.of(monitor, layout, scope, cusum, joins)
            test = divmod(int((cusum.nats - heights).argmax()), len(layout.scores))
            if cusum.nats[test] < heights[test]:
                break
            if shift := _examine(monitor, layout, watch, scope, cusum, test, weighted, float(heights[test])):
                news.opened.append(shift)
                watched -= {shift.detector}
        if cusum.peak > thresholds.SUPPORT_FROM * monitor.limit:
            _dismiss_trifles(monitor, layout, watch, scope, cusum)


def _watched(monitor: Monitor, watch: RuleGroup, at: float, in_force: list[Shift]) -> frozenset[str]:
    """The detectors for which a run at this time is evidence."""
    if not (in_force or monitor.recovered_at):
        return watch.tested
    resting = {shift.rule for shift in in_force} | {rule for rule, then in monitor.recovered_at.items() if at < then}
    return (
        frozenset(name for name in watch.tested if watch.rules[name].name not in resting) if resting else watch.tested
    )


def _cusums(monitor: Monitor, layout: Layout, watch: RuleGroup, run: Observation) -> Iterator[tuple[Scope, Cusum]]:
    width = len(layout.scores)
    tests = monitor.tests.get(watch.key) or monitor.tests.setdefault(watch.key, Tests(Cusum.empty(width)))
    if run.deploy and run.canary:
        if run.deploy not in tests.by_deploy:
            tests.by_deploy[run.deploy] = Cusum.empty(width)
        yield Scope(deploy=run.deploy), tests.by_deploy[run.deploy]
    yield EVERYTHING, tests.pooled
    if monitor.baseline.tasks[run.task_type].runs >= OWN_TEST_RUNS and len(monitor.baseline.tasks) > 1:
        if run.task_type not in tests.by_task:
            tests.by_task[run.task_type] = Cusum.empty(width)
        yield Scope(task_type=run.task_type), tests.by_task[run.task_type]


def _examine(
    monitor: Monitor,
    layout: Layout,
    watch: RuleGroup,
    scope: Scope,
    cusum: Cusum,
    test: tuple[int, int],
    gains: Array,
    bar: float,
) -> Shift | None:
    """Turn a test that has passed its bar into a shift, if it is large and old enough. Either way, lower it."""
    stake, place = test
    score, nats = layout.scores[place], float(cusum.nats[test])
    detector = layout.owners[score.signal]
    rule, runs = watch.rules.get(detector), int(cusum.age[stake, place])
    this_test = np.arange(len(layout.scores)) == place
    if cusum.lasted[stake, place] < watch.must_last or gains[stake, place] <= 0:
        cusum.lower(this_test, bar - 0.01)
        return None
    scope, size = _sized(monitor, layout, watch, scope, runs, score)
    if rule is None or size is None:
        cusum.lower(this_test)
        return None
    shortfall = (size.sure_step - size.drift) / max(rule.needed(layout.signals[score.reported], size), 1e-12)
    if shortfall < 1:
        cusum.lower(this_test, bar * (0.8 if shortfall > 0.7 else 0.3))
        return None
    if size.is_fading:
        cusum.lower(this_test, bar * 0.9)
        return None
    shift = Shift(
        rule=rule.name,
        detector=detector,
        signal=layout.names[score.reported],
        score=score.lasting,
        up=score.reported_up,
        scope=scope,
        since=size.rows[0].at,
        seen_at=max(row.at for row in size.rows),
        baseline=size.baseline,
        current=size.current,
        step=size.step,
        typical=size.typical,
        runs=len(size.rows),
        nats=nats,
        threshold=bar,
        task_types=moved_task_types(size),
        trace_ids=clearest_traces(size),
        recovery=Recovery(0.6 if score.kind in ("mid", "rank") else 0.9),
    )
    # The stake that won says roughly how strong the fault is, until the following runs say it better.
    shift.recovery.room = min(len(size.rows), 20) / 2
    shift.recovery.excess = 0.8 * float(STAKES[stake, 0]) * shift.recovery.room
    _open(monitor, layout, watch, shift)
    cusum.lower(layout.mask([detector])[layout.scored])
    return shift


def _sized(
    monitor: Monitor, layout: Layout, watch: RuleGroup, scope: Scope, runs: int, score: Score
) -> tuple[Scope, Size | None]:
    """The move in the latest runs, or in those of the one task type or deploy that is behind it."""
    size = monitor.size(layout, watch, scope, runs, score.reported, score.reported_up, is_onset=True)
    if size is None or (culprit := narrowed(scope, size)) == scope:
        return scope, size
    own = sum(culprit.holds(row.task_type, row.deploy) for row in size.rows)
    return culprit, monitor.size(layout, watch, culprit, own, score.reported, score.reported_up)


def _dismiss_trifles(monitor: Monitor, layout: Layout, watch: RuleGroup, scope: Scope, cusum: Cusum) -> None:
    """Drop old evidence of a shift too small to page. It could hover for good, and keep the baseline from learning."""
    is_due = (cusum.age >= _TRIFLE_RUNS) & (cusum.age % _TRIFLE_CHECK_RUNS == 0)
    for place in (is_due & (cusum.nats > thresholds.SUPPORT_FROM * monitor.limit)).any(0).nonzero()[0].tolist():
        score = layout.scores[place]
        rule = watch.rules.get(layout.owners[score.signal])
        _, size = _sized(monitor, layout, watch, scope, _TRIFLE_RUNS, score)
        if rule and size and len(size.rows) >= _SIZABLE_RUNS:
            is_trifle = size.step - size.drift < rule.needed(layout.signals[score.reported], size) / 2
        else:
            is_trifle = cusum.age[:, place].max() >= _STALE_RUNS
        if is_trifle:
            cusum.lower(np.arange(len(layout.scores)) == place)


def _open(monitor: Monitor, layout: Layout, watch: RuleGroup, shift: Shift) -> None:
    monitor.shifts.append(shift)
    if not shift.holds_baseline:
        return
    monitor.admissions.quarantine(layout, monitor.baseline, shift.scope, shift.since)
    if shift.scope.deploy:
        monitor.admissions.recount(monitor.baseline, None)
    mask = layout.mask([shift.detector])
    for name, task in monitor.baseline.tasks.items():
        if shift.scope.task_type in (None, name):
            task.waiting[:, mask] = 0
    if watch.key in monitor.tests:
        monitor.clear_evidence(layout, {shift.detector}, shift.scope, [monitor.tests[watch.key]])


def _check_limits(
    monitor: Monitor, layout: Layout, watch: RuleGroup, detector: str, run: Observation, news: MonitorResult
) -> None:
    rule, index = watch.rules[detector], layout.main_signal(detector)
    if rule.limits is None or math.isnan(run.values[index]):
        return
    task = monitor.baseline.tasks[run.task_type]
    known = monitor.baseline.progress(index) >= 1 and task.admitted[0, index] > 0
    expected = float(monitor.baseline.expected(task)[index]) if known else None
    window = monitor.windows.setdefault(rule.name, Window())
    side = window.add(Sample(run.at, run.task_type, run.trace_id, float(run.values[index]), expected), rule.limits)
    if run.at - window.changed_at < watch.must_last:
        return
    shift = next((shift for shift in monitor.shifts if shift.rule == rule.name), None)
    if shift is None and side is not None:
        news.opened.append(window.as_shift(rule, detector, layout.names[index], side))
        _open(monitor, layout, watch, news.opened[-1])
    elif shift and window.runs_inside * 2 >= rule.limits.runs:
        news.closed.append(shift)
        Monitor.close(monitor, layout, shift)
