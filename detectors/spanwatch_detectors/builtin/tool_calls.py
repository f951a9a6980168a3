"""`tool_calls`: runs make more tool calls than they used to, or fewer."""

from __future__ import annotations

import math
from collections import Counter
from functools import partial

from spanwatch_detectors.api import Direction, Examples, Explanation, Properties, ShiftDetector, Signal
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.features import answer_style
from spanwatch_detectors.features.frequencies import Usual
from spanwatch_detectors.features.nearest import Specimen
from spanwatch_detectors.needs import Need

_ALIKE = 0.2
"""Answers that are this much farther away than the nearest still count as alike."""
_FEWER = 0.1
"""A shortcut makes fewer calls than all similar runs by this much, on a log scale."""

_count = partial(
    Signal,
    direction=Direction.BOTH,
    min_change=0.1,
    min_step=0.1,
    unit="",
    log_offset=1,
    aspect="work",
    ranked=True,
    seasonal=True,
)
CALLS = _count("tool_calls", "tool calls per run")
TOOLS = _count("tools", "different tools per run")
SHORTCUTS = Signal(
    "shortcuts",
    "runs that make fewer calls than earlier ones with a similar answer",
    novelty=True,
    aspect="work",
    sign_of=(CALLS.name, Direction.DOWN),
    revision=answer_style.REVISION,
)
"""A broad task type mixes long and short runs, which hides a fall. Comparing runs with similar answers shows it."""


def measure(run: RunFacts, usual: Usual) -> tuple[float | None, ...]:
    if not (run.calls_known and run.is_whole_task):
        return None, None, None
    return len(run.calls), len(usual.own or traits(run)), _is_shortcut(run, usual)


def _is_shortcut(run: RunFacts, usual: Usual) -> bool | None:
    if usual.specimens is None or (own := specimen(run)) is None:
        return None
    least = usual.specimens.least_amount(own.bits, _ALIKE)
    return None if least is None else own.amount < least - _FEWER


def specimen(run: RunFacts) -> Specimen | None:
    if not (run.answer and run.calls_known and run.is_whole_task):
        return None
    return Specimen(run.answer.form.habits, math.log1p(len(run.calls)))


def traits(run: RunFacts) -> dict[str, float]:
    calls: dict[str, float] = {}
    for call in run.calls:
        calls[call.scope] = calls.get(call.scope, 0) + 1
    return calls


def explain(signal: Signal, rose: bool, examples: Examples) -> Explanation:
    moved: Counter[str] = Counter()
    for run, usual in examples:
        moved.update(traits(run))
        moved.subtract({scope: total / usual.task.runs for scope, total in usual.task.sums.items()})
    if not moved:
        return Explanation()
    scope = (max if rose else min)(moved, key=moved.__getitem__)
    return Explanation(scope, f"The largest {'rise' if rose else 'fall'} is in {scope}.")


DETECTOR = ShiftDetector(
    name="tool_calls",
    signals=(CALLS, TOOLS, SHORTCUTS),
    needs=(Need.TOOL_CALLS,),
    measure=measure,
    traits=traits,
    traits_by_task=True,
    specimen=specimen,
    explain=explain,
    properties=Properties(is_symptom=True),
)
