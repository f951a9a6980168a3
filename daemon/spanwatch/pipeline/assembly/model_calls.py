"""A run's model calls: each counted once, with what other spans and logs say of it."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from copy import copy
from itertools import pairwise
from math import inf
from operator import attrgetter

from msgspec.structs import replace

from spanwatch.pipeline.assembly.calls import CLOCK_SLACK
from spanwatch.pipeline.assembly.grouping import Member
from spanwatch.pipeline.extract.call_facts import MODEL_FACTS, USAGE_FACTS
from spanwatch.pipeline.extract.reduced_span import MODEL, ReducedSpan
from spanwatch_detectors.facts import ModelCall, ModelUse

_START = attrgetter("span.start")
_END = attrgetter("end", "span_id")
_LOGGED = ("requested", "resolved", *USAGE_FACTS, *MODEL_FACTS)
_SUMMED = (*USAGE_FACTS, "cost")


def distinct(members: list[Member], notes: Sequence[ReducedSpan], replies: Sequence[ReducedSpan] = ()) -> list[Member]:
    """The innermost model spans, in order of start. `replies` are other spans that saw a model's raw reply."""
    if notes:
        members = _with_notes(members, notes)
    if len(members) > 1:
        library = members[0].span.library
        for member in members:
            if member.within or member.span.library != library:
                members = _merged(members)
                break
        else:
            members = sorted(members, key=_START)
        if members[0].span.running_total:
            members = _without_running_totals(members)
    return _with_replies(members, replies) if replies else members


def _without_running_totals(members: list[Member]) -> list[Member]:
    """Within one loop, a library may add each call's usage to that of the calls before it."""
    loops: dict[str, list[int]] = {}
    own = list(members)
    for index, member in enumerate(members):
        span = member.span
        loop = loops.setdefault(span.parent_id, [])
        if span.running_total and span.model and span.model.input_tokens and span.model.output_tokens:
            loop.append(index)
        if not span.wants_tools or member is members[-1]:
            totals = [model for place in loops.pop(span.parent_id) if (model := members[place].span.model)]
            for place, use in zip(loop, _differences(totals), strict=True):
                own[place] = replace(members[place], span=replace(members[place].span, model=use))
    return own


def _differences(totals: list[ModelCall]) -> list[ModelCall]:
    """Each call's own usage. Counts that would leave a call no output, or a shorter history, are no running totals."""
    uses = totals[:1]
    for before, total in pairwise(totals):
        use = copy(total)
        for fact in USAGE_FACTS:
            if (count := getattr(total, fact)) is not None and count >= (earlier := getattr(before, fact) or 0):
                setattr(use, fact, count - earlier)
        wrote = (total.output_tokens or 0) > (before.output_tokens or 0)
        if not wrote or (total.input_tokens or 0) - (before.input_tokens or 0) < (uses[-1].input_tokens or 0):
            return totals
        uses.append(use)
    return uses


def _with_replies(members: list[Member], replies: Sequence[ReducedSpan]) -> list[Member]:
    """A reply is that of the call which ended last before its span did, unless their tokens differ."""
    members = list(members)
    by_end = sorted(range(len(members)), key=lambda index: members[index].span.end)
    ends = [members[index].span.end for index in by_end]
    for reply in sorted(replies, key=_END):
        if not (place := bisect_right(ends, reply.end)):
            continue
        member = members[index := by_end[place - 1]]
        use, seen = member.span.model, reply.model
        assert use is not None and seen is not None
        if not member.span.failed and seen.output_tokens in (None, use.output_tokens):
            resolved = use.disclosed or seen.resolved or use.resolved
            use = replace(use, resolved=resolved, finish=use.finish or seen.finish)
            # The step that is given the reply starts when the stream has closed.
            end = max(member.span.end, reply.start) if member.span.ends_early else member.span.end
            members[index] = replace(member, span=replace(member.span, model=use, end=end, ends_early=False))
    return members


def _merged(members: list[Member]) -> list[Member]:
    merged: dict[str, Member] = {}
    # An outer span that holds several calls has the content of the last.
    outer_ids = {
        member.within.span.span_id: member.span.span_id
        for member in sorted(members, key=_START)
        if member.within and member.within.span.role is MODEL
    }
    for member in members:
        if member.within and (outer_id := member.within.span.span_id) in outer_ids:
            is_last = outer_ids[outer_id] == member.span.span_id and not _has_own_failed_call(merged[outer_id].span)
            member = replace(member, span=_completed(member.span, merged[outer_id].span, is_last))
        merged[member.span.span_id] = member
    innermost = [member for span_id, member in merged.items() if span_id not in outer_ids]
    if outer_ids:
        _inherit_facts(innermost, merged)
    for outer_id, last_id in outer_ids.items():
        if _has_own_failed_call(host := merged[outer_id].span):
            innermost.append(replace(merged[outer_id], span=replace(host, start=merged[last_id].span.end)))
    innermost.sort(key=_START)
    kept = innermost[:1]
    for member in innermost[1:]:
        if member.span.library != kept[-1].span.library and _is_twin(kept[-1].span, member.span):
            span = _completed(member.span, kept[-1].span)
            span.model = _with_facts(span.model, kept[-1].span.model)
            kept[-1] = replace(kept[-1], span=span)
        else:
            kept.append(member)
    return kept


def _has_own_failed_call(outer: ReducedSpan) -> bool:
    """A library that writes on the application's span records a failed call there alone."""
    return bool(outer.name and outer.failed and outer.model and outer.model.input_tokens is None)


def timed(models: Sequence[Member], main_agent: str | None) -> tuple[ModelCall, ...]:
    made = []
    for member in models:
        span = member.span
        assert span.model is not None
        sub_agent = member.agent if member.agent != main_agent else None
        seconds = round(max(0.0, span.end - span.start) * 1e6) / 1e6  # Rounding to six places is far slower.
        made.append(replace(span.model, seconds=seconds, sub_agent=sub_agent))
    return tuple(made)


def uses(made: Sequence[ModelCall]) -> tuple[ModelUse, ...]:
    found: dict[tuple[str | None, ...], ModelUse] = {}
    for call in made:
        key = (call.requested, call.resolved, call.sub_agent, call.provider)
        if (total := found.get(key)) is None:
            total = found[key] = ModelUse(*key[:2], 0, sub_agent=call.sub_agent, provider=call.provider)
        total.calls += call.calls
        for fact in _SUMMED:
            if (value := getattr(call, fact)) is not None:
                setattr(total, fact, value + (getattr(total, fact) or 0))
    return tuple(found.values())


def errors_and_retries(models: Sequence[Member]) -> tuple[int, int]:
    """Retries are attempts beyond the first within a span, and calls that follow a failed one."""
    errors = retries = 0
    failed_at = inf
    for member in models:
        span = member.span
        retries += span.attempts - 1
        if errors and failed_at <= span.start + CLOCK_SLACK:
            retries += 1
        failed_at = inf
        if span.failed:
            errors, failed_at = errors + 1, span.end
    return errors, retries


def plus(total: int | None, more: int | None) -> int | None:
    return total if more is None else more + (total or 0)


def _with_notes(members: list[Member], notes: Sequence[ReducedSpan]) -> list[Member]:
    spans = {member.span.span_id: copy(member.span) for member in members}
    for note in notes:
        if not note.failed and (span := spans.get(note.span_id)):
            span.finished_calls = span.finished_calls or note.finished_calls
            span.tool_requests = span.tool_requests or note.tool_requests
            span.tool_results += tuple(result for result in note.tool_results if result not in span.tool_results[-16:])
            span.model = _with_facts(span.model, note.model, _LOGGED)
            span.answer = note.answer or span.answer
            span.wants_tools = span.wants_tools or note.wants_tools
            span.shows_calls = span.shows_calls or note.shows_calls
            span.prompt, span.toolset = span.prompt or note.prompt, span.toolset or note.toolset
            span.request = note.request or span.request
            if note.small_talk is not None:
                span.small_talk = note.small_talk
    return [replace(member, span=spans[member.span.span_id]) for member in members]


def _with_facts(use: ModelCall | None, other: ModelCall | None, facts: Iterable[str] = MODEL_FACTS) -> ModelCall | None:
    """A call's facts, with those that only another record of the same call has."""
    if not (use and other):
        return use
    return replace(use, **{fact: getattr(other, fact) for fact in facts if getattr(use, fact) is None})


def _completed(inner: ReducedSpan, outer: ReducedSpan, is_last: bool = True) -> ReducedSpan:
    """The inner span, with what only the outer one knows. The outer one saw the alias that the agent asked for."""
    assert inner.model is not None and outer.model is not None
    model = replace(inner.model, requested=outer.model.requested or inner.model.requested)
    if inner.failed:
        return replace(inner, model=model)
    model.resolved = model.resolved or outer.model.resolved
    if not is_last:
        return replace(inner, model=model, prompt=outer.prompt or inner.prompt, toolset=outer.toolset or inner.toolset)
    # Only a framework knows which of its tools merely delivers the answer.
    delivers = inner.wants_tools and outer.answer is not None
    return replace(
        inner,
        model=model,
        finished_calls=inner.finished_calls or outer.finished_calls,
        response=inner.response or outer.response,
        shows_calls=inner.shows_calls or outer.shows_calls,
        wants_tools=not delivers and (inner.wants_tools or outer.wants_tools),
        tool_requests=() if delivers else inner.tool_requests or outer.tool_requests,
        tool_results=inner.tool_results or outer.tool_results,
        answer=outer.answer or inner.answer,
        small_talk=inner.small_talk or outer.small_talk,
        request=inner.request or outer.request,
        prompt=outer.prompt or inner.prompt,
        toolset=outer.toolset or inner.toolset,
    )


def _inherit_facts(innermost: list[Member], merged: dict[str, Member]) -> None:
    """An outer span's tokens, and each of its other facts, count only where none of its inner spans has any."""
    families: dict[str, list[ModelCall]] = {}
    for member in innermost:
        if member.within and member.within.span.role is MODEL and member.span.model:
            families.setdefault(member.within.span.span_id, []).append(member.span.model)
    for outer_id, inner in families.items():
        lacking = [fact for fact in MODEL_FACTS if all(getattr(use, fact) is None for use in inner)]
        if all(use.input_tokens is None for use in inner):
            lacking += USAGE_FACTS
        for fact in lacking:
            setattr(inner[-1], fact, getattr(merged[outer_id].span.model, fact))


def _is_twin(earlier: ReducedSpan, later: ReducedSpan) -> bool:
    """Whether two libraries recorded one call side by side, as happens when one does not pass its context on."""
    if not earlier.model or not later.model:
        return False
    if later.start >= earlier.end:
        return earlier.ends_early and earlier.parent_id == later.parent_id
    if earlier.response and later.response:
        return earlier.response == later.response
    tokens = (earlier.model.input_tokens, earlier.model.output_tokens)
    if tokens == (None, None):
        return earlier.failed and later.failed
    return tokens == (later.model.input_tokens, later.model.output_tokens)
