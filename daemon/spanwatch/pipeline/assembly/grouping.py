"""Divide a trace's spans into runs."""

from __future__ import annotations

from itertools import takewhile
from operator import attrgetter

from msgspec import Struct, field

from spanwatch.pipeline.extract.dialects.registry import WITH_SERVER_SPANS
from spanwatch.pipeline.extract.reduced_span import AGENT, CHAIN, EVALUATOR, MODEL, PLAIN, TOOL, ReducedSpan
from spanwatch_detectors.facts import AgentKey

_MAX_ANCESTORS = 32
_BY_TIME = attrgetter("start", "end", "span_id")


class Member(Struct, gc=False):
    """A span with its place in a run."""

    span: ReducedSpan
    agent: str | None = None
    """The name of the nearest agent at or above it."""
    within: Member | None = None
    """The nearest model or tool call above it, unless an agent comes between."""
    delegated: bool = False
    """Somewhere beneath a tool call."""


class Group(Struct, gc=False):
    """The spans that would form one run, parents before children."""

    top: ReducedSpan | None
    """None for calls whose ancestors have not arrived."""
    service: AgentKey
    above: tuple[ReducedSpan, ...] = ()
    """The plain spans above the top, nearest first."""
    members: list[Member] = field(default_factory=list)
    aside: list[ReducedSpan] = field(default_factory=list)
    """Spans that close with the run but are not its work."""
    calls: int = 0
    """The number of its model and tool spans."""
    beside: list[ReducedSpan] = field(default_factory=list)
    """Plain spans in an application's own loop that lead to no call, but have attributes that detectors ask for."""

    @property
    def anchored(self) -> bool:
        """Whether nothing that is yet to arrive can enclose it."""
        return self.top is not None and (self.top.entry or any(span.entry for span in self.above))

    @property
    def started(self) -> float:
        return min(member.span.start for member in self.members)

    def span_ids(self) -> list[str]:
        ids = [member.span.span_id for member in self.members]
        return ids + [span.span_id for span in self.aside] if self.aside else ids

    def absorb(self, other: Group) -> None:
        self.members += other.members
        self.aside += other.aside
        self.calls += other.calls
        self.beside += other.beside


def is_server_half(span: ReducedSpan) -> bool:
    """Whether a tool span is a server's record of a call that an agent in another process made."""
    return span.entry and span.dialect in WITH_SERVER_SPANS


def is_lookup(span: ReducedSpan) -> bool:
    return span.call is not None and span.call.lookup


def divide(spans: dict[str, ReducedSpan]) -> list[Group]:
    """The topmost agent or chain tops a run, as does an agent in another service than its caller.

    Calls beneath no agent are an application's own loop, topped by the span at which work entered the process.
    The result does not depend on the order in which the spans arrived.
    """
    children: dict[str, list[ReducedSpan]] = {}
    heads = []
    for span in sorted(spans.values(), key=_BY_TIME):
        if span.parent_id in children:
            children[span.parent_id].append(span)
        elif span.parent_id in spans:
            children[span.parent_id] = [span]
        else:
            heads.append(span)
    groups: list[Group] = []
    loops: dict[str | AgentKey, Group] = {}
    pending: list[tuple[ReducedSpan, tuple[ReducedSpan, ...]]] = [(span, ()) for span in reversed(heads)]
    attributed: list[tuple[ReducedSpan, ...]] = []
    judges: list[tuple[ReducedSpan, ...]] = []
    while pending:
        span, above = pending.pop()
        role = span.role
        if role is PLAIN:
            path = (span, *above[: _MAX_ANCESTORS - 1])
            pending += [(child, path) for child in reversed(children.get(span.span_id, ()))]
            if span.attributes:
                attributed.append(path)
            continue
        if role is AGENT or role is CHAIN:
            groups.append(group := Group(span, span.agent, above))
        elif role is EVALUATOR:
            judges.append((span, *above))
            continue
        else:
            group = _loop_of(span, above, loops, groups)
        for callee in _descend(span, group, children):
            pending.append((callee, _ancestors_in_service(callee, spans)))
    for path in attributed:
        if loop := _loop_round(path, loops):
            loop.beside.append(path[0])
    for path in judges:
        if loop := _loop_round(path, loops):
            _set_aside(path[0], loop, children)
    return groups


def _loop_round(path: tuple[ReducedSpan, ...], loops: dict[str | AgentKey, Group]) -> Group | None:
    keys: list[str | AgentKey] = [span.span_id for span in path if span.entry] or [path[0].agent]
    return next(filter(None, map(loops.get, keys)), None)


def _loop_of(
    span: ReducedSpan, above: tuple[ReducedSpan, ...], loops: dict[str | AgentKey, Group], groups: list[Group]
) -> Group:
    top = next((ancestor for ancestor in above if ancestor.entry), span if _is_own_top(span) else None)
    key = top.span_id if top else span.agent
    if key not in loops:
        group = loops[key] = Group(top, (top or span).agent)
        if top is not None and top is not span:
            group.members.append(Member(top))
        groups.append(group)
    group = loops[key]
    group.members += [Member(ancestor) for ancestor in takewhile(lambda ancestor: ancestor is not top, above)]
    return group


def _is_own_top(span: ReducedSpan) -> bool:
    """A model span has a name only if it is the application's own span, on which a library wrote."""
    return not span.parent_id or (span.entry and span.role is MODEL and bool(span.name))


def _descend(head: ReducedSpan, group: Group, children: dict[str, list[ReducedSpan]]) -> list[ReducedSpan]:
    """Add a span and its descendants to a group, but for agents in other services, which are returned."""
    callees: list[ReducedSpan] = []
    stack = [Member(head, head.name if head.role is AGENT else None)]
    members, calls = group.members, 0
    while stack:
        members.append(member := stack.pop())
        span = member.span
        if is_call := span.role is TOOL or span.role is MODEL:
            calls += 1
        if span.span_id not in children:
            continue
        agent, within = member.agent, member if is_call else member.within
        delegated = member.delegated or span.role is TOOL
        for child in reversed(children[span.span_id]):
            role = child.role
            if role is EVALUATOR:
                _set_aside(child, group, children)
            elif role is not AGENT and role is not CHAIN:
                stack.append(Member(child, agent, within, delegated))
            elif child.agent != group.service:
                callees.append(child)
            elif role is AGENT:
                stack.append(Member(child, child.name, None, delegated))
            else:
                stack.append(Member(child, agent, within, delegated))
    group.calls += calls
    return callees


def _ancestors_in_service(span: ReducedSpan, spans: dict[str, ReducedSpan]) -> tuple[ReducedSpan, ...]:
    """The call from the other service counts as an entry, whether or not a span says so."""
    above: list[ReducedSpan] = []
    while len(above) < _MAX_ANCESTORS and (parent := spans.get(span.parent_id)) and parent.agent == span.agent:
        above.append(span := parent)
    return (*above, ReducedSpan(span.trace_id, span.end, parent_id=span.parent_id, entry=True))


def _set_aside(head: ReducedSpan, group: Group, children: dict[str, list[ReducedSpan]]) -> None:
    stack = [head]
    while stack:
        group.aside.append(span := stack.pop())
        stack += children.get(span.span_id, ())
