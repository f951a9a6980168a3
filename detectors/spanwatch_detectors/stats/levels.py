"""Summarise a task type's signals for plots and metrics."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from spanwatch_detectors.api import Signal
from spanwatch_detectors.stats.baseline import TaskBaseline
from spanwatch_detectors.stats.layout import Layout
from spanwatch_detectors.stats.packed_rows import PackedRows
from spanwatch_detectors.stats.state import MonitorState, TaskRows

_CURRENT_RUNS = 10
_USUAL_DEVIATIONS = 1.645
"""Nine in ten normal values lie within this many standard deviations of their mean."""


class SignalLevel(Struct, gc=False):
    """One signal in one task type: its baseline, its usual range, and the mean of the latest runs."""

    detector: str
    signal: Signal
    baseline: float
    low: float
    high: float
    current: float | None
    points: list[tuple[float, float]]
    """The time and value of each recent run."""


def signal_means(state: MonitorState, task_type: str, signals: Iterable[int]) -> list[tuple[int, float, float | None]]:
    """For each of these signals that has a baseline, its index, that baseline and the mean of the latest runs."""
    task, rows = state.baseline.tasks.get(task_type), state.task_rows.get(task_type)
    return _means(state, task.whole(), rows, signals) if task and rows else []


def signal_levels(state: MonitorState, task_type: str, signals: Iterable[str]) -> list[SignalLevel]:
    layout = state.layout
    task, rows = state.baseline.tasks.get(task_type), state.task_rows.get(task_type)
    if task is None or not rows:
        return []
    task = task.whole()
    rows = max(list(rows), [row for row in state.rows if row.task_type == task_type], key=len)
    means, variance = state.baseline.expected(task).tolist(), state.baseline.variance(layout, *task.learnt).tolist()
    found = []
    for index, baseline, current in _means(state, task, rows, map(layout.index.__getitem__, signals)):
        low, high = _usual_range(layout, index, means, variance)
        values = [(row.at, row.values.item(index)) for row in rows]
        points = [(at, value) for at, value in values if not math.isnan(value)]
        found.append(SignalLevel(layout.owners[index], layout.signals[index], baseline, low, high, current, points))
    return found


def _means(
    state: MonitorState, task: TaskBaseline, rows: TaskRows, signals: Iterable[int]
) -> list[tuple[int, float, float | None]]:
    if isinstance(rows, PackedRows):
        recent = rows.latest_values(_CURRENT_RUNS)
    else:
        recent = np.array([row.values for row in rows[-_CURRENT_RUNS:]])
    is_seen, width = recent == recent, recent.shape[1]
    seen, sums = is_seen.sum(0).tolist(), np.where(is_seen, recent, 0).sum(0).tolist()
    means, counts = state.baseline.expected(task)[:width].tolist(), task.learnt[0, :width].tolist()
    return [(at, means[at], sums[at] / seen[at] if seen[at] else None) for at in signals if counts[at]]


def _usual_range(layout: Layout, index: int, means: list[float], variance: list[float]) -> tuple[float, float]:
    if index not in layout.level_of:
        # One run is 0 or 1, so a share's range is that of the mean which is shown beside it.
        share = min(max(means[index], 0.0), 1.0)
        reach = _USUAL_DEVIATIONS * math.sqrt(share * (1 - share) / _CURRENT_RUNS)
        return share - reach, min(share + reach, 1.0)
    level, offset = layout.level_of[index], layout.signals[index].log_offset
    reach = _USUAL_DEVIATIONS * math.sqrt(max(variance[level - layout.levels.start], 0.0))
    low, high = means[level] - reach, means[level] + reach
    return (low, high) if offset is None else (math.exp(min(low, 30)) - offset, math.exp(min(high, 30)) - offset)
