"""Raise and clear the alerts on slow change. A stream's creep is measured about once a day."""

from __future__ import annotations

import json

from spanwatch.pipeline.alerts import wording
from spanwatch.pipeline.alerts.condition import Condition
from spanwatch.pipeline.alerts.model import Evidence
from spanwatch.pipeline.judging import conditions
from spanwatch.pipeline.judging.agent import AgentJudge
from spanwatch.pipeline.judging.state import Stream
from spanwatch_detectors.parameters import active
from spanwatch_detectors.stats import Crept, GroupedRule

_DAY = 86400.0


def review(judge: AgentJudge, stream: Stream, at: float) -> None:
    monitor, recent = judge.state.learned.monitors[stream], judge.state.examples.recent
    firing = {each.key: each for each in judge.state.incidents.conditions() if each.is_creep}
    # Creep is measured over all task types, so only a rule that covers most runs can speak of it.
    groups = judge.plan.run_groups[stream.baseline_key]
    groups = [group for group in groups if 2 * sum(group.covers(run.task_type) for run in recent) > len(recent)]
    # A fast creep also fires the ordinary test, and that alert is enough.
    is_shifted = any(shift.holds_baseline and shift.signal in monitor.layout.seasonal_names for shift in monitor.shifts)
    for crept in monitor.measure_creep():
        detector = crept.signal.partition(".")[0]
        rules = [group.rules[detector] for group in groups if detector in group.tested]
        keys = [json.dumps([rule.name, stream.split, stream.baseline_version, crept.signal]) for rule in rules]
        if crept.is_reported and firing.keys().isdisjoint(keys):
            monitor.accept_creep(crept.signal)
            continue
        is_reported = False
        for rule, key in zip(rules, keys, strict=True):
            reached, known = crept.reached(monitor.layout.signal(crept.signal), rule), firing.get(key)
            if known and reached < active().recovery_size:
                judge.recover({key}, at)
            elif known:
                known.evidence, is_reported = _condition(judge, stream, rule, key, crept, at).evidence, True
            elif reached >= 1 and not is_shifted:
                judge.found.append(_condition(judge, stream, rule, key, crept, at))
                is_reported = True
        monitor.mark_creep(crept.signal, is_reported)


def _condition(judge: AgentJudge, stream: Stream, grouped: GroupedRule, key: str, crept: Crept, at: float) -> Condition:
    recent, monitor = judge.state.examples.recent, judge.state.learned.monitors[stream]
    runs = [run for run in recent if judge.stream_of(stream.baseline_key, run) == stream][::-1]
    task_types = tuple(dict.fromkeys(run.task_type for run in runs))
    rule, signal = judge.plan.rule_for(grouped.name, task_types), monitor.layout.signal(crept.signal)
    split = f"{rule.split_by}={stream.split}" if rule.split_by else ""
    statement = wording.movement(signal.label, signal.unit, crept.before, crept.now, crept.up)
    statement += f" over {(at - crept.since) / _DAY:.0f} days" + (f" for {split}" if split else "")
    evidence = Evidence(
        rule=rule.name,
        detector=rule.detector,
        statement=statement,
        text=f"{statement}. The change was gradual, and the rolling baseline has followed it.",
        since=crept.since,
        baseline=crept.before,
        current=crept.now,
        unit=signal.unit,
        task_types=task_types,
        trace_ids=tuple(run.trace_id for run in runs[:3]),
        signal=signal.name,
        measured_at=at,
        largest_change=abs(crept.now / crept.before - 1) if crept.before > 0 else None,
    )
    condition = conditions.condition_of(judge.plan.detectors, rule, key, evidence, None, at)
    condition.is_creep, condition.standalone, condition.split = True, True, split
    condition.caveat = conditions.mix_caveat(runs)
    return condition
