"""A candidate's suite run beside the baseline's. A regression is both too large and too unlikely to be chance."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence, Set
from itertools import combinations, product
from statistics import fmean, stdev
from typing import Literal, TypeVar

from msgspec import Struct

from spanwatch.errors import UserError
from spanwatch.tools.reliability.intervals import Interval, student
from spanwatch.tools.reliability.shuffles import Sides, distance, drift_p_value, shift_p_values
from spanwatch.tools.reliability.suite import Suite, tokens, tool_calls
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.features.verdicts import verified

TOLERANCES = {"success": 0.02, "tokens": 0.25, "tool_calls": 0.15, "scope_drift": 0.10}
"""Success and drift are differences; tokens and calls are relative to the baseline."""
SIGNIFICANCE = {"success": 0.025, "tokens": 0.01, "tool_calls": 0.01, "scope_drift": 0.01}
MAX_REPEATS = 100
"""The latest runs of a task that count on each side."""

Item = TypeVar("Item")
Verdict = Literal["ok", "unproven", "regressed", "unknown"]


class Row(Struct, kw_only=True):
    """One measure, compared over the tasks that have it on both sides."""

    measure: str
    tasks: int = 0
    baseline: float | None = None
    candidate: float | None = None
    change: float | None = None
    interval: Interval | None = None
    tolerance: float
    p_value: float | None = None
    verdict: Verdict = "unknown"
    """`unproven` is beyond the tolerance but within chance; `unknown` means that the spans lack the measure."""


class Comparison(Struct, kw_only=True):
    """A candidate's measures beside the baseline's, as `--against` prints them."""

    baseline_agent: str
    paired_tasks: int
    missing_tasks: list[str]
    """The tasks that only the baseline ran."""
    new_tasks: list[str]
    measures: list[Row]
    regressed: bool


def counterpart(candidate: Suite, candidates: Sequence[Suite], baselines: Sequence[Suite]) -> Suite | None:
    """Find the baseline of the same agent, else of its name in another environment, else the only one on each side."""
    for matches in (
        [suite for suite in baselines if suite.agent == candidate.agent],
        [suite for suite in baselines if suite.agent.name == candidate.agent.name],
        baselines if len(candidates) == 1 else [],
    ):
        if len(matches) == 1:
            return matches[0]
    return None


def compare(candidate: Suite, baseline: Suite, tolerances: Mapping[str, float] = TOLERANCES) -> Comparison:
    tasks = [(baseline.tasks[task], runs) for task, runs in candidate.tasks.items() if task in baseline.tasks]
    if not tasks:
        raise UserError(f"{candidate.agent} has no task id in common with the baseline")
    success = _measured(tasks, _success)
    if not success and any(_success(run) is not None for runs, _ in tasks for run in runs):
        raise UserError(f"the baseline has verified outcomes but {candidate.agent} has none to compare with them")
    rows = [
        _level("success", success, tolerances["success"]),
        _level("tokens", _measured(tasks, tokens), tolerances["tokens"]),
        _level("tool_calls", _measured(tasks, tool_calls), tolerances["tool_calls"]),
        _drift(_measured(tasks, _scopes), tolerances["scope_drift"]),
    ]
    if all(row.verdict == "unknown" for row in rows):
        raise UserError(f"the runs of {candidate.agent} and the baseline have no outcomes, tokens or calls to compare")
    return Comparison(
        baseline_agent=str(baseline.agent),
        paired_tasks=len(tasks),
        missing_tasks=[task for task in baseline.tasks if task not in candidate.tasks],
        new_tasks=[task for task in candidate.tasks if task not in baseline.tasks],
        measures=rows,
        regressed=any(row.verdict == "regressed" for row in rows),
    )


def _success(run: RunFacts) -> float | None:
    return verified(run.outcomes)


def _scopes(run: RunFacts) -> Set[str] | None:
    return {call.scope for call in run.calls} if run.calls_known and run.is_whole_task else None


def _measured(tasks: Sequence[Sides[RunFacts]], measure: Callable[[RunFacts], Item | None]) -> list[Sides[Item]]:
    def known(runs: Sequence[RunFacts]) -> list[Item]:
        return [value for run in runs if (value := measure(run)) is not None][-MAX_REPEATS:]

    both = ((known(baseline), known(candidate)) for baseline, candidate in tasks)
    return [sides for sides in both if all(sides)]


def _level(measure: str, tasks: Sequence[Sides[float]], tolerance: float) -> Row:
    if not tasks:
        return Row(measure=measure, tolerance=tolerance)
    baseline, candidate = (fmean(map(fmean, side)) for side in zip(*tasks, strict=True))
    relative = measure != "success"
    scale = (baseline or 1.0) if relative else 1.0
    changes = [(fmean(after) - fmean(before)) / scale for before, after in tasks]
    change = fmean(changes)
    rise, fall = shift_p_values(tasks, relative)
    # Fewer calls can be skipped checks, so calls count both ways.
    harm, p_value = {
        "success": (-change, fall),
        "tokens": (change, rise),
        "tool_calls": (abs(change), min(1.0, 2 * (rise if change > 0 else fall))),
    }[measure]
    return _row(measure, baseline, candidate, changes, tolerance, harm, p_value)


def _drift(tasks: Sequence[Sides[Set[str]]], tolerance: float) -> Row:
    if not tasks:
        return Row(measure="scope_drift", tolerance=tolerance)
    between = [fmean(distance(*pair) for pair in product(*sides)) for sides in tasks]
    within = [_usual_distance(sides) for sides in tasks]
    known = [value for value in within if value is not None]
    usual = fmean(known) if known else None
    changes = [apart - ((usual or 0.0) if own is None else own) for apart, own in zip(between, within, strict=True)]
    return _row("scope_drift", usual, fmean(between), changes, tolerance, fmean(changes), drift_p_value(tasks))


def _usual_distance(sides: Sides[Set[str]]) -> float | None:
    """The distance between repeats on one side, which is noise and not drift."""
    own = [fmean(distance(*pair) for pair in combinations(runs, 2)) for runs in sides if len(runs) > 1]
    return fmean(own) if own else None


def _row(
    measure: str,
    baseline: float | None,
    candidate: float,
    changes: Sequence[float],
    tolerance: float,
    harm: float,
    p_value: float,
) -> Row:
    change, count = fmean(changes), len(changes)
    half = student(count - 1) * stdev(changes) / math.sqrt(count) if count > 1 else None
    return Row(
        measure=measure,
        tasks=count,
        baseline=baseline,
        candidate=candidate,
        change=change,
        interval=None if half is None else (change - half, change + half),
        tolerance=tolerance,
        p_value=p_value,
        verdict="ok" if harm <= tolerance + 1e-9 else "regressed" if p_value < SIGNIFICANCE[measure] else "unproven",
    )
