"""`tool_loop`: the same tool, arguments and result repeat. Polling and paging change one of the three."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct, field

from spanwatch_detectors.api import Alarm, Examples, Explanation, Options, Properties, ShiftDetector, Signal
from spanwatch_detectors.facts import Effect, LateOutcome, OpenRun, RunFacts
from spanwatch_detectors.features.blame import blame_calls
from spanwatch_detectors.features.frequencies import Usual
from spanwatch_detectors.needs import Need

LOOP_REPEATS = 3
RUNAWAY_REPEATS = 25
_LEAST_POLLS = RUNAWAY_REPEATS // 3 + 1
"""A shorter poll does not raise the limit on repeats."""
_HOLD_SECONDS = 1800.0
_MAX_TOOLS = 200


def _worst_loop(run: RunFacts, with_errors: bool) -> tuple[str, int]:
    if len(run.calls) - len({call.arguments for call in run.calls}) < LOOP_REPEATS - 1:
        return "", 0
    # A poll that says "pending" ten times and then "done" was waiting, not looping.
    final = {(call.tool, call.arguments): call.result for call in run.calls}
    repeats: dict[tuple[str, int], int] = {}
    writes: set[tuple[str, int]] = set()
    worst = "", 0
    for call in run.calls:
        if call.arguments is None:
            continue
        key = call.tool, call.arguments
        # Running the same check after each new edit is progress.
        if call.effect is Effect.WRITE and call.error is None and key not in writes:
            writes.add(key)
            repeats.clear()
        if call.result is not None and (with_errors or call.error is None) and final[key] == call.result:
            count = repeats[key] = repeats.get(key, 0) + 1
            if count > worst[1]:
                worst = call.tool, count
    return worst


def measure(run: RunFacts, usual: Usual) -> tuple[float | None]:
    if not run.calls_known:
        return (None,)
    # In most runs no result comes often enough.
    repeats = len(run.calls) - len({call.result for call in run.calls})
    return (repeats >= LOOP_REPEATS - 1 and _worst_loop(run, with_errors=False)[1] >= LOOP_REPEATS,)


def explain(signal: Signal, rose: bool, examples: Examples) -> Explanation:
    looping = {_worst_loop(run, with_errors=False)[0] for run, _ in examples}
    return blame_calls(examples, lambda call: call.tool in looping)


class RunawayRun(Struct, array_like=True):
    trace_id: str | None
    """None once a second run has raised the same alarm."""
    repeats: int
    until: float


class LoopState(Struct):
    longest: dict[str, int] = field(default_factory=dict)
    """By tool, the most identical calls that a poll has made before its result changed."""
    runaways: dict[str, RunawayRun] = field(default_factory=dict, name="suspects")
    """By tool, the run behind its alarm."""


class RunawayDetector:
    """The sentinel that pages on one run which repeats a call very often, even while that run is still open."""

    name = "tool_loop"
    needs: tuple[Need, ...] = ()
    state_type = LoopState

    def observe(self, state: LoopState, event: RunFacts | OpenRun | LateOutcome, options: Options) -> Sequence[Alarm]:
        if isinstance(event, LateOutcome):
            return ()
        if isinstance(event, OpenRun):
            tool, repeats, at, task_type, status = event.tool, event.repeats, event.at, None, "is still open and has"
        elif not state.runaways and len(event.calls) < min(options.max_repeats or RUNAWAY_REPEATS, _LEAST_POLLS):
            return ()
        else:
            _note_polls(state, event)
            (tool, repeats), at, task_type, status = _worst_loop(event, True), event.ended, event.task_type, "has"
        is_runaway = repeats >= (options.max_repeats or max(RUNAWAY_REPEATS, 3 * state.longest.get(tool, 0)))
        alarms = []
        if is_runaway:
            text = f"A run {status} called {tool} {repeats} times with the same arguments and result"
            until, trace = at + _HOLD_SECONDS, event.trace_id
            alarms.append(
                Alarm(key=tool, text=text, at=at, until=until, subject=tool, task_type=task_type, trace_id=trace)
            )
            known = state.runaways.get(tool)
            is_alone = known is None or known.until <= at or known.trace_id == trace
            state.runaways[tool] = RunawayRun(trace if is_alone else None, repeats, until)
        if state.runaways:
            alarms += _end_false_alarms(state, event, at, tool if is_runaway else None)
        return alarms


def _end_false_alarms(state: LoopState, event: RunFacts | OpenRun, at: float, looping: str | None) -> list[Alarm]:
    """End the alarm of a run that looked like a runaway while it was open, and turned out to be a long poll."""
    calls = event.calls if isinstance(event, RunFacts) else ()
    ends_in_error = {call.tool: call.error is not None for call in calls}
    polled = [
        tool
        for tool, runaway in state.runaways.items()
        if tool != looping
        and runaway.trace_id == event.trace_id
        and sum(call.tool == tool for call in calls) > runaway.repeats
        and not ends_in_error[tool]
    ]
    remaining = [(tool, s) for tool, s in state.runaways.items() if s.until > at and tool not in polled]
    state.runaways = dict(remaining[-_MAX_TOOLS:])
    return [Alarm(key=tool, text="", at=at, until=at) for tool in polled]


def _note_polls(state: LoopState, run: RunFacts) -> None:
    if len(run.calls) < _LEAST_POLLS:
        return
    final = {(call.tool, call.arguments): call.result for call in run.calls}
    waits = Counter(
        (call.tool, call.arguments, call.result)
        for call in run.calls
        if call.error is None and final[call.tool, call.arguments] != call.result
    )
    for (tool, _, _), count in waits.items():
        if count > state.longest.get(tool, 1) and (tool in state.longest or len(state.longest) < _MAX_TOOLS):
            state.longest[tool] = count


DETECTOR = ShiftDetector(
    name="tool_loop",
    signals=(Signal("loops", "runs that repeat a call with the same result", min_step=0.05, aspect="work"),),
    needs=(Need.TOOL_CALLS, Need.TOOL_CONTENT),
    measure=measure,
    explain=explain,
    sentinel=RunawayDetector(),
    properties=Properties(rule_keys=("max_repeats",)),
)
