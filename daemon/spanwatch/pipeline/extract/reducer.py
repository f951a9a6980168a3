"""Reduce the content in a span's fields to the facts of a `ReducedSpan`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from spanwatch.pipeline.extract.call_facts import MODEL_FACTS, TOOL_FACTS, USAGE_FACTS
from spanwatch.pipeline.extract.dialects.dialect import SpanFields
from spanwatch.pipeline.extract.dialects.registry import MESSAGES, declared
from spanwatch.pipeline.extract.endings import is_block, is_cancellation, model_error_of
from spanwatch.pipeline.extract.messages import Message, split_history
from spanwatch.pipeline.extract.prompts import is_small_talk, prompt_digest, toolset_digest
from spanwatch.pipeline.extract.reduced_span import AGENT, EXECUTION, MODEL, TOOL, WAIT, MessageCall, ReducedSpan
from spanwatch.pipeline.extract.tools import ERROR_EXCERPT_LENGTH, ToolReader
from spanwatch.pipeline.extract.values import as_count, as_name, as_text, first
from spanwatch.pipeline.otlp.model import Span
from spanwatch.privacy import digest, excerpt, safe_name
from spanwatch.rules.model import RuleSet
from spanwatch_detectors.facts import Finish, ModelCall

_INTERRUPT = re.compile("|".join(declared(lambda dialect: dialect.interrupts)))
_HAND_OFF = re.compile("|".join(declared(lambda dialect: dialect.hand_offs)))
_SERVER_KEYS = ("server.address", "mcp.server.name", "mcp.server", "peer.service", "net.peer.name")
_ANSWER_TOOLS = declared(lambda dialect: dialect.answer_tools)


class Reducer:
    """A reducer of content. Answers are read best many at a time, so its methods return an answer's text unread."""

    def __init__(self, rules: RuleSet, excerpts: bool) -> None:
        self._tools = ToolReader(rules, excerpts)
        self._excerpts = excerpts
        self._last_prompt: tuple[Any, int | None] = (None, None)

    def forget_content(self) -> None:
        self._last_prompt = (None, None)

    def fill(self, span: ReducedSpan, fields: SpanFields, raw: Span) -> str | None:
        failure = None
        if raw.error or fields.failed or fields.error_text or raw.events or "error.type" in raw.attributes:
            failure = _failure(span, fields, raw)
        role = fields.role
        fields.seconds = int((raw.end - raw.start) * 1e6 + 0.5) / 1e6
        span.refused = fields.refused
        if not fields.server and (role is TOOL or (role is MODEL and not fields.provider)):
            fields.server = first(raw.attributes, *_SERVER_KEYS)
        if role is TOOL:
            self._fill_call(span, fields, failure)
            return None
        if role is EXECUTION or role is WAIT:
            span.call = self._tools.read("", None, None, failure) if failure else None
            return None
        if role is MODEL:
            _fill_model(span, fields)
        else:
            span.name = safe_name(as_text(fields.name) or raw.name)
            if role is AGENT:
                _fill_agent(span, fields)
        if failure:
            self._fill_error(span, failure)
        return self._fill_from_messages(span, fields)

    def fill_plain(self, span: ReducedSpan, raw: Span) -> None:
        """A span of no dialect may top a run, so its error is kept too."""
        if failure := _failure(span, SpanFields(), raw):
            self._fill_error(span, failure)

    def _fill_error(self, span: ReducedSpan, failure: tuple[str, ...]) -> None:
        said = next(filter(None, (*failure[1:], failure[0])), None) if self._excerpts else None
        quote = excerpt(said, ERROR_EXCERPT_LENGTH) if said else None
        blocked = is_block(failure)
        if span.role is MODEL and span.model:
            span.model.error, span.model.error_excerpt = model_error_of(failure), quote
            if blocked:
                span.model.finish = Finish.CONTENT_FILTER
        else:
            span.error_excerpt, span.refused = quote, span.refused or blocked

    def fill_note(self, span: ReducedSpan, fields: SpanFields) -> str | None:
        if fields.call_id:
            self._fill_call(span, fields, None)
            return None
        if any(read(fields) is not None for read in MODEL_FACTS.values()):
            span.model = _model_use(fields)
        return self._fill_from_messages(span, fields)

    def _fill_call(self, span: ReducedSpan, fields: SpanFields, failure: tuple[str, ...] | None) -> None:
        span.call = self._tools.read(as_text(fields.name), fields.arguments, fields.result, failure)
        for fact, read in TOOL_FACTS.items():
            if (value := read(fields)) is not None:
                setattr(span.call, fact, value)
        if fields.call_id:
            span.call_id = _call_key(fields.call_id)

    def _fill_from_messages(self, span: ReducedSpan, fields: SpanFields) -> str | None:
        outputs, answer = fields.outputs, None
        if fields.has_tool_spans and type(outputs) is str and _only_asks_for_tools(outputs):
            span.wants_tools = span.shows_calls = True
        else:
            span.wants_tools = fields.finish is not None and "tool" in str(fields.finish)[:100]
            span.shows_calls = fields.has_tool_spans or (fields.finish is not None and not span.wants_tools)
            if outputs is not None and (output := MESSAGES.read_output(outputs)):
                answer = self._fill_from_output(span, output, fields.has_tool_spans)
        self._fill_from_inputs(span, fields)
        return answer if fields.answer is None else as_text(fields.answer)

    def _fill_from_inputs(self, span: ReducedSpan, fields: SpanFields) -> None:
        if fields.tools:
            span.toolset = toolset_digest(fields.tools)
        if system := fields.system:
            # Comparing a prompt with the last one costs a fraction of looking it up.
            if type(system) is not str or system != self._last_prompt[0]:
                self._last_prompt = (system, prompt_digest(system))
            span.prompt = self._last_prompt[1]
        if fields.request is not None:
            span.small_talk = is_small_talk(MESSAGES.text_of(fields.request))
        if (inputs := fields.inputs) and not (system and fields.has_tool_spans and span.wants_tools):
            self._fill_from_history(span, fields, split_history(inputs() if callable(inputs) else inputs))

    def _fill_from_output(self, span: ReducedSpan, output: Message, has_tool_spans: bool) -> str | None:
        span.shows_calls = True
        if output.tool_requests and output.tool_requests[-1].tool in _ANSWER_TOOLS:
            span.wants_tools = False
            if (result := output.tool_requests[-1].arguments) is not None:
                return as_text(result)
        elif output.wants_tools:
            span.wants_tools = True
            span.tool_requests = () if has_tool_spans else self._requests(output)
        elif not span.failed and (output.text or output.complete):
            span.wants_tools = False
            return output.text
        return None

    def _fill_from_history(self, span: ReducedSpan, fields: SpanFields, history: Sequence[Any]) -> None:
        if not history:
            return
        if not fields.system and (opening := MESSAGES.read(history[0])).role == "system" and opening.text:
            span.prompt = prompt_digest(opening.text)
        if not span.wants_tools and (request := MESSAGES.said_by_user(history[-1])):
            span.small_talk = is_small_talk(request)
        if not fields.has_tool_spans:
            span.tool_results = tuple(
                MessageCall(_call_key(call_id), self._tools.read("", None, result, ("",) if failed else None))
                for call_id, result, failed in MESSAGES.newest_results(history)
            )

    def _requests(self, output: Message) -> tuple[MessageCall, ...]:
        return tuple(
            MessageCall(_call_key(call_id), self._tools.read(tool, arguments, None, None))
            for call_id, tool, arguments in output.tool_requests
        )


def _call_key(call_id: Any) -> str:
    text: str = call_id if type(call_id) is str else as_text(call_id)
    return text if len(text) <= 64 and "@" not in text else str(digest(text))


def _only_asks_for_tools(outputs: str) -> bool:
    """This test spares most outputs from parsing. No answer's own text can pass it, as its quotes are escaped."""
    for word in _ANSWER_TOOLS:
        if word in outputs:
            return False
    return '"tool_call"' in outputs and "_response" not in outputs


def _fill_model(span: ReducedSpan, fields: SpanFields) -> None:
    if span.failed and fields.resolved == fields.requested:
        fields.resolved = None  # No model answered; some libraries fill in the alias.
    span.model = _model_use(fields)
    if fields.attempts:
        span.attempts = as_count(fields.attempts) or 1
    if fields.response_id:
        span.response = digest(as_text(fields.response_id))


def _fill_agent(span: ReducedSpan, fields: SpanFields) -> None:
    if fields.requested or fields.resolved or fields.input_tokens or fields.output_tokens:
        span.model = _model_use(fields)
    span.led_by_model = fields.led_by_model
    fields.has_tool_spans = True


def _model_use(fields: SpanFields) -> ModelCall:
    requested, resolved = fields.requested, fields.resolved
    use = ModelCall(as_name(requested) if requested else None, as_name(resolved) if resolved else None)
    for fact in USAGE_FACTS:
        if (count := getattr(fields, fact)) is not None:
            setattr(use, fact, as_count(count))
    for fact, read in MODEL_FACTS.items():
        setattr(use, fact, read(fields))
    return use


def _failure(span: ReducedSpan, fields: SpanFields, raw: Span) -> tuple[str, ...] | None:
    """The error's type and texts. Frameworks also raise to pause for a person or to hand over, which is no failure."""
    attributes = raw.attributes
    raised = next((event.attributes for event in reversed(raw.events) if event.name == "exception"), {})
    kinds = (attributes.get("error.type"), first(attributes, "http.response.status_code"), raised.get("exception.type"))
    texts = (fields.error_text, raised.get("exception.message"), raw.status_message)
    failure = (" ".join(as_text(kind)[:200] for kind in kinds if kind), *map(as_text, texts))
    openings = [text[:200] for text in failure if text]
    if any(map(_INTERRUPT.search, openings)):
        span.paused = True
    elif (raw.error or fields.failed or attributes.get("error.type")) and not any(map(_HAND_OFF.search, openings)):
        span.failed, span.cancelled = True, is_cancellation(failure)
        return failure
    return None
