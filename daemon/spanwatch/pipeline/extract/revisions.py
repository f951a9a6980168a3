"""Which spans this version reads differently than earlier ones did. `judging/rereading.py` acts on it."""

from __future__ import annotations

import re
from typing import Any

import re2

from spanwatch.pipeline.extract.reduced_span import AGENT, EVALUATOR, MODEL, PLAIN, TOOL, ReducedSpan
from spanwatch.pipeline.extract.summaries.wording import pattern_for, words_for
from spanwatch.pipeline.extract.values import as_count, first, word_set
from spanwatch.pipeline.otlp.model import Span

READING = 1
"""Raise it in a release that reads some spans differently, and have `revision_of` give it for those."""

_DIALECTS = word_set(
    "agno crewai dspy google-adk haystack langsmith litellm llamaindex mastra mlflow openlit semantic-kernel "
    "smolagents spring-ai"
)
_INPUT_COUNTS = ("gen_ai.usage.input_tokens", "llm.token_count.prompt", "ai.usage.inputTokens")
_CONTENT = word_set(
    "gen_ai.tool.call.arguments gen_ai.tool.call.result input.value output.value traceloop.entity.input "
    "traceloop.entity.output langfuse.observation.input langfuse.observation.output"
)
_NEWLY_UNWRAPPED = re.compile(r"""\[?\{'|\{"(?:kwargs|blocks|args": \[\], "san)|\[?[\w(]{1,60}=""")
# Only English errors and small talk used to be recognised. RE2 finds so many alternatives in one pass.
_NEW_ERRORS = [pattern_for(key, but="en") for key in ("error_opening", "permission", "transient")]
_NEW_ERRORS.append("(?:missing required|received unexpected) (?:argument|parameter)|tool call (?:with name|arguments)")
_NEW_ERROR = re2.compile("|".join([*_NEW_ERRORS, *(f'"{key}"' for key in words_for("error_keys", but="en"))]).encode())
_NEW_COURTESIES = "|".join(words_for("courtesies", but="en") + words_for("closings", but="en")).replace("_", ".{1,9}")
_NEW_COURTESY = re2.compile(rf"(?:^|\W)(?:{_NEW_COURTESIES})(?:\W|$)".encode())
_EDGE = 300
_ONCE_CALLS = frozenset({"gen_ai.request.model", "gen_ai.tool.name", "tool.name", "llm.model_name"})


def revision_of(raw: Span, span: ReducedSpan) -> int:
    """The latest revision that may have changed the facts of this span, or 0. Too many marks do little harm."""
    if span.dialect in _DIALECTS or "{id}" in span.name or span.finished_calls:
        return 1
    if span.small_talk and _has_text(raw, _NEW_COURTESY):
        return 1
    if span.role is TOOL:
        return int(_is_call_reread(raw, span))
    if span.role is MODEL:
        return int(_is_model_reread(raw, span))
    if span.role is PLAIN:
        return int(bool(span.dialect) and not _ONCE_CALLS.isdisjoint(raw.attributes))
    if span.role is AGENT:
        return int(raw.name == "crewai.workflow" or (span.dialect == "openinference" and span.model is not None))
    return int(span.role is EVALUATOR)


def _is_call_reread(raw: Span, span: ReducedSpan) -> bool:
    if (span.call and span.call.lookup) or "rpc.status_code" in raw.attributes:
        return True
    if span.call and span.call.error and _has_text(raw, _NEW_ERROR):
        return True
    for key in _CONTENT.intersection(raw.attributes):
        text = raw.attributes[key]
        if type(text) is str and _NEWLY_UNWRAPPED.match(text):
            return True
    return False


def _has_text(raw: Span, wording: Any) -> bool:
    values = [raw.status_message, *raw.attributes.values()]
    values += (value for event in raw.events for value in event.attributes.values())
    edges = " ".join(f"{text[:_EDGE]} {text[-_EDGE:]}" for text in values if type(text) is str)
    return bool(wording.search(edges.lower().encode(errors="replace")))


def _is_model_reread(raw: Span, span: ReducedSpan) -> bool:
    attributes, use = raw.attributes, span.model
    if use is None:
        return False
    if use.cache_write_tokens:
        return True
    if span.dialect == "openinference":
        # Ordered parts, several choices, and counts or ids that only the raw reply has.
        if "anthropic" in raw.scope or "llm.output_messages.1.message.role" in attributes:
            return True
        if use.resolved != attributes.get("llm.model_name", use.resolved):
            return True
        return use.input_tokens != attributes.get("llm.token_count.prompt")
    if use.cached_tokens and as_count(first(attributes, *_INPUT_COUNTS)) not in (None, use.input_tokens):
        return True
    reasons = attributes.get("gen_ai.response.finish_reasons")
    return (type(reasons) is list and len(reasons) > 1) or (
        bool(reasons) and not (span.shows_calls or span.wants_tools)
    )
