"""`stale_read`: after a successful write, reading the same record still gives what it gave before."""

from __future__ import annotations

from spanwatch_detectors.api import Examples, Explanation, ShiftDetector, Signal
from spanwatch_detectors.facts import Effect, RunFacts, ToolCall
from spanwatch_detectors.features.blame import blame_calls
from spanwatch_detectors.features.frequencies import Usual
from spanwatch_detectors.needs import Need

_MAX_READS = 100


def _read_backs(run: RunFacts) -> list[tuple[ToolCall, bool]]:
    """Each read that repeats one from before a write to its record, and whether the result is unchanged."""
    before: dict[tuple[str, int], ToolCall] = {}
    outdated: set[tuple[str, int]] = set()
    checks = []
    for call in run.calls:
        if call.error is not None:
            continue
        if call.effect is Effect.WRITE:
            subjects = set(call.subjects)
            outdated.update(key for key, read in before.items() if not subjects.isdisjoint(read.subjects))
        elif call.arguments is not None and call.result is not None and call.subjects:
            key = call.tool, call.arguments
            if key in outdated and not call.concurrent:
                checks.append((call, call.result == before[key].result))
                outdated.remove(key)
            if key in before or len(before) < _MAX_READS:
                before[key] = call
    return checks


def measure(run: RunFacts, usual: Usual) -> tuple[float | None]:
    if not run.calls or run.calls[0].arguments is None:
        return (None,)
    # A stale read repeats an earlier result.
    repeats = len({call.result for call in run.calls}) < len(run.calls)
    return (repeats and any(stale for _, stale in _read_backs(run)),)


def explain(signal: Signal, rose: bool, examples: Examples) -> Explanation:
    stale = {id(call) for run, _ in examples for call, is_stale in _read_backs(run) if is_stale}
    return blame_calls(examples, lambda call: id(call) in stale)


DETECTOR = ShiftDetector(
    name="stale_read",
    signals=(Signal("stale_reads", "runs that read an old value after writing a new one", fault=True),),
    needs=(Need.TOOL_CALLS, Need.TOOL_CONTENT),
    measure=measure,
    explain=explain,
)
