"""What to set in an agent's library so that a blind detector can see."""

from __future__ import annotations

from collections.abc import Iterable

from spanwatch.pipeline.extract.dialects import custom
from spanwatch.pipeline.extract.dialects.registry import DIALECTS
from spanwatch_detectors.needs import Need

_GENERAL = {
    Need.TOOL_CALLS: "wrap each tool in a span with gen_ai.operation.name=execute_tool and gen_ai.tool.name",
    Need.TOOL_CONTENT: "record gen_ai.tool.call.arguments and gen_ai.tool.call.result on tool spans",
    Need.TOOL_TIMING: "wrap each tool in a span with gen_ai.operation.name=execute_tool and gen_ai.tool.name",
    Need.RESOLVED_MODEL: "record gen_ai.response.model on model spans",
    Need.TOKENS: 'have the model report usage; OpenAI streams need stream_options={"include_usage": true}',
    Need.ANSWER: "record gen_ai.output.messages on the last model span",
    Need.KNOWN_LANGUAGE: "the answers are in a language that spanwatch cannot read; see docs/summaries.md",
    Need.CONFIGURATION: "set OTEL_RESOURCE_ATTRIBUTES=service.version=VERSION",
    Need.OUTCOMES: "set task.outcome on the run, or send gen_ai.evaluation.result events",
}
_MAPPED_KEYS = {
    Need.TOOL_CALLS: "an entry with role: tool",
    Need.TOOL_TIMING: "an entry with role: tool",
    Need.TOOL_CONTENT: "'arguments' and 'result'",
    Need.RESOLVED_MODEL: "'resolved_model'",
    Need.TOKENS: "'input_tokens' and 'output_tokens'",
    Need.ANSWER: "'answer'",
}


def cure(dialects: Iterable[str], need: Need) -> str:
    """The setting that would make spans in these dialects carry an input."""
    names = set(dialects)
    if custom.NAME in names and need in _MAPPED_KEYS:
        return f"add {_MAPPED_KEYS[need]} to mapping.spans in the rules"
    own = (dialect.cures[need] for dialect in DIALECTS if dialect.name in names and need in dialect.cures)
    return next(own, _GENERAL[need])
