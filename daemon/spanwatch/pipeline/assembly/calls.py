"""A run's tool calls: each counted once, in order of start, with retries marked."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Sequence
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from spanwatch.pipeline.assembly.grouping import Member
from spanwatch.pipeline.extract.call_facts import RESULT_FACTS, TOOL_FACTS
from spanwatch.pipeline.extract.reduced_span import TOOL, WAIT, ReducedSpan
from spanwatch_detectors.facts import ErrorKind, ToolCall

CLOCK_SLACK = 0.003
"""JavaScript takes the start of a span from a coarser clock than its end."""
_MOST_AT_ONCE = 64
_START = attrgetter("start")


class _TimedCall(Struct, gc=False):
    """A tool call with what is needed to order it, and to match it with other records of the same call."""

    call: ToolCall
    start: float
    end: float
    call_id: str = ""
    library: int = 0
    failed_itself: bool = False
    delegated: bool = False
    span_id: str = ""
    awaited_until: float = 0.0
    """For a call that only messages show, when the model was next called. It was made between `start` and then."""
    turn: int | None = None
    """For such a call, the number of the model call that asked for it."""


def of_run(
    members: Sequence[Member],
    lookups: Sequence[Member],
    models: Sequence[Member],
    agents: Sequence[Member],
    notes: Sequence[ReducedSpan],
    main_agent: str | None,
    paused: bool,
) -> tuple[ToolCall, ...]:
    """`members` are the tool spans and their parts, parents first. Without them, calls are found in messages."""
    calls = _distinct(members, notes, main_agent) if members else []
    if calls and calls[0].call.arguments is None and all(timed.call.arguments is None for timed in calls):
        _add_content(calls, _requested(models, main_agent))
    if not calls and not paused:
        calls = _requested(models, main_agent)
    known = len(calls)
    if without_spans := [member for member in (*models, *(() if calls else agents)) if member.span.finished_calls]:
        calls += _finished(without_spans, calls, main_agent)
    if lookups:
        _add_lookups(calls, lookups, main_agent)
    if len(calls) > known:
        calls.sort(key=_START)
    return _in_sequence(calls)


def _finished(members: Sequence[Member], known: list[_TimedCall], main_agent: str | None) -> list[_TimedCall]:
    """The calls that spans hold whole. Their times are unknown, so they take none."""
    calls = []
    ids = {timed.call_id for timed in known if timed.call_id}
    without_ids = {(timed.call.tool, timed.call.arguments) for timed in known if not timed.call_id}
    for member in members:
        for made in member.span.finished_calls:
            if made.call_id not in ids and (made.call.tool, made.call.arguments) not in without_ids:
                call = replace(made.call, sub_agent=member.agent if member.agent != main_agent else None)
                calls.append(_TimedCall(call, member.span.start, member.span.start, made.call_id))
    return calls


def _add_lookups(calls: list[_TimedCall], lookups: Sequence[Member], main_agent: str | None) -> None:
    """A lookup during another call is a part of it, unless it failed and that call does not show it."""
    by_span = {timed.span_id: timed for timed in calls}
    awaited = [timed for timed in calls if timed.awaited_until]
    for member in lookups:
        span = member.span
        assert span.call is not None
        outer = by_span.get(member.within.span.span_id) if member.within else None
        outer = outer or next((timed for timed in awaited if timed.start <= span.start < timed.awaited_until), None)
        if outer and (outer.call.error or not span.call.error):
            if span.call.empty and not outer.call.lookup:
                outer.call.empty = True
            outer.call.dependency = outer.call.dependency or span.call.dependency
            by_span[span.span_id] = outer
        else:
            call = replace(span.call, sub_agent=member.agent if member.agent != main_agent else None)
            calls.append(timed := _TimedCall(call, span.start, span.end, delegated=member.delegated))
            by_span[span.span_id] = timed


def _distinct(members: Sequence[Member], notes: Sequence[ReducedSpan], main_agent: str | None) -> list[_TimedCall]:
    calls: list[_TimedCall] = []
    by_span: dict[str, _TimedCall] = {}
    by_call_id: dict[str, _TimedCall] = {}
    for member in members:
        span = member.span
        outer = by_span.get(member.within.span.span_id) if member.within else None
        if span.role is not TOOL:
            if outer:
                _add_part(outer, span)
            continue
        assert span.call is not None
        if same := _same_call(span, outer, by_call_id.get(span.call_id)):
            _add_duplicate(same, span.call)
            by_span[span.span_id] = same
        elif not span.paused:
            timed = by_span[span.span_id] = _TimedCall(
                replace(span.call), span.start, span.end, span.call_id, span.library, span.failed, member.delegated
            )
            timed.span_id = span.span_id
            if member.agent != main_agent:
                timed.call.sub_agent = member.agent
            if span.call_id:
                by_call_id[span.call_id] = timed
            calls.append(timed)
    for note in notes:
        if note.call and note.call_id in by_call_id:
            _add_arguments(by_call_id[note.call_id].call, note.call)
    calls.sort(key=_START)
    return calls


def _requested(models: Sequence[Member], main_agent: str | None) -> list[_TimedCall]:
    """The calls that this run's model calls asked for. Results in the history of earlier turns match none of them."""
    calls: list[_TimedCall] = []
    unanswered: dict[str, deque[ToolCall]] = {}
    for turn, member in enumerate(models):
        for result in member.span.tool_results:
            if waiting := unanswered.get(result.call_id) or _first_without_id(unanswered, calls, turn):
                call, said = waiting.popleft(), result.call
                _add_result(call, said)
                call.error, call.hidden, call.error_excerpt = said.error, said.hidden, said.error_excerpt
        for request in member.span.tool_requests:
            call = replace(request.call)
            call.sub_agent = member.agent if member.agent != main_agent else None
            unanswered.setdefault(request.call_id, deque()).append(call)
            asked, until = member.span.end, models[turn + 1].span.start if turn + 1 < len(models) else 0.0
            calls.append(_TimedCall(call, asked, asked, request.call_id, awaited_until=until, turn=turn))
    return calls


def _first_without_id(
    unanswered: dict[str, deque[ToolCall]], calls: list[_TimedCall], turn: int
) -> deque[ToolCall] | None:
    """Where a library drops the ids of requests, their results are taken to come in order."""
    for timed in calls[-_MOST_AT_ONCE:]:
        if timed.turn == turn - 1 and timed.call_id == timed.call.tool and unanswered[timed.call_id]:
            return unanswered[timed.call_id]
    return None


def _add_content(calls: list[_TimedCall], requested: list[_TimedCall]) -> None:
    """MCP's spans have no content and no call id. They match the requests in order, if each was made once."""
    by_id = {request.call_id: request.call for request in requested}
    by_tool: dict[str, deque[ToolCall]] = {}
    for request in requested:
        by_tool.setdefault(request.call.tool, deque()).append(request.call)
    made = Counter(timed.call.tool for timed in calls)
    by_tool = {tool: tool_requests for tool, tool_requests in by_tool.items() if len(tool_requests) == made[tool]}
    for timed in calls:
        in_turn = tool_requests.popleft() if (tool_requests := by_tool.get(timed.call.tool)) else None
        if said := (by_id.get(timed.call_id) if len(by_id) == len(requested) else None) or in_turn:
            # A result that reads well does not undo a failure that the spans show.
            timed.failed_itself = timed.call.error is not None and not timed.call.hidden
            _add_duplicate(timed, said)


def _same_call(span: ReducedSpan, outer: _TimedCall | None, twin: _TimedCall | None) -> _TimedCall | None:
    """The call that a span records again: the one that encloses it, or one with its id from another library."""
    if outer and _is_same_call(outer, span):
        return outer
    return twin if twin and twin.library != span.library and span.start < twin.end else None


def _is_same_call(outer: _TimedCall, span: ReducedSpan) -> bool:
    """A framework may prefix an MCP tool's name with its server's."""
    assert span.call is not None
    if outer.call_id and span.call_id and outer.library == span.library:
        return outer.call_id == span.call_id
    ours, theirs = outer.call.tool, span.call.tool
    return ours.endswith(theirs) or theirs.endswith(ours) or bool(span.call_id and span.call_id == outer.call_id)


def _add_part(timed: _TimedCall, part: ReducedSpan) -> None:
    call = timed.call
    if part.role is WAIT and call.seconds is not None:
        call.seconds = max(0.0, round(call.seconds - (part.end - part.start), 6))
    if part.call and not timed.failed_itself:
        call.error, call.hidden, call.error_excerpt = part.call.error, False, part.call.error_excerpt


def _add_duplicate(timed: _TimedCall, inner: ToolCall) -> None:
    """Of several inner attempts the last one stands. It knows the cause best, as frameworks reword errors."""
    call = timed.call
    if call.arguments is None:
        _add_arguments(call, inner)
    if call.result is None:
        _add_result(call, inner)
    for fact in TOOL_FACTS:
        if getattr(call, fact) is None:
            setattr(call, fact, getattr(inner, fact))
    if inner.error is not None and (call.error in (None, ErrorKind.OTHER) or call.hidden):
        call.hidden = inner.hidden and not timed.failed_itself
        call.error, call.error_excerpt = inner.error, inner.error_excerpt or call.error_excerpt
    elif inner.error is None and inner.result is not None and not timed.failed_itself and not call.hidden:
        call.error = call.error_excerpt = None


def _add_result(call: ToolCall, source: ToolCall) -> None:
    for fact in RESULT_FACTS:
        setattr(call, fact, getattr(source, fact))


def _add_arguments(call: ToolCall, source: ToolCall) -> None:
    if source.arguments is not None:
        call.arguments, call.subjects, call.values = source.arguments, source.subjects, source.values
        if source.scope != source.tool:
            call.scope, call.effect = source.scope, source.effect


def _in_sequence(calls: list[_TimedCall]) -> tuple[ToolCall, ...]:
    """A retry repeats a call that had failed, and had not succeeded since, by the time it started."""
    failed: dict[tuple[str, int | None], _TimedCall] = {}
    previous = None
    for timed in calls:
        call = timed.call
        start = timed.start + CLOCK_SLACK
        together = previous is not None and timed.turn is not None and timed.turn == previous.turn
        if previous and (together or start < previous.end):
            call.concurrent = previous.delegated or not timed.delegated
        previous = timed
        if failed or call.error:
            key = (call.tool, call.arguments)
            if last := failed.get(key):
                call.retry = last.end <= start if timed.turn is None else last.turn != timed.turn
            if call.error:
                failed[key] = timed
            elif call.retry:
                del failed[key]
    return tuple([timed.call for timed in calls])
