"""Apply what takes days to learn to one run, and record the run for it: its seasons and its creep."""

from __future__ import annotations

import numpy as np

from spanwatch_detectors.arrays import Array, zeros
from spanwatch_detectors.stats.baseline import Forecast
from spanwatch_detectors.stats.rule_group import Observation
from spanwatch_detectors.stats.state import MonitorState


def in_season(state: MonitorState, run: Observation, forecast: Forecast, columns: Array) -> tuple[Array, Array]:
    """The columns to learn and the scores to test. This also sets the run's `season`."""
    layout = state.layout
    allowance = state.seasons.allowance(run.at, state.baseline.deviations(layout)) if len(layout.seasonal) else None
    if allowance is None or not (allowance := allowance * layout.seasonal_ways).any():
        return columns, columns[layout.scored]
    run.season = zeros(2, len(run.values))
    run.season[:, layout.seasonal] = allowance

    def without(rise: Array) -> Array:
        if not np.count_nonzero(rise):
            return columns
        values, features = layout.lowered(run.values, rise), columns[layout.featured]
        return layout.expand(values, features, forecast.means, forecast.variance, forecast.widening)

    above, below = allowance
    scores = np.where(layout.is_up, without(above)[layout.scored], without(-below)[layout.scored])
    # Within the slack of an hour, a run may be of the peak or not. It is learnt as whichever it is nearer to.
    residuals = (columns - forecast.means)[layout.seasonal_levels]
    return without(np.where(residuals > above / 2, above, np.where(residuals < -below / 2, -below, 0))), scores


def note(state: MonitorState, run: Observation, columns: Array) -> bool:
    """Record a run whether or not a shift is in force. Returns whether the creep is due to be measured."""
    layout, task = state.layout, state.baseline.task(run.task_type, run.topic)
    if not len(layout.seasonal):
        return False
    places = layout.seasonal_levels
    levels = columns[places]
    state.seasons.note(
        run.at, np.where(task.learnt[0][places] > 0, levels - state.baseline.expected(task)[places], np.nan)
    )
    if task.reference is None:
        task.reference = zeros(2, len(places))
    firing = [shift.detector for shift in state.in_force(run) if shift.holds_baseline] if state.shifts else []
    return state.creep.note(run.at, levels, task.reference, layout.mask(firing)[places] if firing else None)
