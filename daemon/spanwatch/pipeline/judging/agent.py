"""One agent under its rules: its streams, and the way from what they show to its alerts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from spanwatch.pipeline.alerts.incidents import Matter, Setting
from spanwatch.pipeline.alerts.model import AlertEvent, Resolution
from spanwatch.pipeline.judging import conditions, history
from spanwatch.pipeline.judging.plan import RUNS, Lens, Plan, layout_of
from spanwatch.pipeline.judging.state import AgentState, RunBrief, Stream, TaskRecord
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.stats import observing
from spanwatch_detectors.stats.monitor import Monitor, MonitorResult
from spanwatch_detectors.stats.rule_group import Observation, RuleGroup
from spanwatch_detectors.stats.shift import Shift

OTHER = "(other)"
MAX_TASK_TYPES = 10_000
MAX_TASK_TYPES_IN_ALL = 20_000
ASSURED_TASK_TYPES = 100
"""Of each agent, however many the others have."""
MAX_SPLIT_VALUES = 100


@dataclass
class Census:
    """Of all agents of one judge."""

    task_types: int = 0


@dataclass
class AgentJudge:
    state: AgentState
    plan: Plan
    counters: Counter[str]
    events: list[AlertEvent]
    """Shared with the judge, which empties it."""
    delay: float
    """From the end of a run to its being judged."""
    census: Census
    found: list[Matter] = field(default_factory=list)
    """Gathered until `announce`, so that what one run shows is one event."""

    def announce(self, at: float) -> None:
        if not self.found:
            return
        found, self.found, incidents = self.found, [], self.state.incidents
        for event in incidents.report(found, self._setting(at + self.delay)):
            history.cite(self.state.kept, event.alert)
            self.events.append(event)
        self.count_overflow()

    def count_overflow(self) -> None:
        incidents = self.state.incidents
        self.counters["evidence_overflow"] += incidents.overflow
        self.counters["history_overflow"] += incidents.rolled_over
        incidents.overflow = incidents.rolled_over = 0

    def clear(self, keys: Collection[str], resolution: Resolution, at: float) -> None:
        """End matters, and with them the shifts behind them. `at` is the time that alerts will show."""
        if not keys:
            return
        for key, (stream, shift) in self.shifts().items():
            if key in keys:
                self.state.knowledge.monitors[stream].close(layout_of(stream.channel), shift)
        self.events += self.state.incidents.clear(keys, resolution, self._setting(at))
        self.count_overflow()

    def clear_all(self, resolution: Resolution, at: float) -> None:
        self.clear({matter.key for matter in self.state.incidents.matters()}, resolution, at)

    def shifts(self) -> dict[str, tuple[Stream, Shift]]:
        """Those in force, by the key of their matter."""
        pairs = ((stream, shift) for stream, m in self.state.knowledge.monitors.items() for shift in m.shifts)
        return {conditions.shift_key(stream, shift): (stream, shift) for stream, shift in pairs}

    def task(self, name: str) -> tuple[str, TaskRecord]:
        """Past the limit on task types, they share one name."""
        tasks = self.state.tasks
        most = ASSURED_TASK_TYPES if self.census.task_types >= MAX_TASK_TYPES_IN_ALL else MAX_TASK_TYPES
        if name not in tasks and len(tasks) >= most:
            self.counters["task_types_overflow"] += 1
            name = OTHER
        if name not in tasks:
            tasks[name] = TaskRecord()
            self.census.task_types += 1
        record = tasks[name]
        record.heard = self.state.heard
        return name, record

    def stream_of(self, lens: Lens, source: RunFacts | RunBrief, channel: str = RUNS) -> Stream:
        split = (source.splits or {}).get(lens.split_by, "(none)") if lens.split_by else ""
        return Stream(lens, split, self.state.knowledge.rollouts.lineage_of(source.version), channel)

    def monitor(self, stream: Stream) -> tuple[Stream, Monitor]:
        """Past the limit on split values, they share one stream."""
        monitors = self.state.knowledge.monitors
        if (monitor := monitors.get(stream)) is not None:
            return stream, monitor
        values = {known.split for known in monitors if known.lens == stream.lens}
        if stream.split not in values and len(values) >= MAX_SPLIT_VALUES:
            self.counters["split_values_overflow"] += 1
            stream = replace(stream, split=OTHER)
        if stream not in monitors:
            twin = monitors.get(stream.twin())
            monitors[stream] = twin.fork() if twin else Monitor.empty(layout_of(stream.channel))
        return stream, monitors[stream]

    def observe(
        self, stream: Stream, run: Observation, watches: Sequence[RuleGroup], deploy: str | None, at: float
    ) -> MonitorResult:
        """`at` is when it became known, which for a late outcome is after the run."""
        knowledge = self.state.knowledge
        if trial := knowledge.rollouts.trials.get(deploy or ""):
            run.deploy, run.canary = deploy, trial.is_canary
        monitor = knowledge.monitors[stream]
        news = observing.observe(monitor, layout_of(stream.channel), run, watches, self._budget(stream))
        if monitor.baseline.pruned:
            self.counters["tools_overflow"] += monitor.baseline.pruned
            monitor.baseline.pruned = 0
        if news.closed:
            self.clear({conditions.shift_key(stream, shift) for shift in news.closed}, "recovered", at + self.delay)
        for shift in news.opened:
            self.found.append(conditions.from_shift(self.state, self.plan.rules[shift.rule], stream, shift, at))
        return news

    def _budget(self, stream: Stream) -> float:
        """A watch's false pages a year are shared by its streams: one for each split value, verdict and score."""
        if not stream.split and stream.channel == RUNS:
            return self.plan.budget_per_watch
        peers = (
            other.lens == stream.lens and other.lineage == stream.lineage
            for other in self.state.knowledge.monitors
            if (other.channel == RUNS) == (stream.channel == RUNS)
        )
        return self.plan.budget_per_watch / sum(peers)

    def _setting(self, at: float) -> Setting:
        state = self.state
        return Setting(state.agent, state.drill, at, state.runs, state.knowledge.changes)
