"""`tool_latency`: a tool takes longer than it used to. Each call is compared with its own tool."""

from __future__ import annotations

import math
from collections import defaultdict
from statistics import fmean

from spanwatch_detectors.api import Examples, Explanation, ShiftDetector, Signal
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.features.blame import listed
from spanwatch_detectors.features.frequencies import Usual
from spanwatch_detectors.needs import Need

_PAD_SECONDS = 0.05
"""Added to every call, since nobody is paged for a millisecond that became three."""
_MIN_CALLS = 2

ALL = Signal("tool_latency", "tool latency against the usual", min_change=0.6, unit="x", log_offset=0, seasonal=True)
WORST = Signal(
    "slowest_tool",
    "the slowest tool's latency against its usual",
    min_change=0.6,
    unit="x",
    log_offset=0,
    seasonal=True,
)


def traits(run: RunFacts) -> dict[str, float]:
    """The mean log time of each scope. Failed calls are left out: they return early or time out."""
    means: dict[str, float] = {}
    calls: dict[str, int] = {}
    for call in run.calls:
        if (seconds := call.seconds) is not None and call.error is None:
            scope, level = call.scope, math.log(seconds + _PAD_SECONDS if seconds > 0 else _PAD_SECONDS)
            if scope in means:
                calls[scope] = calls.get(scope, 1) + 1
                means[scope] += (level - means[scope]) / calls[scope]
            else:
                means[scope] = level
    return means


def _against_usual(run: RunFacts, usual: Usual) -> dict[str, tuple[float, float]]:
    counts, sums = usual.agent.counts, usual.agent.sums
    return {
        scope: (sums.get(scope, 0.0) / counts[scope], level)
        for scope, level in (usual.own or traits(run)).items()
        if counts.get(scope, 0) >= _MIN_CALLS
    }


def measure(run: RunFacts, usual: Usual) -> tuple[float | None, ...]:
    rises = [level - normal for normal, level in _against_usual(run, usual).values()]
    if not rises:
        return None, None
    return math.exp(sum(rises) / len(rises)), math.exp(max(rises))


def explain(signal: Signal, rose: bool, examples: Examples) -> Explanation:
    pairs = defaultdict(list)
    for run, usual in examples:
        for scope, pair in _against_usual(run, usual).items():
            pairs[scope].append(pair)
    if not pairs:
        return Explanation()
    rise = {scope: sum(level - normal for normal, level in seen) for scope, seen in pairs.items()}
    worst, *others = sorted(rise, key=lambda scope: -rise[scope])
    before, now = (math.exp(fmean(logs)) - _PAD_SECONDS for logs in zip(*pairs[worst], strict=True))
    detail = f"{worst} went from {max(before, 0):.2f} s to {now:.2f} s"
    others = [scope for scope in others if rise[scope] / len(pairs[scope]) > math.log(1.5)]
    return Explanation(worst, detail + (f"; also slower: {listed(others)}." if others else "."))


DETECTOR = ShiftDetector(
    name="tool_latency",
    signals=(ALL, WORST),
    needs=(Need.TOOL_CALLS, Need.TOOL_TIMING),
    measure=measure,
    traits=traits,
    explain=explain,
)
