"""Adopt what an agent does now as normal: all of it, or that of one rule, task type or version."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from spanwatch.pipeline.alerts.incidents import Matter
from spanwatch.pipeline.judging.agent import AgentJudge
from spanwatch.pipeline.judging.inputs import Accept
from spanwatch.pipeline.judging.plan import RUNS, Lens, layout_of
from spanwatch.pipeline.judging.run_detectors import measured, without_tools
from spanwatch.pipeline.judging.state import Stream
from spanwatch.rules.model import Rule
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.stats import observing
from spanwatch_detectors.stats.shift import Shift

_UNPROMPTED_RUNS = 50
_SWAPS = ("model_change", "config_change")


def accept(judge: AgentJudge, order: Accept, at: float) -> None:
    if order.version is not None:
        _accept_version(judge, order.version, at)
        return
    rule = judge.plan.rules.get(order.rule or "")
    if order.rule is not None and rule is None:
        return
    meant = [
        matter
        for matter in judge.state.incidents.matters()
        if order.rule in (None, matter.evidence.rule) and order.task_type in (None, *matter.evidence.task_types)
    ]
    if rule is None and order.task_type is None and _accept_canaries(judge, at):
        meant = judge.state.incidents.matters()
        if not judge.shifts():
            judge.clear_all("accepted", at)
            return
    _settle(judge, meant + _sharing_a_baseline(judge, meant), rule, order.task_type, at)


def accept_overdue(judge: AgentJudge, at: float) -> None:
    """Carry out `accept_after`."""

    def due(matter: Matter) -> float:
        wait = judge.plan.rules[matter.evidence.rule].accept_after
        return float("inf") if wait is None else matter.raised_at + wait

    incidents = judge.state.incidents
    for matter in [matter for matter in incidents.matters() if due(matter) <= at]:
        if any(matter is active for active in incidents.matters()):
            # Relearning would also silence the other rules on this baseline, so all of them must agree.
            meant = [matter, *_sharing_a_baseline(judge, [matter])]
            if (last := max(map(due, meant))) <= at:
                _settle(judge, meant, judge.plan.rules[matter.evidence.rule], None, last + judge.delay)


def _sharing_a_baseline(judge: AgentJudge, meant: Sequence[Matter]) -> list[Matter]:
    """The other matters that would lose their ground if the baseline of these moved."""
    shifts = {key: pair for key, pair in judge.shifts().items() if pair[1].holds_baseline}
    own = [shifts[matter.key] for matter in meant if matter.key in shifts]
    keys = {
        key
        for key, (stream, shift) in shifts.items()
        for own_stream, own_shift in own
        if (stream, shift.detector) == (own_stream, own_shift.detector)
        and not set(shift.task_types).isdisjoint(own_shift.task_types)
    } - {matter.key for matter in meant}
    return [matter for matter in judge.state.incidents.matters() if matter.key in keys]


def _settle(judge: AgentJudge, meant: Sequence[Matter], rule: Rule | None, task_type: str | None, at: float) -> None:
    knowledge, keys = judge.state.knowledge, {matter.key for matter in meant}
    shifts = [pair for key, pair in judge.shifts().items() if key in keys]
    for stream, shift in shifts:
        knowledge.monitors[stream].windows.pop(shift.rule, None)
    shifts = [(stream, shift) for stream, shift in shifts if shift.holds_baseline]
    # A matter that names other task types too stays, until their runs show that it is over.
    judge.clear(
        {m.key for m in meant if task_type is None or set(m.evidence.task_types) == {task_type}}, "accepted", at
    )
    _end_trials(judge, (shift.scope.deploy for _, shift in shifts))
    swaps = [matter.evidence.since for matter in meant if matter.evidence.detector in _SWAPS and rule is None]
    onset = max([shift.since for _, shift in shifts] or swaps, default=None)
    if meant and onset is None:
        return
    scopes = {shift.scope.task_type for _, shift in shifts}
    narrow = task_type is None and scopes and None not in scopes
    for stream in [stream for stream in knowledge.monitors if _is_touched(stream, shifts, rule)]:
        monitor, layout = knowledge.monitors[stream], layout_of(stream.channel)
        for name in sorted(filter(None, scopes)) if narrow else [task_type]:
            # What another rule still holds against these runs must not be learnt.
            held = {
                shift.detector
                for shift in monitor.shifts
                if shift.holds_baseline and name in (None, *shift.task_types) and (stream, shift) not in shifts
            }
            if detectors := {owner for owner in layout.owners if rule is None or owner == rule.detector} - held:
                monitor.forget(layout, detectors, name)
                _teach(judge, stream, _runs_since(judge, stream, name, onset), detectors)


def _is_touched(stream: Stream, shifts: Sequence[tuple[Stream, Shift]], rule: Rule | None) -> bool:
    if not shifts:
        return rule is None or stream.lens == Lens.of(rule)
    if rule is not None:
        return any(stream == own for own, _ in shifts)
    return any(stream.lineage == own.lineage and own.split in ("", stream.split) for own, _ in shifts)


def _end_trials(judge: AgentJudge, deploys: Iterable[str | None]) -> None:
    """An accepted canary is part of what is normal, and its own test would only fire again."""
    knowledge = judge.state.knowledge
    for deploy in filter(None, deploys):
        knowledge.rollouts.trials.pop(deploy, None)
        for monitor in knowledge.monitors.values():
            monitor.retire(set(knowledge.rollouts.trials))


def _runs_since(judge: AgentJudge, stream: Stream, task_type: str | None, onset: float | None) -> list[RunFacts]:
    runs = [
        run
        for run in judge.state.kept.recent
        if task_type in (None, run.task_type) and judge.stream_of(stream.lens, run) == stream
    ]
    return runs[-_UNPROMPTED_RUNS:] if onset is None else [run for run in runs if run.ended >= onset]


def _teach(judge: AgentJudge, stream: Stream, runs: Iterable[RunFacts], detectors: set[str]) -> None:
    _, monitor = judge.monitor(stream)
    for run in runs if stream.channel == RUNS else ():
        if not run.trap:
            seen = measured(without_tools(run, stream.lens.exempt_tools), monitor, judge.state.failures)
            observing.teach(monitor, layout_of(RUNS), seen, detectors)


def _accept_canaries(judge: AgentJudge, at: float) -> bool:
    """A baseline of its own keeps a canary from firing again as its share grows."""
    trials = judge.state.knowledge.rollouts.trials
    blamed = {matter.deploy for matter in judge.state.incidents.matters() if matter.evidence.nats is not None}
    versions = [name for name, trial in trials.items() if name in blamed and trial.version and trial.is_canary]
    for version in versions:
        _accept_version(judge, version, at)
    return bool(versions)


def _accept_version(judge: AgentJudge, version: str, at: float) -> None:
    state, knowledge = judge.state, judge.state.knowledge
    own = {key for key, (stream, _) in judge.shifts().items() if stream.lineage == version}
    judge.clear(own | {matter.key for matter in state.incidents.matters() if matter.deploy == version}, "accepted", at)
    knowledge.monitors = {stream: m for stream, m in knowledge.monitors.items() if stream.lineage != version}
    parent, held_in = knowledge.rollouts.lineage_of(version), dict[Stream, set[str]]()
    for stream, monitor in list(knowledge.monitors.items()):
        layout = layout_of(stream.channel)
        monitor.withdraw(layout, version)
        # A fault that the version did not cause is not accepted with it, so that part of the baseline is inherited.
        held = {shift.detector for shift in monitor.shifts if shift.holds_baseline and shift.scope.deploy is None}
        if held and stream.lineage == parent:
            heir = replace(stream, lineage=version)
            knowledge.monitors[heir], held_in[heir] = monitor.fork(), held
            knowledge.monitors[heir].forget(layout, set(layout.owners) - held)
    knowledge.rollouts.accept(version)
    for run in state.kept.recent:
        for lens in judge.plan.run_watches if run.version == version else ():
            stream = judge.stream_of(lens, run)
            _teach(judge, stream, [run], set(layout_of(RUNS).owners) - held_in.get(stream, set()))
