"""Decide that a shift is over."""

from __future__ import annotations

import math

from spanwatch_detectors.arrays import Array
from spanwatch_detectors.parameters import active
from spanwatch_detectors.stats.rule_group import Observation, RuleGroup
from spanwatch_detectors.stats.shift import Shift
from spanwatch_detectors.stats.state import MonitorState


def recovered(state: MonitorState, group: RuleGroup, run: Observation, scores: Array, means: Array) -> list[Shift]:
    """Close the shifts that this run shows to be over, and return them."""
    current = [shift for shift in state.in_force(run) if group.owns(shift) and run.at >= shift.seen_at]
    closed = [shift for shift in current if _is_plainly_over(state, shift, run)]
    tested = [shift for shift in current if shift.score and not shift.plain_recovery]
    for shift in tested:
        if shift not in closed and _add_run(state, shift, run, scores, means):
            others = [other for other in tested if other is not shift and other not in closed]
            closed += _ended(state, group, shift, others, run.at)
    for shift in closed:
        state.close(shift)
        state.recovered_at[shift.rule] = run.at
    return closed


def _is_plainly_over(state: MonitorState, shift: Shift, run: Observation) -> bool:
    if shift.plain_recovery is None or math.isnan(value := run.values.item(state.layout.index[shift.signal])):
        return False
    shift.recovery.last_at = run.at
    return shift.plain_recovery.is_over(shift, value)


def _add_run(state: MonitorState, shift: Shift, run: Observation, scores: Array, means: Array) -> bool:
    """Add the run to the shift's test of recovery. Returns False if it does not carry the signal."""
    place = state.layout.score_index[shift.score or ""]
    if math.isnan(scores[place]):
        # The sign that found the shift may no longer be recorded, while the signal itself is.
        place = state.layout.first_scores.get((shift.signal, shift.up), place)
    if math.isnan(scores[place]):
        return False
    shift.recovery.add(float(scores[place]), float(means[place]), run.at)
    return True


def _ended(state: MonitorState, group: RuleGroup, shift: Shift, others: list[Shift], at: float) -> list[Shift]:
    """If the shift is over, it and those of `others` that ended with it."""
    p, test = active(), shift.recovery
    threshold = p.recovery_threshold * state.base_threshold
    if test.statistic < threshold:
        # A faint shift gives the test nothing to bet against, so its size is checked now and then.
        if test.runs_unchecked < p.agent_rows:
            return []
        test.runs_unchecked = 0
        return [shift] if _is_gone(state, group, shift, p.agent_rows, strict=True) else []
    test.statistic, lasted = threshold, at - test.since
    if lasted < group.must_last or (test.runs < p.recovery_runs and lasted < p.recovery_seconds):
        return []
    if _is_gone(state, group, shift, test.runs):
        # What moved with it and looks normal over the same runs need not prove that all over again.
        return [shift, *(other for other in others if _is_gone(state, group, other, test.runs))]
    if _is_gone(state, group, shift, max(1, int(test.runs * p.recovery_late_share))):
        # The fault ended within these runs. Taking them for a fainter fault would make its end slow to prove.
        test.recent_excess = test.recent_room = 0.0
        test.restart()
    else:
        # The fault may have become fainter, or these runs were a lull. Its earlier strength counts as a guess does.
        test.restart(p.strength_guess_runs / 2)
    return []


def _is_gone(state: MonitorState, group: RuleGroup, shift: Shift, runs: int, strict: bool = False) -> bool:
    """Whether little of the shift is left in the latest runs. If `strict`, being far smaller than it was won't do."""
    p, index = active(), state.layout.index[shift.signal]
    signal = state.layout.signals[index]
    size = state.size(group, shift.subset, runs, index, shift.up)
    if size is None:
        return False
    rule = next(rule for rule in group.rules.values() if rule.name == shift.rule)
    negligible = rule.needed(signal, size) * p.recovery_size
    # What never used to happen is not over while it still happens now and then.
    was_unknown = shift.up and not signal.features and 0 <= size.baseline < signal.min_step / p.rare_fault_divisor
    remainder = p.rare_fault_remainder if was_unknown else p.recovery_remainder
    return size.sure_step < negligible and size.step < max(negligible, 0.0 if strict else shift.step * remainder)
