"""Carry out the commands on an agent's baselines: accept, reset and import."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass

from msgspec.structs import replace

from spanwatch.pipeline.alerts.condition import Condition, Incident, united
from spanwatch.pipeline.alerts.incidents import with_action
from spanwatch.pipeline.alerts.model import Action
from spanwatch.pipeline.judging import rule_reload
from spanwatch.pipeline.judging.agent import AgentJudge
from spanwatch.pipeline.judging.blame import can_blame, without_culprits
from spanwatch.pipeline.judging.inputs import Accept
from spanwatch.pipeline.judging.plan import RUNS, BaselineKey
from spanwatch.pipeline.judging.run_detectors import measure, without_tools
from spanwatch.pipeline.judging.state import LearnedState, Stream, TaskRecord
from spanwatch.rules.model import Rule
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.parameters import active
from spanwatch_detectors.stats import Shift

_RUNS_WITHOUT_ONSET = 50
"""How many of the latest runs are relearnt when nothing is firing that could date the change."""

_Shifts = Sequence[tuple[Stream, Shift]]


@dataclass(frozen=True)
class _Lesson:
    """What is relearnt when only one alert is accepted."""

    detectors: Set[str]
    faults: Sequence[Condition]
    """These go on firing, and must not be learnt."""

    def cleaned(self, runs: Sequence[RunFacts]) -> list[RunFacts]:
        onset = min((each.evidence.since for each in self.faults), default=math.inf)
        before = [run for run in runs if run.ended < onset]
        culprits = united(*(each.culprits for each in self.faults))
        enough = len(before) * 2 >= active().warm_up_runs
        return before if enough else [without_culprits(run, culprits) for run in runs]


def reset(judge: AgentJudge, task_type: str | None, at: float) -> None:
    state, old = judge.state, judge.state.learned
    _leave_behind(judge, None)
    if task_type is not None:
        judge.clear({each.key for each in state.incidents.conditions() if each.is_only_in(task_type)}, "reset", at)
        old.forget_task_type(task_type)
        return
    judge.clear_all("reset", at)
    lasting = {bound.key for bound in judge.plan.sentinel_rules if bound.properties.keeps_state_on_reset}
    sentinels = {key: own for key, own in old.sentinels.items() if key in lasting}
    state.learned = LearnedState(sentinels=sentinels, models=old.models, changes=old.changes, dialects=old.dialects)


def import_baseline(judge: AgentJudge, learned: LearnedState, at: float) -> None:
    state = judge.state
    reset(judge, None, at)
    learned.sentinels |= state.learned.sentinels
    state.learned = learned
    state.last_run_uptime.clear()
    for stream, monitor in learned.monitors.items():
        monitor.adapt(judge.plan.detectors.layout(stream.channel))
        # The alerts of these shifts were not exported. If the fault lasts, it fires again.
        for shift in list(monitor.shifts):
            monitor.close(shift)
        for name, last_run_at in monitor.task_types().items():
            task = state.tasks.setdefault(name, TaskRecord(last_run_at=last_run_at))
            task.last_input_uptime = state.last_input_uptime
    rule_reload.follow_rules(judge, at)


def accept(judge: AgentJudge, command: Accept, at: float) -> None:
    """Adopt what the agent does now as normal: all of it, or that of one rule, task type or version."""
    action = Action(kind="accept", by=command.by, at=at)
    if command.version is not None:
        _note(judge, [each for each in judge.state.incidents.conditions() if each.deploy == command.version], action)
        _accept_version(judge, command.version, at)
        return
    rule = judge.plan.rules.get(command.rule or "")
    if command.rule is not None and rule is None:
        return
    chosen = [
        each
        for each in judge.state.incidents.conditions()
        if command.rule in (None, each.evidence.rule) and command.task_type in (None, *each.evidence.task_types)
    ]
    _note(judge, chosen, action)
    if rule is None and command.task_type is None and _accept_canaries(judge, chosen, at):
        chosen = judge.state.incidents.conditions()
        if not judge.shifts():
            judge.clear_all("accepted", at)
            return
    _accept_conditions(judge, chosen + _sharing_a_baseline(judge, chosen), rule, command.task_type, at)


def accept_incident(judge: AgentJudge, incident: Incident, action: Action) -> None:
    """Adopt what one alert reports as normal, and leave the agent's other faults firing."""
    chosen = incident.active()
    chosen += _sharing_a_baseline(judge, chosen)
    keys = {each.key for each in chosen}
    others = [each for each in judge.state.incidents.conditions() if each.key not in keys and not each.shadow]
    faults = [each for each in others if each.severity != "info"]
    _note(judge, chosen, action)
    if _accept_canaries(judge, chosen, action.at, {each.deploy for each in faults}):
        chosen = [each for each in chosen if not each.evidence.is_over]
    # The main stream cannot learn what a side stream found, for as long as its own shift lasts.
    shifts = judge.shifts()
    aside = [each for each in chosen if each.key in shifts and shifts[each.key][0].rule]
    for other in faults:
        same_rule = (each for each in aside if (each.evidence.rule, each.split) == (other.evidence.rule, other.split))
        other.excused = united(other.excused, *(each.culprits for each in same_rule)) if other.culprits else ()
    # Faint side effects are accepted too. A detector that could name a fault keeps its baseline, and so its watch.
    known = judge.plan.detectors
    habits = (name for name, each in known.of_runs.items() if not can_blame(known.properties[name], each.signals[0]))
    detectors = {each.evidence.detector for each in chosen} | set(() if faults else habits)
    if chosen:
        _accept_conditions(judge, chosen, None, None, action.at, _Lesson(detectors, faults))


def relearn_latest(judge: AgentJudge, stream: Stream, shift: Shift) -> None:
    """Learn a detector again from the runs that have just shown the end of its shift."""
    monitor = judge.state.learned.monitors[stream]
    monitor.forget({shift.detector}, shift.subset.task_type)
    if shift.subset.task_type is None:
        monitor.accept_change({shift.detector}, shift.since)
    runs = _runs_since(judge, stream, shift.subset.task_type, None)
    _learn(judge, stream, runs[-active().recovery_runs :], {shift.detector})


def _note(judge: AgentJudge, chosen: Sequence[Condition], action: Action) -> None:
    keys = {each.key for each in chosen}
    for incident in judge.state.incidents.open:
        if any(each.key in keys for each in incident.active()):
            incident.alert = with_action(incident.alert, action)


def accept_overdue(judge: AgentJudge, at: float) -> None:
    """Carry out `accept_after`."""

    def due(condition: Condition) -> float:
        wait = judge.plan.rule_for(condition.evidence.rule, condition.evidence.task_types).accept_after
        return float("inf") if wait is None else condition.raised_at + wait

    incidents = judge.state.incidents
    for condition in [each for each in incidents.conditions() if due(each) <= at]:
        if any(condition is active for active in incidents.conditions()):
            # Relearning would also silence the other rules on this baseline, so all of them must agree.
            chosen = [condition, *_sharing_a_baseline(judge, [condition])]
            if (last := max(map(due, chosen))) <= at:
                _accept_conditions(judge, chosen, judge.plan.rules[condition.evidence.rule], None, last + judge.delay)


def _sharing_a_baseline(judge: AgentJudge, chosen: Sequence[Condition]) -> list[Condition]:
    """The other conditions that would no longer hold if the baseline of the chosen ones moved."""
    shifts = {key: (stream, shift) for key, (stream, shift) in judge.shifts().items() if shift.holds_baseline}
    own = [shifts[each.key] for each in chosen if each.key in shifts]
    keys = {
        key
        for key, (stream, shift) in shifts.items()
        for own_stream, own_shift in own
        if (stream, shift.detector) == (own_stream, own_shift.detector)
        and not set(shift.task_types).isdisjoint(own_shift.task_types)
    } - {each.key for each in chosen}
    return [each for each in judge.state.incidents.conditions() if each.key in keys]


def _accept_conditions(
    judge: AgentJudge,
    chosen: Sequence[Condition],
    rule: Rule | None,
    task_type: str | None,
    at: float,
    lesson: _Lesson | None = None,
) -> None:
    keys, shifts = {each.key for each in chosen}, []
    for key, (stream, shift) in judge.shifts().items():
        if key in keys:
            judge.state.learned.monitors[stream].clear_window(shift.rule)
            if shift.holds_baseline:
                shifts.append((stream, shift))
    # A condition that names other task types too stays, until their runs show that it is over.
    judge.clear({each.key for each in chosen if task_type is None or each.is_only_in(task_type)}, "accepted", at)
    _end_trials(judge, (shift.subset.deploy for _, shift in shifts))
    onset = _onset(judge, shifts, chosen if rule is None else ())
    if onset is not None or not chosen:
        _leave_behind(judge, onset)
        _relearn(judge, shifts, rule, task_type, onset, lesson)


def _leave_behind(judge: AgentJudge, onset: float | None) -> None:
    """Keep a rule that is added later from learning the behaviour that has now been replaced."""
    judge.state.relearnt_at = max(judge.state.relearnt_at, onset or judge.state.event_at or 0.0)


def _onset(judge: AgentJudge, shifts: _Shifts, chosen: Sequence[Condition]) -> float | None:
    """When the new behaviour began: with the latest shift, or else with the latest alarm that dates a change."""
    properties = judge.plan.detectors.properties
    changes = [each.evidence.since for each in chosen if properties[each.evidence.detector].marks_change]
    return max([shift.since for _, shift in shifts] or changes, default=None)


def _relearn(
    judge: AgentJudge,
    shifts: _Shifts,
    rule: Rule | None,
    task_type: str | None,
    onset: float | None,
    lesson: _Lesson | None,
) -> None:
    moved = {shift.subset.task_type for _, shift in shifts}
    # When each shift lies in one task type, the other task types keep their baselines.
    is_narrow = task_type is None and moved and None not in moved
    task_types: Sequence[str | None] = sorted(filter(None, moved)) if is_narrow else [task_type]
    if (
        lesson
        and shifts
        and not is_narrow
        and any(each.evidence.detector in lesson.detectors for each in lesson.faults)
    ):
        # The same detector still fires on other task types.
        task_types = united(*(shift.task_types for _, shift in shifts))
    for stream, monitor in list(judge.state.learned.monitors.items()):
        if not _is_affected(stream, shifts, rule):
            continue
        wanted = monitor.layout.detectors if rule is None else monitor.layout.detectors & {rule.detector}
        wanted = wanted & lesson.detectors if lesson else wanted
        for name in task_types:
            # A detector that still fires on these runs under another rule must not learn them.
            others = (shift for shift in monitor.shifts if shift.holds_baseline and (stream, shift) not in shifts)
            if detectors := wanted - {shift.detector for shift in others if name in (None, *shift.task_types)}:
                monitor.forget(detectors, name)
                # Seasons and creep are relative to the baseline, so those of a signal that did not move still hold.
                for own, shift in shifts:
                    if own == stream and name is None and shift.detector in detectors:
                        monitor.accept_change({shift.detector}, shift.since)
                runs = _runs_since(judge, stream, name, onset)
                _learn(judge, stream, lesson.cleaned(runs) if lesson else runs, detectors)


def _is_affected(stream: Stream, shifts: _Shifts, rule: Rule | None) -> bool:
    if not shifts:
        return rule is None or stream.baseline_key == BaselineKey.of(rule)
    if rule is not None:
        return any(stream == own for own, _ in shifts)
    return any(stream.baseline_version == own.baseline_version and own.split in ("", stream.split) for own, _ in shifts)


def _end_trials(judge: AgentJudge, deploys: Iterable[str | None]) -> None:
    """An accepted canary is part of what is normal, and its own test would only fire again."""
    learned = judge.state.learned
    for deploy in filter(None, deploys):
        learned.rollouts.trials.pop(deploy, None)
        for monitor in learned.monitors.values():
            monitor.retire(set(learned.rollouts.trials))


def _runs_since(judge: AgentJudge, stream: Stream, task_type: str | None, onset: float | None) -> list[RunFacts]:
    runs = [
        run
        for run in judge.state.examples.recent
        if task_type in (None, run.task_type) and judge.stream_of(stream.baseline_key, run) == stream.main
    ]
    return runs[-_RUNS_WITHOUT_ONSET:] if onset is None else [run for run in runs if run.ended >= onset]


def _learn(judge: AgentJudge, stream: Stream, runs: Iterable[RunFacts], detectors: Set[str]) -> None:
    _, monitor = judge.monitor(stream)
    for run in runs:
        if stream.channel == RUNS and not run.trap and not judge.in_maintenance(run.ended, run.task_type):
            seen = without_culprits(without_tools(run, stream.baseline_key.exempt_tools), stream.without)
            placement = monitor.recall(seen) if monitor.last_run_at else monitor.place(seen)
            for topic in (placement.topic, *placement.also):
                observation = measure(judge.plan.detectors, seen, monitor, judge.state.failures, topic)
                monitor.learn(observation, detectors, is_copy=topic != placement.topic)


def _accept_canaries(
    judge: AgentJudge, chosen: Sequence[Condition], at: float, spared: Set[str | None] = frozenset()
) -> bool:
    """A baseline of its own keeps a canary from firing again as its share of the runs grows."""
    trials = judge.state.learned.rollouts.trials
    blamed = {each.deploy for each in chosen if each.evidence.nats is not None} - spared
    versions = [name for name, trial in trials.items() if name in blamed and trial.version and trial.is_canary]
    for version in versions:
        _accept_version(judge, version, at)
    return bool(versions)


def _accept_version(judge: AgentJudge, version: str, at: float) -> None:
    state = judge.state
    own = {key for key, (stream, _) in judge.shifts().items() if stream.baseline_version == version}
    judge.clear(own | {each.key for each in state.incidents.conditions() if each.deploy == version}, "accepted", at)
    inherited = _branch_baselines(state.learned, version)
    parent, monitors = state.learned.rollouts.baseline_version_of(version), state.learned.monitors
    state.learned.rollouts.accept(version)
    detectors = judge.plan.detectors.layout(RUNS).detectors
    for run in state.examples.recent:
        if run.version == version:
            for baseline_key in judge.plan.run_groups:
                stream = judge.stream_of(baseline_key, run)
                _learn(judge, stream, [run], detectors - inherited.get(stream, set()))
    for stream, monitor in monitors.items():
        if stream.baseline_version == version and (older := monitors.get(replace(stream, baseline_version=parent))):
            monitor.inherit_seasons(older)


def _branch_baselines(learned: LearnedState, version: str) -> dict[Stream, set[str]]:
    """Part a version from the baselines that it was judged against. Returns the detectors whose baseline it keeps."""
    learned.monitors = {stream: m for stream, m in learned.monitors.items() if stream.baseline_version != version}
    parent, inherited = learned.rollouts.baseline_version_of(version), {}
    for stream, monitor in list(learned.monitors.items()):
        monitor.withdraw(version)
        # A fault that the version did not cause is not accepted with it, so that part of the baseline is inherited.
        firing = {shift.detector for shift in monitor.shifts if shift.holds_baseline and shift.subset.deploy is None}
        if firing and stream.baseline_version == parent:
            branch = replace(stream, baseline_version=version)
            learned.monitors[branch], inherited[branch] = monitor.fork(), firing
            learned.monitors[branch].forget(monitor.layout.detectors - firing)
    return inherited
