"""Keep watching a firing rule for a second fault.

A monitor stops testing a rule while its shift is in force. A side stream is a copy of that monitor which sees the
same runs without the tools already blamed, so that another tool's fault is found by the usual test.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Collection

from msgspec.structs import replace

from spanwatch.pipeline.alerts.condition import Condition, united
from spanwatch.pipeline.judging.agent import AgentJudge
from spanwatch.pipeline.judging.blame import is_narrow, without_culprits
from spanwatch.pipeline.judging.plan import RUNS
from spanwatch.pipeline.judging.run_detectors import measure, without_tools
from spanwatch.pipeline.judging.state import Stream
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.stats import Observation, Shift

MAX_CULPRITS = 6
"""A rule that blames more tools than this has a fault that is everywhere, and is not watched for another."""


def follow_conditions(judge: AgentJudge) -> None:
    """Give each firing rule that blames something a side stream, and drop those that are no longer needed."""
    monitors, wanted = judge.state.learned.monitors, set()
    for (main, rule), conditions in _by_rule(judge).items():
        culprits = tuple(sorted(united(*(each.culprits for each in conditions))))
        if 0 < len(culprits) <= MAX_CULPRITS and any(shift.rule == rule for shift in monitors[main].shifts):
            wanted.add(replace(main, rule=rule, without=culprits))
    for side in [each for each in monitors if each.rule and each not in wanted and not monitors[each].shifts]:
        del monitors[side]
    for side in sorted(wanted - monitors.keys(), key=repr):
        monitors[side] = monitors[side.main].fork()


def observe(judge: AgentJudge, main: Stream, run: RunFacts, observed: Observation, deploy: str | None) -> None:
    """`observed` is the run as the main stream has just seen it."""
    monitors = judge.state.learned.monitors
    for side in _sides(judge, main):
        # The main stream still tests the runs that its own shifts leave out.
        shifts = (*monitors[main].shifts, *monitors[side].shifts) if side in monitors else ()
        own = (each for each in shifts if each.rule == side.rule)
        shift = next((each for each in own if each.subset.holds(observed)), None)
        if shift is None or (group := judge.group_of(main, shift)) is None:
            continue
        alone = dataclasses.replace(group, rules={shift.detector: group.rules[shift.detector]})
        seen = measure_without(judge, side, shift.detector, run, side.without)
        for opened in judge.observe(side, seen, [alone], deploy, run.ended).opened:
            _absorb(judge, side, opened)


def measure_without(
    judge: AgentJudge, stream: Stream, detector: str, run: RunFacts, culprits: Collection[str]
) -> Observation:
    monitor = judge.state.learned.monitors[stream]
    seen = without_culprits(without_tools(run, stream.baseline_key.exempt_tools), culprits)
    # A side stream has the topics that its main stream had when it was copied.
    topic = judge.state.learned.monitors[stream.main].recall(run).topic
    observation = measure(judge.plan.detectors, seen, monitor, judge.state.failures, topic, only=detector)
    for signal in monitor.layout.index.keys() & culprits:
        observation.values[monitor.layout.index[signal]] = math.nan
    return observation


def blamed_by_others(judge: AgentJudge, stream: Stream, condition: Condition) -> set[str]:
    """What the other faults of a condition's rule account for, and its stream still sees."""
    if not any(judge.state.learned.monitors[side].shifts for side in _sides(judge, stream.main)):
        return set()
    shifts = judge.shifts()
    others = _by_rule(judge).get((stream.main, condition.evidence.rule), [])
    culprits = {name for each in others if shifts[each.key][0] not in (stream, stream.main) for name in each.culprits}
    return culprits - {*condition.culprits, *stream.without}


def _absorb(judge: AgentJudge, side: Stream, shift: Shift) -> None:
    """Take a new shift as one more tool of a known fault, if it was there all along or has the same dependency."""
    monitor, new = judge.state.learned.monitors[side], judge.found[-1]
    known = _by_rule(judge).get((side.main, side.rule), [])
    dependency = new.evidence.dependency
    owner = next((each for each in known if dependency and each.evidence.dependency == dependency), None)
    latest = max(known, key=lambda each: each.blamed_at, default=None)
    if owner is None and latest:
        recent = judge.state.examples.recent
        _, first = judge.shifts()[latest.key]
        was_broad = len(latest.culprits) > 1 or not is_narrow(latest.culprits, first.trace_ids, recent)
        is_broad = was_broad and not is_narrow(new.culprits, shift.trace_ids, recent)
        owner = latest if is_broad or not judge.began_after(new, latest.blamed_at) else None
    if owner:
        judge.found.pop()
        monitor.close(shift)
        owner.culprits, owner.blamed_at = united(owner.culprits, new.culprits or [shift.signal]), new.raised_at
        follow_conditions(judge)


def _sides(judge: AgentJudge, main: Stream) -> list[Stream]:
    monitors = judge.state.learned.monitors
    return [each for each in monitors if each.rule and each.split == main.split and each.main == main]


def _by_rule(judge: AgentJudge) -> dict[tuple[Stream, str], list[Condition]]:
    """The conditions of the sequential test on runs, by main stream and rule."""
    shifts, found = judge.shifts(), dict[tuple[Stream, str], list[Condition]]()
    for condition in judge.state.incidents.conditions():
        stream, shift = shifts.get(condition.key, (None, None))
        is_tested = stream and shift and stream.channel == RUNS and not shift.is_fixed_limit
        if is_tested and stream and stream.main in judge.state.learned.monitors:
            found.setdefault((stream.main, condition.evidence.rule), []).append(condition)
    return found
