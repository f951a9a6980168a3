"""What a dialect is: a way to recognise a library's spans and say what each one shows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec import Struct

from spanwatch.pipeline.extract.reduced_span import PLAIN, Role
from spanwatch.pipeline.otlp.model import LogRecord, Span
from spanwatch_detectors.needs import Need


class Evaluation(NamedTuple):
    name: Any
    score: Any
    label: Any = None
    source: Any = None
    response_id: Any = None


class SpanFields(Struct, gc=False):
    """What a span shows, with its content still whole and unparsed. It never leaves the step reader."""

    role: Role = PLAIN
    name: Any = None
    """Of the agent or tool."""
    entry: bool = False
    nested: bool = False
    paused: bool = False
    failed: bool = False
    """Says so in some other way than by its status."""
    error_text: Any = None
    call_id: Any = None
    arguments: Any = None
    result: Any = None
    requested: Any = None
    resolved: Any = None
    response_id: Any = None
    input_tokens: Any = None
    cached_tokens: Any = None
    output_tokens: Any = None
    attempts: Any = None
    finish: Any = None
    inputs: Any = None
    """Messages in any form that `messages` reads, or a function that fetches them; so is `outputs`."""
    outputs: Any = None
    system: Any = None
    tools: Any = None
    answer: Any = None
    """The final answer, where the span states it apart from messages."""
    request: Any = None
    """What the user said, where the span states it apart from messages."""
    has_tool_spans: bool = False
    """The library records each tool call as a span, so none need be recovered from messages."""
    led_by_model: bool = False
    evaluations: tuple[Evaluation, ...] = ()


@dataclass(frozen=True)
class Dialect:
    name: str
    read: Callable[[Span], SpanFields]
    markers: tuple[str, ...] = ()
    """Attributes that mark a span as this dialect's."""
    scopes: tuple[str, ...] = ()
    """Prefixes of instrumentation scopes whose spans are this dialect's, whatever their attributes."""
    read_log: Callable[[LogRecord], SpanFields | None] | None = None
    cures: Mapping[Need, str] = field(default_factory=dict)
    """What to set in the library so that its spans carry an input."""
