"""Test each segment by itself for faults, against the stream's baseline and its own usual distance from that.

Nearly all segments are healthy, so a test exists only from a run that wins something until its evidence has faded.
Dropping evidence can never cause a false page.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from spanwatch_detectors.arrays import Array
from spanwatch_detectors.parameters import active
from spanwatch_detectors.stats import cusum, onset
from spanwatch_detectors.stats.rule_group import Observation, RuleGroup
from spanwatch_detectors.stats.segments import SegmentRecord
from spanwatch_detectors.stats.shift import Shift, Subset
from spanwatch_detectors.stats.state import MonitorState


def add_evidence(
    state: MonitorState,
    groups: Sequence[RuleGroup],
    run: Observation,
    segments: Sequence[tuple[int, SegmentRecord]],
    scores: Array,
    means: Array,
    log_returns: Array,
) -> list[Shift]:
    """`log_returns` are those against the stream's baseline. Returns the shifts that opened."""
    p, layout, opened = active(), state.layout, []
    is_odd = (log_returns[-1] * layout.is_segmented).max() >= p.segment_min_evidence
    for key, record in segments:
        if record.learnt is None or not (is_odd or record.rows):
            continue
        record.rows = [*record.rows[1 - p.task_rows :], state.rows[-1]]
        counts, sums = record.learnt[:, layout.scored]
        is_active = layout.is_segmented & (counts >= p.known_runs) & (scores == scores)
        counts = np.maximum(counts, 1)
        offsets = np.maximum(sums / counts, 0)
        # Few runs stand behind an offset, so it is raised by its standard error.
        own_means = np.minimum(means + offsets + np.sqrt(offsets / counts), 1)
        own = cusum.log_returns(layout.stakes, scores, own_means, layout.margins, is_active)
        # The stream's returns count the turns of a chat as one run.
        own = np.minimum(own, log_returns) * is_active
        for group in groups:
            if group.covers(run.task_type):
                # A run is in one segment of each attribute, so attributes share the budget and their values need not.
                opened += onset.add_to_segment(state, group, run, Subset(segment=key), own, math.log(len(segments)))
        _drop_if_faded(state, key, record)
    for tests in state.tests.values():
        for key in [key for key in tests.by_segment if key not in state.segments.known]:
            del tests.by_segment[key]
    return opened


def _drop_if_faded(state: MonitorState, key: int, record: SegmentRecord) -> None:
    for tests in state.tests.values():
        if key in tests.by_segment and tests.by_segment[key].peak < active().segment_min_evidence:
            del tests.by_segment[key]
    is_tested = any(key in tests.by_segment for tests in state.tests.values())
    if not (is_tested or any(shift.subset.segment == key for shift in state.shifts)):
        record.rows = []


def learn(segments: Sequence[tuple[int, SegmentRecord]], columns: Array, means: Array) -> None:
    """`columns` has the run's row of counts and row of values."""
    residuals = np.array((columns[0], (columns[1] - means) * columns[0]))
    for _, record in segments:
        record.learn(residuals, is_suspect=bool(record.rows) and record.runs > 2 * active().known_runs)
