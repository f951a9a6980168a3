"""Questions about a shift that is in force: how large it is now, when it began, and whether it has grown."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

import numpy as np
from msgspec.structs import replace

from spanwatch_detectors.arrays import Array
from spanwatch_detectors.parameters import active
from spanwatch_detectors.stats import locating
from spanwatch_detectors.stats.effect_size import EffectSize, Row, effect_size
from spanwatch_detectors.stats.likelihood import log_likelihood
from spanwatch_detectors.stats.rule_group import Observation, RuleGroup
from spanwatch_detectors.stats.shift import Shift, clearest_traces, moved_task_types, moved_topic
from spanwatch_detectors.stats.state import MonitorState

_FEWEST_RUNS = 3
"""No shift is found in fewer runs, so no onset is looked for in fewer."""


def present(state: MonitorState, group: RuleGroup, shift: Shift, runs: Sequence[Observation] | None) -> Shift | None:
    """A copy of the shift with the figures of the latest runs, which are the monitor's own unless `runs` is given."""
    if shift.plain_recovery or shift.signal not in state.layout.index:
        return None
    if shift.is_fixed_limit:
        rule = group.rules[shift.detector]
        window = state.windows.get(rule.window)
        if window is None or not window.outside:
            return None
        return replace(window.as_shift(rule, shift.detector, shift.signal, shift.up), since=shift.since)
    if runs is None:
        size = _kept(state, group, shift)
    else:
        seasons = {row.trace_id: row.season for row in state.rows}
        rows = [replace(run.as_row(), season=seasons.get(run.trace_id)) for run in runs]
        size = _sized(state, shift, [row for row in rows if shift.subset.holds(row)])
    places = [place for place, row in enumerate(size.rows) if row.at >= shift.since] if size else []
    if size is None or not places:
        return None
    during = _sized(state, shift, [size.rows[place] for place in places])
    size = _sized(state, shift, [size.rows[place] for place in places[-_steady_runs(size.excess[places]) :]])
    if size is None or during is None:
        return None
    # The culprit is looked for in the latest runs, as the worst ones may be from a fault that is over.
    latest = _sized(state, shift, size.rows[-active().present_runs[1] :])
    return replace(
        shift,
        baseline=size.baseline,
        current=size.current,
        step=size.step,
        typical=size.typical,
        runs=len(size.rows),
        task_types=moved_task_types(size),
        topic=shift.subset.topic or moved_topic(size),
        location=locating.location(state, shift.subset, during, state.layout.index[shift.signal], shift.up),
        trace_ids=clearest_traces(latest if latest and latest.step >= size.step / 2 else size),
    )


def _steady_runs(excess: Array) -> int:
    """The longest window of runs, unless a shorter one differs from the rest of it by more than chance."""
    p = active()
    longest = excess[-p.present_runs[-1] :]
    for runs in p.present_runs[:-1]:
        if len(longest) <= runs:
            break
        earlier, later = longest[:-runs], longest[-runs:]
        # A shift begins with the runs that show it most, so a fall from fewer runs than follow may be a lull.
        if later.mean() < earlier.mean() and len(earlier) < runs:
            continue
        # The spread is that of all the runs, since a sparse fault's lull has none of its own.
        error = float(longest.std()) * math.sqrt(1 / len(earlier) + 1 / runs)
        if abs(later.mean() - earlier.mean()) > p.present_standard_errors * error + 1e-6:
            return runs
    return p.present_runs[-1]


def _standard_errors(earlier: Array, later: Array) -> float:
    """How far the later mean is above the earlier one (Student's t)."""
    variance = float(earlier.var() * len(earlier) + later.var() * len(later)) / (len(earlier) + len(later))
    return float(later.mean() - earlier.mean()) / (math.sqrt(variance * (1 / len(earlier) + 1 / len(later))) + 1e-6)


def began_after(
    state: MonitorState, group: RuleGroup, shift: Shift, at: float, is_fault: bool, ignored: Collection[str]
) -> bool:
    p = active()
    times, excess = _in_order(_kept(state, group, shift), ignored)
    needed = p.later_fault_nats if is_fault else p.later_other_nats
    return _nats_for_later(times, excess, shift, at, group.must_last) >= needed


def _nats_for_later(times: Array, excess: Array, shift: Shift, at: float, must_last: float) -> float:
    """The evidence, in nats, that the shift began after this time and was not merely found late.

    It is the log likelihood ratio of the best change point after that time to the best one before it.
    """
    before = int(np.searchsorted(times, at, side="right"))
    between = int(np.searchsorted(times, shift.since)) - before
    during = excess[times >= shift.since]
    nats = _change_point_nats((excess > during.mean() / 2).astype(np.float64), before) if len(during) else 0.0
    if between >= _FEWEST_RUNS:
        return nats
    # The runs between are gone, or there were none. A shift that was proved quickly would not have hidden for long.
    pace = float(times[-1] - times[0]) / len(times) if len(times) else 0.0
    gathered = shift.runs * pace if shift.is_fixed_limit else shift.seen_at - shift.since
    took = max(shift.lasted, gathered, must_last, 1.0)
    found_at = max(shift.seen_at, shift.since)
    return max(nats, active().later_nats_per_wait * (found_at - took - at) / took)


def _change_point_nats(shows: Array, before: int) -> float:
    """`shows` is 1 for each run that shows the shift. Counting runs keeps a few wild ones from passing for an onset."""
    last = len(shows) - _FEWEST_RUNS
    if last <= before:
        return 0.0
    runs = np.arange(last + 1)
    hits = np.concatenate([[0], shows.cumsum()])[: last + 1]
    later_runs, later_hits = len(shows) - runs, shows.sum() - hits
    rises = later_hits * runs >= hits * later_runs
    fits = log_likelihood(hits, runs) + log_likelihood(later_hits, later_runs)
    fits = np.where(rises, fits, fits[0])
    return float(fits[before + 1 :].max() - fits[: before + 1].max())


def has_grown(state: MonitorState, group: RuleGroup, shift: Shift, at: float) -> bool:
    """Whether the shift has been clearly larger since this time than it was before."""
    times, excess = _in_order(_kept(state, group, shift))
    during = excess[times >= shift.since]
    earlier, later = during[: len(during) - (times >= at).sum()], excess[times >= at]
    if at <= shift.since or min(len(earlier), len(later)) < _FEWEST_RUNS:
        return False
    p = active()
    is_larger = bool(later.mean() > p.grown_ratio * earlier.mean())
    return is_larger and _standard_errors(earlier, later) > p.grown_standard_errors


def _kept(state: MonitorState, group: RuleGroup, shift: Shift) -> EffectSize | None:
    index = state.layout.index.get(shift.signal)
    return None if index is None else state.size(group, shift.subset, active().agent_rows, index, shift.up)


def _sized(state: MonitorState, shift: Shift, rows: Sequence[Row]) -> EffectSize | None:
    index = state.layout.index[shift.signal]
    return effect_size(state.layout, state.baseline, rows, index, shift.up, 1.0, state.offsets(shift.subset))


def _in_order(size: EffectSize | None, ignored: Collection[str] = ()) -> tuple[Array, Array]:
    """The time and excess of each run. Outcomes arrive in any order."""
    if size is None:
        return np.zeros(0), np.zeros(0)
    times = np.array([row.at for row in size.rows])
    order = [place for place in times.argsort(kind="stable") if size.rows[place].trace_id not in ignored]
    return times[order], size.excess[order]
