"""Turn batches of spans and log records into steps. No whole content gets past this point."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from operator import attrgetter

import structlog
from msgspec import Struct

from spanwatch.pipeline.extract import clipping, outcomes
from spanwatch.pipeline.extract.answers import AnswerReader
from spanwatch.pipeline.extract.dialects import custom, genai
from spanwatch.pipeline.extract.dialects.dialect import Evaluation, SpanFields
from spanwatch.pipeline.extract.dialects.registry import LOG_READERS, dialect_by_marks, dialect_of_scope
from spanwatch.pipeline.extract.labels import LabelReader
from spanwatch.pipeline.extract.reduced_span import (
    AGENT,
    MODEL,
    NO_AGENT,
    NOTE,
    OUTCOME,
    PLAIN,
    TOOL,
    Labels,
    ReducedSpan,
    Role,
)
from spanwatch.pipeline.extract.reducer import Reducer
from spanwatch.pipeline.extract.task_type_hints import TaskTypeAdvisor
from spanwatch.pipeline.extract.values import as_text
from spanwatch.pipeline.otlp.model import Batch, LogRecord, Span
from spanwatch.privacy import digest, safe_name
from spanwatch.rules.model import RuleSet
from spanwatch_detectors.facts import AgentKey, Outcome

_INTERNAL = 1
_ENTRY_KINDS = (2, 5)
_COUNTERS = (
    "spans",
    "logs",
    "logs_ignored",
    "spans_unreadable",
    "logs_unreadable",
    "spans_with_dropped_attributes",
    "spans_with_dropped_events",
    "answers_clipped",
    "content_clipped",
)


class _Sighted(Struct, gc=False):
    """A span on its way to a step."""

    span: Span
    step: ReducedSpan
    seen: SpanFields | None = None
    role: Role = PLAIN
    may_have_outcomes: bool = False
    readable: bool = True


_ROLE = attrgetter("role")


class SpanReader:
    """Use one per thread. `whole_answers` keeps each answer entire, though redacted, for printing."""

    def __init__(
        self,
        rules: RuleSet,
        excerpts: bool = True,
        whole_answers: bool = False,
        on_advice: Callable[[str], None] | None = None,
    ) -> None:
        self.counters: dict[str, int] = dict.fromkeys(_COUNTERS, 0)
        self._excerpts = excerpts
        self._whole_answers = whole_answers
        self._advisor = TaskTypeAdvisor(on_advice)
        self.set_rules(rules)

    def set_rules(self, rules: RuleSet) -> None:
        self._vocabulary = rules.mapping.spans
        self._labels = LabelReader(rules)
        self._reducer = Reducer(rules, self._excerpts)
        self._answers = AnswerReader(rules.summaries, self._excerpts, self._whole_answers)

    def warm(self) -> None:
        """Load the language pipeline now, rather than on the first answer."""
        self._answers.warm()

    def advice(self) -> list[str]:
        """A line for each agent whose task types are of little use."""
        return self._advisor.advice()

    def read(self, batch: Batch) -> list[ReducedSpan]:
        steps = self._read_spans(batch.spans)
        for record in batch.logs:
            try:
                self._read_log(record, steps)
            except Exception as error:
                self._count_unreadable("logs_unreadable", record.scope, error)
        self.counters["spans"] += len(batch.spans)
        self.counters["logs"] += len(batch.logs)
        self.counters["answers_clipped"] += self._answers.take_clipped()
        self.counters["content_clipped"] += clipping.take()
        self._reducer.forget_content()
        return steps

    def _read_spans(self, spans: list[Span]) -> list[ReducedSpan]:
        """In passes, and like spans together: a processor runs the same code much faster than ever different code."""
        sighted = self._sight(spans)
        self._reduce(sorted(sighted, key=_ROLE), spans)
        steps: list[ReducedSpan] = []
        for each in sighted:
            step, seen = each.step, each.seen
            is_call_midway = step.role is TOOL or (step.role is MODEL and step.wants_tools)
            if is_call_midway and seen and not (each.may_have_outcomes or seen.evaluations or each.span.events):
                steps.append(step)
                continue
            try:
                steps += (step, *self._note(each)) if each.readable else (step,)
            except Exception as error:
                steps.append(self._give_up(each, error).step)
        return steps

    def _reduce(self, sighted: list[_Sighted], spans: list[Span]) -> None:
        fill, tool_parents = self._reducer.fill, None
        answering: list[tuple[_Sighted, str]] = []
        for each in sighted:
            if (seen := each.seen) is None:
                continue
            span = each.span
            if not (seen.has_tool_spans or seen.role is TOOL or self._vocabulary):
                # A run with tool spans needs no calls recovered from its messages, which is the costliest to read.
                if tool_parents is None:
                    tool_parents = {other.parent_id: other.resource for other in spans if _is_tool(other)}
                seen.has_tool_spans = tool_parents.get(span.parent_id) is span.resource
            try:
                if (answer := fill(each.step, seen, span)) is not None:
                    answering.append((each, answer))
            except Exception as error:
                self._give_up(each, error)
        if answering:
            self._read_answers(answering)

    def _read_answers(self, answering: list[tuple[_Sighted, str]]) -> None:
        try:
            answers = self._answers.read_all([text for _, text in answering])
        except Exception as error:
            if len(answering) == 1:
                self._give_up(answering[0][0], error)
            else:
                for one in answering:
                    self._read_answers([one])
            return
        for (each, _), answer in zip(answering, answers, strict=True):
            each.step.answer = answer

    def _sight(self, spans: list[Span]) -> list[_Sighted]:
        """Each span's place, dialect and labels."""
        sighted = []
        resource = scope = by_scope = shared = None
        agent, library, vocabulary, read_labels = NO_AGENT, 0, self._vocabulary, self._labels.read
        for span in spans:
            try:
                if span.resource is not resource:
                    agent, shared = self._labels.agent_of(span.resource)
                    resource = span.resource
                if span.scope is not scope:
                    scope = span.scope
                    by_scope, library = dialect_of_scope(scope), _library(scope)
                step = _bare_step(span, agent)
                seen = custom.read(span, vocabulary) if vocabulary else None
                if seen is not None:
                    step.dialect = custom.NAME
                elif dialect := by_scope or dialect_by_marks(span):
                    seen, step.dialect = dialect.read(span), dialect.name
                labels = step.labels = read_labels(span.attributes)
                role = PLAIN
                if seen is not None:
                    role = step.role = seen.role
                    if seen.nested or seen.paused or seen.entry:
                        step.nested, step.paused, step.entry = seen.nested, seen.paused, step.entry or seen.entry
                    if span.dropped_attributes or span.dropped_events:
                        self.counters["spans_with_dropped_attributes"] += bool(span.dropped_attributes)
                        self.counters["spans_with_dropped_events"] += bool(span.dropped_events)
                elif step.entry or span.kind <= _INTERNAL:
                    step.name, step.failed = safe_name(span.name), span.error
                is_call = role is TOOL or role is MODEL
                if shared and (is_call or step.entry or role is AGENT):
                    step.labels = _overlaid(shared, labels) if labels else shared
                if is_call:
                    step.library = library
                has_outcomes = not is_call or (labels is not None and "outcome" in labels)
                sighted.append(_Sighted(span, step, seen, role, has_outcomes))
            except Exception as error:
                sighted.append(self._give_up(_Sighted(span, _bare_step(span, agent)), error))
        return sighted

    def _note(self, sighted: _Sighted) -> list[ReducedSpan]:
        """Tell the advisor of a span. Returns the outcomes that it holds."""
        span, step, seen = sighted.span, sighted.step, sighted.seen
        role, agent = step.role, step.agent
        if role is AGENT or (role is MODEL and not step.wants_tools):
            self._advisor.note_activity(step)
        found = []
        if sighted.may_have_outcomes:
            if role is not TOOL and role is not MODEL and not step.nested and (step.entry or role is AGENT):
                self._advisor.note_top(step, span.attributes)
            for outcome in outcomes.from_attributes(step.labels or {}, span.attributes):
                found.append(ReducedSpan(span.trace_id, span.end, OUTCOME, span.span_id, agent=agent, outcome=outcome))
        if span.events or (seen and seen.evaluations):
            in_events = [genai.evaluation_of(e.attributes) for e in span.events if e.name == genai.EVALUATION_EVENT]
            for evaluations in (*in_events, seen.evaluations if seen else ()):
                found += _evaluation_steps(evaluations, span.trace_id, span.span_id, span.end, agent)
        return found

    def _give_up(self, sighted: _Sighted, error: Exception) -> _Sighted:
        self._count_unreadable("spans_unreadable", sighted.span.scope, error)
        # Its children still need their link to the top.
        sighted.step, sighted.readable = _bare_step(sighted.span, sighted.step.agent), False
        return sighted

    def _read_log(self, record: LogRecord, steps: list[ReducedSpan]) -> None:
        seen: SpanFields | None = next(filter(None, (read(record) for read in LOG_READERS)), None)
        before = len(steps)
        if seen is not None:
            agent, _ = self._labels.agent_of(record.resource)
            steps += _evaluation_steps(seen.evaluations, record.trace_id, record.span_id, record.time, agent)
            if seen.role is NOTE and record.trace_id:
                note = ReducedSpan(record.trace_id, record.time, NOTE, record.span_id, agent=agent)
                if (answer := self._reducer.fill_note(note, seen)) is not None:
                    (note.answer,) = self._answers.read_all([answer])
                if note != ReducedSpan(record.trace_id, record.time, NOTE, record.span_id, agent=agent):
                    steps.append(note)
        if len(steps) == before:
            self.counters["logs_ignored"] += 1

    def _count_unreadable(self, counter: str, scope: str, error: Exception) -> None:
        self.counters[counter] += 1
        if self.counters[counter].bit_count() == 1:
            # The exception's text may quote content, so only its type is logged.
            log = structlog.get_logger()
            log.warning(counter, library=safe_name(scope), error=type(error).__name__, count=self.counters[counter])


def _is_tool(span: Span) -> bool:
    """A tool span with content. One without is completed from the messages."""
    if not span.parent_id or span.attributes.get("gen_ai.operation.name") != "execute_tool":
        return False
    return "gen_ai.tool.call.arguments" in span.attributes or any(
        event.name.startswith("gen_ai.") and event.name != genai.EVALUATION_EVENT for event in span.events
    )


def _bare_step(span: Span, agent: AgentKey) -> ReducedSpan:
    entry = not span.parent_id or span.remote_parent or span.kind in _ENTRY_KINDS
    return ReducedSpan(span.trace_id, span.end, PLAIN, span.span_id, span.parent_id, span.start, agent, entry=entry)


@lru_cache(maxsize=256)
def _library(scope: str) -> int:
    return digest(scope) & 0xFFFF


def _overlaid(resource: Labels, own: Labels) -> Labels:
    return resource | {field: label for field, label in own.items() if label[0] <= resource.get(field, label)[0]}


def _evaluation_steps(
    evaluations: tuple[Evaluation, ...], trace_id: str, span_id: str, at: float, agent: AgentKey
) -> list[ReducedSpan]:
    steps = []
    for evaluation in evaluations:
        outcome: Outcome | None = outcomes.from_evaluation(evaluation)
        response = digest(as_text(evaluation.response_id)) if evaluation.response_id else None
        if outcome and (trace_id or response):
            steps.append(ReducedSpan(trace_id, at, OUTCOME, span_id, agent=agent, response=response, outcome=outcome))
    return steps
