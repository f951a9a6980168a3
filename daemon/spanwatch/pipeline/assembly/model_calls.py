"""A run's model calls: each counted once, with what other spans and logs say of it."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from math import inf
from operator import attrgetter

from msgspec.structs import replace

from spanwatch.pipeline.assembly.calls import CLOCK_SLACK
from spanwatch.pipeline.assembly.grouping import Member
from spanwatch.pipeline.extract.reduced_span import MODEL, ReducedSpan
from spanwatch_detectors.facts import ModelUse

_START = attrgetter("step.start")


def distinct(members: list[Member], notes: Sequence[ReducedSpan]) -> list[Member]:
    """The innermost model spans, in order of start."""
    if notes:
        members = _with_notes(members, notes)
    if len(members) < 2:
        return members
    library = members[0].step.library
    for member in members:
        if member.within or member.step.library != library:
            return _merged(members)
    return sorted(members, key=_START)


def _merged(members: list[Member]) -> list[Member]:
    merged: dict[str, Member] = {}
    outer_ids = set()
    for member in members:
        outer = member.within
        if outer and outer.step.role is MODEL:
            outer_ids.add(outer.step.span_id)
            member = replace(member, step=_completed(member.step, merged[outer.step.span_id].step))
        merged[member.step.span_id] = member
    innermost = [member for span_id, member in merged.items() if span_id not in outer_ids]
    if outer_ids:
        _inherit_usage(innermost, merged)
    innermost.sort(key=_START)
    kept = innermost[:1]
    for member in innermost[1:]:
        if member.step.library != kept[-1].step.library and _is_twin(kept[-1].step, member.step):
            kept[-1] = replace(kept[-1], step=_completed(member.step, kept[-1].step))
        else:
            kept.append(member)
    return kept


def uses(models: Sequence[Member], main_agent: str | None) -> tuple[ModelUse, ...]:
    found: dict[tuple[str | None, str | None, str | None], list[ModelUse]] = {}
    for member in models:
        use = member.step.model
        assert use is not None
        key = (use.requested, use.resolved, member.agent if member.agent != main_agent else None)
        found.setdefault(key, []).append(use)
    return tuple([_total(alike, sub_agent) for (_, _, sub_agent), alike in found.items()])


def _total(alike: list[ModelUse], sub_agent: str | None) -> ModelUse:
    input_tokens = cached_tokens = output_tokens = None
    for use in alike:
        if use.input_tokens is not None:
            input_tokens = use.input_tokens + (input_tokens or 0)
        if use.cached_tokens is not None:
            cached_tokens = use.cached_tokens + (cached_tokens or 0)
        if use.output_tokens is not None:
            output_tokens = use.output_tokens + (output_tokens or 0)
    return ModelUse(use.requested, use.resolved, len(alike), input_tokens, cached_tokens, output_tokens, sub_agent)


def errors_and_retries(models: Sequence[Member]) -> tuple[int, int]:
    """Retries are attempts beyond the first within a span, and calls that follow a failed one."""
    errors = retries = 0
    failed_at = inf
    for member in models:
        step = member.step
        retries += step.attempts - 1
        if errors and failed_at <= step.start + CLOCK_SLACK:
            retries += 1
        failed_at = inf
        if step.failed:
            errors, failed_at = errors + 1, step.end
    return errors, retries


def plus(total: int | None, more: int | None) -> int | None:
    return total if more is None else more + (total or 0)


def _with_notes(members: list[Member], notes: Sequence[ReducedSpan]) -> list[Member]:
    steps = {member.step.span_id: copy(member.step) for member in members}
    for note in notes:
        if step := steps.get(note.span_id):
            step.asks = step.asks or note.asks
            step.replies += tuple(reply for reply in note.replies if reply not in step.replies[-16:])
            step.answer = note.answer or step.answer
            step.wants_tools = step.wants_tools or note.wants_tools
            step.shows_calls = step.shows_calls or note.shows_calls
            step.prompt, step.toolset = step.prompt or note.prompt, step.toolset or note.toolset
            if note.small_talk is not None:
                step.small_talk = note.small_talk
    return [replace(member, step=steps[member.step.span_id]) for member in members]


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
        asks=inner.asks or outer.asks,
        replies=inner.replies or outer.replies,
        answer=outer.answer or inner.answer,
        small_talk=inner.small_talk or outer.small_talk,
        prompt=outer.prompt or inner.prompt,
        toolset=outer.toolset or inner.toolset,
    )


def _inherit_usage(innermost: list[Member], merged: dict[str, Member]) -> None:
    """An outer span's tokens count only where none of its inner spans reports any."""
    families: dict[str, list[ReducedSpan]] = {}
    for member in innermost:
        if member.within and member.within.step.role is MODEL:
            families.setdefault(member.within.step.span_id, []).append(member.step)
    for outer_id, steps in families.items():
        outer, last = merged[outer_id].step.model, steps[-1].model
        if outer and last and all(step.model and step.model.input_tokens is None for step in steps):
            last.input_tokens, last.cached_tokens = outer.input_tokens, outer.cached_tokens
            last.output_tokens = outer.output_tokens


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
