"""What to set in an agent's library so that a blind detector can see."""

from __future__ import annotations

from collections.abc import Iterable

from spanwatch.pipeline.extract.dialects.registry import DIALECTS
from spanwatch_detectors.needs import Need

_GENERAL = {
    Need.TOOL_CALLS: "wrap each tool in a span with gen_ai.operation.name=execute_tool and gen_ai.tool.name",
    Need.TOOL_CONTENT: "record gen_ai.tool.call.arguments and gen_ai.tool.call.result on tool spans",
    Need.TOOL_TIMING: "wrap each tool in a span with gen_ai.operation.name=execute_tool and gen_ai.tool.name",
    Need.RESOLVED_MODEL: "put the id from the model's reply, and not the alias asked for, in gen_ai.response.model",
    Need.TOKENS: 'have the model report usage; OpenAI streams need stream_options={"include_usage": true}',
    Need.ANSWER: "record gen_ai.output.messages on the last model span",
    Need.KNOWN_LANGUAGE: "the answers are in a language that spanwatch cannot read; see docs/summaries.md",
    Need.PROSE_ANSWER: "the answers are objects or redacted; name the place of their text as 'answer' in mapping.spans",
    Need.CONFIGURATION: "set OTEL_RESOURCE_ATTRIBUTES=service.version=VERSION",
    Need.MODEL_CALLS: "instrument the model's client too, so that each call is a span with gen_ai.operation.name=chat",
    Need.FINISH_REASONS: "record gen_ai.response.finish_reasons on model spans",
    Need.CACHED_TOKENS: "record gen_ai.usage.cache_read.input_tokens on model spans, if prompts are cached",
    Need.PRICES: "set 'prices' in the rules for the models that `spanwatch runs` lists as unpriced_models",
    Need.RESULT_FIELDS: "record tool results as whole JSON, and not as text or cut short by an attribute limit",
    Need.OUTCOMES: "set task.outcome on the run, or send gen_ai.evaluation.result events",
}


def cure(dialects: Iterable[str], need: Need) -> str:
    """The setting that would make spans in these dialects carry an input."""
    names = set(dialects)
    if need is Need.TOOL_ERRORS:
        need = Need.TOOL_CONTENT  # A call's result shows its error.
    own = (dialect.cures[need] for dialect in DIALECTS if dialect.name in names and need in dialect.cures)
    return next(own, _GENERAL.get(need) or f"record the {need.replace('_', ' ')} on the agent's spans")
