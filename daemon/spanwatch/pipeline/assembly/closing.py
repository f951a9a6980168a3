"""Decide which of a trace's groups of spans are runs that have ended."""

from __future__ import annotations

from collections.abc import Container
from math import inf

from spanwatch.pipeline.assembly.grouping import Group, is_lookup, is_server_half
from spanwatch.pipeline.assembly.trace import OpenTrace
from spanwatch.pipeline.extract.reduced_span import AGENT, CHAIN, MODEL, PLAIN, TOOL, ReducedSpan
from spanwatch_detectors.facts import AgentKey

SpanName = tuple[AgentKey, str]


def split_ended(
    groups: list[Group], trace: OpenTrace, now: float, inner_agents: Container[SpanName], loop_tops: Container[SpanName]
) -> tuple[list[Group], list[Group]]:
    """The groups whose top has waited out the grace period and expects no agent above it, and the others."""
    unfinished_since: dict[AgentKey, float] = {}
    if len(groups) > 1:
        groups = _with_orphans_adopted(groups)
        for group in groups:
            if group.calls and _is_part(group):
                unfinished_since[group.service] = min(group.started, unfinished_since.get(group.service, inf))
    ended: list[Group] = []
    left: list[Group] = []
    for group in groups:
        top = group.top
        if top is None and loop_tops and (outer := _enclosing_span(group)) and (outer.agent, outer.name) in loop_tops:
            group.top = outer if trace.due.get(outer.span_id, inf) <= now else None
            (ended if group.top else left).append(group)
        elif top is None or _due(top, group, trace) > now:
            left.append(group)
        elif group.anchored:
            ended.append(group)
        elif top.role is not AGENT or top.nested or (top.agent, top.name) in inner_agents:
            left.append(group)
        else:
            # An agent whose parent is unknown may be a sub-agent. Its caller would have left earlier calls behind.
            (left if unfinished_since.get(group.service, inf) < top.start else ended).append(group)
    return ended, left


def abandoned(groups: list[Group]) -> list[tuple[Group, bool]]:
    """What is left of a trace that went quiet: a run for each service, and whether it is complete."""
    by_service: dict[AgentKey, list[Group]] = {}
    for group in groups:
        group.top = group.top or _enclosing_span(group)
        by_service.setdefault(group.service, []).append(group)
    runs = []
    for service, parts in by_service.items():
        if all(part.top and not part.top.nested for part in parts):
            runs += [(part, True) for part in parts]
        else:
            whole = Group(None, service)
            for part in parts:
                whole.absorb(part)
            runs.append((whole, False))
    return runs


def is_run(group: Group, beside_agents: bool) -> bool:
    """Whether the spans show an agent at work, rather than a server's half of a call or a stray model call."""
    top = group.top
    if top and top.role is AGENT:
        return True
    spans = [member.span for member in group.members]
    has_models = any(span.role is MODEL for span in spans)
    has_tools = any(span.role is TOOL and not (is_server_half(span) or is_lookup(span)) for span in spans)
    if any(span.role is AGENT for span in spans) or (top and top.role is CHAIN and has_models):
        return True
    if has_models:
        return not beside_agents or has_tools or any(span.wants_tools for span in spans)
    return has_tools and not (top and top.role is PLAIN and top.parent_id)


def _enclosing_span(group: Group) -> ReducedSpan | None:
    """The application's own span round a loop that reached its answer, where the span above it was not exported."""
    spans = {member.span.span_id: member.span for member in group.members}
    heads = [span for span in spans.values() if span.parent_id not in spans]
    if len(heads) != 1 or heads[0].role is not PLAIN or heads[0].dialect or heads[0].agent != group.service:
        return None
    models = [span for span in spans.values() if span.role is MODEL]
    return heads[0] if models and not max(models, key=lambda span: span.end).wants_tools else None


def _due(top: ReducedSpan, group: Group, trace: OpenTrace) -> float:
    for span in (top, *group.above):
        if span.span_id in trace.due:
            return trace.due[span.span_id]
    return inf


def _is_part(group: Group) -> bool:
    return not group.anchored and (group.top is None or group.top.role is CHAIN or group.top.nested)


def _with_orphans_adopted(groups: list[Group]) -> list[Group]:
    """Calls whose link to the top was lost or filtered out belong to the trace's only agent, if it spans them."""
    anchored = [group for group in groups if group.anchored]
    whole = [group for group in anchored if group.top and group.top.role is not PLAIN] or anchored
    if len(whole) != 1 or (top := whole[0].top) is None:
        return groups
    if all(span.parent_id for span in (top, *whole[0].above)):
        return groups  # Another request of the same trace may still be running.
    kept = []
    for group in groups:
        if group is not whole[0] and _is_orphan_of(top, group):
            if _is_loop(group):
                group.members = [member for member in group.members if member.span.role is not PLAIN]
            whole[0].absorb(group)
        else:
            kept.append(group)
    return kept


def _is_loop(group: Group) -> bool:
    return group.top is None or group.top.role is PLAIN


def _is_orphan_of(top: ReducedSpan, group: Group) -> bool:
    if group.service != top.agent or (group.anchored and not _is_loop(group)):
        return False
    return all(top.start <= member.span.start <= top.end for member in group.members if member.span.role is not PLAIN)
