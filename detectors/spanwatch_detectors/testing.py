"""Helpers for testing a detector without a daemon. This module is public.

>>> from spanwatch_detectors import ShiftDetector, Signal
>>> calls = Signal("calls", "calls per run", unit="")
>>> mine = ShiftDetector(name="mine", signals=(calls,), measure=lambda run, usual: (len(run.calls),))
>>> check_detector(mine)
>>> measure(mine, [make_run("get_order", "refund")])
[{'calls': 2}]
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import convert, msgpack, to_builtins

from spanwatch_detectors.api import Alarm, Explanation, Options, Sentinel, ShiftDetector
from spanwatch_detectors.facts import (
    AgentKey,
    Answer,
    ErrorKind,
    LateOutcome,
    ModelUse,
    OpenRun,
    Outcome,
    RunFacts,
    ToolCall,
)
from spanwatch_detectors.features.answer_style import form_of
from spanwatch_detectors.features.frequencies import Tally, Usual
from spanwatch_detectors.features.nearest import Specimens
from spanwatch_detectors.registry import flaw_of, sentinel_of

__all__ = ["alarms", "check_detector", "make_run", "measure"]

_AGENT, _START = AgentKey("agent"), 1_800_000_000.0
_Event = RunFacts | OpenRun | LateOutcome


def make_run(*calls: str | ToolCall, at: float = _START, answer: str | None = "Done.", **facts: Any) -> RunFacts:
    """A healthy run that ends `at`, with these calls. Any field of `RunFacts` may be given by name."""
    usual: dict[str, Any] = {
        "agent": _AGENT,
        "task_type": "task",
        "trace_id": f"{round(at * 1000):032x}",
        "started": at - 5,
        "ended": at,
        "calls": tuple(ToolCall(call, call, 0.2, 1, 1, 40) if isinstance(call, str) else call for call in calls),
        "models": (ModelUse("alias", "model-2026-01-01", 1, 1000, None, 100),),
        "llm_calls": 1,
        "input_tokens": 1000,
        "output_tokens": 100,
        "answer": None if answer is None else Answer(form_of(answer), answer),
    }
    return RunFacts(**usual | facts)


def measure(detector: ShiftDetector, runs: Iterable[RunFacts]) -> list[dict[str, float | None]]:
    """Each run's values by signal, with the runs before it as its baseline."""
    usual, names, rows = Usual(Tally(), Tally(), Specimens()), [signal.name for signal in detector.signals], []
    for number, run in enumerate(runs, 1):
        usual.own = detector.traits(run) if detector.traits else None
        values = detector.measure(run, usual)
        if len(values) != len(names):
            raise AssertionError(f"{detector.name} gave {len(values)} values for {len(names)} signals")
        rows.append(dict(zip(names, values, strict=True)))
        usual.agent.learn(usual.own or {})
        usual.task.learn(usual.own or {})
        if detector.specimen and usual.specimens and (specimen := detector.specimen(run)):
            usual.specimens.learn(specimen, number)
    return rows


def alarms(sentinel: Sentinel[Any], events: Iterable[_Event], options: Options | None = None) -> list[Alarm]:
    """The alarms that these events raise. The state is stored and loaded after each, as a restart would do."""
    state, raised = sentinel.state_type(), list[Alarm]()
    for event in events:
        raised += convert(to_builtins(list(sentinel.observe(state, event, options or Options()) or ())), list[Alarm])
        state = msgpack.decode(msgpack.encode(state), type=sentinel.state_type)
    return raised


def check_detector(detector: Any, runs: Sequence[RunFacts] = (), options: Options | None = None) -> None:
    """Raise unless the detector loads, and copes with awkward runs and with `runs`, which should show its fault."""
    if flaw := flaw_of(detector):
        raise AssertionError(f"the detector {flaw}")
    runs = [*_awkward_runs(), *runs]
    if isinstance(detector, ShiftDetector):
        _check_signals(detector, runs)
    if sentinel := sentinel_of(detector):
        looping = OpenRun(agent=_AGENT, trace_id="1", started=_START, at=_START, tool="a", repeats=3, tool_calls=3)
        late = LateOutcome(agent=_AGENT, task_type="task", at=_START, outcome=Outcome(success=False))
        alarms(sentinel, [*runs, looping, late], options)


def _check_signals(detector: ShiftDetector, runs: Sequence[RunFacts]) -> None:
    for row in measure(detector, runs):
        for signal in detector.signals:
            if (value := row[signal.name]) is None:
                continue
            if math.isinf(value) or (signal.unit == "share" and (value < 0 or value > 1)):
                raise AssertionError(f"{signal.name} gave {value}; a signal that can leave 0 to 1 needs a unit, or ''")
    if detector.explain:
        usual = Usual(Tally(), Tally())
        for signal in detector.signals:
            convert(to_builtins(detector.explain(signal, True, [(run, usual) for run in runs])), Explanation)


def _awkward_runs() -> list[RunFacts]:
    failed = [ToolCall("update_order", "update_order", error=kind, retry=True) for kind in ErrorKind]
    return [
        make_run("get_order", "update_order", "get_order"),
        make_run(answer=""),
        make_run(answer=None, calls_known=False, models=(), llm_calls=0, input_tokens=None, output_tokens=None),
        make_run(*failed, failed=True, complete=False, models=(ModelUse(),)),
        make_run(*["get_order"] * 50, paused=True, outcomes=(Outcome(success=True),)),
    ]
