"""Carry a monitor over to other signals or stakes, keeping all that still means what it did."""

from __future__ import annotations

import math
from collections.abc import Set
from functools import partial
from typing import Any

import numpy as np

from spanwatch_detectors.arrays import Array, rearranged
from spanwatch_detectors.parameters import active
from spanwatch_detectors.stats import definitions
from spanwatch_detectors.stats.creep import Creep
from spanwatch_detectors.stats.layout import Layout
from spanwatch_detectors.stats.seasons import Seasons
from spanwatch_detectors.stats.shift import PlainRecovery
from spanwatch_detectors.stats.state import MonitorState


def adapt(state: MonitorState, layout: Layout) -> None:
    known = set(state.columns).intersection(layout.names)
    # State without definitions still shows by its columns that a signal changed its kind of unit or its features.
    reshaped = set(state.columns).symmetric_difference(layout.columns)
    known -= {column.partition(":")[0] for column in reshaped if column.count(":") == 1} - state.definitions.keys()
    old = {name: state.definitions.get(name) or definitions.assumed(name, layout.signal(name)) for name in known}
    state.layout, state.definitions = layout, layout.definitions
    if state.seasonal != layout.seasonal_names:
        state.seasonal, state.seasons, state.creep = layout.seasonal_names, Seasons(), Creep()
        for task in state.baseline.strata():
            task.reference = None
    if state.columns != layout.columns or state.stakes != active().stakes:
        _rearrange_evidence(state)
        _rearrange_baseline(state)
    if changed := {name for name, now in layout.definitions.items() if old.get(name) != now}:
        same_values = {name for name in known if old[name].measurement == layout.definitions[name].measurement}
        relearn(state, changed, same_values)


def relearn(state: MonitorState, signals: Set[str], same_values: Set[str] = frozenset()) -> None:
    """Start these signals afresh. Those in `same_values` are measured as before, and only scored differently."""
    layout, baseline = state.layout, state.baseline
    mask = layout.signal_mask(tuple(sorted(signals)))
    for table in (baseline.moments, *state.tables()):
        table[:, mask] = 0
    state.forget_long_term(mask)
    for task in baseline.strata():
        if task.reference is not None:
            task.reference[:, mask[layout.seasonal_levels]] = 0
    baseline.refit(layout, mask)
    baseline.late = tuple(sorted({*baseline.late, *signals}))
    for cusum in state.cusums():
        cusum.lower(mask[layout.scored])
    for conversation in state.conversations.open.values():
        if conversation.log_return is not None:
            conversation.log_return[:, mask[layout.scored]] = 0
    state.fingerprints = {name: kept for name, kept in state.fingerprints.items() if name not in signals}
    remeasured = signals - same_values
    places = [layout.index[name] for name in remeasured]
    for row in state.all_rows():
        row.values[places] = math.nan
    _drop_traits_and_specimens(state, remeasured)
    for shift in state.shifts:
        if shift.signal in signals and shift.holds_baseline:
            shift.plain_recovery = shift.plain_recovery or PlainRecovery(shift.current)
            if shift.signal in remeasured:
                shift.plain_recovery = PlainRecovery(None)


def _drop_traits_and_specimens(state: MonitorState, remeasured: Set[str]) -> None:
    """Any signal of a detector may read its traits, so they go only with all. Specimens serve its novelty signals."""
    layout, baseline = state.layout, state.baseline
    keep_traits = {layout.owners[index] for name, index in layout.index.items() if name not in remeasured}
    novelty = [(layout.owners[i], name) for name, i in layout.index.items() if layout.signals[i].novelty]
    keep_specimens = keep_traits - {owner for owner, name in novelty if name in remeasured}
    keep_specimens |= {owner for owner, name in novelty if name not in remeasured}
    tasks, queue = list(baseline.strata()), state.pending.queue
    _keep(keep_traits, baseline.traits, *(task.traits for task in tasks), *(sample.traits for sample in queue))
    _keep(keep_specimens, *(task.specimens for task in tasks), *(sample.specimens for sample in queue))


def _keep(detectors: Set[str], *tables: dict[str, Any]) -> None:
    for table in tables:
        for detector in table.keys() - detectors:
            del table[detector]


def _rearrange_evidence(state: MonitorState) -> None:
    layout, stakes = state.layout, active().stakes

    def moved(table: Array) -> Array:
        # The scores are the last columns.
        by_score = rearranged(table, state.columns[-table.shape[1] :], layout.columns[layout.scored])
        return rearranged(by_score.T, state.stakes, stakes).T.copy()

    for cusum in state.cusums():
        cusum.statistic, cusum.age = moved(cusum.statistic), moved(cusum.age)
        cusum.lasted, cusum.ceiling = moved(cusum.lasted), moved(cusum.ceiling)
        cusum.peak = float(cusum.statistic.max())
    for conversation in state.conversations.open.values():
        if conversation.log_return is not None:
            conversation.log_return = moved(conversation.log_return)
    state.stakes = stakes
    state.fingerprints = {name: kept for name, kept in state.fingerprints.items() if name in layout.index}
    state.shifts = [shift for shift in state.shifts if shift.signal in layout.index]
    for shift in state.shifts:
        if shift.score and shift.score not in layout.score_index:
            shift.plain_recovery = shift.plain_recovery or PlainRecovery(shift.current)


def _rearrange_baseline(state: MonitorState) -> None:
    layout, baseline = state.layout, state.baseline
    old, state.columns = state.columns, layout.columns
    moved = partial(rearranged, old=old, new=layout.columns)
    baseline.moments, baseline.fit = moved(baseline.moments), moved(baseline.fit)
    baseline.refit(layout, ~np.isin(layout.columns, old))
    baseline.late = tuple(name for name in baseline.late if name in layout.index)
    if baseline.drift:
        baseline.drift.misfit = moved(baseline.drift.misfit)
    for task in baseline.strata():
        task.learnt, task.waiting = moved(task.learnt), moved(task.waiting)
    for sample in state.pending.queue:
        sample.columns = moved(sample.columns)
    for record in state.segments.known.values():
        record.learnt, record.held = (None if each is None else moved(each) for each in (record.learnt, record.held))
    for row in state.all_rows():
        if row.season is not None:
            row.season = rearranged(row.season, old[: len(row.values)], layout.names)
        row.values = rearranged(row.values, old[: len(row.values)], layout.names, math.nan)
    _drop_traits_and_specimens(state, frozenset())
