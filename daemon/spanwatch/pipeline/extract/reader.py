"""Turn batches of spans and log records into reduced spans. No whole content gets past this point."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from operator import attrgetter

import structlog
from msgspec import Struct

from spanwatch.pipeline.extract import clipping, outcomes, roles
from spanwatch.pipeline.extract.answers import AnswerReader
from spanwatch.pipeline.extract.attributes import AttributeReader
from spanwatch.pipeline.extract.dialects import registry
from spanwatch.pipeline.extract.dialects.dialect import Evaluation, SpanFields
from spanwatch.pipeline.extract.labels import LabelReader
from spanwatch.pipeline.extract.names import span_name
from spanwatch.pipeline.extract.reduced_span import (
    AGENT,
    CHAIN,
    EVALUATOR,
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
from spanwatch.pipeline.extract.revisions import revision_of
from spanwatch.pipeline.extract.segments import SegmentReader
from spanwatch.pipeline.extract.selecting import selection_for
from spanwatch.pipeline.extract.task_type_hints import TaskTypeAdvisor
from spanwatch.pipeline.extract.unread import UnreadSpans
from spanwatch.pipeline.extract.values import as_text
from spanwatch.pipeline.otlp.model import Attributes, Batch, LogRecord, Span
from spanwatch.privacy import digest, safe_name
from spanwatch.rules.model import RuleSet
from spanwatch_detectors.facts import AgentKey, Segment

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
    "attributes_dropped",
)


class _Reading(Struct, gc=False):
    """A span between the reader's passes."""

    raw: Span
    span: ReducedSpan
    fields: SpanFields | None = None
    role: Role = PLAIN
    may_have_outcomes: bool = False
    readable: bool = True


class _Resource(Struct, gc=False):
    """What a resource says about all its spans."""

    agent: AgentKey = NO_AGENT
    labels: Labels | None = None
    attributes: dict[str, float | str] | None = None
    segments: tuple[Segment, ...] = ()


_ROLE = attrgetter("role")
_RAW_AND_REDUCED = attrgetter("raw", "span")


class SpanReader:
    """The first stage of the pipeline, which reads each span in its dialect and keeps only facts.

    Use one per thread. `whole_answers` keeps each answer entire, though redacted, for printing.
    """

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
        self.unread = UnreadSpans()
        self.set_rules(rules)

    def set_rules(self, rules: RuleSet) -> None:
        self._mappings = rules.mapping.spans
        self._attributes = AttributeReader(wanted, self.counters) if (wanted := rules.attributes) else None
        self._labels = LabelReader(rules)
        self.selection = selection_for(
            rules, (*self._labels.keys, *(self._attributes.keys if self._attributes else ()))
        )
        """What a decoder may leave out of the batches for this reader."""
        self._segments = SegmentReader(self._labels.standard)
        self._reducer = Reducer(rules, self._excerpts)
        self._answers = AnswerReader(rules.summaries, self._excerpts, self._whole_answers)

    def warm(self) -> None:
        """Load the language pipeline now, rather than on the first answer."""
        self._answers.warm()

    def advice(self) -> list[str]:
        """A line for each agent whose task types are of little use."""
        return self._advisor.advice()

    def read(self, batch: Batch) -> list[ReducedSpan]:
        token = clipping.counters.set(self.counters)
        try:
            spans = self._read_spans(batch.spans)
            for record in batch.logs:
                try:
                    self._read_log(record, spans)
                except Exception as error:
                    self._count_unreadable("logs_unreadable", record.scope, error)
        finally:
            clipping.counters.reset(token)
        self.counters["spans"] += len(batch.spans)
        self.counters["logs"] += len(batch.logs)
        self.counters["answers_clipped"] += self._answers.take_clipped()
        self._reducer.forget_content()
        return spans

    def _read_spans(self, raws: list[Span]) -> list[ReducedSpan]:
        """Read in passes, with spans of one role together: a processor is much faster when it repeats the same code."""
        readings, in_order = self._identify_all(raws)
        self._reduce(sorted(readings, key=_ROLE))
        self.unread.note(map(_RAW_AND_REDUCED, readings))
        spans: list[ReducedSpan] = []
        for reading in in_order:
            if isinstance(reading, ReducedSpan):
                spans.append(reading)
                continue
            span, fields = reading.span, reading.fields
            span.reading = revision_of(reading.raw, span)
            is_midway = span.role is TOOL or (span.role is MODEL and span.wants_tools)
            if is_midway and fields and not (reading.may_have_outcomes or fields.evaluations or reading.raw.events):
                spans.append(span)
                continue
            try:
                if reading.readable:
                    self._tell_advisor(reading)
                    spans += (span, *_outcomes_in(reading))
                else:
                    spans.append(span)
            except Exception as error:
                spans.append(self._give_up(reading, error).span)
        return spans

    def _identify_all(self, raws: list[Span]) -> tuple[list[_Reading], list[_Reading | ReducedSpan]]:
        """The spans that need further passes, and then these among the plain ones that do not."""
        found: list[_Reading | ReducedSpan] = []
        resource, library = _Resource(), registry.library_named("")
        last_resource = last_library = None
        for raw in raws:
            try:
                if raw.resource is not last_resource:
                    resource, last_resource = self._read_resource(raw.resource), raw.resource
                if raw.plain:
                    found.append(_bare_span(raw, resource.agent))
                    continue
                if raw.scope is not last_library:
                    library, last_library = registry.library_named(raw.scope), raw.scope
                found.append(self._identify(raw, resource, library))
            except Exception as error:
                found.append(self._give_up(_Reading(raw, _bare_span(raw, resource.agent)), error))
        return [each for each in found if type(each) is _Reading], found

    def _read_resource(self, resource: Attributes) -> _Resource:
        agent, labels = self._labels.agent_of(resource)
        attributes = self._attributes.read(resource) if self._attributes else None
        return _Resource(agent, labels, attributes, self._segments.of_resource(resource))

    def _identify(self, raw: Span, resource: _Resource, library: registry.Library) -> _Reading:
        """Find a span's role, its labels and the attributes that detectors ask for."""
        span = _bare_span(raw, resource.agent)
        if fields := self._read_fields(raw, span, library):
            span.role, span.nested, span.paused = fields.role, fields.nested, fields.paused
            span.entry = span.entry or fields.entry
        elif span.entry or raw.kind <= _INTERNAL:
            span.name = span_name(raw.name)
            if raw.error:
                self._reducer.fill_plain(span, raw)
        labels = span.labels = self._labels.read(raw.attributes)
        if self._attributes:
            span.attributes = self._attributes.read(raw.attributes, raw.name)
        role = span.role
        if is_call := role is TOOL or role is MODEL:
            span.library = library.digest
        # Every run has one of these spans, so the others need no copy of what the resource says.
        if is_call or span.entry or role is AGENT:
            span.resource_attributes = resource.attributes
            if resource.labels:
                span.labels = _overlaid(resource.labels, labels) if labels else resource.labels
        if span.entry or role is AGENT:
            span.segments = self._segments.of_span(raw.attributes, raw.trace_id) + resource.segments
        return _Reading(raw, span, fields, role, not is_call or (labels is not None and "outcome" in labels))

    def _read_fields(self, raw: Span, span: ReducedSpan, library: registry.Library) -> SpanFields | None:
        entry = registry.mapped_entry(raw, self._mappings) if self._mappings else None
        if entry and entry.role:
            if (fields := registry.read_mapped(raw, entry, self._mappings)) is None:
                return None
            span.dialect = registry.MAPPED.name
        elif dialect := library.dialect or registry.dialect_of(raw):
            fields, span.dialect = roles.corrected(dialect.read(raw), raw), dialect.name
            if entry:
                registry.correct_mapped(fields, raw, entry)
            if library.runs_tools and (fields.role is MODEL or fields.role is CHAIN):
                fields.has_tool_spans = True
        else:
            return None
        if raw.dropped_attributes or raw.dropped_events:
            self.counters["spans_with_dropped_attributes"] += bool(raw.dropped_attributes)
            self.counters["spans_with_dropped_events"] += bool(raw.dropped_events)
        return fields

    def _reduce(self, readings: list[_Reading]) -> None:
        fill, tool_parents = self._reducer.fill, None
        answering: list[tuple[_Reading, str]] = []
        for reading in readings:
            if (fields := reading.fields) is None:
                continue
            raw = reading.raw
            if not (fields.has_tool_spans or fields.role is TOOL or self._mappings):
                # A run whose tool spans have content needs no calls recovered from its messages, which is costly.
                if tool_parents is None:
                    tools = filter(registry.is_tool_with_content, (each.raw for each in readings))
                    tool_parents = {tool.parent_id: tool.resource for tool in tools if tool.parent_id}
                fields.has_tool_spans = tool_parents.get(raw.parent_id) is raw.resource
            try:
                if (answer := fill(reading.span, fields, raw)) is not None:
                    answering.append((reading, answer))
            except Exception as error:
                self._give_up(reading, error)
        if answering:
            self._read_answers(answering)

    def _read_answers(self, answering: list[tuple[_Reading, str]]) -> None:
        try:
            answers = self._answers.read_all([text for _, text in answering])
        except Exception as error:
            if len(answering) == 1:
                self._give_up(answering[0][0], error)
            else:
                for one in answering:
                    self._read_answers([one])
            return
        for (reading, _), answer in zip(answering, answers, strict=True):
            reading.span.answer = answer

    def _tell_advisor(self, reading: _Reading) -> None:
        span, role = reading.span, reading.role
        if role is AGENT or (role is MODEL and not span.wants_tools):
            self._advisor.note_activity(span)
        if role is not TOOL and role is not MODEL and not span.nested and (span.entry or role is AGENT):
            self._advisor.note_top(span, reading.raw.attributes)

    def _give_up(self, reading: _Reading, error: Exception) -> _Reading:
        self._count_unreadable("spans_unreadable", reading.raw.scope, error)
        # The span's children still need their link to the top.
        reading.span, reading.readable = _bare_span(reading.raw, reading.span.agent), False
        return reading

    def _read_log(self, record: LogRecord, spans: list[ReducedSpan]) -> None:
        fields: SpanFields | None = next(filter(None, (read(record) for read in registry.LOG_READERS)), None)
        before = len(spans)
        if fields is not None:
            agent, _ = self._labels.agent_of(record.resource)
            spans += _evaluation_spans(fields.evaluations, record.trace_id, record.span_id, record.time, agent)
            if fields.role is NOTE and record.trace_id:
                note = ReducedSpan(record.trace_id, record.time, NOTE, record.span_id, agent=agent)
                if (answer := self._reducer.fill_note(note, fields)) is not None:
                    (note.answer,) = self._answers.read_all([answer])
                if note != ReducedSpan(record.trace_id, record.time, NOTE, record.span_id, agent=agent):
                    spans.append(note)
        if len(spans) == before:
            self.counters["logs_ignored"] += 1

    def _count_unreadable(self, counter: str, library: str, error: Exception) -> None:
        self.counters[counter] += 1
        if self.counters[counter].bit_count() == 1:
            # The exception's text may quote content, so only its type is logged.
            log = structlog.get_logger()
            log.warning(counter, library=safe_name(library), error=type(error).__name__, count=self.counters[counter])


def _bare_span(raw: Span, agent: AgentKey) -> ReducedSpan:
    span = ReducedSpan(raw.trace_id, raw.end, PLAIN, raw.span_id, raw.parent_id, raw.start, agent)
    span.entry = not raw.parent_id or raw.remote_parent or raw.kind in _ENTRY_KINDS
    span.lost = raw.lost
    return span


def _overlaid(resource: Labels, own: Labels) -> Labels:
    return resource | {field: label for field, label in own.items() if label[0] <= resource.get(field, label)[0]}


def _outcomes_in(reading: _Reading) -> list[ReducedSpan]:
    raw, span, fields = reading.raw, reading.span, reading.fields
    found = []
    if reading.may_have_outcomes:
        for outcome in outcomes.from_attributes(span.labels or {}, raw.attributes):
            found.append(ReducedSpan(raw.trace_id, raw.end, OUTCOME, raw.span_id, agent=span.agent, outcome=outcome))
    if raw.events or (fields and fields.evaluations):
        evaluations = (*registry.evaluations_in(raw), *(fields.evaluations if fields else ()))
        # An evaluator that runs after the work is in a trace of its own, and links to the span that it judged.
        is_about_link = span.role is EVALUATOR or (span.role is PLAIN and not raw.parent_id)
        trace_id, span_id = raw.link if raw.link and is_about_link else (raw.trace_id, raw.span_id)
        found += _evaluation_spans(evaluations, trace_id, span_id, raw.end, span.agent)
    return found


def _evaluation_spans(
    evaluations: Iterable[Evaluation], trace_id: str, span_id: str, at: float, agent: AgentKey
) -> list[ReducedSpan]:
    spans = []
    for evaluation in evaluations:
        outcome = outcomes.from_evaluation(evaluation)
        response = digest(as_text(evaluation.response_id)) if evaluation.response_id else None
        if outcome and (trace_id or response):
            spans.append(ReducedSpan(trace_id, at, OUTCOME, span_id, agent=agent, response=response, outcome=outcome))
    return spans
