"""Close runs, and account for whatever arrives for them afterwards."""

from __future__ import annotations

from math import inf

from spanwatch.pipeline.assembly import closing
from spanwatch.pipeline.assembly.closed import ClosedRun, ClosedTraces, has_id, id_checksums
from spanwatch.pipeline.assembly.fair_queue import FairQueue
from spanwatch.pipeline.assembly.grouping import Group
from spanwatch.pipeline.assembly.measure import measure
from spanwatch.pipeline.assembly.trace import OpenTrace, note_key
from spanwatch.pipeline.extract.reduced_span import AGENT, EVALUATOR, MODEL, NOTE, OUTCOME, PLAIN, WAIT, ReducedSpan
from spanwatch_detectors.facts import AgentKey, LateOutcome, OpenRun, RunFacts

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
    "plain_spans_dropped",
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


class RunCloser:
    """The part of the assembler that turns ended groups into runs, and matches later spans and outcomes to them."""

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
        agents = _services_with_agents(finished, earlier)
        runs = []
        for group, complete in finished:
            span_ids = group.span_ids()
            for span_id in span_ids:
                trace.spans.pop(span_id, None)
            part = self._closed_part(group, span_ids, earlier) if earlier else None
            if part and part.complete and not _encloses(group, part):
                self.counters["spans_late"] += len(span_ids)
                self.closed.amend(trace.trace_id, earlier, part, id_checksums(span_ids))
            elif closing.is_run(group, group.service in agents):
                runs.append((group, span_ids, complete and not part and not trace.truncated, part is not None))
            else:
                self.counters["spans_outside_runs"] += len(span_ids)
        closed = earlier + [self._emit(trace, *run, takes_rest=last and run is runs[-1]) for run in runs]
        if runs:
            self.counters["traces_forgotten_early"] += self.closed.remember(trace.trace_id, closed, now)
        return closed

    def learn_loop_tops(self, abandoned: list[tuple[Group, bool]]) -> None:
        for group, _ in abandoned:
            if (top := group.top) and top.role is PLAIN and not top.entry and len(self.loop_tops) < _MAX_NAMES:
                self.loop_tops[top.agent, top.name] = None

    def drop_known(self, trace_id: str, spans: list[ReducedSpan], is_open: bool, now: float) -> list[ReducedSpan]:
        """Deal with the spans that belong to a trace's closed runs, and return those that may belong to another."""
        closed = self.closed.runs(trace_id)
        seen = b"".join(run.seen for run in closed)
        # What began after an unfinished run's last span is new. Among very many checksums, it might match by chance.
        new_from = inf if any(run.complete for run in closed) else max(run.ended for run in closed)
        kept = [span for span in spans if span.is_span and span.start > new_from]
        spans = [span for span in spans if not (span.is_span and span.start > new_from)] if kept else spans
        fresh = [span for span in spans if not has_id(span.span_id if span.is_span else note_key(span), seen)]
        self.counters["spans_duplicate"] += len(spans) - len(fresh)
        more_runs = is_open or any(PLAIN < span.role < EVALUATOR for span in (*kept, *fresh))
        for span in fresh:
            link = span.parent_id if span.is_span else span.span_id
            run = _run_holding(link, closed) if has_id(link, seen) else None
            if span.role is OUTCOME and (run or not (link or more_runs)):
                self._emit_late(trace_id, span, closed, run or closed[-1], now)
            elif run and (span.role is NOTE or _is_straggler(span, run)):
                self.counters["spans_late"] += 1
            else:
                kept.append(span)
        return kept

    def settle_notes(self, trace: OpenTrace, closed: list[ClosedRun], now: float) -> None:
        """Account for the notes and outcomes that no run took before the trace was dropped."""
        for note in trace.notes.values():
            if note.role is not OUTCOME:
                self.counters["spans_late" if closed else "spans_outside_runs"] += 1
            elif closed:
                self._emit_late(trace.trace_id, note, closed, closed[-1], now)
            else:
                self.match_by_response(note, now)

    def match_by_response(self, span: ReducedSpan, now: float) -> None:
        if span.response and (trace_id := self.closed.by_response.get(span.response)):
            closed = self.closed.runs(trace_id)
            self._emit_late(trace_id, span, closed, next(r for r in closed if span.response in r.responses), now)
            return
        awaited = self.unmatched.items
        if span.response and span.response not in awaited:
            self.unmatched.put(span.response, span.agent, (now, []))
        if not span.response or len(awaited[span.response][1]) >= _MAX_OUTCOMES_PER_RESPONSE:
            self.counters["outcomes_unmatched"] += 1
            return
        awaited[span.response][1].append(span)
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
        _, spans = self.unmatched.items[response]
        self.unmatched.remove(response, spans[0].agent)
        return spans

    def _closed_part(self, group: Group, span_ids: list[str], closed: list[ClosedRun]) -> ClosedRun | None:
        """The closed run to which these spans belonged, or which they turn out to enclose."""
        top, head = group.top, group.members[0].span
        awaited = b"".join({run.awaited for run in closed})
        parents = [span_id for span_id in span_ids if has_id(span_id, awaited)] if awaited else []
        if top and not parents and not has_id(head.parent_id, b"".join(run.seen for run in closed)):
            return None
        for run in reversed(closed):
            if run.service == group.service:
                was_awaited = any(has_id(span_id, run.awaited) for span_id in parents)
                if (was_awaited and self._learn_from_parent(run, top)) or _lies_within(group, run):
                    return run
        return None

    def _learn_from_parent(self, run: ClosedRun, top: ReducedSpan | None) -> bool:
        """Whether a run whose parent has now arrived was closed too soon. If so, later runs like it will wait."""
        if not run.complete:
            return True
        if top and top.role is not PLAIN:
            if len(self.inner_agents) < _MAX_NAMES:
                self.inner_agents[run.service, run.name] = None
            return True
        if not run.name and any(service == run.service for service, _ in self.loop_tops):
            self.loop_tops = {name: None for name in self.loop_tops if name[0] != run.service}
            return True
        return False

    def _emit(
        self, trace: OpenTrace, group: Group, span_ids: list[str], complete: bool, continued: bool, takes_rest: bool
    ) -> ClosedRun:
        """With `takes_rest`, the run also takes the notes that name no span of its own."""
        notes = _take_notes(trace, set(span_ids), takes_rest) if trace.notes else {}
        responses = [member.span.response for member in group.members if member.span.response]
        if self.unmatched.items:
            for response in filter(self.unmatched.items.__contains__, responses):
                notes |= {note_key(span): span for span in self._take_unmatched(response)}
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
        awaited = _missing_parents(group, span_ids)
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
            id_checksums([*span_ids, *notes]),
            id_checksums(awaited) if awaited else b"",
            tuple(responses[-_RESPONSES_KEPT:]),
        )

    def _emit_late(self, trace_id: str, span: ReducedSpan, closed: list[ClosedRun], run: ClosedRun, now: float) -> None:
        assert span.outcome is not None
        if has_id(key := note_key(span), run.seen):
            self.counters["spans_duplicate"] += 1
        elif not self.closed.amend(trace_id, closed, run, id_checksums([key]), since=now - self._outcome_window):
            self.counters["outcomes_unmatched"] += 1
        else:
            self.counters["outcomes_late"] += 1
            self.ready.append(
                LateOutcome(
                    agent=run.agent,
                    task_type=run.task_type,
                    at=max(span.end, run.ended),
                    outcome=span.outcome,
                    trace_id=trace_id,
                    span_id=run.span_id,
                    trap=run.trap,
                    drill=run.drill,
                )
            )


def _services_with_agents(finished: list[tuple[Group, bool]], earlier: list[ClosedRun]) -> set[AgentKey]:
    services = {group.service for group, _ in finished if group.top and group.top.role is AGENT}
    return services.union(run.service for run in earlier if run.name) if earlier else services


def _missing_parents(group: Group, span_ids: list[str]) -> list[str]:
    if group.top is None:
        return sorted({member.span.parent_id for member in group.members}.difference(span_ids))
    return [] if group.anchored else [(group.above[-1] if group.above else group.top).parent_id]


def _run_holding(span_id: str, closed: list[ClosedRun]) -> ClosedRun | None:
    return next((run for run in closed if has_id(span_id, run.seen)), None)


def _encloses(group: Group, run: ClosedRun) -> bool:
    return bool(group.top and group.calls and group.started <= run.started)


def _lies_within(group: Group, run: ClosedRun) -> bool:
    top, head = group.top, group.members[0].span
    if has_id(head.parent_id, run.seen) and (top is None or top.start <= run.ended):
        return True
    return top is None and (not run.complete or run.started <= head.start <= run.ended)


def _is_straggler(span: ReducedSpan, parent_run: ClosedRun) -> bool:
    """Work that the run handed to a queue or another service is a run of its own."""
    is_call = MODEL <= span.role <= WAIT
    return is_call and span.agent == parent_run.service and span.start <= parent_run.ended


def _take_notes(trace: OpenTrace, span_ids: set[str], takes_rest: bool) -> dict[str, ReducedSpan]:
    taken = {key: note for key, note in trace.notes.items() if takes_rest or note.span_id in span_ids}
    for key in taken:
        del trace.notes[key]
    return taken
