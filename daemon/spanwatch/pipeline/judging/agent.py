"""One agent under its rules: its streams, and the conditions that they raise and clear."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass, field

from msgspec.structs import replace

from spanwatch.pipeline.alerts.condition import AlertContext, Condition
from spanwatch.pipeline.alerts.model import AlertEvent, Resolution
from spanwatch.pipeline.judging import blame, conditions, history, holds, illustrations
from spanwatch.pipeline.judging.plan import RUNS, BaselineKey, Plan
from spanwatch.pipeline.judging.state import AgentState, RunRecord, Stream, TaskRecord
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.stats import Monitor, MonitorResult, Observation, RuleGroup, Shift

OTHER = "(other)"
MAX_TASK_TYPES = 10_000
MAX_TASK_TYPES_IN_ALL = 20_000
ASSURED_TASK_TYPES = 100
"""Each agent may have this many, however many the others have."""
MAX_SPLIT_VALUES = 100


@dataclass
class TaskTypeCount:
    """How many task types the agents of one judge have in all."""

    total: int = 0


@dataclass
class AgentJudge:
    """One agent's stored state with its plan. The other modules of this package act on it."""

    state: AgentState
    plan: Plan
    counters: Counter[str]
    events: list[AlertEvent]
    """The judge's own list, which it empties at each tick."""
    delay: float
    """The seconds from the end of a run until it is judged."""
    task_types: TaskTypeCount
    found: list[Condition] = field(default_factory=list)
    """New conditions wait here for `announce`, so that all that one run raises makes one event."""
    damps_flapping: bool = True

    def announce(self, at: float) -> None:
        if not self.found:
            return
        found, self.found, incidents = self.found, [], self.state.incidents
        events = incidents.report(found, self._context(at + self.delay))
        for event in events:
            history.cite(self.state.examples, event.alert)
        self.events += events
        if events:
            self.illustrate({each.key for each in found})
        self.count_overflow()

    def retell(self, at: float) -> None:
        self.events += self.state.incidents.retell(self._context(at + self.delay))

    def illustrate(self, keys: Set[str]) -> None:
        """Renew the plots and examples of the alerts with these conditions."""
        state, shifts = self.state, self.shifts()
        for incident in [each for each in state.incidents.open if not keys.isdisjoint(each.conditions)]:
            if incident.alert.id in state.examples.cited:
                history.cite(state.examples, incident.alert)
            illustrations.illustrate(
                state, incident.alert, [shifts[c.key] for c in incident.active() if c.key in shifts]
            )

    def count_overflow(self) -> None:
        incidents = self.state.incidents
        self.counters["evidence_overflow"] += incidents.overflow
        self.counters["history_overflow"] += incidents.rolled_over
        incidents.overflow = incidents.rolled_over = 0

    def recover(self, keys: Collection[str], at: float, is_lapse: bool = False, may_flap: bool = True) -> None:
        """These conditions' rules have stopped firing at this event time. Each ends now, or after its rule's hold."""
        if not keys:
            return
        self._close_shifts(keys)
        over = set()
        for condition in [each for each in self.state.incidents.conditions() if each.key in keys]:
            rule = self.plan.rule_for(condition.evidence.rule, condition.evidence.task_types)
            if condition.is_held:
                over |= {condition.key} if is_lapse else set()
            elif hold := holds.hold_seconds(
                rule, condition, self.state.examples.recent, may_flap and self.damps_flapping
            ):
                condition.stopped_at, condition.until = at, at + hold
            else:
                over.add(condition.key)
        self.clear(over, "recovered", at + self.delay)

    def clear(self, keys: Collection[str], resolution: Resolution, at: float) -> None:
        """End conditions, and with them the shifts behind them. `at` is the time that alerts will show."""
        if not keys:
            return
        self._close_shifts(keys)
        self.events += self.state.incidents.clear(keys, resolution, self._context(at))
        self.count_overflow()

    def clear_all(self, resolution: Resolution, at: float) -> None:
        self.clear({condition.key for condition in self.state.incidents.conditions()}, resolution, at)

    def shifts(self) -> dict[str, tuple[Stream, Shift]]:
        """The shifts in force, by the key of their condition."""
        pairs = ((stream, shift) for stream, m in self.state.learned.monitors.items() for shift in m.shifts)
        return {conditions.shift_key(stream, shift): (stream, shift) for stream, shift in pairs}

    def group_of(self, stream: Stream, shift: Shift) -> RuleGroup | None:
        by_baseline = self.plan.run_groups if stream.channel == RUNS else self.plan.outcome_groups
        return next((group for group in by_baseline.get(stream.baseline_key, ()) if group.owns(shift)), None)

    def began_after(self, condition: Condition, at: float) -> bool | None:
        if (source := self._source_of(condition)) is None:
            return None
        monitor, group, shift = source
        recent, firing = self.state.examples.recent, self.state.incidents.conditions()
        # A fault that is everywhere shows in each tool only when that tool is next called.
        is_next_tool = any(each.evidence.detector == shift.detector for each in firing)
        is_narrow = is_next_tool and blame.is_narrow(condition.culprits, shift.trace_ids, recent)
        ignored = blame.traces_without(condition.culprits, recent) if is_narrow else set()
        is_fault = bool(condition.culprits) or monitor.layout.signal(shift.signal).fault
        return monitor.began_after(group, shift, at, is_fault, ignored)

    def has_grown(self, condition: Condition, at: float) -> bool | None:
        if (source := self._source_of(condition)) is None:
            return None
        monitor, group, shift = source
        return monitor.has_grown(group, shift, at)

    def in_maintenance(self, at: float, task_type: str) -> bool:
        windows = self.plan.maintenance
        return bool(windows) and any(window.covers(self.state.agent, at, task_type) for window in windows)

    def task(self, name: str) -> tuple[str, TaskRecord]:
        """A task type's name and record. Those past the limit share one."""
        tasks = self.state.tasks
        most = ASSURED_TASK_TYPES if self.task_types.total >= MAX_TASK_TYPES_IN_ALL else MAX_TASK_TYPES
        if name not in tasks and len(tasks) >= most:
            self.counters["task_types_overflow"] += 1
            name = OTHER
        if name not in tasks:
            tasks[name] = TaskRecord()
            self.task_types.total += 1
            self.plan.admit([name])
        record = tasks[name]
        record.last_input_uptime = self.state.last_input_uptime
        return name, record

    def stream_of(self, baseline_key: BaselineKey, source: RunFacts | RunRecord, channel: str = RUNS) -> Stream:
        split = (source.splits or {}).get(baseline_key.split_by, "(none)") if baseline_key.split_by else ""
        return Stream(baseline_key, split, self.state.learned.rollouts.baseline_version_of(source.version), channel)

    def monitor(self, stream: Stream) -> tuple[Stream, Monitor]:
        """A stream and its monitor, which is made on first use. Split values past the limit share one stream."""
        monitors = self.state.learned.monitors
        if (monitor := monitors.get(stream)) is not None:
            return stream, monitor
        values = {known.split for known in monitors if known.baseline_key == stream.baseline_key}
        if stream.split not in values and len(values) >= MAX_SPLIT_VALUES:
            self.counters["split_values_overflow"] += 1
            stream = replace(stream, split=OTHER)
        if stream not in monitors:
            twin = monitors.get(stream.in_other_mode())
            monitors[stream] = twin.fork() if twin else Monitor.empty(self.plan.detectors.layout(stream.channel))
        return stream, monitors[stream]

    def observe(
        self, stream: Stream, run: Observation, groups: Sequence[RuleGroup], deploy: str | None, at: float
    ) -> MonitorResult:
        """`at` is when the values became known, which for a late outcome is after the run."""
        learned = self.state.learned
        if trial := learned.rollouts.trials.get(deploy or ""):
            run.deploy, run.canary = deploy, trial.is_canary
        run.in_maintenance = self.in_maintenance(run.at, run.task_type)
        result = learned.monitors[stream].observe(run, groups, self._budget(stream))
        self.counters["tools_overflow"] += result.traits_dropped
        self.counters["topics_overflow"] += result.topics_dropped
        self.counters["segments_overflow"] += result.segments_dropped
        self._report(stream, result, at)
        return result

    def check_limits(self, stream: Stream, run: Observation, groups: Sequence[RuleGroup], at: float) -> None:
        """A run that is not sampled for the tests still counts towards the thresholds."""
        self._report(stream, self.state.learned.monitors[stream].check_limits(run, groups), at)

    def _report(self, stream: Stream, result: MonitorResult, at: float) -> None:
        if result.closed:
            self.recover({conditions.shift_key(stream, shift) for shift in result.closed}, at)
        for shift in result.opened:
            self.found.append(conditions.from_shift(self.state, self.plan, stream, shift, at))

    def _close_shifts(self, keys: Collection[str]) -> None:
        for key, (stream, shift) in self.shifts().items():
            if key in keys:
                self.state.learned.monitors[stream].close(shift)

    def _source_of(self, condition: Condition) -> tuple[Monitor, RuleGroup, Shift] | None:
        stream, shift = self.shifts().get(condition.key, (None, None))
        if stream is None or shift is None or (group := self.group_of(stream, shift)) is None:
            return None
        return self.state.learned.monitors[stream], group, shift

    def _budget(self, stream: Stream) -> float:
        """A rule group's false pages a year are shared by its streams: one for each split value, verdict and score."""
        if not stream.split and stream.channel == RUNS:
            return self.plan.budget_per_group
        peers = (
            other.baseline_key == stream.baseline_key and other.baseline_version == stream.baseline_version
            for other in self.state.learned.monitors
            if (other.channel == RUNS) == (stream.channel == RUNS) and not other.rule
        )
        return self.plan.budget_per_group / max(sum(peers), 1)

    def _context(self, at: float) -> AlertContext:
        state = self.state
        return AlertContext(
            state.agent, state.drill, at, state.runs, state.learned.changes, self.plan.detectors.properties, self
        )
