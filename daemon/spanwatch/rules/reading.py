"""The sections of a rule file that say how to read spans."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import model_validator

from spanwatch.rules.base import Strict, Texts
from spanwatch_detectors.facts import Effect


class SpanMapping(Strict):
    """How to read one kind of span. Most keys list attributes, each perhaps with a dotted path into its JSON."""

    role: Literal["agent", "model", "tool", "wait", "evaluator", "ignore"] | None = None
    """`agent` tops a run; `wait` is time spent waiting for a person; `ignore` makes the span none of these, and
    `evaluator` also all beneath it. Without a role, the entry corrects what a built-in dialect reads."""
    match: Texts = ()
    """Patterns of span names."""
    where: dict[str, Texts] | None = None
    """Attributes that the span must have, each with patterns of its value."""
    unquote: bool = False
    """The values are written as JSON or as Python literals, quotes and all."""
    name: Texts = ()
    """The name of the agent or tool; the span's name otherwise."""
    arguments: Texts = ()
    result: Texts = ()
    error: Texts = ()
    """An attribute that is true or holds a message when the call failed."""
    requested_model: Texts = ()
    resolved_model: Texts = ()
    input_tokens: Texts = ()
    cached_tokens: Texts = ()
    cache_write_tokens: Texts = ()
    output_tokens: Texts = ()
    finish_reason: Texts = ()
    input_messages: Texts = ()
    output_messages: Texts = ()
    """A model's reply as messages, which show its answer and the tools that it asks for."""
    system_prompt: Texts = ()
    answer: Texts = ()

    @model_validator(mode="after")
    def _selects_spans(self) -> Self:
        if not self.match and not self.where:
            raise ValueError("a kind of span needs 'match' or 'where'")
        reads = self.model_fields_set - {"role", "match", "where", "unquote"}
        if self.role is None and not reads:
            raise ValueError("a kind of span needs a 'role', or a key to correct such as 'answer'")
        if self.role in ("ignore", "evaluator") and reads:
            raise ValueError(f"nothing is read from a span with the role {self.role}; remove {min(reads)!r}")
        return self


class Mapping(Strict):
    """Attributes, or keys of run metadata, to read ahead of the standard ones. The first that a run has is used."""

    agent: Texts = ()
    environment: Texts = ()
    task_type: Texts = ()
    conversation: Texts = ()
    task_id: Texts = ()
    task_variant: Texts = ()
    outcome: Texts = ()
    trap: Texts = ()
    version: Texts = ()
    spans: tuple[SpanMapping, ...] = ()
    """A home-made vocabulary. The first entry that fits a span is used, ahead of the built-in dialects."""


class ToolSettings(Strict):
    """What spanwatch cannot guess about a tool. For each key, the first entry that sets it is used."""

    match: Texts
    """Patterns of tool names, shell commands (`git push`) or HTTP routes (`POST /refunds`)."""
    scope: str | None = None
    """The API scope that these tools use."""
    effect: Effect | None = None
    """Whether they read or write; guessed from the name otherwise."""
    hidden_errors: bool | None = None
    """False for a tool whose results quote errors that are not its own."""
