"""Estimate, from its own figures, the change of the rules that would have avoided a false alarm."""

from __future__ import annotations

import glob
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from spanwatch.formatting import printable
from spanwatch.pipeline.alerts.model import Alert, Evidence
from spanwatch.rules.base import duration_text
from spanwatch.rules.model import Rule, RuleSet, Threshold
from spanwatch_detectors.api import Signal
from spanwatch_detectors.facts import AgentKey
from spanwatch_detectors.features.blame import listed
from spanwatch_detectors.registry import properties_of

_MARGIN = 0.5
"""A shift is measured on a few runs, so the same behaviour may measure this much larger on others."""
_LIMIT_MARGIN = 0.1
_MOST_CHANGE = 5.0
"""A larger `min_change` stands for a baseline of nearly zero, where only `min_step` holds."""

Settings = dict[str, Any]


@dataclass(frozen=True)
class Suggestion:
    """A change of the rules."""

    yaml: str
    """A whole rule file. Its `overrides` are to come after all others."""
    text: str
    """What it does, in a sentence."""


def suggest_change(alert: Alert, rules: RuleSet) -> Suggestion | None:
    """One override for each rule in the alert, for its agent alone. None if none of them is in force any more."""
    agent, overrides, clauses = alert.agent, [], []
    for declared in rules.enabled:
        evidence = [item for item in alert.evidence if (item.rule, item.detector) == (declared.name, declared.detector)]
        if evidence:
            rule = rules.rule_for(declared, agent, next(iter(evidence[0].task_types), None))
            if rule.enabled and rule.covers_agent(agent):
                settings, clause = estimated_change(rule, evidence, alert, rules)
                overrides.append({"match": match_of(agent), "rules": [rule.name], **settings})
                clauses.append(f"{rule.name} {clause}")
    if not overrides:
        return None
    return Suggestion(as_yaml(overrides), printable(f"For {agent.name}, {'; '.join(clauses)}."))


def match_of(agent: AgentKey) -> Settings:
    parts = {"agent": agent.name, "environment": agent.environment, "service_namespace": agent.namespace}
    return {key: glob.escape(value) for key, value in parts.items() if value or key == "agent"}


def estimated_change(rule: Rule, evidence: Sequence[Evidence], alert: Alert, rules: RuleSet) -> tuple[Settings, str]:
    measured = [item for item in evidence if item.current is not None]
    alarms = [item for item in evidence if item.current is None]
    changes = [_for_alarms(rule, alarms, alert, rules)] if alarms else []
    if measured:
        signals = rules.signals_of(rule.detector)
        changes.append(_looser(rule.threshold, measured) if rule.threshold else _larger_shift(rule, measured, signals))
    return {key: value for own, _ in changes for key, value in own.items()}, " and ".join(text for _, text in changes)


def _figures(item: Evidence) -> list[float]:
    return [value for value in (item.at_firing, item.current) if value is not None]


def _larger_shift(rule: Rule, evidence: Sequence[Evidence], signals: Sequence[Signal]) -> tuple[Settings, str]:
    changes, steps, is_off = [], [], False
    for item in evidence:
        baseline = item.baseline or 0.0
        signal = next((each for each in signals if each.name == item.signal), signals[0])
        value = max(_figures(item), key=lambda figure: abs(figure - baseline))
        step = max(abs(value - baseline), (item.largest_change or 0.0) * abs(baseline))
        if 0 <= value < baseline and step < baseline:
            # A fall ends at zero, so its margin is taken on a log scale.
            step = baseline * (1 - (1 - step / baseline) ** (1 + _MARGIN))
        elif (signal.unit == "share" or signal.log_offset == 1) and value > baseline >= 0:
            # A few events are counted, and the next few runs may well hold two standard errors more.
            step += max(_MARGIN * step, 2 * math.sqrt(min(value, 1.0) / max(item.runs, 1)))
        else:
            step *= 1 + _MARGIN
        is_off |= item.unit in ("share", "fraction") and step > max(baseline, 1 - baseline)
        if step < _MOST_CHANGE * abs(baseline) and item.unit != "sd":
            changes.append(step / abs(baseline))
        else:
            steps.append(step)
    settings: Settings = {}
    if changes:
        settings["min_change"] = f"{_rounded(100 * max(*changes, rule.min_change or 0.0)):g}%"
    if steps:
        settings["min_step"] = _rounded(max(*steps, rule.min_step or 0.0, 1e-9))
    clause = f"then needs a change of at least {' and '.join(map(str, settings.values()))}"
    return settings, clause + ", which is more than a share can move, so it would never fire" * is_off


def _looser(threshold: Threshold, evidence: Sequence[Evidence]) -> tuple[Settings, str]:
    own = threshold.model_dump(exclude_unset=True, exclude_none=True)
    if threshold.over:
        own["over"] = duration_text(threshold.over)
    for item, value in [(each, figure) for each in evidence for figure in _figures(each)]:
        if value > own.get("above", math.inf):
            own["above"] = _rounded(value + _LIMIT_MARGIN * abs(value))
        if value < own.get("below", -math.inf):
            own["below"] = -_rounded(-value + _LIMIT_MARGIN * abs(value))
        if "band" in own and item.baseline:
            own["band"] = max(own["band"], _rounded(abs(value / item.baseline - 1) * (1 + _MARGIN)))
        elif "band" in own and item.baseline == 0:
            # No band around zero holds anything else.
            del own["band"]
            own.setdefault("above", _rounded(value + _LIMIT_MARGIN * abs(value)))
    moved = [
        f"{key}: {own[key]:g}"
        for key in ("above", "below", "band")
        if own.get(key) not in (None, getattr(threshold, key))
    ]
    if "band" in own:
        own["band"] = f"{100 * own['band']:g}%"
    return {"threshold": own}, f"then has the limit {' and '.join(moved)}" if moved else "already allows it"


def _for_alarms(rule: Rule, alarms: Sequence[Evidence], alert: Alert, rules: RuleSet) -> tuple[Settings, str]:
    """An alarm has no size to allow for, so its rule is narrowed where it can be, and else stops paging."""
    properties = properties_of(rules.detectors[rule.detector])
    pauses = [
        item.idle_seconds + (alert.resolved_at or item.since) - item.since for item in alarms if item.idle_seconds
    ]
    if pauses and not rules.signals_of(rule.detector):
        hours = math.ceil(max(*pauses, rule.for_) * (1 + _MARGIN) / 3600)
        return {"for": f"{hours}h"}, f"then allows a pause of {hours} h"
    tools = sorted({item.subject or "" for item in alarms})
    if "max_repeats" in properties.rule_keys and all(tools):
        return {"exempt_tools": [*rule.exempt_tools, *map(glob.escape, tools)]}, f"then overlooks {listed(tools)}"
    return {"mode": "shadow"}, "is then recorded and not sent"


def _rounded(value: float) -> float:
    """Up to two significant digits."""
    if not value:
        return 0
    unit = 10.0 ** (math.floor(math.log10(abs(value))) - 1)
    rounded = float(f"{math.ceil(value / unit - 1e-9) * unit:.3g}")
    return int(rounded) if rounded.is_integer() else rounded


def as_yaml(overrides: Sequence[Settings]) -> str:
    lines = [CommentedMap(override) for override in overrides]
    for line in lines:
        line.fa.set_flow_style()
    writer, text = YAML(), io.StringIO()
    writer.representer.ignore_aliases = lambda data: True
    writer.width = 1 << 20
    writer.indent(sequence=4, offset=2)
    writer.dump({"version": 1, "overrides": lines}, text)
    return text.getvalue()
