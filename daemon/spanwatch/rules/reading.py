"""The sections of a rule file that say how to read spans."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import model_validator

from spanwatch.rules.base import Strict, Texts
from spanwatch_detectors.facts import Effect


class SpanMapping(Strict):
    """One kind of span in a home-made vocabulary. Apart from `role` and `match`, each key lists attributes."""

    role: Literal["agent", "model", "tool", "wait"]
    """`agent` tops a run; `wait` is time spent waiting for a person."""
    match: Texts = ()
    """Patterns of span names."""
    where: dict[str, Texts] | None = None
    """Attributes that the span must have, each with patterns of its value."""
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
    output_tokens: Texts = ()
    system_prompt: Texts = ()
    answer: Texts = ()

    @model_validator(mode="after")
    def _selects_spans(self) -> Self:
        if not self.match and not self.where:
            raise ValueError("a kind of span needs 'match' or 'where'")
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
