"""How long a condition stays up after its rule has stopped firing."""

from __future__ import annotations

from collections.abc import Sequence

from spanwatch.pipeline.alerts.condition import Condition
from spanwatch.rules.rule import Rule
from spanwatch_detectors.facts import RunFacts

CALM_RUNS, MIN_SECONDS, MAX_SECONDS = 20, 300.0, 12 * 3600.0
"""A threshold over fewer than half this many runs is held until this many have passed, within these times."""
CALM_SHARE = 0.25
"""A threshold over time is held for this share of its window."""
PAUSE_FACTOR = 5.0
"""Either, once it has stopped and fired again, is held for this many times its longest pause."""


def hold_seconds(rule: Rule, condition: Condition, recent: Sequence[RunFacts], damps_flapping: bool) -> float:
    """The rule's `keep_firing_for`. Without one, only a threshold that single runs would flip is held."""
    if rule.keep_firing_for is not None:
        return rule.keep_firing_for
    threshold = rule.threshold
    if threshold is None or not damps_flapping:
        return 0.0
    paused = PAUSE_FACTOR * condition.longest_pause
    if threshold.over:
        return min(max(CALM_SHARE * threshold.over, paused), MAX_SECONDS)
    if not condition.is_shift or threshold.runs * 2 >= CALM_RUNS:
        return 0.0
    times = [run.ended for run in recent if rule.covers(run.agent, run.task_type)]
    pace = (max(times) - min(times)) / (len(times) - 1) if len(times) > 1 else 0.0
    return min(max(CALM_RUNS * pace, paused, MIN_SECONDS), MAX_SECONDS)
