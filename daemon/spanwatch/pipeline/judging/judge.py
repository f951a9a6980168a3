"""The judge: puts each agent's inputs in order of event time, judges them, and can be saved and restored."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from spanwatch.pipeline.alerts.model import Alert, AlertEvent
from spanwatch.pipeline.judging import (
    adoption,
    alert_commands,
    baseline_commands,
    clock_jumps,
    coverage,
    expiry,
    rule_reload,
    warm_up,
)
from spanwatch.pipeline.judging.agent import AgentJudge, TaskTypeCount
from spanwatch.pipeline.judging.events import judge_event
from spanwatch.pipeline.judging.inputs import (
    Accept,
    Act,
    AgentEvent,
    DrillEnded,
    ImportBaseline,
    JudgeInput,
    Reset,
    time_of,
)
from spanwatch.pipeline.judging.plan import DetectorSet, plan_for
from spanwatch.pipeline.judging.saving import Clock, Place, Snapshot, check_export, encoded, open_snapshot
from spanwatch.pipeline.judging.state import AgentState, Backup
from spanwatch.pipeline.judging.usage import Usage
from spanwatch.pipeline.judging.view_builder import agent_view, totals_view
from spanwatch.pipeline.judging.views import AgentView, RuleState
from spanwatch.rules.model import RuleSet
from spanwatch.state import formats
from spanwatch.state.chunked import in_pieces
from spanwatch_detectors import arrays
from spanwatch_detectors.facts import AgentKey, RunFacts
from spanwatch_detectors.needs import Gap

MAX_AGENTS = 5000
STRAY_RUNS, STRAY_SECONDS = 2, 3600.0
"""At the limit on agents, one with so few runs is evicted after this idle time, as its name may hold an id."""
MAX_DRILLS = 100
_ENDED_DRILLS_KEPT = 1000
GAP_SECONDS = 300.0
"""A longer pause between ticks is downtime: a restart, or a jump of the clock."""
FUTURE_SECONDS = 300.0
DRILL_IDLE_SECONDS = 3600.0
_STEP_BACK_SECONDS = 30.0
"""Inputs from several sources may be this far out of order without the clock having been set back."""
_SWEEP_SECONDS = 30.0
_COUNTERS = (
    "agents_evicted",
    "agents_overflow",
    "bad_imports",
    "drill_runs_late",
    "evidence_overflow",
    "future_dated",
    "history_overflow",
    "runs_not_sampled",
    "runs_unscored_overflow",
    "scores_overflow",
    "segments_overflow",
    "split_values_overflow",
    "task_types_evicted",
    "task_types_overflow",
    "tools_overflow",
    "topics_overflow",
    "usage_overflow",
)


def _is_stray(state: AgentState) -> bool:
    learnt = max((monitor.baseline_runs() for monitor in state.learned.monitors.values()), default=0)
    return max(state.runs, learnt) <= STRAY_RUNS and not state.incidents.open


class Judge:
    """The stage that turns runs, outcomes and commands into alert events, for any number of agents.

    It reads no clock: the caller gives the time, so the same inputs always give the same alerts.
    """

    def __init__(self, rules: RuleSet, grace: float = 10.0, reorder_window: float = 5.0) -> None:
        self.counters: Counter[str] = Counter(dict.fromkeys(_COUNTERS, 0))
        self._rules, self._detectors = rules, DetectorSet(rules.detectors)
        self._window = reorder_window
        self._delay = grace + reorder_window
        self._clock = Clock()
        self._damps_flapping = True
        self._task_types = TaskTypeCount()
        self._agents: dict[Place, AgentJudge] = {}
        self._due: deque[tuple[float, Place, float]] = deque()
        self._events: list[AlertEvent] = []
        self._ended_drills: deque[Place] = deque(maxlen=_ENDED_DRILLS_KEPT)
        self._maybe_cold: list[AgentKey] = []

    @property
    def rules(self) -> RuleSet:
        return self._rules

    @property
    def pending(self) -> int:
        """How many inputs and events a tick has yet to judge or hand over."""
        return len(self._due) + len(self._events)

    def add(self, message: JudgeInput, now: float) -> None:
        self._advance(now)
        if isinstance(message, AgentEvent):
            self._enqueue(message, now)
        elif isinstance(message, Act):
            # The alert may be a drill's.
            for judge in [judge for (key, _), judge in self._agents.items() if key == message.agent]:
                self._drain(judge, float("inf") if message.kind == "accept" else 0.0, self._clock.uptime)
                alert_commands.act(judge, message, now)
        else:
            self._apply_command(message, now)
            self._recount()

    def tick(self, now: float) -> list[AlertEvent]:
        self._advance(now)
        clock = self._clock
        self._release(clock.uptime)
        if clock.uptime - clock.swept >= _SWEEP_SECONDS:
            clock.swept = clock.uptime
            self._sweep(now)
        return self._hand_over()

    def process_batch(self, now: float, most: int) -> bool:
        """Judge up to `most` of the inputs that `tick(now)` would. Returns whether some may be left."""
        self._advance(now)
        return self._release(self._clock.uptime, most)

    def flush(self) -> list[AlertEvent]:
        self._release(float("inf"))
        return self._hand_over()

    def set_rules(self, rules: RuleSet) -> None:
        self._rules, self._detectors = rules, DetectorSet(rules.detectors)
        for judge in self._agents.values():
            judge.plan = plan_for(rules, self._detectors, judge.state.agent)
            self._follow_rules(judge)
        self._maybe_cold = self.keys()

    def next_cold_agent(self) -> AgentKey | None:
        """An agent whose rules have gained something that could learn from its earlier runs."""
        while self._maybe_cold:
            if (judge := self._agents.get((self._maybe_cold[-1], ""))) and warm_up.is_cold(judge):
                return self._maybe_cold[-1]
            self._maybe_cold.pop()
        return None

    def warm_up(self, key: AgentKey, events: Sequence[AgentEvent]) -> Iterator[None]:
        """Teach it those runs, in steps between which the judge may work. No alert comes of them."""
        if judge := self._agents.get((key, "")):
            yield from warm_up.warm_up(judge, self._rules, events, self._clock.now or 0.0)

    def adopt(self, sent: Iterable[Alert]) -> None:
        """After a journal was judged again, go on with the alerts that receivers know as firing."""
        by_agent: defaultdict[AgentKey, list[Alert]] = defaultdict(list)
        for alert in sent:
            if not alert.drill:
                by_agent[alert.agent].append(alert)
        for key, alerts in by_agent.items():
            if judge := self._agents.get((key, "")):
                adoption.adopt(judge, alerts)

    def damp_flapping(self, is_on: bool) -> None:
        """Turned off, a threshold without `keep_firing_for` resolves as soon as the runs are within it."""
        self._damps_flapping = is_on
        for judge in self._agents.values():
            judge.damps_flapping = is_on
            for each in judge.state.incidents.conditions():
                rule = judge.plan.rule_for(each.evidence.rule, each.evidence.task_types)
                if each.is_held and not is_on and rule.keep_firing_for is None:
                    judge.recover({each.key}, self._clock.now or 0.0, is_lapse=True)

    def snapshot(self) -> bytes:
        return b"".join(self.snapshot_pieces())

    def snapshot_pieces(self) -> Iterator[bytes]:
        """The snapshot in pieces. The judge must do nothing else until the last one is taken."""
        states = [judge.state for judge in self._agents.values()]
        due, ended = list(self._due), list(self._ended_drills)
        whole = Snapshot(formats.JUDGE.number, self._clock, states, due, self._events, dict(self.counters), ended)
        return in_pieces(whole, "agents", arrays.encode, lambda state: encoded(state, state))

    def restore(self, data: bytes) -> None:
        """Keeps this judge's rules. Raises ValueError for what it cannot read."""
        saved, agents = open_snapshot(data)
        del data
        self._clock, self._due, self._agents = saved.clock, deque(saved.due), {}
        self._events[:] = saved.events
        self._ended_drills = deque(saved.ended_drills, _ENDED_DRILLS_KEPT)
        dict.update(self.counters, saved.counters)
        for state in agents:
            self._follow_rules(self._register(state))
        self._recount()
        self._maybe_cold = self.keys()

    def keys(self) -> list[AgentKey]:
        return [key for key, drill in self._agents if not drill]

    def agents(self) -> list[AgentView]:
        return list(self.overviews(lambda agent, task_type: False))

    def overviews(
        self, levels: Callable[[AgentKey, str], bool], is_shown: Callable[[AgentKey], bool] = lambda agent: True
    ) -> Iterator[AgentView]:
        """A short view of each agent, with the levels that `levels` asks for. The judge may work between two views.

        The view of an agent that is not shown has only its counters.
        """
        for (key, drill), judge in list(self._agents.items()):
            # An agent that has only had drills is not listed.
            if not drill and (judge.state.tasks or judge.state.waiting or judge.state.event_at is not None):
                yield agent_view(judge, partial(levels, key), detailed=False) if is_shown(key) else totals_view(judge)

    def agent(self, key: AgentKey, task_types: Collection[str] | None = None) -> AgentView | None:
        """The detailed view, with levels for these task types, or for all."""
        judge = self._agents.get((key, ""))
        if judge is None:
            return None
        view = agent_view(judge, lambda name: task_types is None or name in task_types, detailed=True)
        for (other, drill), scratch in self._agents.items():
            if drill and other == key:
                view.examples += [run for runs in scratch.state.examples.cited.values() for run in runs]
        return view

    def rule_states(self, key: AgentKey) -> dict[str, RuleState]:
        judge = self._agents.get((key, ""))
        return {each.rule: each.state for each in agent_view(judge, lambda name: False, False).rules} if judge else {}

    def usage(self, key: AgentKey) -> Usage:
        judge = self._agents.get((key, ""))
        return judge.state.usage if judge else Usage()

    def run_counts(self) -> dict[AgentKey, int]:
        return {key: judge.state.runs for (key, drill), judge in self._agents.items() if not drill}

    def gaps(self, key: AgentKey) -> dict[str, Gap]:
        """What each of an agent's blind rules lacks. This costs far less than a view."""
        judge = self._agents.get((key, ""))
        return coverage.gaps(judge.state, judge.plan) if judge else {}

    def firing(self) -> list[Alert]:
        return [incident.alert for judge in self._agents.values() for incident in judge.state.incidents.open]

    def alerts(self) -> list[Alert]:
        """The firing and past alerts, newest first."""
        past = [alert for judge in self._agents.values() for alert in judge.state.incidents.history]
        return sorted([*self.firing(), *past], key=lambda alert: -alert.fired_at)

    def drills_passed(self) -> dict[AgentKey, float]:
        states = (judge.state for judge in self._agents.values())
        return {state.agent: state.drill_passed_at for state in states if state.drill_passed_at is not None}

    def export_agent(self, key: AgentKey) -> bytes | None:
        judge = self._agents.get((key, ""))
        return None if judge is None else encoded(Backup(formats.BASELINES.number, judge.state.learned), judge.state)

    def _advance(self, now: float) -> None:
        clock = self._clock
        elapsed = 0.0 if clock.now is None else now - clock.now
        if not -_STEP_BACK_SECONDS <= elapsed <= GAP_SECONDS:
            clock.now, clock.uptime = now, clock.uptime + self._window
            for judge in self._agents.values():
                clock_jumps.skip_time(judge, elapsed, now)
        elif elapsed > 0 or clock.now is None:
            clock.now, clock.uptime = now, clock.uptime + elapsed

    def _follow_rules(self, judge: AgentJudge) -> None:
        judge.state.failures.clear()
        rule_reload.follow_rules(judge, self._clock.now or 0.0)
        warm_up.follow_rules(judge)

    def _register(self, state: AgentState) -> AgentJudge:
        plan = plan_for(self._rules, self._detectors, state.agent)
        judge = AgentJudge(state, plan, self.counters, self._events, self._delay, self._task_types)
        judge.damps_flapping = self._damps_flapping
        self._agents[state.agent, state.drill or ""] = judge
        return judge

    def _judge_of(self, place: Place) -> AgentJudge | None:
        if judge := self._agents.get(place):
            return judge
        key, drill = place
        if len(self._agents) >= MAX_AGENTS or (drill and sum(bool(d) for _, d in self._agents) >= MAX_DRILLS):
            self.counters["agents_overflow"] += 1
            return None
        judge = self._register(AgentState(key, drill or None, last_input_uptime=self._clock.uptime))
        warm_up.follow_rules(judge)
        return judge

    def _enqueue(self, event: AgentEvent, now: float) -> None:
        at = time_of(event)
        if at > now + FUTURE_SECONDS:
            self.counters["future_dated"] += 1
            if isinstance(event, RunFacts):
                event = replace(event, started=event.started - (at - now), ended=now)
            else:
                event = replace(event, at=now)
            at = now
        place = event.agent, event.drill or ""
        if event.drill and place in self._ended_drills:
            self.counters["drill_runs_late"] += 1
        elif judge := self._judge_of(place):
            self._clock.inputs += 1
            heapq.heappush(judge.state.waiting, (at, event.trace_id or "", self._clock.inputs, event))
            self._due.append((self._clock.uptime + self._window, place, at))

    def _release(self, uptime: float, most: float = float("inf")) -> bool:
        # The margin absorbs rounding, as `uptime` is a sum of differences of large numbers.
        while self._due and self._due[0][0] <= uptime + 1e-4:
            due, place, at = self._due[0]
            if judge := self._agents.get(place):
                most -= self._drain(judge, at, min(due, self._clock.uptime), most)
            if most <= 0:
                return True
            self._due.popleft()
        return False

    def _drain(self, judge: AgentJudge, until: float, uptime: float, most: float = float("inf")) -> int:
        state, judged = judge.state, 0
        while judged < most and state.waiting and state.waiting[0][0] <= until:
            judged += 1
            at, _, _, event = heapq.heappop(state.waiting)
            if state.incidents.open:
                expiry.lapse(judge, at)
            judge_event(judge, event, at, uptime)
            if state.learned.rollouts.trials:
                expiry.end_trials(judge, at)
        return judged

    def _apply_command(self, command: Accept | Reset | ImportBaseline | DrillEnded, now: float) -> None:
        if isinstance(command, DrillEnded):
            self._end_drill((command.agent, command.drill), now)
            self._ended_drills.append((command.agent, command.drill))
        place = command.agent, ""
        judge = self._agents.get(place) if isinstance(command, Accept | Reset) else self._judge_of(place)
        if judge is None:
            return
        if isinstance(command, DrillEnded):
            judge.state.drill_passed_at = now if command.passed else judge.state.drill_passed_at
            return
        self._drain(judge, float("inf"), self._clock.uptime)
        if isinstance(command, Accept):
            baseline_commands.accept(judge, command, now)
        elif isinstance(command, Reset):
            baseline_commands.reset(judge, command.task_type, now)
        else:
            try:
                learned = check_export(command.state)
            except ValueError:
                self.counters["bad_imports"] += 1
            else:
                judge.state.last_input_uptime = self._clock.uptime
                baseline_commands.import_baseline(judge, learned, now)

    def _end_drill(self, place: Place, now: float) -> None:
        scratch = self._agents.pop(place, None)
        if scratch is None:
            return
        scratch.clear_all("reset", now)
        if real := self._judge_of((place[0], "")):
            real.state.incidents.archive(scratch.state.incidents.history)
            real.count_overflow()

    def _sweep(self, now: float) -> None:
        uptime, is_full = self._clock.uptime, len(self._agents) >= MAX_AGENTS
        for place, judge in list(self._agents.items()):
            most_idle = STRAY_SECONDS if is_full and _is_stray(judge.state) else expiry.EVICT_SECONDS
            expiry.sweep(judge, uptime)
            idle = 0.0 if judge.state.waiting else uptime - judge.state.last_input_uptime
            if place[1] and idle > DRILL_IDLE_SECONDS:
                self._end_drill(place, now)
            elif idle > most_idle and now - (judge.state.drill_passed_at or 0) > expiry.EVICT_SECONDS:
                judge.clear_all("expired", now)
                del self._agents[place]
                self.counters["agents_evicted"] += 1
        self._recount()

    def _recount(self) -> None:
        self._task_types.total = sum(len(judge.state.tasks) for judge in self._agents.values())

    def _hand_over(self) -> list[AlertEvent]:
        events = self._events[:]
        self._events.clear()
        return events
