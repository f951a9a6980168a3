"""Take one run through a monitor: score it, test for shifts and for their end, and learn from it."""

from __future__ import annotations

import math
from collections.abc import Sequence, Set
from functools import partial

import numpy as np
from msgspec import Struct, field

from spanwatch_detectors.api import Signal
from spanwatch_detectors.arrays import FLOAT, Array
from spanwatch_detectors.parameters import active
from spanwatch_detectors.stats import (
    cusum,
    long_term,
    onset,
    pending,
    ranks,
    recovery,
    segment_tests,
    takeover,
    thresholds,
)
from spanwatch_detectors.stats.baseline import Forecast
from spanwatch_detectors.stats.effect_size import Row
from spanwatch_detectors.stats.fingerprint import Fingerprint
from spanwatch_detectors.stats.layout import Layout
from spanwatch_detectors.stats.rule_group import Observation, RuleGroup
from spanwatch_detectors.stats.shift import Shift
from spanwatch_detectors.stats.state import MonitorState


class Outlier(Struct, gc=False):
    """A signal in which one run, taken alone, is far from its baseline."""

    detector: str
    signal: Signal
    up: bool
    value: float


class MonitorResult(Struct, gc=False):
    """What one run led to."""

    outliers: list[Outlier]
    """There is at most one for each detector."""
    opened: list[Shift] = field(default_factory=list)
    closed: list[Shift] = field(default_factory=list)
    traits_dropped: int = 0
    """How many traits the baseline forgot for lack of room."""
    topics_dropped: int = 0
    segments_dropped: int = 0
    is_creep_due: bool = False


def observe(state: MonitorState, run: Observation, groups: Sequence[RuleGroup], budget: float) -> MonitorResult:
    layout = state.layout
    state.base_threshold = thresholds.ordinary(state.traffic.runs_per_year, budget)
    forecast, raw = _expand(state, run)
    columns, scores = long_term.in_season(state, run, forecast, raw)
    scores = ranks.with_ranks(layout, scores, run.values, _peers(state, run))
    means = forecast.means[layout.scored]
    is_active = forecast.ready & (scores == scores)
    is_later_turn = state.conversations.turn(run.conversation, run.at) > 1
    stakes = cusum.doubled(layout.stakes) if is_later_turn else layout.stakes
    log_returns = cusum.log_returns(stakes, scores, means, layout.margins, is_active)
    log_returns = state.conversations.discount_repeated_turns(run.conversation, run.at, log_returns)
    if run.topic is not None and not state.shifts:
        log_returns = _discount_thin_topic(state, run, log_returns)
    if own := run.own_topic:
        state.conversations.note_topic(run.conversation, own.number)
        if own.fit < 1 and own.number == run.topic:
            # A request that is unlike the others of its topic is likely to be handled unlike them too.
            log_returns = log_returns * np.where(layout.is_novelty[layout.scored], FLOAT(own.fit), FLOAT(1))
    state.keep(run.as_row())
    result = MonitorResult(_outliers(layout, run, scores, log_returns[-1]))
    for group in groups:
        if group.covers(run.task_type):
            if state.shifts:
                result.closed += recovery.recovered(state, group, run, np.where(is_active, scores, np.nan), means)
            opened, closed = onset.add_evidence(state, group, run, log_returns)
            result.opened += opened
            result.closed += closed
    if segments := state.segments.note(run.watched, run.at):
        known = np.where(is_active, scores, np.nan)
        result.opened += segment_tests.add_evidence(state, groups, run, segments, known, means, log_returns)
    if not run.in_maintenance:
        table = pending.as_table(columns)
        if not run.canary:
            result.is_creep_due = long_term.note(state, run, raw)
        if segments and not (state.shifts and state.in_force(run)):
            segment_tests.learn(segments, table * (forecast.counts > 0), forecast.means)
        _learn_later(state, run, table)
    result.segments_dropped, state.segments.dropped = state.segments.dropped, 0
    result.traits_dropped, state.baseline.pruned = state.baseline.pruned, 0
    result.topics_dropped, state.baseline.topics_dropped = state.baseline.topics_dropped, 0
    return result


def may_copy(state: MonitorState, run: Observation) -> bool:
    """Whether strata that are not yet in use may learn this run. They would take a fault for normal."""
    is_held = any(shift.holds_baseline for shift in state.in_force(run))
    return not (is_held or run.in_maintenance or run.canary or _is_suspect(state, run.task_type))


def learn_copy(state: MonitorState, run: Observation) -> None:
    columns, _ = long_term.in_season(state, run, *_expand(state, run, is_copy=True))
    state.pending.offer(state.layout, state.baseline, run, pending.as_table(columns), is_copy=True)


def learn_now(state: MonitorState, run: Observation, detectors: Set[str], is_copy: bool) -> None:
    columns = pending.as_table(_expand(state, run, is_copy)[1]) * state.layout.mask(detectors)
    run.traits = {name: shown for name, shown in run.traits.items() if name in detectors}
    run.specimens = {name: specimen for name, specimen in run.specimens.items() if name in detectors}
    state.baseline.update(state.layout, pending.sample_of(state.baseline, run, columns, is_copy))


def _held_to_task_type(state: MonitorState, task_type: str, own: Forecast) -> Forecast:
    """A topic that fails from its first run would learn that before it was proved. Only runs that fail need this."""
    baseline, layout = state.baseline, state.layout
    usual, held = baseline.forecast(layout, baseline.task(task_type).whole()), layout.is_inexcusable
    return Forecast(
        np.where(held, usual.means, own.means),
        np.where(held[layout.levels], usual.variance, own.variance),
        np.where(held, usual.widening, own.widening),
        own.counts,
        own.ready,
    )


def _discount_thin_topic(state: MonitorState, run: Observation, log_returns: Array) -> Array:
    """A batch meets the same chance error in a baseline again and again, so it counts as no more runs than that has."""
    topic = state.baseline.task(run.task_type, run.topic)
    if (waiting := topic.backlog) <= topic.runs:
        return log_returns
    discounted: Array = log_returns * np.where(state.layout.is_fault, FLOAT(1), FLOAT(topic.runs / waiting))
    return discounted


def _peers(state: MonitorState, run: Observation) -> list[Row]:
    """The runs that this one can be ranked among. A chat's turns come in no random order, so there are none."""
    rows = state.task_rows.get(run.task_type, [])
    if len(rows) > active().rank_max_runs or state.conversations.has_chats:
        return []
    return [row for row in rows if row.at > state.changed_at and row.topic == run.topic]


def _outliers(layout: Layout, run: Observation, scores: Array, log_returns: Array) -> list[Outlier]:
    p = active()
    if log_returns[log_returns.argmax()] < p.outlier_gain / 2:
        return []
    is_extreme = (scores > p.extreme_score) & layout.is_relative[layout.scored]
    places = (log_returns * (1 + is_extreme) >= p.outlier_gain).nonzero()[0].tolist()
    first = {layout.owners[layout.scores[place].signal]: layout.scores[place] for place in reversed(places)}
    return [Outlier(name, layout.signals[s.signal], s.up, run.values.item(s.signal)) for name, s in first.items()]


def _expand(state: MonitorState, run: Observation, is_copy: bool = False) -> tuple[Forecast, Array]:
    """The forecast for a run, and its columns. This also fills in the values of its fingerprints."""
    layout, baseline = state.layout, state.baseline
    forecast = baseline.forecast(layout, baseline.task(run.task_type, run.topic), run.topic is not None)
    if baseline.is_on_probation(run.task_type, run.topic) and layout.shows_inexcusable(run.values):
        forecast = _held_to_task_type(state, run.task_type, forecast)
    features = layout.no_features if run.features is None else run.features
    for signal, part in layout.fingerprints.items() if not is_copy else []:
        is_known = forecast.counts[layout.featured.start + part.start] > 0
        if is_known and baseline.runs >= active().fingerprint_from_runs and not math.isnan(features[part.start]):
            name = layout.names[signal]
            if name not in state.fingerprints:
                state.fingerprints[name] = Fingerprint.empty(part.stop - part.start)
            # Otherwise the direction would be that of the last few chats' subjects.
            weight = 1 / state.conversations.turn(run.conversation, run.at)
            residuals = baseline.standardised(layout, forecast, features)
            run.values[signal] = state.fingerprints[name].measure(residuals[part], weight)
    return forecast, layout.expand(run.values, features, forecast.means, forecast.variance, forecast.widening)


def _learn_later(state: MonitorState, run: Observation, columns: Array) -> None:
    layout, baseline = state.layout, state.baseline
    for detector, shown in run.traits.items():
        baseline.tally(detector).notice(shown)
    shifts = [shift for shift in state.in_force(run) if shift.holds_baseline] if state.shifts else []
    if run.canary and baseline.task(run.task_type, run.topic).runs:
        return
    if not state.conversations.may_learn(run.conversation):
        return
    if any(shift.subset.segment is None for shift in shifts):
        pending.hold(baseline, run, columns * ~layout.mask(shift.detector for shift in shifts))
    elif not shifts:
        state.pending.offer(layout, baseline, run, columns, is_copy=False)
        state.pending.release(layout, baseline, run.at, partial(_must_wait, state))


def _must_wait(state: MonitorState, task_type: str) -> bool:
    return takeover.is_under_way(state, task_type) or _is_suspect(state, task_type)


def _is_suspect(state: MonitorState, task_type: str) -> bool:
    level = active().suspicion * state.base_threshold
    for tests in state.tests.values():
        if tests.pooled.peak > level or any(own.peak > level for own in tests.within(task_type)):
            return True
    return False
