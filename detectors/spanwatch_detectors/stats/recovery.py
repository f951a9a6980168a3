"""Decide that a shift is over."""

from __future__ import annotations

import math

from spanwatch_detectors.arrays import Array
from spanwatch_detectors.stats.layout import Layout
from spanwatch_detectors.stats.monitor import AGENT_ROWS, Monitor
from spanwatch_detectors.stats.rule_group import Observation, RuleGroup
from spanwatch_detectors.stats.shift import Shift

RECOVERY = 0.8
"""Of the threshold."""
ENOUGH_RUNS = 20
ENOUGH_SECONDS = 4 * 3600.0
"""A few clean runs prove that a total failure has eased; only one of these shows that it has ended."""


def recovered(
    monitor: Monitor, layout: Layout, watch: RuleGroup, run: Observation, scores: Array, means: Array
) -> list[Shift]:
    """Close the shifts that this run shows to be over, and return them."""
    rules = {rule.name: rule for rule in watch.rules.values()}
    shifts = [
        shift for shift in monitor.in_force(run) if shift.rule in rules and shift.score and run.at >= shift.seen_at
    ]

    def is_gone(shift: Shift, runs: int, share: float) -> bool:
        index = layout.index[shift.signal]
        signal = layout.signals[index]
        size = monitor.size(layout, watch, shift.scope, runs, index, shift.up)
        if size is None:
            return False
        needed = rules[shift.rule].needed(signal, size)
        if shift.up and not signal.features and 0 <= size.baseline < signal.min_step / 3:
            # What never used to happen is not over while it still happens now and then.
            share /= 4
        return size.sure_step < needed / 2 and size.step < max(needed / 2, shift.step * share)

    closed: list[Shift] = []
    for shift in shifts:
        place, recovery = layout.score_index[shift.score or ""], shift.recovery
        if math.isnan(scores[place]):
            # The sign that found it may no longer be recorded, while the signal itself is.
            place = layout.first_scores.get((shift.signal, shift.up), place)
        if shift in closed or math.isnan(scores[place]):
            continue
        recovery.add(float(scores[place]), float(means[place]), run.at)
        if recovery.nats >= RECOVERY * monitor.limit:
            recovery.nats = RECOVERY * monitor.limit
            lasted = run.at - recovery.since
            if lasted < watch.must_last or (recovery.runs < ENOUGH_RUNS and lasted < ENOUGH_SECONDS):
                continue
            if is_gone(shift, recovery.runs, 0.4):
                # What moved with it and looks normal over the same runs need not prove that all over again.
                along = [s for s in shifts if s is not shift and s not in closed]
                closed += [shift, *(s for s in along if is_gone(s, recovery.runs, 0.4))]
            elif is_gone(shift, max(1, recovery.runs * 2 // 3), 0.4):
                # The fault ended within these runs. Taking them for a fainter fault would make its end slow to prove.
                recovery.recent_excess = recovery.recent_room = 0.0
                recovery.restart()
            else:
                recovery.restart(keep=0.0)
        elif recovery.runs_unchecked >= AGENT_ROWS:
            # A faint shift gives the test nothing to bet against.
            recovery.runs_unchecked = 0
            if is_gone(shift, AGENT_ROWS, 0.0):
                closed.append(shift)
    for shift in closed:
        Monitor.close(monitor, layout, shift)
        monitor.recovered_at[shift.rule] = run.at
    return closed
