"""The model's id, usage and finish reason in a provider's raw reply, in every provider's spelling."""

from __future__ import annotations

from typing import Any

from spanwatch.pipeline.extract.dialects.dialect import SpanFields
from spanwatch.pipeline.extract.names import model_name
from spanwatch.pipeline.extract.values import as_count, first, members
from spanwatch_detectors.facts import ModelUse

_INPUT = ("input_tokens", "prompt_tokens", "inputTokens", "promptTokens", "prompt_token_count", "promptTokenCount")
_OUTPUT = (
    "output_tokens",
    "completion_tokens",
    "outputTokens",
    "completionTokens",
    "candidates_token_count",
    "candidatesTokenCount",
)
_TOTAL = ("total_tokens", "totalTokens", "total_token_count", "totalTokenCount")
_DETAILS = ("prompt_tokens_details", "input_tokens_details", "input_token_details", "inputTokenDetails")
_CACHE_READS = (
    "cached_tokens",
    "cache_read",
    "cache_read_tokens",
    "cache_read_input_tokens",
    "cached_input_tokens",
    "cached_prompt_tokens",
    "prompt_cache_hit_tokens",
    "cached_content_token_count",
    "cachedContentTokenCount",
    "cacheReadInputTokens",
    "cacheReadTokens",
    "cachedInputTokens",
)
_CACHE_WRITES = (
    "cache_write_tokens",
    "cache_creation_tokens",
    "cache_creation_input_tokens",
    "cache_write_input_tokens",
    "cacheWriteInputTokens",
    "cacheWriteTokens",
    "cache_creation",
)
_FINISHES = ("finish_reason", "stop_reason", "finishReason", "stopReason", "done_reason")


def read_reply(fields: SpanFields, reply: dict[str, Any]) -> None:
    """The reply knows best which model answered. For the rest it fills in what the span's attributes left out."""
    model = first(reply, "model_version", "modelVersion", "model_name", "model", "model_id")
    if model and type(model) is str:
        fields.resolved = model
    fields.response_id = fields.response_id or reply.get("id")
    if not fields.finish:
        choices = first(reply, "choices", "candidates")
        choice = members(choices[0]) if type(choices) is list and choices else reply
        fields.finish = first(choice, *_FINISHES) or members(reply.get("incomplete_details")).get("reason")
    read_usage(fields, members(first(reply, "usage", "token_usage", "usage_metadata", "usageMetadata")))


def read_usage(fields: SpanFields, usage: dict[str, Any]) -> None:
    """Fill in the counts that the fields lack."""
    if not usage:
        return
    counts = usage | members(first(usage, *_DETAILS))
    reads, writes = as_count(first(counts, *_CACHE_READS)), as_count(first(counts, *_CACHE_WRITES))
    inputs, total = as_count(first(usage, *_INPUT)), first(usage, *_TOTAL)
    if fields.input_tokens is None or as_count(fields.input_tokens) == inputs:
        # Anthropic leaves the cache out of the input. Libraries that borrow its names and add it also add a total.
        if inputs is not None and total is None and "cache_read_input_tokens" in usage and "input_tokens" in usage:
            inputs += (reads or 0) + (writes or 0)
        fields.input_tokens, fields.total_tokens = inputs, total
    if fields.output_tokens is None:
        fields.output_tokens = first(usage, *_OUTPUT)
    if fields.cached_tokens is None:
        fields.cached_tokens = reads
    if fields.cache_write_tokens is None:
        fields.cache_write_tokens = writes


def drop_echo(fields: SpanFields) -> None:
    """For a stream, some libraries give the alias that was asked for as the id of the model that answered."""
    if not ModelUse(model_name(fields.requested), model_name(fields.resolved)).disclosed:
        fields.resolved = None
