"""A run's tool calls: each counted once, in order of start, with retries marked."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Sequence
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from spanwatch.pipeline.assembly.grouping import Member
from spanwatch.pipeline.extract.reduced_span import TOOL, WAIT, ReducedSpan
from spanwatch_detectors.facts import ErrorKind, ToolCall

CLOCK_SLACK = 0.003
"""JavaScript takes the start of a span from a coarser clock than its end."""
_START = attrgetter("start")


class _Timed(Struct, gc=False):
    call: ToolCall
    start: float
    end: float
    call_id: str = ""
    library: int = 0
    failed_itself: bool = False
    delegated: bool = False


def from_spans(
    members: Sequence[Member], models: Sequence[Member], notes: Sequence[ReducedSpan], main_agent: str | None
) -> tuple[ToolCall, ...]:
    """`members` are the tool spans and their parts, parents first."""
    calls: list[_Timed] = []
    by_span: dict[str, _Timed] = {}
    by_call_id: dict[str, _Timed] = {}
    for member in members:
        step = member.step
        outer = by_span.get(member.within.step.span_id) if member.within else None
        if step.role is not TOOL:
            if outer:
                _add_part(outer, step)
            continue
        assert step.call is not None
        twin = by_call_id.get(step.call_id)
        if outer is None or not _is_same_call(outer, step):
            outer = twin if twin and twin.library != step.library and step.start < twin.end else None
        if outer:
            _add_duplicate(outer, step.call)
            by_span[step.span_id] = outer
        elif not step.paused:
            timed = by_span[step.span_id] = _Timed(
                replace(step.call), step.start, step.end, step.call_id, step.library, step.failed, member.delegated
            )
            if member.agent != main_agent:
                timed.call.sub_agent = member.agent
            if step.call_id:
                by_call_id[step.call_id] = timed
            calls.append(timed)
    for note in notes:
        if note.call and note.call_id in by_call_id:
            _add_arguments(by_call_id[note.call_id].call, note.call)
    calls.sort(key=_START)
    if calls and calls[0].call.arguments is None and all(timed.call.arguments is None for timed in calls):
        _add_content(calls, _asked(models, main_agent))
    return _in_sequence(calls)


def from_messages(models: Sequence[Member], main_agent: str | None) -> tuple[ToolCall, ...]:
    return _in_sequence(_asked(models, main_agent))


def _asked(models: Sequence[Member], main_agent: str | None) -> list[_Timed]:
    """The calls that this run's model calls asked for. Results in the history of earlier turns match none of them."""
    calls: list[_Timed] = []
    unanswered: dict[str, deque[ToolCall]] = {}
    for turn, member in enumerate(models):
        for reply in member.step.replies:
            if waiting := unanswered.get(reply.call_id):
                call, said = waiting.popleft(), reply.call
                call.result, call.result_length = said.result, said.result_length
                call.error, call.hidden, call.error_excerpt = said.error, said.hidden, said.error_excerpt
        for ask in member.step.asks:
            call = replace(ask.call)
            call.sub_agent = member.agent if member.agent != main_agent else None
            unanswered.setdefault(ask.call_id, deque()).append(call)
            calls.append(_Timed(call, turn, turn + 1, ask.call_id))
    return calls


def _add_content(calls: list[_Timed], asked: list[_Timed]) -> None:
    """MCP's spans have no content and no call id. They match the requests in order, if each was made once."""
    by_id = {ask.call_id: ask.call for ask in asked}
    by_tool: dict[str, deque[ToolCall]] = {}
    for ask in asked:
        by_tool.setdefault(ask.call.tool, deque()).append(ask.call)
    made = Counter(timed.call.tool for timed in calls)
    by_tool = {tool: asks for tool, asks in by_tool.items() if len(asks) == made[tool]}
    for timed in calls:
        in_turn = asks.popleft() if (asks := by_tool.get(timed.call.tool)) else None
        if said := (by_id.get(timed.call_id) if len(by_id) == len(asked) else None) or in_turn:
            # A result that reads well does not undo a failure that the spans show.
            timed.failed_itself = timed.call.error is not None and not timed.call.hidden
            _add_duplicate(timed, said)


def _is_same_call(outer: _Timed, step: ReducedSpan) -> bool:
    """A framework may prefix an MCP tool's name with its server's."""
    assert step.call is not None
    if outer.call_id and step.call_id and outer.library == step.library:
        return outer.call_id == step.call_id
    ours, theirs = outer.call.tool, step.call.tool
    return ours.endswith(theirs) or theirs.endswith(ours) or bool(step.call_id and step.call_id == outer.call_id)


def _add_part(timed: _Timed, part: ReducedSpan) -> None:
    call = timed.call
    if part.role is WAIT and call.seconds is not None:
        call.seconds = max(0.0, round(call.seconds - (part.end - part.start), 6))
    if part.call and not timed.failed_itself:
        call.error, call.hidden, call.error_excerpt = part.call.error, False, part.call.error_excerpt


def _add_duplicate(timed: _Timed, inner: ToolCall) -> None:
    """Of several inner attempts the last one stands. It knows the cause best, as frameworks reword errors."""
    call = timed.call
    if call.arguments is None:
        _add_arguments(call, inner)
    if call.result is None:
        call.result, call.result_length = inner.result, inner.result_length
    if inner.error is not None and (call.error in (None, ErrorKind.OTHER) or call.hidden):
        call.hidden = inner.hidden and not timed.failed_itself
        call.error, call.error_excerpt = inner.error, inner.error_excerpt or call.error_excerpt
    elif inner.error is None and inner.result is not None and not timed.failed_itself and not call.hidden:
        call.error = call.error_excerpt = None


def _add_arguments(call: ToolCall, source: ToolCall) -> None:
    if source.arguments is not None:
        call.arguments, call.subjects, call.values = source.arguments, source.subjects, source.values
        if source.scope != source.tool:
            call.scope, call.effect = source.scope, source.effect


def _in_sequence(calls: list[_Timed]) -> tuple[ToolCall, ...]:
    """A retry repeats a call that had failed, and had not succeeded since, by the time it started."""
    failed_at: dict[tuple[str, int | None], float] = {}
    previous = None
    for timed in calls:
        call = timed.call
        start = timed.start + CLOCK_SLACK
        if previous and start < previous.end:
            call.concurrent = previous.delegated or not timed.delegated
        previous = timed
        if failed_at or call.error:
            key = (call.tool, call.arguments)
            call.retry = failed_at.get(key, start + 1) <= start
            if call.error:
                failed_at[key] = timed.end
            elif call.retry:
                del failed_at[key]
    return tuple([timed.call for timed in calls])
