"""Gather spans into runs. Only the arrival clock closes a run, never the dates on its spans."""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import inf

import msgspec
from msgspec import Struct, field

from spanwatch.pipeline.assembly import closing, loops
from spanwatch.pipeline.assembly.closed import Record
from spanwatch.pipeline.assembly.fair_queue import FairQueue
from spanwatch.pipeline.assembly.grouping import Group, divide
from spanwatch.pipeline.assembly.late_arrivals import Output, RunCloser
from spanwatch.pipeline.assembly.trace import OpenTrace, PackedTrace, decode_trace, note_key
from spanwatch.pipeline.extract.reduced_span import AGENT, NOTE, OUTCOME, PLAIN, TOOL, ReducedSpan
from spanwatch.rules.model import RuleSet
from spanwatch.rules.prices import add_costs
from spanwatch.state import formats
from spanwatch.state.chunked import in_pieces
from spanwatch_detectors.facts import RunFacts

_LONG_TRACE = 500
QUIET_SECONDS = 10.0


@dataclass(frozen=True)
class Limits:
    """The most that an assembler holds at once."""

    spans_per_trace: int = 10_000
    """Past this, only calls are taken, and a tenth more of outcomes and of spans that may end a run.

    Plain spans are counted apart, and are pruned whenever this many more have come.
    """
    spans_with_calls: int = 100_000
    """A trace that grows past this is judged in parts, since no call may go unjudged."""
    open_traces: int = 100_000
    open_spans: int = 1_000_000
    closed_traces: int = 100_000
    unpacked_traces: int = 5000
    """Among more open traces, one is packed when nothing has come for it in `QUIET_SECONDS`."""


class _Snapshot(Struct):
    format: int
    open: list[OpenTrace]
    closed: dict[str, Record]
    by_response: dict[int, str]
    unmatched: list[tuple[int, float, list[ReducedSpan]]]
    inner_agents: list[closing.SpanName]
    looping: list[tuple[str, str]]
    ready: list[Output]
    counters: dict[str, int]
    loop_tops: list[closing.SpanName] = field(default_factory=list)


class _SavedSnapshot(_Snapshot):
    """Its traces are decoded one at a time, so that those which are then packed never all take their full room."""

    open: list[msgspec.Raw]  # type: ignore[assignment]


class Assembler:
    """The stage that holds reduced spans by trace until their runs have ended, and then gives each run's facts."""

    def __init__(
        self,
        rules: RuleSet,
        grace: float = 10.0,
        idle_timeout: float = 900.0,
        outcome_window: float = 3600.0,
        limits: Limits | None = None,
    ) -> None:
        self._grace = grace
        self._idle_timeout = max(idle_timeout, grace)
        self._outcome_window = outcome_window
        self._limits = limits or Limits()
        self.set_rules(rules)
        self._clear()

    def _clear(self) -> None:
        self._open: FairQueue[str, OpenTrace | PackedTrace] = FairQueue()
        self._open_spans = 0
        self._wakes: list[tuple[float, str]] = []
        self._to_pack: deque[tuple[float, str]] = deque()
        self._looping: dict[tuple[str, str], None] = {}
        self._closer = RunCloser(self._idle_timeout, self._outcome_window, self._limits.closed_traces)

    def set_rules(self, rules: RuleSet) -> None:
        self._prices = rules.prices
        self._repeat_limits = rules.repeat_limits

    @property
    def counters(self) -> dict[str, int]:
        return self._closer.counters

    @property
    def open_traces(self) -> int:
        return len(self._open.items)

    @property
    def next_due(self) -> float | None:
        """No tick before this time yields anything; 0 if the next one may."""
        if self._closer.ready or self._looping:
            return 0.0
        if not self._open.items:
            return None
        idle = next(iter(self._open.items.values())).last_arrival + self._idle_timeout
        return min(idle, self._wakes[0][0]) if self._wakes else idle

    def add(self, spans: Iterable[ReducedSpan], now: float) -> None:
        by_trace: dict[str, list[ReducedSpan]] = {}
        for span in spans:
            if (arrived := by_trace.get(span.trace_id)) is None:
                by_trace[span.trace_id] = [span]
            else:
                arrived.append(span)
        for span in by_trace.pop("", ()):
            self._closer.match_by_response(span, now)
        items, closed, limits = self._open.items, self._closer.closed.records.items, self._limits
        for trace_id, arrived in by_trace.items():
            trace, reopens = items.get(trace_id), trace_id in closed
            if reopens and not (arrived := self._closer.drop_known(trace_id, arrived, trace is not None, now)):
                continue
            if trace is None:
                trace = OpenTrace(trace_id, arrived[0].agent, now)
                self._open.put(trace_id, trace.owner, trace)
            else:
                trace = self._unpacked(trace)
                trace.last_arrival = now
                self._open.touch(trace_id, trace.owner)
            self._hold(trace, arrived, now)
            if trace.wake is None and (trace.due or reopens or not trace.active or not trace.spans):
                self._wake(trace, now + self._grace)
            self._pack_later(trace, now)
            if trace.size > limits.spans_with_calls:
                self._close_early(trace, now, may_prune=True)
            if len(items) > limits.open_traces or self._open_spans > limits.open_spans:
                self._make_room(now)

    def tick(self, now: float) -> list[Output]:
        items, wakes = self._open.items, self._wakes
        self._announce_loops()
        while wakes and wakes[0][0] <= now:
            wake, trace_id = heapq.heappop(wakes)
            if isinstance(trace := items.get(trace_id), OpenTrace) and trace.wake == wake:
                self._examine(trace, now, final=False)
        while items and (oldest := next(iter(items.values()))).last_arrival + self._idle_timeout <= now:
            self._examine(self._unpacked(oldest), now, final=True)
        self._pack_quiet(now)
        self._closer.expire(now)
        return self._take_ready()

    def flush(self) -> list[Output]:
        """Close everything, as at the end of a file."""
        self._announce_loops()
        for trace in list(self._open.items.values()):
            self._examine(self._unpacked(trace), trace.last_arrival + self._grace, final=True)
        self._closer.expire_unmatched(inf)
        self._wakes.clear()
        self._to_pack.clear()
        return self._take_ready()

    def snapshot(self) -> bytes:
        return b"".join(self.snapshot_pieces())

    def snapshot_pieces(self) -> Iterator[bytes]:
        """Take them all before anything else happens."""
        closer = self._closer
        whole = _Snapshot(
            formats.ASSEMBLER.number,
            list(self._open.items.values()),  # type: ignore[arg-type]
            dict(closer.closed.records.items.items()),
            closer.closed.by_response,
            [(response, at, spans) for response, (at, spans) in closer.unmatched.items.items()],
            list(closer.inner_agents),
            list(self._looping),
            closer.ready,
            closer.counters,
            list(closer.loop_tops),
        )
        return in_pieces(whole, "open", msgspec.msgpack.encode, lambda trace: trace.encoded())

    def restore(self, data: bytes) -> None:
        """Rules, timeouts and limits stay as they were constructed."""
        saved, traces = formats.ASSEMBLER.load(data, self._decode)
        self._clear()
        for trace in traces:
            self._open.put(trace.trace_id, trace.owner, trace)
            self._open_spans += trace.size
        self._wakes = sorted((trace.wake, trace.trace_id) for trace in traces if trace.wake is not None)
        self._looping = dict.fromkeys(saved.looping)
        closer = self._closer
        for trace_id, record in saved.closed.items():
            closer.closed.records.put(trace_id, record[1], record)
        closer.closed.by_response = saved.by_response
        for response, at, spans in saved.unmatched:
            closer.unmatched.put(response, spans[0].agent, (at, spans))
        closer.inner_agents = dict.fromkeys(saved.inner_agents)
        closer.loop_tops = dict.fromkeys(saved.loop_tops)
        closer.ready = saved.ready
        closer.counters |= saved.counters

    def _decode(self, data: bytes) -> tuple[_Snapshot, list[OpenTrace | PackedTrace]]:
        saved, traces = msgspec.msgpack.decode(data, type=_SavedSnapshot), []
        for trace in map(decode_trace, saved.open):
            trace.count_plain()
            traces.append(trace.packed() if len(saved.open) > self._limits.unpacked_traces else trace)
        return saved, traces

    def _unpacked(self, trace: OpenTrace | PackedTrace) -> OpenTrace:
        if isinstance(trace, PackedTrace):
            trace = self._open.items[trace.trace_id] = trace.unpacked()
        return trace

    def _pack_later(self, trace: OpenTrace, now: float) -> None:
        if trace.wake is None and len(self._open.items) > self._limits.unpacked_traces:
            self._to_pack.append((now, trace.trace_id))

    def _pack_quiet(self, now: float) -> None:
        items, waiting = self._open.items, self._to_pack
        while waiting and waiting[0][0] + QUIET_SECONDS <= now:
            since, trace_id = waiting.popleft()
            if isinstance(trace := items.get(trace_id), OpenTrace) and trace.last_arrival <= since:
                items[trace_id] = trace.packed()

    def _take_ready(self) -> list[Output]:
        ready, self._closer.ready = self._closer.ready, []
        for output in ready:
            if isinstance(output, RunFacts):
                add_costs(self._prices, output)
        return ready

    def _hold(self, trace: OpenTrace, spans: list[ReducedSpan], now: float) -> None:
        limit = self._limits.spans_per_trace
        size_before = trace.size
        room = limit - (size_before - trace.plain)
        loop_tops = self._closer.loop_tops
        for span in spans:
            role = span.role
            if role is PLAIN and not (span.entry or span.lost or loop_tops or span.span_id in trace.spans):
                # Most spans may be mere links, which are always held.
                trace.spans[span.span_id], span.trace_id = span, trace.trace_id
                trace.plain += 1
                continue
            held, key = (trace.spans, span.span_id) if role < NOTE else (trace.notes, note_key(span))
            may_end_run = span.entry or (role is AGENT and not span.nested)
            if loop_tops and role is PLAIN and (span.agent, span.name) in loop_tops:
                may_end_run = True
            if key in held:
                self.counters["spans_duplicate"] += 1
            elif room <= 0 and not _is_held_past_limit(trace, span, may_end_run, limit // 10):
                self.counters["spans_over_limit"] += 1
                trace.truncated = True
            else:
                held[key] = span
                span.trace_id = trace.trace_id  # Equal already; sharing one string saves memory.
                if role is PLAIN:
                    trace.plain += 1
                    trace.truncated |= span.lost
                else:
                    room -= 1
                    trace.active = True
                if may_end_run:
                    trace.due[key] = now + self._grace
                # A run whose root has come needs no watching for loops.
                is_watched = role is TOOL and (spans[-1].parent_id or spans[-1].role >= NOTE)
                if is_watched and (repeated := loops.count_call(trace, span, self._repeat_limits)):
                    self._looping[trace.trace_id, repeated] = None
        self._open_spans += trace.size - size_before
        if trace.plain - trace.plain_kept > limit:
            self._prune(trace)

    def _prune(self, trace: OpenTrace) -> int:
        dropped = trace.prune()
        self._open_spans -= dropped
        self.counters["plain_spans_dropped"] += dropped
        return dropped

    def _close_early(self, trace: OpenTrace, now: float, may_prune: bool) -> None:
        """Close a trace to make room, unless its plain spans can give up a tenth of its places."""
        if not (may_prune and self._prune(trace) * 10 > trace.size):
            self.counters["traces_closed_early"] += 1
            self._examine(trace, now, final=True)

    def _wake(self, trace: OpenTrace, at: float) -> None:
        trace.wake = at
        heapq.heappush(self._wakes, (at, trace.trace_id))

    def _make_room(self, now: float) -> None:
        limits = self._limits
        while (by_count := len(self._open.items) > limits.open_traces) or self._open_spans > limits.open_spans:
            count = 1 + len(self._open.items) // 100
            for trace_id in self._open.oldest_of_largest(count, None if by_count else lambda trace: trace.size):
                self._close_early(self._unpacked(self._open.items[trace_id]), now, may_prune=not by_count)

    def _announce_loops(self) -> None:
        for trace_id, key in self._looping:
            if (trace := self._open.items.get(trace_id)) and (news := loops.announce(self._unpacked(trace), key)):
                self._closer.ready.append(news)
        self._looping.clear()

    def _examine(self, trace: OpenTrace, now: float, final: bool) -> None:
        try:
            self._close_runs(trace, now, final)
        except Exception:
            # Kept, it would become the oldest trace, and every tick would fail on it before giving any run.
            if trace.trace_id in self._open.items:
                self._open.remove(trace.trace_id, trace.owner)
            raise

    def _close_runs(self, trace: OpenTrace, now: float, final: bool) -> None:
        """Close the runs that have ended, or with `final` all of them. Drop the trace once nothing in it matters."""
        closer = self._closer
        trace.wake = None
        self._open_spans -= trace.size
        finished, left = self._split_finished(trace, now, final)
        closed = closer.closed.runs(trace.trace_id)
        if finished:
            closed = closer.close(trace, finished, closed, not (left and any(group.calls for group in left)), now)
        # Plain spans matter only to calls beneath them, which end first and so arrive no later than the grace period.
        plain_until = now if finished or left else trace.last_arrival + self._grace
        if final or not (left or plain_until > now or (not closed and self._awaits_run(trace))):
            self._open.remove(trace.trace_id, trace.owner)
            self.counters["traces_without_agent"] += not closed and bool(trace.spans or finished)
            closer.settle_notes(trace, closed, now)
            return
        self._open_spans += trace.size
        if finished:
            trace.repeats, trace.reserve_used = None, 0
            trace.count_plain()
            trace.due = {span_id: due for span_id, due in trace.due.items() if span_id in trace.spans}
        self._wake_when_due(trace, plain_until, now)
        self._pack_later(trace, now)

    def _split_finished(
        self, trace: OpenTrace, now: float, final: bool
    ) -> tuple[list[tuple[Group, bool]], list[Group]]:
        """The groups to close, each with whether it is complete, and the groups that stay open."""
        if not trace.active:
            return [], []
        closer, groups = self._closer, divide(trace.spans)
        ended, left = closing.split_ended(groups, trace, inf if final else now, closer.inner_agents, closer.loop_tops)
        finished = [(group, True) for group in ended]
        if not (final and left):
            return finished, left
        abandoned = closing.abandoned(left)
        if trace.last_arrival + self._idle_timeout <= now:
            closer.learn_loop_tops(abandoned)
        return finished + abandoned, []

    def _awaits_run(self, trace: OpenTrace) -> bool:
        """Whether a trace without a run holds notes, or attributes that detectors ask for, for one that may come."""
        spans = trace.spans.values()
        if any(span.attributes for span in spans) and all(span.parent_id for span in spans):
            return True
        # An evaluator's own trace has only outcomes that name the responses of closed runs.
        return any(note.response not in self._closer.closed.by_response for note in trace.notes.values())

    def _wake_when_due(self, trace: OpenTrace, plain_until: float, now: float) -> None:
        if waiting := [due for due in (*trace.due.values(), plain_until) if due > now]:
            # Each look costs as much as the trace is long, and a long run may start a sub-agent every second.
            can_wait = trace.size > _LONG_TRACE and not any(
                trace.spans[span_id].entry for span_id in trace.due if trace.due[span_id] > now
            )
            self._wake(trace, now + self._grace if can_wait else min(waiting))


def _is_held_past_limit(trace: OpenTrace, span: ReducedSpan, may_end_run: bool, reserve: int) -> bool:
    """Calls may be known only from a model's messages or from log records."""
    if span.role is PLAIN or span.call or span.tool_requests or span.tool_results or span.finished_calls:
        return True
    if not (may_end_run or span.role is OUTCOME) or trace.reserve_used > reserve:
        return False
    trace.reserve_used += 1
    return True
