"""Say in which segment a shift lies, and whether it came at this hour yesterday too."""

from __future__ import annotations

import numpy as np

from spanwatch_detectors.arrays import Array
from spanwatch_detectors.parameters import active
from spanwatch_detectors.stats.effect_size import EffectSize, effect_size
from spanwatch_detectors.stats.segments import is_confined, nats_apart
from spanwatch_detectors.stats.shift import Location, Subset
from spanwatch_detectors.stats.state import MonitorState


def location(state: MonitorState, subset: Subset, size: EffectSize, signal: int, up: bool) -> Location | None:
    key = subset.segment or state.segments.locate(size)
    record = state.segments.known.get(key or 0)
    if record is None or record.value is None:
        return None
    confined = subset.segment is None or is_confined(size.excess, _outside(state, subset, size, signal, up))
    return Location(record.attribute, record.value, record.share, confined)


def stands_out(state: MonitorState, subset: Subset, size: EffectSize, signal: int, up: bool) -> bool:
    """Whether a segment's shift is its own. One that is everywhere is left to the test of all runs."""
    return nats_apart(size.excess, _outside(state, subset, size, signal, up)) >= active().segment_naming_nats


def _outside(state: MonitorState, subset: Subset, size: EffectSize, signal: int, up: bool) -> Array:
    rows = [row for row in state.rows if subset.segment not in row.segments and row.at >= size.rows[0].at]
    others = effect_size(state.layout, state.baseline, rows, signal, up, 1.0)
    return others.excess if others else np.zeros(0)


def was_yesterday(state: MonitorState, size: EffectSize, signal: int, up: bool) -> bool:
    layout = state.layout
    if layout.names[signal] not in layout.seasonal_names:
        return False
    excess = state.seasons.yesterday(size.rows[-1].at, state.baseline.deviations(layout))
    # A shift on top of a known cycle is measured from that cycle, which yesterday had too.
    season, side = size.rows[-1].season, int(not up)
    known = 0.0 if season is None else season[side, signal]
    return bool(excess[side, layout.seasonal_names.index(layout.names[signal])] - known >= size.excess.mean() / 2)
