"""Close runs, and account for whatever arrives for them afterwards."""

from __future__ import annotations

from spanwatch.pipeline.assembly import closing
from spanwatch.pipeline.assembly.closed import ClosedRun, ClosedTraces, is_marked, marks
from spanwatch.pipeline.assembly.fair_queue import FairQueue
from spanwatch.pipeline.assembly.grouping import Group
from spanwatch.pipeline.assembly.measure import measure
from spanwatch.pipeline.assembly.trace import OpenTrace, note_key
from spanwatch.pipeline.extract.reduced_span import AGENT, EVALUATOR, MODEL, NOTE, OUTCOME, PLAIN, WAIT, ReducedSpan
from spanwatch_detectors.facts import LateOutcome, OpenRun, RunFacts

Output = RunFacts | OpenRun | LateOutcome

COUNTERS = (
    "runs",
    "runs_incomplete",
    "runs_continued",
    "traces_without_agent",
    "spans_duplicate",
    "spans_late",
    "spans_outside_runs",
    "spans_over_limit",
    "traces_closed_early",
    "traces_forgotten_early",
    "outcomes_late",
    "outcomes_unmatched",
    "outcomes_overflow",
)
_RESPONSES_KEPT = 3
_MAX_NAMES = 10_000
MAX_AWAITED_RESPONSES = 10_000
_MAX_OUTCOMES_PER_RESPONSE = 64
_MAX_OUTCOMES_PER_RUN = 64


class Ledger:
    def __init__(self, idle_timeout: float, outcome_window: float, limit: int) -> None:
        self._idle_timeout = idle_timeout
        self._outcome_window = outcome_window
        self.closed = ClosedTraces(max(outcome_window, idle_timeout), limit)
        self.unmatched: FairQueue[int, tuple[float, list[ReducedSpan]]] = FairQueue()
        """Outcomes that name a response whose run has not closed yet."""
        self.inner_agents: dict[closing.SpanName, None] = {}
        """Agents that were once taken for a whole run and proved to be part of one."""
        self.loop_tops: dict[closing.SpanName, None] = {}
        """Spans round an application's own loop whose parent was awaited in vain."""
        self.ready: list[Output] = []
        self.counters = dict.fromkeys(COUNTERS, 0)

    def close(
        self, trace: OpenTrace, finished: list[tuple[Group, bool]], earlier: list[ClosedRun], last: bool, now: float
    ) -> list[ClosedRun]:
        """Take the groups' spans out of the trace. Returns all its closed runs; `last` says that none is open."""
        agents = {run.service for run in earlier if run.name} if earlier else set()
        for group, _ in finished:
            if group.top and group.top.role is AGENT:
                agents.add(group.service)
        runs = []
        for group, complete in finished:
            span_ids = group.span_ids()
            for span_id in span_ids:
                trace.spans.pop(span_id, None)
            part = self._part_closed(group, span_ids, earlier) if earlier else None
            if part and part.complete and not (group.top and group.calls and group.started <= part.started):
                self.counters["spans_late"] += len(span_ids)
                self.closed.amend(trace.trace_id, earlier, part, marks(span_ids))
            elif closing.is_run(group, group.service in agents):
                runs.append((group, span_ids, complete and not part and not trace.truncated, part is not None))
            else:
                self.counters["spans_outside_runs"] += len(span_ids)
        closed = earlier + [self._emit(trace, *run, strays=last and run is runs[-1]) for run in runs]
        if runs:
            self.counters["traces_forgotten_early"] += self.closed.remember(trace.trace_id, closed, now)
        return closed

    def learn_loop_tops(self, abandoned: list[tuple[Group, bool]]) -> None:
        for group, _ in abandoned:
            if (top := group.top) and top.role is PLAIN and not top.entry and len(self.loop_tops) < _MAX_NAMES:
                self.loop_tops[top.agent, top.name] = None

    def sift(self, trace_id: str, steps: list[ReducedSpan], is_open: bool, now: float) -> list[ReducedSpan]:
        """Of steps for a trace with closed runs, those that may belong to another run."""
        closed = self.closed.runs(trace_id)
        seen = b"".join(run.seen for run in closed)
        fresh = [step for step in steps if not is_marked(step.span_id if step.is_span else note_key(step), seen)]
        self.counters["spans_duplicate"] += len(steps) - len(fresh)
        more_runs = is_open or any(PLAIN < step.role < EVALUATOR for step in fresh)
        kept = []
        for step in fresh:
            link = step.parent_id if step.is_span else step.span_id
            run = next((run for run in closed if is_marked(link, run.seen)), None) if is_marked(link, seen) else None
            if step.role is OUTCOME and (run or not (link or more_runs)):
                self._emit_late(trace_id, step, closed, run or closed[-1], now)
            elif run and (step.role is NOTE or _is_straggler(step, run)):
                self.counters["spans_late"] += 1
            else:
                kept.append(step)
        return kept

    def awaits_run(self, trace: OpenTrace) -> bool:
        """False for an evaluator's own trace, whose outcomes all name responses of runs that have closed."""
        return any(note.response not in self.closed.by_response for note in trace.notes.values())

    def settle_notes(self, trace: OpenTrace, closed: list[ClosedRun], now: float) -> None:
        """Account for the notes and outcomes that no run took before the trace was dropped."""
        for note in trace.notes.values():
            if note.role is not OUTCOME:
                self.counters["spans_late" if closed else "spans_outside_runs"] += 1
            elif closed:
                self._emit_late(trace.trace_id, note, closed, closed[-1], now)
            else:
                self.match_by_response(note, now)

    def match_by_response(self, step: ReducedSpan, now: float) -> None:
        if step.response and (trace_id := self.closed.by_response.get(step.response)):
            closed = self.closed.runs(trace_id)
            self._emit_late(trace_id, step, closed, next(r for r in closed if step.response in r.responses), now)
            return
        awaited = self.unmatched.items
        if step.response and step.response not in awaited:
            self.unmatched.put(step.response, step.agent, (now, []))
        if not step.response or len(awaited[step.response][1]) >= _MAX_OUTCOMES_PER_RESPONSE:
            self.counters["outcomes_unmatched"] += 1
            return
        awaited[step.response][1].append(step)
        if len(awaited) > MAX_AWAITED_RESPONSES:
            for response in self.unmatched.oldest_of_largest(1 + MAX_AWAITED_RESPONSES // 100):
                self.counters["outcomes_unmatched"] += len(self._take_unmatched(response))

    def expire(self, now: float) -> None:
        self.closed.expire(now)
        self.expire_unmatched(now)

    def expire_unmatched(self, now: float) -> None:
        awaited = self.unmatched.items
        while awaited and awaited[oldest := next(iter(awaited))][0] + self._idle_timeout <= now:
            self.counters["outcomes_unmatched"] += len(self._take_unmatched(oldest))

    def _take_unmatched(self, response: int) -> list[ReducedSpan]:
        _, steps = self.unmatched.items[response]
        self.unmatched.remove(response, steps[0].agent)
        return steps

    def _part_closed(self, group: Group, span_ids: list[str], closed: list[ClosedRun]) -> ClosedRun | None:
        """The closed run to which these spans belonged, or which they turn out to enclose."""
        top, head = group.top, group.members[0].step
        awaited = b"".join({run.awaited for run in closed})
        parents = [span_id for span_id in span_ids if is_marked(span_id, awaited)] if awaited else []
        if top and not parents and not is_marked(head.parent_id, b"".join(run.seen for run in closed)):
            return None
        for run in reversed(closed):
            if run.service != group.service:
                continue
            if any(is_marked(span_id, run.awaited) for span_id in parents):
                if not run.complete:
                    return run
                if top and top.role is not PLAIN:
                    if len(self.inner_agents) < _MAX_NAMES:
                        self.inner_agents[run.service, run.name] = None
                    return run
                if not run.name and any(service == run.service for service, _ in self.loop_tops):
                    self.loop_tops = {name: None for name in self.loop_tops if name[0] != run.service}
                    return run
            if is_marked(head.parent_id, run.seen) and (top is None or top.start <= run.ended):
                return run
            if top is None and (not run.complete or run.started <= head.start <= run.ended):
                return run
        return None

    def _emit(
        self, trace: OpenTrace, group: Group, span_ids: list[str], complete: bool, continued: bool, strays: bool
    ) -> ClosedRun:
        """With `strays`, the run also takes the notes that name no span of its own."""
        notes = _take_notes(trace, set(span_ids), strays) if trace.notes else {}
        responses = [member.step.response for member in group.members if member.step.response]
        for response in responses if self.unmatched.items else ():
            if response in self.unmatched.items:
                notes |= {note_key(step): step for step in self._take_unmatched(response)}
        in_order = [notes[key] for key in sorted(notes, key=lambda key: (notes[key].end, key))] if notes else []
        run = measure(group, in_order, complete, continued)
        if (excess := len(run.outcomes) - _MAX_OUTCOMES_PER_RUN) > 0:
            self.counters["outcomes_overflow"] += excess
            run.outcomes = run.outcomes[:_MAX_OUTCOMES_PER_RUN]
        self.ready.append(run)
        if continued:
            self.counters["runs_continued"] += 1
        else:
            self.counters["runs"] += 1
            self.counters["runs_incomplete"] += not complete
        top = group.top
        if top:
            awaited = [] if group.anchored else [(group.above[-1] if group.above else top).parent_id]
        else:
            awaited = sorted({member.step.parent_id for member in group.members}.difference(span_ids))
        return ClosedRun(
            group.service,
            run.agent,
            run.task_type,
            run.span_id,
            top.name if top and top.role is AGENT else "",
            run.started,
            run.ended,
            top is not None,
            run.trap,
            run.drill,
            marks([*span_ids, *notes]),
            marks(awaited) if awaited else b"",
            tuple(responses[-_RESPONSES_KEPT:]),
        )

    def _emit_late(self, trace_id: str, step: ReducedSpan, closed: list[ClosedRun], run: ClosedRun, now: float) -> None:
        assert step.outcome is not None
        if is_marked(key := note_key(step), run.seen):
            self.counters["spans_duplicate"] += 1
        elif not self.closed.amend(trace_id, closed, run, marks([key]), since=now - self._outcome_window):
            self.counters["outcomes_unmatched"] += 1
        else:
            self.counters["outcomes_late"] += 1
            self.ready.append(
                LateOutcome(
                    agent=run.agent,
                    task_type=run.task_type,
                    at=max(step.end, run.ended),
                    outcome=step.outcome,
                    trace_id=trace_id,
                    span_id=run.span_id,
                    trap=run.trap,
                    drill=run.drill,
                )
            )


def _is_straggler(step: ReducedSpan, parent_run: ClosedRun) -> bool:
    """Work that the run handed to a queue or another service is a run of its own."""
    is_call = MODEL <= step.role <= WAIT
    return is_call and step.agent == parent_run.service and step.start <= parent_run.ended


def _take_notes(trace: OpenTrace, span_ids: set[str], strays: bool) -> dict[str, ReducedSpan]:
    taken = {key: note for key, note in trace.notes.items() if strays or note.span_id in span_ids}
    for key in taken:
        del trace.notes[key]
    return taken
