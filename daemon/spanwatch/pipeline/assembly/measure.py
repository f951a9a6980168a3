"""Turn the spans of one run into its facts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from math import inf
from operator import attrgetter
from statistics import fmean
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple, replace

from spanwatch.pipeline.assembly import calls, model_calls
from spanwatch.pipeline.assembly.cancellation import without_cancellation
from spanwatch.pipeline.assembly.grouping import Group, Member, is_lookup
from spanwatch.pipeline.assembly.notes import with_logs
from spanwatch.pipeline.extract.labels import SPLIT, VALUE
from spanwatch.pipeline.extract.reduced_span import (
    AGENT,
    CHAIN,
    EXECUTION,
    MODEL,
    PLAIN,
    TOOL,
    WAIT,
    Labels,
    ReducedSpan,
)
from spanwatch_detectors.facts import AgentKey, Answer, ModelCall, Outcome, RunFacts, Segment, Value

UNKNOWN_TASK_TYPE = "unknown"
_NO = ("false", "0", "no")
_BY_END = attrgetter("end", "span_id")
_PER_RUN: dict[str, Callable[[list[Any]], float | str]] = {
    "sum": sum,
    "mean": fmean,
    "min": min,
    "max": max,
    "last": lambda values: values[-1],
}


class _Parts(Struct, gc=False):
    """A run's spans by their roles, and what must be gathered from all of them."""

    tools: list[Member]
    """Tool spans, with the executions and waits inside them."""
    models: list[Member]
    agents: list[Member]
    """The agents that no tool called."""
    labelled: list[ReducedSpan]
    dialects: set[str]
    ended: float
    paused: bool
    has_attributes: bool
    refused: bool = False
    lookups: list[Member] = []
    replies: list[ReducedSpan] = []
    """Steps of a framework that saw a model's raw reply."""


def measure(group: Group, notes: Sequence[ReducedSpan], complete: bool, continued: bool) -> RunFacts:
    """`notes` are the run's notes and outcomes, oldest first."""
    group, cancelled = without_cancellation(with_logs(group, notes) if notes else group, notes)
    top, parts = group.top, _parts_of(group)
    llm_calls = model_calls.distinct(parts.models, notes, parts.replies)
    own_calls = [member for member in llm_calls if not member.delegated]
    leading = own_calls or parts.tools or parts.agents
    main_agent = leading[0].agent if leading else None
    _find_pause(parts, own_calls)
    labels = labels_of(parts.labelled)
    made = model_calls.timed(llm_calls, main_agent)
    run = RunFacts(
        agent=agent_of(group.service, labels),
        task_type=labels.get("task_type") or _name_of(top, parts.agents),
        trace_id=group.members[0].span.trace_id,
        span_id=(top or next(member.span for member in group.members if member.span.role is not PLAIN)).span_id,
        started=top.start if top else group.started,
        ended=parts.ended,
        complete=complete,
        continued=continued,
        paused=parts.paused,
        cancelled=cancelled,
        refused=parts.refused or any(span.refused for span in (*group.aside, *notes)),
        models=model_calls.uses(made),
        model_calls=made,
        llm_calls=len(llm_calls),
        outcomes=_outcomes(notes) if notes else (),
        dialects=tuple(sorted(parts.dialects - {""})),
        reading=max([member.span.reading for member in group.members]),
        attributes=_attributes(group) if parts.has_attributes else None,
    )
    run.llm_errors, run.llm_retries = model_calls.errors_and_retries(llm_calls)
    _add_calls(run, parts, llm_calls, notes, main_agent)
    _add_ending(run, top, parts.agents, own_calls, notes)
    _add_inputs(run, own_calls + parts.agents, main_agent)
    run.request, run.segments = _request(top, parts.agents, own_calls), _segments(group)
    _add_tokens(run, parts.agents)
    _add_labels(run, labels)
    return run


def labels_of(spans: Iterable[ReducedSpan]) -> dict[str, str]:
    """For each field, the best-ranked attribute; among equals, that of the earlier span."""
    best: Labels = {}
    previous = None
    for span in spans:
        if span.labels and span.labels is not previous:
            previous = span.labels
            for field, label in previous.items():
                if field not in best or label[0] < best[field][0]:
                    best[field] = label
    return {field: label[1] for field, label in best.items()}


def agent_of(service: AgentKey, labels: dict[str, str]) -> AgentKey:
    if "agent" not in labels and "environment" not in labels:
        return service
    return replace(
        service, name=labels.get("agent", service.name), environment=labels.get("environment", service.environment)
    )


def _parts_of(group: Group) -> _Parts:
    parts = _Parts([], [], [], [], set(), -inf, False, bool(group.beside))
    for member in group.members:
        span = member.span
        role = span.role
        if role is MODEL:
            parts.models.append(member)
        elif role is TOOL or role is EXECUTION or role is WAIT:
            (parts.lookups if is_lookup(span) else parts.tools).append(member)
        elif role is CHAIN and span.model:
            parts.replies.append(span)
        elif role is AGENT and not member.delegated:
            parts.agents.append(member)
        # A gateway or tool server in the same trace has a version and an environment of its own.
        if span.labels and span.agent == group.service:
            parts.labelled.append(span)
        if span.end > parts.ended:
            parts.ended = span.end
        parts.dialects.add(span.dialect)
        if span.paused:
            parts.paused = True
        if span.refused:
            parts.refused = True
        if span.attributes or span.resource_attributes:
            parts.has_attributes = True
    for span in group.above:
        if span.agent == group.service:
            parts.labelled.append(span)
            parts.has_attributes |= bool(span.attributes or span.resource_attributes)
    return parts


def _find_pause(parts: _Parts, own_calls: list[Member]) -> None:
    """Notice from the order of calls a pause for approval that no span states, and drop the calls that await it."""
    if not (parts.tools and own_calls):
        return
    if led := [member.span for member in parts.agents if member.span.led_by_model]:
        if own_calls[-1].span.wants_tools and (held_back := _held_back(parts.tools, own_calls[-1].span)):
            parts.tools = [member for member in parts.tools if member.span.span_id not in held_back]
            parts.paused = True
        parts.paused = parts.paused or _resumes(parts.tools, own_calls[0].span, led[0])


def _held_back(tool_parts: list[Member], last_model_call: ReducedSpan) -> set[str]:
    """The spans of calls that the run ended on, which neither returned nor failed: they await approval."""
    return {
        span.span_id
        for span in (member.span for member in tool_parts)
        if span.start + calls.CLOCK_SLACK >= last_model_call.end
        and span.call
        and span.call.arguments is not None
        and span.call.result is None
        and span.call.error is None
    }


def _resumes(tool_parts: list[Member], first_model_call: ReducedSpan, agent: ReducedSpan) -> bool:
    """A call that the agent made before asking any model was asked for in an earlier run."""
    return bool([member for member in tool_parts if agent.start <= member.span.start < first_model_call.start])


def _name_of(top: ReducedSpan | None, agents: list[Member]) -> str:
    if top and top.name and top.role in (AGENT, CHAIN, PLAIN, MODEL):
        return top.name
    return next(filter(None, (member.span.name for member in agents)), UNKNOWN_TASK_TYPE)


def _shows_calls(llm_calls: list[Member], agents: list[Member]) -> bool:
    """Whether a run without tool calls really made none."""
    answered = [member.span for member in llm_calls if not member.span.failed]
    if any(span.wants_tools and not span.shows_calls for span in answered):
        return False
    if any(_awaited_tools(asking, following) for asking, following in pairwise(llm_calls)):
        return False
    return bool(agents) or all(span.shows_calls for span in answered)


def _awaited_tools(asking: Member, following: Member) -> bool:
    """A router or a hand-off also asks for a tool, but the next call is then another agent's or has another prompt."""
    ours, theirs = asking.span, following.span
    is_same_loop = asking.agent == following.agent and (ours.prompt, ours.toolset) == (theirs.prompt, theirs.toolset)
    return ours.wants_tools and not ours.failed and is_same_loop


def _ends_in_answer(own_calls: list[Member]) -> bool:
    return bool(own_calls) and own_calls[-1].span.answer is not None


def _is_opaque(answer: Answer) -> bool:
    return answer.hidden or (answer.serialised and not answer.readable)


def _answer(
    top: ReducedSpan | None, agents: list[Member], own_calls: list[Member], notes: Sequence[ReducedSpan]
) -> Answer | None:
    if top and top.role is AGENT and top.answer and not _is_opaque(top.answer):
        return top.answer
    if _ends_in_answer(own_calls):
        return own_calls[-1].span.answer
    tops = {member.span.span_id for member in agents}
    noted = [note.answer for note in notes if note.answer and note.span_id in tops]
    stated = [member.span.answer for member in agents[-1:] if member.span.answer]
    return next(iter(noted[-1:] or stated), top.answer if top else None)


def _add_calls(
    run: RunFacts, parts: _Parts, llm_calls: list[Member], notes: Sequence[ReducedSpan], main_agent: str | None
) -> None:
    run.calls = calls.of_run(parts.tools, parts.lookups, llm_calls, parts.agents, notes, main_agent, run.paused)
    found = bool(parts.tools) or any(not call.lookup for call in run.calls)
    run.calls_known = found or _shows_calls(llm_calls, parts.agents)
    if parts.lookups or len(parts.tools) != len(run.calls):
        run.waited = _covered(member.span for member in parts.tools if member.span.role is WAIT)


def _add_ending(
    run: RunFacts, top: ReducedSpan | None, agents: list[Member], own_calls: list[Member], notes: Sequence[ReducedSpan]
) -> None:
    if not run.paused or _ends_in_answer(own_calls):
        run.answer = _answer(top, agents, own_calls, notes)
    last = [top] if top else []
    if run.answer is None:
        last += [member.span for member in (*agents[-1:], *own_calls[-1:])]
    if not run.paused and (failed := [span for span in last if span.failed]):
        said = (span.error_excerpt or (span.model.error_excerpt if span.model else None) for span in failed)
        run.failed, run.error_excerpt = True, next(filter(None, said), None)
    if run.answer and run.answer.hidden:
        run.answer, run.answer_hidden = None, True


def _add_inputs(run: RunFacts, members: list[Member], main_agent: str | None) -> None:
    """Add what the main agent's model was given: its prompt, its tools and the user's turn."""
    for member in members:
        if member.agent == main_agent:
            span = member.span
            run.prompt, run.toolset = run.prompt or span.prompt, run.toolset or span.toolset
            if span.small_talk and all(call.lookup for call in run.calls):
                run.small_talk = True


def _request(top: ReducedSpan | None, agents: list[Member], own_calls: list[Member]) -> bytes | None:
    """Later calls do not count, as some frameworks hand the model its own observations as the user's turn."""
    for member in (*agents[:1], *own_calls[:1]):
        if member.span.request:
            return member.span.request
    return top.request if top and top.role is CHAIN else None


def _segments(group: Group) -> tuple[Segment, ...]:
    """Those of the top span, and of the span at which the work entered its service."""
    spans = [span for span in (group.top, *group.above) if span and span.segments and span.agent == group.service]
    if len(spans) == 1:
        return spans[0].segments
    return tuple({each.attribute: each for span in reversed(spans) for each in span.segments}.values())


def _add_tokens(run: RunFacts, agents: list[Member]) -> None:
    for use in run.models:
        run.input_tokens = model_calls.plus(run.input_tokens, use.input_tokens)
        run.output_tokens = model_calls.plus(run.output_tokens, use.output_tokens)
    if run.input_tokens is not None or run.output_tokens is not None or run.continued:
        return
    # Agent spans repeat their children's totals, so they count only where no child reports any.
    uses = model_calls.uses([replace(use, calls=0) for use in _agents_totals(agents) or _named_models(agents)])
    for use in uses:
        run.input_tokens = model_calls.plus(run.input_tokens, use.input_tokens)
        run.output_tokens = model_calls.plus(run.output_tokens, use.output_tokens)
    run.models = run.models or uses


def _agents_totals(agents: list[Member]) -> list[ModelCall]:
    """Agents come parents first, and one within another is already in that one's totals."""
    totals, covered_until = [], -inf
    for span in (member.span for member in agents):
        if span.model and (span.model.input_tokens or span.model.output_tokens) and span.end > covered_until:
            totals.append(span.model)
            covered_until = span.end
    return totals


def _named_models(agents: list[Member]) -> list[ModelCall]:
    return [member.span.model for member in agents if member.span.model][:1]


def _add_labels(run: RunFacts, labels: dict[str, str]) -> None:
    for field, text in sorted(labels.items()):
        if field in ("version", "task_id", "task_variant", "drill"):
            setattr(run, field, text)
        elif field == "conversation":
            run.conversation = int(text)
        elif field == "trap":
            run.trap = text.lower() not in _NO
        elif field.startswith(SPLIT):
            run.splits = {**(run.splits or {}), field.removeprefix(SPLIT): text}
        elif field.startswith(VALUE):
            run.values = {**(run.values or {}), field.removeprefix(VALUE): Value(int(text))}


def _attributes(group: Group) -> dict[str, float | str] | None:
    """Each attribute comes from the run's own spans, else from the nearest span above, else from the resource."""
    spans = {span.span_id: span for span in (*group.beside, *(member.span for member in group.members))}
    own = sorted(spans.values(), key=_BY_END)
    found: dict[str, list[float | str]] = {}
    for span in own:
        for key, value in (span.attributes or {}).items():
            found.setdefault(key, []).append(value)
    above = [span for span in group.above if span.agent == group.service]
    resources = [span.resource_attributes for span in (*own, *above) if span.agent == group.service]
    for fallback in filter(None, (*(span.attributes for span in above), *resources)):
        for key, value in fallback.items():
            found.setdefault(key, [value])
    # A key begins with its `per_run`, so spans that were read under earlier rules need no declaration.
    return {key: _PER_RUN[key.partition("(")[0]](found[key]) for key in sorted(found)} or None


def _covered(spans: Iterable[ReducedSpan]) -> float:
    """The seconds during which at least one of the spans was open."""
    total = reached = 0.0
    for start, end in sorted((span.start, span.end) for span in spans):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return round(total, 6)


def _outcomes(notes: Sequence[ReducedSpan]) -> tuple[Outcome, ...]:
    return tuple({astuple(note.outcome): note.outcome for note in notes if note.outcome}.values())
