"""Tell a run that its user stopped from one that failed."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from spanwatch.pipeline.assembly.calls import CLOCK_SLACK
from spanwatch.pipeline.assembly.grouping import Group, Member
from spanwatch.pipeline.extract.reduced_span import MODEL, TOOL, ReducedSpan


def without_cancellation(group: Group, notes: Sequence[ReducedSpan]) -> tuple[Group, bool]:
    """The group without the errors that a user's cancellation left in it, and whether there was one.

    A timeout cancels a call too. But the run then goes on to another call, or ends in an error of its own.
    """
    ends = [member.span.end for member in group.members if member.span.cancelled]
    top = group.top
    if top and top.failed and not top.cancelled:
        return group, False
    if not (ends or (top and top.cancelled)):
        return group, not (top and top.answer) and _ends_in_silence(group, notes)
    calls = (member.span for member in group.members if member.span.role in (MODEL, TOOL))
    last_start = max((span.start for span in calls if not span.cancelled), default=0.0)
    if not (top and top.cancelled) and last_start + CLOCK_SLACK >= max(ends):
        return group, False
    members: dict[str, Member] = {}
    for member in group.members:
        span = member.span
        within = member.within and members.get(member.within.span.span_id, member.within)
        was_stopped = span.cancelled and span.end > last_start
        members[span.span_id] = replace(member, span=_cleared(span) if was_stopped else span, within=within)
    return replace(group, top=top and _cleared(top), members=list(members.values())), True


def _ends_in_silence(group: Group, notes: Sequence[ReducedSpan]) -> bool:
    """Python's SDK records no error for a cancellation. The last model call then ends with no sign of a reply.

    That proves something only if the library would have shown one: it did for an earlier call, or it recorded the
    input of the run's only call.
    """
    last = next((member.span for member in reversed(group.members) if member.span.role is MODEL), None)
    if last is None or not _is_silent(last) or any(note.answer for note in notes):
        return False
    if any(note.span_id == last.span_id and not _is_silent(note) for note in notes):
        return False
    others = [member.span for member in group.members if member.span.role in (MODEL, TOOL)]
    others = [span for span in others if span.role is TOOL or span.end <= last.start or not _is_silent(span)]
    if any(span.end > last.start + CLOCK_SLACK for span in others):
        return False
    if not others:
        return last.small_talk is not None
    return any(span.model and (span.model.finish or span.model.resolved) for span in others)


def _is_silent(span: ReducedSpan) -> bool:
    use = span.model
    if use and (use.output_tokens is not None or use.finish or use.disclosed):
        return False
    return not (span.failed or span.answer or span.wants_tools or span.ends_early or span.paused)


def _cleared(span: ReducedSpan) -> ReducedSpan:
    call = span.call and replace(span.call, error=None, error_excerpt=None, seconds=None, empty=None)
    model = span.model and replace(span.model, error=None, error_excerpt=None)
    return replace(span, failed=False, error_excerpt=None, call=call, model=model)
