"""The common shape of detectors that count one kind of failed tool call."""

from __future__ import annotations

from collections.abc import Callable

from spanwatch_detectors.api import Examples, Explanation, ShiftDetector, Signal
from spanwatch_detectors.facts import RunFacts, ToolCall
from spanwatch_detectors.features.blame import blame_calls
from spanwatch_detectors.features.frequencies import Usual
from spanwatch_detectors.needs import Need


def call_counter(
    name: str,
    signal: Signal,
    counts: Callable[[ToolCall], bool],
    needs: tuple[Need, ...] = (Need.TOOL_CALLS, Need.TOOL_ERRORS),
    explain: Callable[[Signal, bool, Examples], Explanation] | None = None,
) -> ShiftDetector:
    def measure(run: RunFacts, usual: Usual) -> tuple[float | None]:
        found = 0
        for call in run.calls:
            if call.error is not None and counts(call):
                found += 1
        return (found if run.calls_known else None,)

    return ShiftDetector(
        name=name,
        signals=(signal,),
        needs=needs,
        measure=measure,
        explain=explain or (lambda signal, rose, examples: blame_calls(examples, counts)),
    )
