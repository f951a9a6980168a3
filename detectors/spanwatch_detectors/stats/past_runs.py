"""Use runs that a monitor has already seen: to warm up what new rules have added, and to plot a longer time."""

from __future__ import annotations

import numpy as np

from spanwatch_detectors.stats import pending
from spanwatch_detectors.stats.rule_group import Observation
from spanwatch_detectors.stats.state import MonitorState
from spanwatch_detectors.stats.static_thresholds import Window


def learn_late_signals(state: MonitorState, run: Observation, most_runs: int) -> None:
    """Learn a run in the signals that were added or redefined, until they have this many. No other signal changes."""
    layout, baseline = state.layout, state.baseline
    if np.isnan(run.values).all():
        return
    forecast = baseline.forecast(layout, baseline.task(run.task_type, run.topic))
    features = layout.no_features if run.features is None else run.features
    columns = layout.expand(run.values, features, forecast.means, forecast.variance, forecast.widening)
    sample = pending.sample_of(baseline, run, pending.as_table(columns), is_copy=False)
    baseline.warm_up_late_signals(layout, sample, most_runs)
    state.pack(run.task_type)


def fill_windows(state: MonitorState, other: MonitorState) -> None:
    """Take the runs of the other monitor's thresholds, where it has more. The next run is judged with them."""
    for key, window in other.windows.items():
        own = state.windows.setdefault(key, Window())
        own.samples = max(own.samples, window.samples, key=len)
