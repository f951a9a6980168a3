"""A run's model calls: each counted once, with what other spans and logs say of it."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from math import inf
from operator import attrgetter

from msgspec.structs import replace

from spanwatch.pipeline.assembly.calls import CLOCK_SLACK
from spanwatch.pipeline.assembly.grouping import Member
from spanwatch.pipeline.extract.call_facts import MODEL_FACTS, USAGE_FACTS
from spanwatch.pipeline.extract.reduced_span import MODEL, ReducedSpan
from spanwatch_detectors.facts import ModelCall, ModelUse

_START = attrgetter("span.start")
_SUMMED = (*USAGE_FACTS, "cost")


def distinct(members: list[Member], notes: Sequence[ReducedSpan]) -> list[Member]:
    """The innermost model spans, in order of start."""
    if notes:
        members = _with_notes(members, notes)
    if len(members) < 2:
        return members
    library = members[0].span.library
    for member in members:
        if member.within or member.span.library != library:
            return _merged(members)
    return sorted(members, key=_START)


def _merged(members: list[Member]) -> list[Member]:
    merged: dict[str, Member] = {}
    outer_ids = set()
    for member in members:
        outer = member.within
        if outer and outer.span.role is MODEL:
            outer_ids.add(outer.span.span_id)
            member = replace(member, span=_completed(member.span, merged[outer.span.span_id].span))
        merged[member.span.span_id] = member
    innermost = [member for span_id, member in merged.items() if span_id not in outer_ids]
    if outer_ids:
        _inherit_facts(innermost, merged)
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


def timed(models: Sequence[Member], main_agent: str | None) -> tuple[ModelCall, ...]:
    made = []
    for member in models:
        span = member.span
        assert span.model is not None
        sub_agent = member.agent if member.agent != main_agent else None
        made.append(replace(span.model, seconds=round(max(0.0, span.end - span.start), 6), sub_agent=sub_agent))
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
        if span := spans.get(note.span_id):
            span.tool_requests = span.tool_requests or note.tool_requests
            span.tool_results += tuple(result for result in note.tool_results if result not in span.tool_results[-16:])
            span.model = _with_facts(span.model, note.model)
            span.answer = note.answer or span.answer
            span.wants_tools = span.wants_tools or note.wants_tools
            span.shows_calls = span.shows_calls or note.shows_calls
            span.prompt, span.toolset = span.prompt or note.prompt, span.toolset or note.toolset
            if note.small_talk is not None:
                span.small_talk = note.small_talk
    return [replace(member, span=spans[member.span.span_id]) for member in members]


def _with_facts(use: ModelCall | None, other: ModelCall | None) -> ModelCall | None:
    """A call's facts, with those that only another record of the same call has."""
    if not (use and other):
        return use
    return replace(use, **{fact: getattr(other, fact) for fact in MODEL_FACTS if getattr(use, fact) is None})


def _completed(inner: ReducedSpan, outer: ReducedSpan) -> ReducedSpan:
    """The inner span, with what only the outer one knows. The outer one saw the alias that the agent asked for."""
    assert inner.model is not None and outer.model is not None
    model = replace(inner.model, requested=outer.model.requested or inner.model.requested)
    if inner.failed:
        return replace(inner, model=model)
    model.resolved = model.resolved or outer.model.resolved
    return replace(
        inner,
        model=model,
        response=inner.response or outer.response,
        shows_calls=inner.shows_calls or outer.shows_calls,
        wants_tools=inner.wants_tools or outer.wants_tools,
        tool_requests=inner.tool_requests or outer.tool_requests,
        tool_results=inner.tool_results or outer.tool_results,
        answer=outer.answer or inner.answer,
        small_talk=inner.small_talk or outer.small_talk,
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
    if later.start >= earlier.end or not earlier.model or not later.model:
        return False
    if earlier.response and later.response:
        return earlier.response == later.response
    tokens = (earlier.model.input_tokens, earlier.model.output_tokens)
    if tokens == (None, None):
        return earlier.failed and later.failed
    return tokens == (later.model.input_tokens, later.model.output_tokens)
