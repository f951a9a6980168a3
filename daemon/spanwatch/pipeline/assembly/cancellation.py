"""Tell a run that its user stopped from one that failed."""

from __future__ import annotations

from msgspec.structs import replace

from spanwatch.pipeline.assembly.calls import CLOCK_SLACK
from spanwatch.pipeline.assembly.grouping import Group, Member
from spanwatch.pipeline.extract.reduced_span import MODEL, TOOL, ReducedSpan


def without_cancellation(group: Group) -> tuple[Group, bool]:
    """The group without the errors that a user's cancellation left in it, and whether there was one.

    A timeout cancels a call too. But the run then goes on to another call, or ends in an error of its own.
    """
    ends = [member.span.end for member in group.members if member.span.cancelled]
    top = group.top
    if not (ends or (top and top.cancelled)) or (top and top.failed and not top.cancelled):
        return group, False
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


def _cleared(span: ReducedSpan) -> ReducedSpan:
    call = span.call and replace(span.call, error=None, error_excerpt=None, seconds=None, empty=None)
    model = span.model and replace(span.model, error=None, error_excerpt=None)
    return replace(span, failed=False, error_excerpt=None, call=call, model=model)
