"""The changes that a search tries for one rule. Each ladder goes from the present rule upwards in round steps."""

from __future__ import annotations

import glob
import math
from collections.abc import Callable, Iterator, Sequence

from spanwatch.pipeline.alerts.model import Alert, Evidence
from spanwatch.pipeline.alerts.suggestion import Settings, estimated_change
from spanwatch.rules.base import duration_text, parse_duration, parse_share
from spanwatch.rules.model import Rule, RuleSet, Threshold
from spanwatch_detectors.registry import properties_of

_ROUND = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
_MINUTES = (1, 2, 3, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 240, 360, 480, 720, 1440, 2880, 4320, 10080)
_REACH = 2.0
"""A ladder ends at this multiple of what the alert's figures call for."""
_MOST_RUNGS = 32

Ladder = Callable[[Rule, Sequence[Evidence], Alert, RuleSet], list[Settings]]


def by_size(rule: Rule, evidence: Sequence[Evidence], alert: Alert, rules: RuleSet) -> list[Settings]:
    """A larger shift or a looser limit. An alarm has no size, and gets what else would avoid it."""
    estimate = estimated_change(rule, evidence, alert, rules)[0]
    known = rules.signals_of(rule.detector)
    signals = [each for each in known if each.name in {item.signal for item in evidence}] or list(known)
    columns: dict[str, list[object]] = {}
    if "min_change" in estimate:
        present = min(each.min_change for each in signals) if rule.min_change is None else rule.min_change
        steps = _round_steps(100 * present, _REACH * 100 * parse_share(estimate["min_change"]))
        columns["min_change"] = [f"{step:g}%" for step in steps]
    if "min_step" in estimate:
        steps = _round_steps(rule.min_step or min(each.min_step for each in signals), _REACH * estimate["min_step"])
        # A share cannot move by more than 1, so such a rule would be off.
        columns["min_step"] = [step for step in steps if step < 1 or any(each.unit != "share" for each in signals)]
    if "threshold" in estimate and rule.threshold:
        columns["threshold"] = list(_looser(rule.threshold, estimate["threshold"]))
    if "for" in estimate:
        columns["for"] = list(_durations(rule.for_, _REACH * parse_duration(estimate["for"])))
    if not all(columns.values()):
        return []
    rungs = range(max(map(len, columns.values()), default=1))
    return [estimate | {key: values[min(rung, len(values) - 1)] for key, values in columns.items()} for rung in rungs]


def by_duration(rule: Rule, evidence: Sequence[Evidence], alert: Alert, rules: RuleSet) -> list[Settings]:
    """A longer `for`. An incident that is not over, or a single run, would outlast any."""
    if alert.resolved_at is None or any(item.current is None for item in evidence):
        return by_size(rule, evidence, alert, rules)
    return [{"for": text} for text in _durations(rule.for_, _REACH * (alert.resolved_at - alert.since) + 60)]


def by_tool(rule: Rule, evidence: Sequence[Evidence], alert: Alert, rules: RuleSet) -> list[Settings]:
    """Overlook the tool that is blamed, and raise the size only if that is not enough."""
    blamed = (item.subject for item in alert.evidence if properties_of(rules.detectors[item.detector]).uses_tools)
    tool = next(filter(None, blamed), None)
    sizes = by_size(rule, evidence, alert, rules)
    if tool is None or not properties_of(rules.detectors[rule.detector]).uses_tools:
        return sizes
    return [{"exempt_tools": [*rule.exempt_tools, glob.escape(tool)]} | size for size in ({}, *sizes)]


def _round_steps(after: float, until: float) -> list[float]:
    """The round numbers after one number, up to the first that reaches another."""
    steps: list[float] = []
    exponent = math.floor(math.log10(max(after, until / 1000, 1e-9)))
    while not steps or steps[-1] < until:
        decade = (float(f"{digits}e{exponent}") for digits in _ROUND)
        steps += [int(step) if step.is_integer() else step for step in decade if step > after]
        exponent += 1
    return steps[: sum(step < until for step in steps) + 1][-_MOST_RUNGS:]


def _durations(after: float, until: float) -> Iterator[str]:
    for seconds in (60 * minutes for minutes in _MINUTES if 60 * minutes > after):
        yield duration_text(seconds)
        if seconds >= until:
            return


def _looser(threshold: Threshold, estimate: Settings) -> Iterator[Settings]:
    """Limits that move from the present ones past the estimate, in tenths of the way."""
    band = parse_share(estimate["band"]) if "band" in estimate else None
    goals = {"above": estimate.get("above"), "below": estimate.get("below"), "band": band}
    for tenths in range(1, int(10 * _REACH) + 1):
        rung = dict(estimate)
        for key, goal in goals.items():
            if goal is not None and (present := getattr(threshold, key)) not in (None, goal):
                value = float(f"{present + (goal - present) * tenths / 10:.3g}")
                rung[key] = f"{100 * value:g}%" if key == "band" else int(value) if value.is_integer() else value
        yield rung
