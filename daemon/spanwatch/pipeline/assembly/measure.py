"""Turn the spans of one run into its facts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import inf

from msgspec.structs import astuple, replace

from spanwatch.pipeline.assembly import calls, model_calls
from spanwatch.pipeline.assembly.grouping import Group, Member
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
from spanwatch_detectors.facts import AgentKey, Answer, Outcome, RunFacts, Value

UNKNOWN_TASK_TYPE = "unknown"
_NO = ("false", "0", "no")


def measure(group: Group, notes: Sequence[ReducedSpan], complete: bool, continued: bool) -> RunFacts:
    """`notes` are the run's notes and outcomes, oldest first."""
    tool_parts: list[Member] = []
    model_spans: list[Member] = []
    agents: list[Member] = []
    labelled: list[ReducedSpan] = []
    dialects = set()
    paused, ended = False, -inf
    for member in group.members:
        step = member.step
        role = step.role
        if role is MODEL:
            model_spans.append(member)
        elif role is TOOL or role is EXECUTION or role is WAIT:
            tool_parts.append(member)
        elif role is AGENT and not member.delegated:
            agents.append(member)
        # A gateway or tool server in the same trace has a version and an environment of its own.
        if step.labels and step.agent == group.service:
            labelled.append(step)
        if step.end > ended:
            ended = step.end
        dialects.add(step.dialect)
        paused = paused or step.paused
    dialects.discard("")

    top = group.top
    llm_calls = model_calls.distinct(model_spans, notes)
    own_calls = [member for member in llm_calls if not member.delegated]
    leading = own_calls or tool_parts or agents
    main_agent = leading[0].agent if leading else None
    if tool_parts and own_calls and (led := [member.step for member in agents if member.step.led_by_model]):
        if own_calls[-1].step.wants_tools and (held_back := _held_back(tool_parts, own_calls[-1].step)):
            tool_parts, paused = [member for member in tool_parts if member.step.span_id not in held_back], True
        paused = paused or _resumes(tool_parts, own_calls[0].step, led[0])
    tool_calls = calls.from_spans(tool_parts, llm_calls, notes, main_agent) if tool_parts else ()
    if not tool_calls and not paused:
        tool_calls = calls.from_messages(llm_calls, main_agent)
    if group.above:
        labelled += [step for step in group.above if step.agent == group.service]
    labels = labels_of(labelled)
    llm_errors, llm_retries = model_calls.errors_and_retries(llm_calls)
    answer = None if paused and not _ends_in_answer(own_calls) else _answer(top, agents, own_calls, notes)
    gave_up = answer is None and any(member.step.failed for member in (*agents[-1:], *own_calls[-1:]))
    run = RunFacts(
        agent=agent_of(group.service, labels),
        task_type=labels.get("task_type") or _name_of(top, agents),
        trace_id=group.members[0].step.trace_id,
        span_id=(top or next(member.step for member in group.members if member.step.role is not PLAIN)).span_id,
        started=top.start if top else group.started,
        ended=ended,
        complete=complete,
        continued=continued,
        failed=not paused and (gave_up or bool(top and top.failed)),
        paused=paused,
        calls=tool_calls,
        calls_known=bool(tool_calls or tool_parts) or _shows_calls(llm_calls, agents),
        models=model_calls.uses(llm_calls, main_agent),
        llm_calls=len(llm_calls),
        llm_errors=llm_errors,
        llm_retries=llm_retries,
        answer=answer,
        dialects=tuple(sorted(dialects)),
    )
    _add_tokens(run, agents)
    _add_labels(run, labels)
    prompt = toolset = None
    for member in own_calls + agents:
        if member.agent == main_agent:
            step = member.step
            prompt, toolset = prompt or step.prompt, toolset or step.toolset
            if step.small_talk and not tool_calls:
                run.small_talk = True
    run.prompt, run.toolset = prompt, toolset
    if len(tool_parts) > len(tool_calls):
        run.waited = _covered(member.step for member in tool_parts if member.step.role is WAIT)
    if notes:
        run.outcomes = _outcomes(notes)
    return run


def labels_of(steps: Iterable[ReducedSpan]) -> dict[str, str]:
    """For each field, the best-ranked attribute; among equals, that of the earlier step."""
    best: Labels = {}
    previous = None
    for step in steps:
        if step.labels and step.labels is not previous:
            previous = step.labels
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


def _held_back(tool_parts: list[Member], last_model_call: ReducedSpan) -> set[str]:
    """The spans of calls that the run ended on, which neither returned nor failed: they await approval."""
    return {
        step.span_id
        for step in (member.step for member in tool_parts)
        if step.start + calls.CLOCK_SLACK >= last_model_call.end
        and step.call
        and step.call.arguments is not None
        and step.call.result is None
        and step.call.error is None
    }


def _resumes(tool_parts: list[Member], first_model_call: ReducedSpan, agent: ReducedSpan) -> bool:
    """A call that the agent made before asking any model was asked for in an earlier run."""
    return bool([member for member in tool_parts if agent.start <= member.step.start < first_model_call.start])


def _name_of(top: ReducedSpan | None, agents: list[Member]) -> str:
    if top and top.name and top.role in (AGENT, CHAIN, PLAIN):
        return top.name
    return agents[0].step.name if agents else UNKNOWN_TASK_TYPE


def _shows_calls(llm_calls: list[Member], agents: list[Member]) -> bool:
    """Whether a run without tool calls really made none."""
    answered = [member.step for member in llm_calls if not member.step.failed]
    if any(step.wants_tools and not step.shows_calls for step in answered):
        return False
    return bool(agents) or all(step.shows_calls for step in answered)


def _ends_in_answer(own_calls: list[Member]) -> bool:
    return bool(own_calls) and own_calls[-1].step.answer is not None


def _answer(
    top: ReducedSpan | None, agents: list[Member], own_calls: list[Member], notes: Sequence[ReducedSpan]
) -> Answer | None:
    if top and top.role is AGENT and top.answer:
        return top.answer
    if _ends_in_answer(own_calls):
        return own_calls[-1].step.answer
    tops = {member.step.span_id for member in agents}
    noted = [note.answer for note in notes if note.answer and note.span_id in tops]
    stated = [member.step.answer for member in agents[-1:] if member.step.answer]
    return next(iter(noted[-1:] or stated), top.answer if top else None)


def _add_tokens(run: RunFacts, agents: list[Member]) -> None:
    for use in run.models:
        run.input_tokens = model_calls.plus(run.input_tokens, use.input_tokens)
        run.output_tokens = model_calls.plus(run.output_tokens, use.output_tokens)
    if run.input_tokens is None and run.output_tokens is None and not run.continued:
        # Agent spans repeat their children's totals, so they count only where no child reports any.
        for member in agents:
            if (totals := member.step.model) and (totals.input_tokens or totals.output_tokens or not run.models):
                run.input_tokens, run.output_tokens = totals.input_tokens, totals.output_tokens
                run.models = run.models or (replace(totals, calls=0),)
                break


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


def _covered(steps: Iterable[ReducedSpan]) -> float:
    """The seconds during which at least one of the spans was open."""
    total = reached = 0.0
    for start, end in sorted((step.start, step.end) for step in steps):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return round(total, 6)


def _outcomes(notes: Sequence[ReducedSpan]) -> tuple[Outcome, ...]:
    return tuple({astuple(note.outcome): note.outcome for note in notes if note.outcome}.values())
