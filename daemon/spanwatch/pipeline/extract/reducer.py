"""Reduce the content in a span's fields to the facts of a `ReducedSpan`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from spanwatch.pipeline.extract.call_facts import MODEL_FACTS, TOOL_FACTS, USAGE_FACTS
from spanwatch.pipeline.extract.dialects.dialect import SpanFields
from spanwatch.pipeline.extract.dialects.registry import ANSWER_TOOLS, MESSAGES, declared
from spanwatch.pipeline.extract.endings import is_block, is_cancellation, model_error_of
from spanwatch.pipeline.extract.messages import Message, split_history
from spanwatch.pipeline.extract.names import host_name, model_name, span_name
from spanwatch.pipeline.extract.prompts import is_small_talk, prompt_digest, toolset_digest
from spanwatch.pipeline.extract.provider_tools import FinishedCall
from spanwatch.pipeline.extract.reduced_span import AGENT, EXECUTION, MODEL, TOOL, WAIT, MessageCall, ReducedSpan
from spanwatch.pipeline.extract.tools import ERROR_EXCERPT_LENGTH, ToolReader
from spanwatch.pipeline.extract.values import as_count, as_text, first, members
from spanwatch.pipeline.otlp.model import Span
from spanwatch.privacy import digest, excerpt
from spanwatch.rules.model import RuleSet
from spanwatch_detectors.facts import Finish, ModelCall
from spanwatch_detectors.features.request_words import sketch_of

_INTERRUPT = re.compile("|".join(declared(lambda dialect: dialect.interrupts)))
_HAND_OFF = re.compile("|".join(declared(lambda dialect: dialect.hand_offs)))
_ASKS = re.compile(r"(?<!unexpected_)tool|(?<!malformed_)function_call", re.I)
_SERVER_KEYS = ("server.address", "mcp.server.name", "mcp.server", "peer.service", "net.peer.name")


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
        if fields.server is None and (role is TOOL or (role is MODEL and not fields.provider)):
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
            span.name = span_name(raw.name if fields.name is None else as_text(fields.name))
            if role is AGENT:
                _fill_agent(span, fields)
            elif fields.resolved:
                span.model = _model_use(fields)
        if fields.finished_calls:
            span.finished_calls = self._finished(fields.finished_calls)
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
        if fields.failed:
            self._fill_exception(span, (as_text(fields.name)[:200], as_text(fields.error_text)))
            return None
        has_facts = any(read(fields) is not None for read in MODEL_FACTS.values())
        if has_facts or fields.requested or fields.resolved or fields.input_tokens is not None:
            span.model = _model_use(fields)
        return self._fill_from_messages(span, fields)

    def _fill_exception(self, note: ReducedSpan, failure: tuple[str, ...]) -> None:
        """A log record does not say what kind of span raised, so the error is read for every kind."""
        note.failed, note.cancelled = True, is_cancellation(failure)
        note.paused = any(_INTERRUPT.search(text[:200]) for text in failure)
        note.call, note.model = self._tools.read("", None, None, failure), ModelCall(error=model_error_of(failure))
        self._fill_error(note, failure)

    def _fill_call(self, span: ReducedSpan, fields: SpanFields, failure: tuple[str, ...] | None) -> None:
        name = span_name(as_text(fields.name)) if fields.lookup else as_text(fields.name)
        span.call = self._tools.read(name, fields.arguments, fields.result, failure)
        span.call.lookup = fields.lookup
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
            span.wants_tools = fields.finish is not None and _ASKS.search(str(fields.finish)[:100]) is not None
            span.shows_calls = fields.has_tool_spans or (fields.finish is not None and not span.wants_tools)
            if outputs is not None and (output := MESSAGES.read_output(outputs, fields.has_choices)):
                answer = self._fill_from_output(span, output, fields.has_tool_spans)
            if fields.hides_calls and not fields.has_tool_spans:
                span.shows_calls = False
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
            request = MESSAGES.text_of(fields.request)
            span.small_talk, span.request = is_small_talk(request), sketch_of(request)
        is_midway = system and fields.has_tool_spans and span.wants_tools
        if (inputs := fields.inputs) and not (is_midway and _ends_in_tool_result(inputs)):
            self._fill_from_history(span, fields, split_history(inputs() if callable(inputs) else inputs))

    def _fill_from_output(self, span: ReducedSpan, output: Message, has_tool_spans: bool) -> str | None:
        span.shows_calls = True
        if span.role is not AGENT and (output.finished_calls or output.tool_results):
            span.finished_calls = self._finished(_take_finished(output))
        if output.tool_requests and output.tool_requests[-1].tool in ANSWER_TOOLS:
            span.wants_tools = False
            if (result := output.tool_requests[-1].arguments) is not None:
                named = members(result)
                return as_text(named["answer"] if named.keys() == {"answer"} else result)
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
        if request := MESSAGES.said_by_user(history[-1]):
            span.request = span.request or sketch_of(request)
            if not span.wants_tools:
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

    def _finished(self, calls: Sequence[FinishedCall]) -> tuple[MessageCall, ...]:
        reduced = []
        for made in calls:
            failure = None if made.error is None else ("", made.error)
            call = self._tools.read(made.tool, made.arguments, made.result, failure)
            call.dependency = host_name(made.server) if made.server else None
            reduced.append(MessageCall(_call_key(made.call_id), call))
        return tuple(reduced)


def _take_finished(output: Message) -> list[FinishedCall]:
    """A request whose result is in the same output was run by the provider, and is taken out of the requests."""
    results = {result.call_id: result for result in output.tool_results}
    finished = list(output.finished_calls)
    for call_id, tool, arguments in output.tool_requests:
        if result := results.get(call_id):
            finished.append(FinishedCall(call_id, tool, arguments, result.result, "" if result.failed else None))
    output.tool_requests = tuple(request for request in output.tool_requests if request.call_id not in results)
    return finished


def _call_key(call_id: Any) -> str:
    text: str = call_id if type(call_id) is str else as_text(call_id)
    return text if len(text) <= 64 and "@" not in text else str(digest(text))


def _only_asks_for_tools(outputs: str) -> bool:
    """This test spares most outputs from parsing. No answer's own text can pass it, as its quotes are escaped."""
    for word in ANSWER_TOOLS:
        if word in outputs:
            return False
    return '"tool_call"' in outputs and "_response" not in outputs and "server_tool" not in outputs


def _ends_in_tool_result(inputs: Any) -> bool:
    """This test spares most histories from parsing, as only a run's first one ends in the user's request."""
    return type(inputs) is str and (at := inputs.rfind('"role"')) >= 0 and '"tool"' in inputs[at : at + 14]


def _fill_model(span: ReducedSpan, fields: SpanFields) -> None:
    if span.failed and fields.resolved == fields.requested:
        fields.resolved = None  # No model answered; some libraries fill in the alias.
    span.model, span.running_total = _model_use(fields), fields.running_total
    span.ends_early = fields.ends_early
    if fields.host_span:
        span.name = span_name(fields.host_span)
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
    use = ModelCall(model_name(requested) if requested else None, model_name(resolved) if resolved else None)
    for fact in USAGE_FACTS:
        if (count := getattr(fields, fact)) is not None:
            setattr(use, fact, as_count(count))
    if use.cached_tokens or use.cache_write_tokens:
        _include_cache(use, as_count(fields.total_tokens))
    for fact, read in MODEL_FACTS.items():
        setattr(use, fact, read(fields))
    return use


def _include_cache(use: ModelCall, total: int | None) -> None:
    """Some libraries pass on a provider's input count that leaves out the cache. The other counts give it away."""
    cache, stated = (use.cached_tokens or 0) + (use.cache_write_tokens or 0), use.input_tokens
    if stated is not None and (stated < cache or total == stated + cache + (use.output_tokens or 0)):
        use.input_tokens = stated + cache


def _failure(span: ReducedSpan, fields: SpanFields, raw: Span) -> tuple[str, ...] | None:
    """The error's type and texts. Frameworks also raise to pause for a person or to hand over, which is no failure."""
    if fields.has_stale_error:
        return None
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
