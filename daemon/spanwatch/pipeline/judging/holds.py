"""How long a condition stays up after its rule has stopped firing."""

from __future__ import annotations

from collections.abc import Sequence

from spanwatch.pipeline.alerts.condition import Condition
from spanwatch.rules.rule import Rule
from spanwatch_detectors.facts import RunFacts

CALM_RUNS, MAX_CALM_SECONDS = 20, 4 * 3600.0
"""A limit over fewer than half this many runs is held until this many have passed, but for no longer than this."""
MIN_SECONDS = 300.0
PAUSE_FACTOR, MAX_PAUSE_SECONDS = 5.0, 12 * 3600.0
"""One that has stopped and fired again is held for this many times its longest pause, up to this."""


def hold_seconds(rule: Rule, condition: Condition, recent: Sequence[RunFacts], damps_flapping: bool) -> float:
    """The rule's `keep_firing_for`. Without one, only a limit on very few runs is held, as each run would flip it."""
    if "keep_firing_for" in rule.model_fields_set and rule.keep_firing_for is not None:
        return rule.keep_firing_for
    if not (damps_flapping and condition.is_shift and rule.threshold and rule.threshold.runs * 2 < CALM_RUNS):
        return 0.0
    times = [run.ended for run in recent if run.task_type in condition.evidence.task_types]
    pace = (max(times) - min(times)) / (len(times) - 1) if len(times) > 1 else 0.0
    paused = min(PAUSE_FACTOR * condition.longest_pause, MAX_PAUSE_SECONDS)
    return max(min(CALM_RUNS * pace, MAX_CALM_SECONDS), paused, MIN_SECONDS)
