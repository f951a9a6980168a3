"""The inputs without which a detector is blind."""

from __future__ import annotations

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from spanwatch_detectors.facts import RunFacts


class Need(StrEnum):
    """An input that a detector needs and that spans may lack."""

    TOOL_CALLS = "tool_calls"
    TOOL_CONTENT = "tool_content"
    TOOL_TIMING = "tool_timing"
    RESOLVED_MODEL = "resolved_model"
    TOKENS = "tokens"
    ANSWER = "answer"
    KNOWN_LANGUAGE = "known_language"
    CONFIGURATION = "configuration"
    OUTCOMES = "outcomes"
    PROSE_ANSWER = "prose_answer"
    """An answer in sentences, and not a serialised object."""
    TOOL_ARGUMENT = "tool_argument"
    """The argument that a rule names. Only the rule's sentinel can tell that it is missing."""
    ATTRIBUTE = "attribute"
    """Each of the detector's own `attributes`."""
    MODEL_CALLS = "model_calls"
    """A span for each model call, and not only the totals on the agent's."""
    FINISH_REASONS = "finish_reasons"
    CACHED_TOKENS = "cached_tokens"
    PRICES = "prices"
    RESULT_FIELDS = "result_fields"
    """Tool results that are JSON records."""
    TOOL_ERRORS = "tool_errors"
    """A result or a span's status, either of which would show that a call failed."""


class Gap(NamedTuple):
    """An input that a rule lacks, with what would supply it. An empty cure stands for that of the agent's library."""

    need: Need
    cure: str = ""


def _any_call_has(fact: str) -> Callable[[RunFacts], bool | None]:
    def check(run: RunFacts) -> bool | None:
        for call in run.calls:
            if getattr(call, fact) is not None:
                return True
        return False if run.calls else None

    return check


def _tool_calls(run: RunFacts) -> bool | None:
    """A run that needed no tool does not prove that a call would have shown."""
    return True if run.calls else None if run.calls_known else False


def _tool_errors(run: RunFacts) -> bool | None:
    """A call that is known only from the model's request would look the same had it failed."""
    for call in run.calls:
        if call.result is not None or call.error or (call.seconds is not None and not call.always_ok):
            return True
    return False if run.calls else None


def _no_model_answered(run: RunFacts) -> bool:
    return 0 < run.llm_calls == run.llm_errors


def _resolved_model(run: RunFacts) -> bool | None:
    """The id of a model that is seldom called, such as a guardrail's, says nothing about the alias in main use."""
    if len(run.models) == 1 and run.models[0].disclosed:
        return True
    disclosed = {use.requested for use in run.models if use.disclosed}
    if not disclosed:
        return None if _no_model_answered(run) else False
    return sum(use.calls if use.requested in disclosed else -use.calls for use in run.models) >= 0


def _tokens(run: RunFacts) -> bool | None:
    return True if run.tokens is not None else None if _no_model_answered(run) else False


def _answer(run: RunFacts) -> bool | None:
    return True if run.answer else None if run.failed or run.paused or run.cancelled else False


def _any_answered_call_has(fact: str) -> Callable[[RunFacts], bool | None]:
    def check(run: RunFacts) -> bool | None:
        for use in run.model_calls or run.models:
            if getattr(use, fact, None) is not None:
                return True
        return None if _no_model_answered(run) or run.cancelled else False

    return check


def _result_fields(run: RunFacts) -> bool | None:
    found = None
    for call in run.calls:
        if call.empty is False and call.error is None:
            if call.result_fields:
                return True
            found = False
    return found


CARRIED: dict[Need, Callable[[RunFacts], bool | None]] = {
    Need.TOOL_CALLS: _tool_calls,
    Need.TOOL_CONTENT: _any_call_has("result"),
    Need.TOOL_TIMING: _any_call_has("seconds"),
    Need.RESOLVED_MODEL: _resolved_model,
    Need.TOKENS: _tokens,
    Need.ANSWER: _answer,
    Need.KNOWN_LANGUAGE: lambda run: run.answer.readable if run.answer and not run.answer.serialised else None,
    Need.CONFIGURATION: lambda run: run.version is not None or run.prompt is not None or run.toolset is not None,
    Need.OUTCOMES: lambda run: bool(run.outcomes),
    Need.PROSE_ANSWER: lambda run: False if run.answer_hidden else not run.answer.serialised if run.answer else None,
    Need.TOOL_ARGUMENT: lambda run: None,
    Need.ATTRIBUTE: lambda run: None,
    Need.MODEL_CALLS: lambda run: run.llm_calls > 0,
    Need.FINISH_REASONS: _any_answered_call_has("finish"),
    Need.CACHED_TOKENS: _any_answered_call_has("cached_tokens"),
    Need.PRICES: lambda run: run.cost is not None if run.tokens else None,
    Need.RESULT_FIELDS: _result_fields,
    Need.TOOL_ERRORS: _tool_errors,
}
BY_MAJORITY = frozenset({Need.KNOWN_LANGUAGE, Need.PROSE_ANSWER})
"""These are missing when most recent runs lack them. Any other is missing only when all do."""


def carried(run: RunFacts, need: Need) -> bool | None:
    """Whether the run carries an input, or None where it had no occasion to."""
    return CARRIED[need](run)
