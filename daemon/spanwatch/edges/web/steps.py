"""Lay out a run as its steps, and compare a bad run with a healthy one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby

from spanwatch_detectors.facts import RunFacts, ToolCall

MAX_STEPS_SHOWN = 40
# Matching takes at least quadratic time, and runs on the event loop.
MAX_STEPS_COMPARED = 200


@dataclass
class Step:
    """A call, with its immediate repeats that had the same result."""

    number: int
    call: ToolCall
    repeats: int
    differs: bool = False


@dataclass(frozen=True)
class Gap:
    """The numbers of the first and last of some steps that are left out."""

    first: int
    last: int


@dataclass(frozen=True)
class Comparison:
    """A run that an alert cites, beside a healthy one if any is kept."""

    run: RunFacts
    steps: list[Step]
    healthy: RunFacts | None
    healthy_steps: list[Step]

    @property
    def differs(self) -> bool:
        return any(step.differs for step in (*self.steps, *self.healthy_steps))


def steps_of(run: RunFacts) -> list[Step]:
    steps = []
    number = 1
    for _, group in groupby(run.calls, lambda c: (c.tool, c.arguments, c.result, c.error, c.retry, c.sub_agent)):
        calls = list(group)
        steps.append(Step(number, calls[0], len(calls)))
        number += len(calls)
    return steps


def compare(run: RunFacts, healthy: RunFacts | None) -> Comparison:
    steps = steps_of(run)
    if healthy is None:
        return Comparison(run, steps, None, [])
    healthy_steps = steps_of(healthy)
    matcher = SequenceMatcher(None, _outline(steps), _outline(healthy_steps), autojunk=False)
    for operation, start, end, healthy_start, healthy_end in matcher.get_opcodes():
        for step in (*steps[start:end], *healthy_steps[healthy_start:healthy_end]):
            step.differs = operation != "equal"
    return Comparison(run, steps, healthy, healthy_steps)


def abridged(steps: Sequence[Step]) -> list[Step | Gap]:
    """Of a long run, keep both ends, then the steps that differ or failed, then the earliest."""

    def importance(place: int) -> tuple[bool, bool]:
        return place < 5 or place >= len(steps) - 10, steps[place].differs or steps[place].call.error is not None

    kept = set(sorted(range(len(steps)), key=importance, reverse=True)[:MAX_STEPS_SHOWN])
    rows: list[Step | Gap] = []
    for is_kept, places in groupby(range(len(steps)), kept.__contains__):
        stretch = [steps[place] for place in places]
        rows += stretch if is_kept else [Gap(stretch[0].number, stretch[-1].number + stretch[-1].repeats - 1)]
    return rows


def _outline(steps: Sequence[Step]) -> list[tuple[object, ...]]:
    """Arguments and results are left out, since they differ between any two runs."""
    calls = ((step.call, step.repeats) for step in steps[:MAX_STEPS_COMPARED])
    return [(call.tool, call.scope, call.sub_agent, call.error, bool(call.empty), repeats) for call, repeats in calls]
