"""Decide that a shift has begun: its evidence is past the threshold, and it is large and old enough."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from spanwatch_detectors.arrays import Array
from spanwatch_detectors.parameters import active
from spanwatch_detectors.stats import locating, thresholds
from spanwatch_detectors.stats.cusum import Cusum
from spanwatch_detectors.stats.effect_size import EffectSize
from spanwatch_detectors.stats.rule_group import GroupedRule, Observation, RuleGroup
from spanwatch_detectors.stats.scores import Score
from spanwatch_detectors.stats.shift import (
    ALL_RUNS,
    Recovery,
    Shift,
    Subset,
    clearest_traces,
    moved_task_types,
    moved_topic,
    narrowed,
)
from spanwatch_detectors.stats.state import GroupTests, MonitorState
from spanwatch_detectors.stats.static_thresholds import Sample, Window
from spanwatch_detectors.stats.topics import opening


def add_evidence(
    state: MonitorState, group: RuleGroup, run: Observation, log_returns: Array
) -> tuple[list[Shift], list[Shift]]:
    """Add a run to the tests of one group. Returns the shifts that opened, and the fixed-limit ones that closed."""
    layout = state.layout
    in_force = state.in_force(run) if state.shifts else []
    tested = _tested(state, group, run.at, in_force)
    opened, closed = check_limits(state, group, run) if len(group.tested) < len(group.rules) else ([], [])
    if not tested:
        return opened, closed
    alert_age = _age_of_alert(group, run.at, in_force) if in_force else None
    for subset, cusum in _cusums(state, group, run):
        weighted = log_returns * layout.weights_of(tested)
        if subset.topic:
            # Novelty in one topic alone is what a new question looks like, if it is worded like an old one.
            is_young = state.baseline.task(run.task_type, subset.topic).runs < active().task_test_runs
            weighted *= layout.is_inexcusable[layout.scored] if is_young else ~layout.is_novelty[layout.scored]
        if found := _test(state, group, subset, cusum, weighted, run.at, alert_age):
            opened += found
            tested -= {shift.detector for shift in found}
    return opened, closed


def add_to_segment(
    state: MonitorState, group: RuleGroup, run: Observation, subset: Subset, log_returns: Array, extra_nats: float
) -> list[Shift]:
    """Add a run to the test of one segment, whose threshold is higher by `extra_nats`."""
    tested = _tested(state, group, run.at, state.in_force(run))
    if subset.segment is None or (tests := state.tests.get(group.key)) is None:
        return []
    if subset.segment not in tests.by_segment:
        tests.by_segment[subset.segment] = Cusum.empty(*log_returns.shape)
    weighted = log_returns * state.layout.weights_of(tested)
    return _test(state, group, subset, tests.by_segment[subset.segment], weighted, run.at, None, extra_nats)


def _test(
    state: MonitorState,
    group: RuleGroup,
    subset: Subset,
    cusum: Cusum,
    log_returns: Array,
    at: float,
    alert_age: float | None,
    extra_nats: float = 0.0,
) -> list[Shift]:
    opened, least, must_last = [], thresholds.least(state.base_threshold), group.must_last
    cusum.add(log_returns, at, group.must_last, least + extra_nats)
    while cusum.peak >= (least if alert_age is None else thresholds.joining(state.base_threshold)):
        needed = thresholds.for_tests(state, subset, cusum, alert_age) + extra_nats
        test = divmod(int((cusum.statistic - needed).argmax()), len(state.layout.scores))
        if cusum.statistic[test] < needed[test]:
            break
        if cusum.lasted[test] < must_last or log_returns[test] <= 0:
            cusum.lower(np.arange(len(state.layout.scores)) == test[1], float(needed[test]) - 0.01)
        elif shift := _examine(state, group, subset, cusum, test, float(needed[test])):
            opened.append(shift)
            if alert_age is None and not subset.segment and group.all_join(shift.rule):
                # A page goes out now, so shifts that are about to join it do so at once, and a cause can lead it.
                alert_age = must_last = 0.0
    if cusum.peak + cusum.withheld >= least + extra_nats and not state.shifts:
        _discard_burst(state, group, subset, cusum, at, least + extra_nats)
    if cusum.peak > active().corroboration_start * state.base_threshold:
        _reset_small_shifts(state, group, subset, cusum)
    return opened


def _tested(state: MonitorState, group: RuleGroup, at: float, in_force: list[Shift]) -> frozenset[str]:
    """The detectors for which a run at this time is evidence."""
    if not (in_force or state.recovered_at):
        return group.tested
    paused = {shift.rule for shift in in_force if group.owns(shift)}
    paused |= {rule for rule, then in state.recovered_at.items() if at < then}
    return frozenset(name for name in group.tested if group.rules[name].name not in paused) if paused else group.tested


def _age_of_alert(group: RuleGroup, at: float, in_force: list[Shift]) -> float | None:
    """The seconds since the latest shift was found whose alert a new one could join, and so be no new page."""
    recent = (shift for shift in in_force if shift.score and 0 <= at - shift.since < active().join_seconds)
    return min((at - shift.seen_at for shift in recent if group.all_join(shift.rule)), default=None)


def _cusums(state: MonitorState, group: RuleGroup, run: Observation) -> Iterator[tuple[Subset, Cusum]]:
    shape = len(state.stakes), len(state.layout.scores)
    tests = state.tests.get(group.key) or state.tests.setdefault(group.key, GroupTests(Cusum.empty(*shape)))
    if run.deploy and run.canary:
        if run.deploy not in tests.by_deploy:
            tests.by_deploy[run.deploy] = Cusum.empty(*shape)
        yield Subset(deploy=run.deploy), tests.by_deploy[run.deploy]
    yield ALL_RUNS, tests.pooled
    if len(state.baseline.tasks) > 1 and state.baseline.tasks[run.task_type].all_runs >= active().task_test_runs:
        if run.task_type not in tests.by_task:
            tests.by_task[run.task_type] = Cusum.empty(*shape)
        yield Subset(task_type=run.task_type), tests.by_task[run.task_type]
    topic, task = opening(run.topic or 0), state.baseline.tasks[run.task_type]
    if topic and topic in task.topics:
        by_topic = tests.by_topic.setdefault(run.task_type, {})
        # A young topic is tested for inexcusable faults alone, and keeps a test only while there is evidence of one.
        if task.topics[topic].runs >= active().task_test_runs or state.layout.shows_inexcusable(run.values):
            by_topic[topic] = by_topic.get(topic) or Cusum.empty(*shape)
        elif topic in by_topic and not by_topic[topic].peak:
            del by_topic[topic]
        if topic in by_topic:
            yield Subset(run.task_type, topic=topic), by_topic[topic]


def _examine(
    state: MonitorState,
    group: RuleGroup,
    subset: Subset,
    cusum: Cusum,
    test: tuple[int, int],
    threshold: float,
) -> Shift | None:
    """Turn a test that has passed its threshold into a shift, unless it is small or over. Either way, lower it."""
    p, layout, (stake, place) = active(), state.layout, test
    score = layout.scores[place]
    detector = layout.owners[score.signal]
    rule = group.rules.get(detector)
    this_score = np.arange(len(layout.scores)) == place
    subset, size = _sized(state, group, subset, int(cusum.age[test]), score)
    if rule is None or size is None:
        cusum.lower(this_score)
        return None
    move = score.reported, score.reported_up
    reached = _reached(state, rule, score, size)
    if reached < 1 or size.is_over or (subset.segment and not locating.stands_out(state, subset, size, *move)):
        cusum.lower(this_score, threshold * p.setback * min(max(reached, 0.0), 1.0))
        return None
    shift = Shift(
        rule=rule.name,
        detector=detector,
        signal=layout.names[score.reported],
        score=score.lasting,
        up=score.reported_up,
        subset=subset,
        since=size.rows[0].at,
        seen_at=max(row.at for row in size.rows),
        baseline=size.baseline,
        current=size.current,
        step=size.step,
        typical=size.typical,
        runs=len(size.rows),
        nats=float(cusum.statistic[test]),
        threshold=threshold,
        task_types=moved_task_types(size),
        trace_ids=clearest_traces(size),
        recovery=Recovery.after(float(layout.stakes[stake, 0]), len(size.rows)),
        lasted=float(cusum.lasted[test]),
        topic=subset.topic or moved_topic(size),
        location=locating.location(state, subset, size, *move),
        was_yesterday=locating.was_yesterday(state, size, *move),
    )
    _open(state, group, shift)
    cusum.lower(layout.mask([detector])[layout.scored])
    return shift


def _sized(
    state: MonitorState, group: RuleGroup, subset: Subset, runs: int, score: Score
) -> tuple[Subset, EffectSize | None]:
    """The move in the latest runs, or in those of the one task type, topic or deploy that is behind it."""
    size = state.size(group, subset, runs, score.reported, score.reported_up, is_onset=True)
    if size is None or (culprit := narrowed(subset, size, state.baseline)) == subset:
        return subset, size
    own = sum(culprit.holds(row) for row in size.rows)
    return culprit, state.size(group, culprit, own, score.reported, score.reported_up)


def _reached(state: MonitorState, rule: GroupedRule, score: Score, size: EffectSize) -> float:
    """The move, as a fraction of the least that pages."""
    return (size.sure_step - size.drift) / max(rule.needed(state.layout.signals[score.reported], size), 1e-12)


def _discard_burst(
    state: MonitorState, group: RuleGroup, subset: Subset, cusum: Cusum, at: float, threshold: float
) -> None:
    """Learn nothing of a move that only `for` keeps from paging. Its end would page as a move the other way."""
    layout, elapsed = state.layout, abs(at - state.burst_at)
    # Bursts that keep coming are part of what is normal.
    if group.must_last < elapsed < active().burst_interval_seconds:
        return
    is_capped = cusum.statistic >= np.minimum(cusum.ceiling, threshold)
    evidence = cusum.statistic * (is_capped & layout.is_two_way & (cusum.lasted < group.must_last))
    test = divmod(int(evidence.argmax()), len(layout.scores))
    score = layout.scores[test[1]]
    if evidence[test] and (rule := group.rules.get(layout.owners[score.signal])):
        subset, size = _sized(state, group, subset, int(cusum.age[test]), score)
        if size and _reached(state, rule, score, size) >= 1:
            state.pending.discard(state.baseline, subset.task_type, size.rows[0].at)
            if elapsed > group.must_last:
                state.burst_at = at


def _reset_small_shifts(state: MonitorState, group: RuleGroup, subset: Subset, cusum: Cusum) -> None:
    """Drop old evidence of a shift too small to page. It could hover for good, and keep the baseline from learning."""
    p, layout = active(), state.layout
    high = (cusum.statistic.ravel() > p.corroboration_start * state.base_threshold).nonzero()[0]
    ages = zip(high.tolist(), cusum.age.take(high).tolist(), strict=True)
    due = [test for test, age in ages if age >= p.small_shift_runs and age % p.small_shift_min_runs == 0]
    for place in sorted({test % len(layout.scores) for test in due}):
        score = layout.scores[place]
        rule = group.rules.get(layout.owners[score.signal])
        _, size = _sized(state, group, subset, p.small_shift_runs, score)
        if rule and size and len(size.rows) >= p.small_shift_min_runs:
            is_small = size.step - size.drift < rule.needed(layout.signals[score.reported], size) * p.small_shift_size
        else:
            is_small = cusum.age[:, place].max() >= p.stale_evidence_runs
        if is_small:
            cusum.lower(np.arange(len(layout.scores)) == place)


def _open(state: MonitorState, group: RuleGroup, shift: Shift) -> None:
    if group.is_partial:
        shift.found_in = shift.judged_in = "".join(shift.task_types[:1])
    state.shifts.append(shift)
    if not shift.holds_baseline:
        return
    state.pending.quarantine(state.layout, state.baseline, shift.subset, shift.since)
    if shift.subset.deploy or shift.subset.segment:
        state.pending.recount(state.baseline, None)
    mask = state.layout.mask([shift.detector])
    for task in state.baseline.strata(shift.subset.task_type):
        task.clear_waiting(mask)
    if group.key in state.tests:
        state.tests[group.key].clear(mask[state.layout.scored], shift.subset.task_type)


def check_limits(state: MonitorState, group: RuleGroup, run: Observation) -> tuple[list[Shift], list[Shift]]:
    """Add a run to the windows of the rules with fixed limits. Returns the shifts that opened and that closed."""
    opened, closed = [], []
    for detector, rule in group.rules.items():
        index = state.layout.owners.index(detector)
        if rule.limits is None or math.isnan(run.values[index]):
            continue
        expected = state.baseline.expected_value(run.task_type, run.topic, index)
        window = state.windows.setdefault(rule.window, Window())
        side = window.add(Sample(run.at, run.task_type, run.trace_id, run.values.item(index), expected), rule.limits)
        if run.at - window.changed_at < group.must_last:
            continue
        shift = next((shift for shift in state.shifts if shift.rule == rule.name and group.owns(shift)), None)
        if shift is None and side is not None:
            opened.append(window.as_shift(rule, detector, state.layout.names[index], side))
            _open(state, group, opened[-1])
        elif shift and not shift.plain_recovery and window.runs_inside * 2 >= rule.limits.runs:
            closed.append(shift)
            state.close(shift)
    return opened, closed
