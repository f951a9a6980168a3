"""A pilot's result for people."""

from __future__ import annotations

from collections.abc import Iterator

from spanwatch.formatting import counted
from spanwatch.tools.pilot.analysis import POWER, Pilot
from spanwatch.tools.reliability.intervals import Interval


def describe(pilot: Pilot) -> Iterator[str]:
    low, high = pilot.delta_interval
    repeats = f", {pilot.pairs:,} pairs of runs" if pilot.pairs != pilot.tasks else ""
    yield f"Verdict: {pilot.verdict} ({counted(pilot.tasks, 'task')}{repeats})"
    yield (
        f"Success changes by {pilot.delta * 100:+.1f} points "
        f"(95% interval {low * 100:+.1f} to {high * 100:+.1f}; exact paired test, p = {pilot.p_value:.2g})."
    )
    yield ""
    failures = pilot.baseline_failures
    yield _rate("failure rate p", pilot.failure_rate, pilot.failure_rate_interval, failures, pilot.pairs)
    yield _rate("recovery rate r", pilot.recovery_rate, pilot.recovery_rate_interval, pilot.recovered, failures)
    successes = pilot.pairs - failures
    yield _rate("disruption rate d", pilot.disruption_rate, pilot.disruption_rate_interval, pilot.disrupted, successes)
    if pilot.threshold is None:
        yield f"  {'threshold d/(r+d)':<18} undefined"
    else:
        yield f"  {'threshold d/(r+d)':<18} {pilot.threshold:6.1%}  it pays only where p is above this"
    yield ""
    if pilot.more_tasks:
        more = counted(pilot.more_tasks, "more task")
        yield f"If these rates hold, about {more} would decide it ({POWER:.0%} power)."
    elif pilot.verdict == "inconclusive":
        yield "It recovers as many tasks as it disrupts; if these rates hold, no number of tasks would decide it."
    if twice := pilot.trying_twice:
        yield (
            f"Simply trying twice could lift success from {twice.once:.1%} to at most {twice.ceiling:.1%} "
            f"({twice.gain * 100:+.1f} points, on {counted(twice.tasks, 'repeated task')})."
        )
    else:
        yield "Add a column 'baseline_2' with a second baseline run to see what simply trying twice could gain."


def _rate(label: str, value: float | None, interval: Interval | None, count: int, total: int) -> str:
    if value is None or interval is None:
        return f"  {label:<18} undefined  (0 of 0)"
    return f"  {label:<18} {value:6.1%}  {count} of {total}, interval {interval[0]:.1%} to {interval[1]:.1%}"
