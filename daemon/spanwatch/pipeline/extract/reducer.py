"""Reduce the content of a sighting to the facts of a step."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from spanwatch.pipeline.extract.answers import is_small_talk, prompt_digest, toolset_digest
from spanwatch.pipeline.extract.dialects.dialect import SpanFields
from spanwatch.pipeline.extract.messages import (
    Message,
    newest_replies,
    read_message,
    read_output,
    said_by_user,
    split_history,
    text_of,
)
from spanwatch.pipeline.extract.reduced_span import AGENT, EXECUTION, MODEL, TOOL, WAIT, Mention, ReducedSpan
from spanwatch.pipeline.extract.tools import ToolReader
from spanwatch.pipeline.extract.values import as_count, as_name, as_text, first
from spanwatch.pipeline.otlp.model import Span
from spanwatch.privacy import digest, safe_name
from spanwatch.rules.model import RuleSet
from spanwatch_detectors.facts import ModelUse

_INTERRUPT = re.compile(
    r"\b(?:GraphInterrupt|NodeInterrupt|ApprovalRequired|CallDeferred|InterruptException)\b|\bInterrupt\(value="
)
_HAND_OFF = re.compile(r"\bParentCommand\b|^Command\((?:graph|update|goto)=")
_STRUCTURED_OUTPUT_TOOL = "final_result"


class Reducer:
    """Answers are read best many at a time, so each method returns the text of the step's answer, if it has one."""

    def __init__(self, rules: RuleSet, excerpts: bool) -> None:
        self._tools = ToolReader(rules, excerpts)
        self._last_prompt: tuple[Any, int | None] = (None, None)

    def forget_content(self) -> None:
        self._last_prompt = (None, None)

    def fill(self, step: ReducedSpan, seen: SpanFields, span: Span) -> str | None:
        failure = None
        if span.error or seen.failed or seen.error_text or span.events or "error.type" in span.attributes:
            failure = _failure(step, seen, span)
        role = seen.role
        if role is TOOL:
            name = seen.name if type(seen.name) is str else as_text(seen.name)
            call = step.call = self._tools.read(name, seen.arguments, seen.result, failure)
            call.seconds = int((span.end - span.start) * 1e6 + 0.5) / 1e6
            if seen.call_id:
                step.call_id = _call_key(seen.call_id)
        elif role is MODEL:
            if failure and seen.resolved == seen.requested:
                seen.resolved = None  # No model answered; some libraries fill in the alias.
            step.model = _model_use(seen)
            if seen.attempts:
                step.attempts = as_count(seen.attempts) or 1
            if seen.response_id:
                step.response = digest(as_text(seen.response_id))
            return self._fill_from_messages(step, seen)
        elif role is EXECUTION or role is WAIT:
            step.call = self._tools.read("", None, None, failure) if failure else None
        else:
            step.name = safe_name(as_text(seen.name) or span.name)
            if role is AGENT:
                if seen.requested or seen.resolved or seen.input_tokens or seen.output_tokens:
                    step.model = _model_use(seen)
                step.led_by_model = seen.led_by_model
                seen.has_tool_spans = True
            return self._fill_from_messages(step, seen)
        return None

    def fill_note(self, step: ReducedSpan, seen: SpanFields) -> str | None:
        if not seen.call_id:
            return self._fill_from_messages(step, seen)
        step.call_id = _call_key(seen.call_id)
        step.call = self._tools.read(as_text(seen.name), seen.arguments, seen.result, None)
        return None

    def _fill_from_messages(self, step: ReducedSpan, seen: SpanFields) -> str | None:
        outputs, answer = seen.outputs, None
        if seen.has_tool_spans and type(outputs) is str and _only_asks_for_tools(outputs):
            step.wants_tools = step.shows_calls = True
        else:
            step.wants_tools = seen.finish is not None and "tool" in str(seen.finish)[:100]
            step.shows_calls = seen.has_tool_spans or (seen.finish is not None and not step.wants_tools)
            if outputs is not None and (output := read_output(outputs)):
                answer = self._fill_from_output(step, output, seen.has_tool_spans)
        if seen.answer is not None:
            answer = as_text(seen.answer)
        if seen.tools:
            step.toolset = toolset_digest(seen.tools)
        if system := seen.system:
            # Comparing with the last one costs a fraction of looking it up.
            if type(system) is not str or system != self._last_prompt[0]:
                self._last_prompt = (system, prompt_digest(system))
            step.prompt = self._last_prompt[1]
        if seen.request is not None:
            step.small_talk = is_small_talk(text_of(seen.request))
        if seen.inputs and not (seen.system and seen.has_tool_spans and step.wants_tools):
            self._fill_from_history(step, seen, split_history(seen.inputs() if callable(seen.inputs) else seen.inputs))
        return answer

    def _fill_from_output(self, step: ReducedSpan, output: Message, has_tool_spans: bool) -> str | None:
        step.shows_calls = True
        if output.asks and output.asks[-1].tool == _STRUCTURED_OUTPUT_TOOL:
            step.wants_tools = False
            if (result := output.asks[-1].arguments) is not None:
                return as_text(result)
        elif output.wants_tools:
            step.wants_tools = True
            step.asks = () if has_tool_spans else self._asks(output)
        elif not step.failed and (output.text or output.complete):
            step.wants_tools = False
            return output.text
        return None

    def _fill_from_history(self, step: ReducedSpan, seen: SpanFields, history: Sequence[Any]) -> None:
        if not history:
            return
        if not seen.system and (opening := read_message(history[0])).role == "system" and opening.text:
            step.prompt = prompt_digest(opening.text)
        if not step.wants_tools and (request := said_by_user(history[-1])):
            step.small_talk = is_small_talk(request)
        if not seen.has_tool_spans:
            step.replies = tuple(
                Mention(_call_key(call_id), self._tools.read("", None, result, ("",) if failed else None))
                for call_id, result, failed in newest_replies(history)
            )

    def _asks(self, output: Message) -> tuple[Mention, ...]:
        return tuple(
            Mention(_call_key(call_id), self._tools.read(tool, arguments, None, None))
            for call_id, tool, arguments in output.asks
        )


def _call_key(call_id: Any) -> str:
    text: str = call_id if type(call_id) is str else as_text(call_id)
    return text if len(text) <= 64 and "@" not in text else str(digest(text))


def _only_asks_for_tools(outputs: str) -> bool:
    """Saves parsing most outputs. Within a JSON string the closing quote would be escaped."""
    return '"tool_call"' in outputs and "_response" not in outputs and _STRUCTURED_OUTPUT_TOOL not in outputs


def _model_use(seen: SpanFields) -> ModelUse:
    requested, resolved, cached = seen.requested, seen.resolved, seen.cached_tokens
    return ModelUse(
        as_name(requested) if requested else None,
        as_name(resolved) if resolved else None,
        1,
        as_count(seen.input_tokens),
        None if cached is None else as_count(cached),
        as_count(seen.output_tokens),
    )


def _failure(step: ReducedSpan, seen: SpanFields, span: Span) -> tuple[str, ...] | None:
    """The error's type and texts. Frameworks also raise to pause for a person or to hand over, which is no failure."""
    attributes = span.attributes
    raised = next((event.attributes for event in reversed(span.events) if event.name == "exception"), {})
    kinds = (attributes.get("error.type"), first(attributes, "http.response.status_code"), raised.get("exception.type"))
    texts = (seen.error_text, raised.get("exception.message"), span.status_message)
    failure = (" ".join(as_text(kind)[:200] for kind in kinds if kind), *map(as_text, texts))
    openings = [text[:200] for text in failure if text]
    if any(map(_INTERRUPT.search, openings)):
        step.paused = True
    elif (span.error or seen.failed or attributes.get("error.type")) and not any(map(_HAND_OFF.search, openings)):
        step.failed = True
        return failure
    return None
