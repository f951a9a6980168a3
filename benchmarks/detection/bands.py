"""What a team would use without spanwatch. Both methods page on entering the firing state."""

from __future__ import annotations

from collections import defaultdict
from statistics import mean, pstdev

from benchmarks.detection.streams import Page, Run, Stream

WINDOW = 19


def study_bands(stream: Stream) -> list[Page]:
    """The experiment's method: three baseline windows, thresholds at twice their variation."""
    windows = [stream.runs[i : i + WINDOW] for i in range(0, len(stream.runs) - WINDOW + 1, WINDOW)]
    baseline = [run for window in windows[:3] for run in window]
    by_type = defaultdict(list)
    for run in baseline:
        by_type[run.task_type].append(run)

    def distance(run: Run) -> float:
        peers = [other for other in by_type[run.task_type] if other is not run] or baseline
        used = {call.tool for call in run.calls}
        scopes = ({call.tool for call in other.calls} for other in peers)
        return mean(1 - len(used & scope) / len(used | scope) if used | scope else 0 for scope in scopes)

    totals = {
        "tool_calls": [sum(len(run.calls) for run in window) for window in windows],
        "token_usage": [sum(run.input_tokens or 0 for run in window) for window in windows],
    }
    outside = {
        name: [abs(v - mean(values[:3])) > 2 * (max(values[:3]) - min(values[:3])) for v in values]
        for name, values in totals.items()
    }
    drifts = [mean(map(distance, window)) for window in windows]
    outside["scope_drift"] = [drift > 2 * max(drifts[:3]) for drift in drifts]
    return [
        Page((i + 1) * WINDOW - 1, (name,))
        for name, flags in outside.items()
        for i in range(3, len(windows))
        if flags[i] and not flags[i - 1]
    ]


def sigma_bands(stream: Stream) -> list[Page]:
    """A Prometheus-style rule: a moving mean leaves three standard errors of its history."""
    series = {
        "tool_calls": [len(run.calls) for run in stream.runs],
        "retry_storm": [sum(call.error for call in run.calls) for run in stream.runs],
        "token_usage": [run.input_tokens or 0 for run in stream.runs],
        "tool_latency": [mean([call.seconds for call in run.calls] or [0.2]) for run in stream.runs],
    }
    pages = []
    for name, values in series.items():
        firing = False
        for end in range(3 * WINDOW, len(values) + 1, 4):
            history = [float(value) for value in values[: end - WINDOW]]
            gap = abs(sum(values[end - WINDOW : end]) / WINDOW - sum(history) / len(history))
            outside = gap > 3 * pstdev(history) / WINDOW**0.5 + 1e-9
            if outside and not firing:
                pages.append(Page(end - 1, (name,)))
            firing = outside
    return pages
