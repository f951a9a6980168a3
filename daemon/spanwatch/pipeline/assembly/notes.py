"""Add to a run's spans what its log records say."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy

from msgspec.structs import replace

from spanwatch.pipeline.assembly.grouping import Group, Member
from spanwatch.pipeline.extract.reduced_span import MODEL, NOTE, ReducedSpan
from spanwatch_detectors.facts import ErrorKind, ModelError


def with_logs(group: Group, notes: Sequence[ReducedSpan]) -> Group:
    """The group with the exceptions that were logged, and with the model calls that were only logged."""
    if raised := {note.span_id: note for note in notes if note.failed}:
        group = _with_exceptions(group, raised)
    logged = [note for note in notes if note.role is NOTE and note.model and note.model.model]
    if not logged or any(member.span.role is MODEL for member in group.members):
        return group
    parents = {member.span.span_id: member for member in group.members}
    calls = []
    for index, note in enumerate(logged):
        parent = parents.get(note.span_id, group.members[0])
        span = replace(note, role=MODEL, span_id=f"{note.span_id}/{index}", parent_id=note.span_id, start=note.end)
        calls.append(Member(span, parent.agent, None, parent.delegated or parent.span.call is not None))
    return replace(group, members=group.members + calls)


def _with_exceptions(group: Group, raised: dict[str, ReducedSpan]) -> Group:
    """An exception explains a span's failure. It does not prove one, as the code may have caught it."""
    members = []
    top = group.top
    for member in group.members:
        if member.span.failed and (note := raised.get(member.span.span_id)):
            span = _explained(member.span, note)
            top = span if member.span is top else top
            member = replace(member, span=span)
        members.append(member)
    return replace(group, top=top, members=members)


def _explained(span: ReducedSpan, note: ReducedSpan) -> ReducedSpan:
    assert note.call is not None and note.model is not None
    span = replace(span, call=copy(span.call), model=copy(span.model), cancelled=span.cancelled or note.cancelled)
    if note.paused:
        span.failed, span.paused = False, True
    elif span.call:
        if span.call.error in (None, ErrorKind.OTHER):
            span.call.error, span.call.error_excerpt = note.call.error, note.error_excerpt
    elif span.role is MODEL and span.model:
        if span.model.error in (None, ModelError.OTHER):
            span.model.error, span.model.error_excerpt = note.model.error, note.error_excerpt
    else:
        span.error_excerpt, span.refused = note.error_excerpt or span.error_excerpt, span.refused or note.refused
    return span
