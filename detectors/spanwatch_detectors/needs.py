"""The inputs without which a detector is blind."""

from __future__ import annotations

from collections.abc import Callable
from enum import StrEnum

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


def _any_call_has(fact: str) -> Callable[[RunFacts], bool | None]:
    def check(run: RunFacts) -> bool | None:
        for call in run.calls:
            if getattr(call, fact) is not None:
                return True
        return False if run.calls else None

    return check


CARRIED: dict[Need, Callable[[RunFacts], bool | None]] = {
    Need.TOOL_CALLS: lambda run: run.calls_known,
    Need.TOOL_CONTENT: _any_call_has("result"),
    Need.TOOL_TIMING: _any_call_has("seconds"),
    Need.RESOLVED_MODEL: lambda run: any(use.disclosed for use in run.models),
    Need.TOKENS: lambda run: run.input_tokens is not None or run.output_tokens is not None,
    Need.ANSWER: lambda run: run.answer is not None,
    Need.KNOWN_LANGUAGE: lambda run: run.answer.readable if run.answer else None,
    Need.CONFIGURATION: lambda run: run.version is not None or run.prompt is not None or run.toolset is not None,
    Need.OUTCOMES: lambda run: bool(run.outcomes),
}


def carried(run: RunFacts, need: Need) -> bool | None:
    """Whether the run carries an input, or None where it had no occasion to."""
    return CARRIED[need](run)
