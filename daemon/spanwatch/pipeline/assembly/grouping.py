"""Divide a trace's spans into runs."""

from __future__ import annotations

from itertools import takewhile
from operator import attrgetter

from msgspec import Struct, field

from spanwatch.pipeline.extract.reduced_span import AGENT, CHAIN, EVALUATOR, MODEL, PLAIN, TOOL, ReducedSpan
from spanwatch_detectors.facts import AgentKey

_MAX_ANCESTORS = 32
_BY_TIME = attrgetter("start", "end", "span_id")


class Member(Struct, gc=False):
    """A span with its place in a run."""

    step: ReducedSpan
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
    """Its model and tool spans."""

    @property
    def anchored(self) -> bool:
        """Whether nothing that is yet to arrive can enclose it."""
        return self.top is not None and (self.top.entry or any(step.entry for step in self.above))

    @property
    def started(self) -> float:
        return min(member.step.start for member in self.members)

    def span_ids(self) -> list[str]:
        ids = [member.step.span_id for member in self.members]
        return ids + [step.span_id for step in self.aside] if self.aside else ids

    def absorb(self, other: Group) -> None:
        self.members += other.members
        self.aside += other.aside
        self.calls += other.calls


def divide(spans: dict[str, ReducedSpan]) -> list[Group]:
    """The topmost agent or chain tops a run, as does an agent in another service than its caller.

    Calls beneath no agent are an application's own loop, topped by the span at which work entered the process.
    The result does not depend on the order in which the spans arrived.
    """
    children: dict[str, list[ReducedSpan]] = {}
    heads = []
    for step in sorted(spans.values(), key=_BY_TIME):
        if step.parent_id in children:
            children[step.parent_id].append(step)
        elif step.parent_id in spans:
            children[step.parent_id] = [step]
        else:
            heads.append(step)
    groups: list[Group] = []
    loops: dict[str | AgentKey, Group] = {}
    pending: list[tuple[ReducedSpan, tuple[ReducedSpan, ...]]] = [(step, ()) for step in reversed(heads)]
    while pending:
        step, above = pending.pop()
        role = step.role
        if role is PLAIN:
            path = (step, *above[: _MAX_ANCESTORS - 1])
            pending += [(child, path) for child in reversed(children.get(step.span_id, ()))]
            continue
        if role is AGENT or role is CHAIN:
            groups.append(group := Group(step, step.agent, above))
        elif role is EVALUATOR:
            continue
        else:
            group = _loop_of(step, above, loops, groups)
        for callee in _descend(step, group, children):
            pending.append((callee, _ancestors_in_service(callee, spans)))
    return groups


def _loop_of(
    step: ReducedSpan, above: tuple[ReducedSpan, ...], loops: dict[str | AgentKey, Group], groups: list[Group]
) -> Group:
    top = next((ancestor for ancestor in above if ancestor.entry), step if not step.parent_id else None)
    key = top.span_id if top else step.agent
    if key not in loops:
        group = loops[key] = Group(top, (top or step).agent)
        if top is not None and top is not step:
            group.members.append(Member(top))
        groups.append(group)
    group = loops[key]
    group.members += [Member(ancestor) for ancestor in takewhile(lambda ancestor: ancestor is not top, above)]
    return group


def _descend(head: ReducedSpan, group: Group, children: dict[str, list[ReducedSpan]]) -> list[ReducedSpan]:
    """Add a span and its descendants to a group, but for agents in other services, which are returned."""
    callees: list[ReducedSpan] = []
    stack = [Member(head, head.name if head.role is AGENT else None)]
    members, calls = group.members, 0
    while stack:
        members.append(member := stack.pop())
        step = member.step
        if is_call := step.role is TOOL or step.role is MODEL:
            calls += 1
        if step.span_id not in children:
            continue
        agent, within = member.agent, member if is_call else member.within
        delegated = member.delegated or step.role is TOOL
        for child in reversed(children[step.span_id]):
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


def _ancestors_in_service(step: ReducedSpan, spans: dict[str, ReducedSpan]) -> tuple[ReducedSpan, ...]:
    """The call from the other service counts as an entry, whether or not a span says so."""
    above: list[ReducedSpan] = []
    while len(above) < _MAX_ANCESTORS and (parent := spans.get(step.parent_id)) and parent.agent == step.agent:
        above.append(step := parent)
    return (*above, ReducedSpan(step.trace_id, step.end, parent_id=step.parent_id, entry=True))


def _set_aside(head: ReducedSpan, group: Group, children: dict[str, list[ReducedSpan]]) -> None:
    stack = [head]
    while stack:
        group.aside.append(step := stack.pop())
        stack += children.get(step.span_id, ())
