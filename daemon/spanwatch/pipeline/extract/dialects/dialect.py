"""What a dialect is: a way to recognise a library's spans and say what each one shows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec import Struct

from spanwatch.pipeline.extract.messages import MessageShape
from spanwatch.pipeline.extract.provider_tools import FinishedCall
from spanwatch.pipeline.extract.reduced_span import PLAIN, Role
from spanwatch.pipeline.otlp.model import LogRecord, Span
from spanwatch.pipeline.otlp.selection import History
from spanwatch_detectors.needs import Need

CONTENT_NEEDS = (Need.TOOL_CALLS, Need.TOOL_CONTENT, Need.ANSWER)
"""The inputs that a library's switch for content governs."""
REPLY_NEEDS = (Need.RESOLVED_MODEL, Need.TOKENS, Need.CACHED_TOKENS, Need.FINISH_REASONS)
"""Those that it also governs where they are found only in the model's raw reply."""


class Evaluation(NamedTuple):
    """A score or verdict on a run, as a library wrote it."""

    name: Any
    score: Any
    label: Any = None
    source: Any = None
    response_id: Any = None


class SpanFields(Struct, gc=False):
    """What a span shows, with its content still whole and unparsed. It never leaves the reader."""

    role: Role = PLAIN
    name: Any = None
    """Of the agent or tool. An agent with an empty name takes that of the first agent beneath it."""
    entry: bool = False
    nested: bool = False
    paused: bool = False
    failed: bool = False
    """The span shows a failure in some other way than by its status."""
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
    """Messages in any form that `MessageReader` reads, or a function that fetches them; so is `outputs`."""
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
    seconds: float | None = None
    """How long a call took. The reducer sets it."""
    cache_write_tokens: Any = None
    """Like `cached_tokens`, these are a part of `input_tokens`."""
    provider: Any = None
    first_token_seconds: Any = None
    refused: bool = False
    """A guardrail stopped the work. A model's refusal is its `finish`, in any provider's spelling."""
    server: Any = None
    """The host or MCP server behind a call. Without it, the reducer tries the standard attributes."""
    documents: Any = None
    """How many documents a retriever found, where the span shows that apart from a `result`."""
    lookup: bool = False
    """The call is a retrieval or a memory operation."""
    total_tokens: Any = None
    """Where given, it shows whether `input_tokens` left out the cache."""
    running_total: bool = False
    """The counts may include those of the earlier calls in the same loop."""
    has_choices: bool = False
    """The output messages are alternatives, of which the application takes the first."""
    hides_calls: bool = False
    """The model may have asked for tools although the span seems to say that it did not."""
    host_span: str | None = None
    """The name of the application's own span, where a library wrote a model call's attributes on that."""
    ends_early: bool = False
    """The span ends when the model's stream opens, and not when it closes."""
    has_stale_error: bool = False
    """Its `error.type`, if it has one, was left by an earlier call."""
    finished_calls: tuple[FinishedCall, ...] = ()
    """Calls that have no span, where the span states them apart from `outputs`."""
    always_ok: bool = False
    """The library gives a failed tool's span the status of a successful one."""


Unwrapped = tuple[Any, bool] | None
"""The content of an envelope and whether the envelope flags it as an error; None for any other object."""


class Envelope(NamedTuple):
    """A JSON object that a library wraps round a tool's arguments or its result."""

    keys: tuple[str, ...]
    """Arguments are tried only if they have one of these keys, and a result only if it begins with one."""
    unwrap: Callable[[dict[str, Any]], Unwrapped]


@dataclass(frozen=True)
class Dialect:
    """All that spanwatch knows of one library: how to recognise and read its spans, and what it puts into others'."""

    name: str
    read: Callable[[Span], SpanFields] = lambda span: SpanFields()
    read_log: Callable[[LogRecord], SpanFields | None] | None = None
    cures: Mapping[Need, str] = field(default_factory=dict)
    """What to set in the library so that its spans carry an input."""

    # These choose the spans that `read` is given, and are tried in this order.
    libraries: tuple[str, ...] = ()
    """Prefixes of instrumentation scopes whose spans are this dialect's, whatever their attributes."""
    markers: tuple[str, ...] = ()
    """Attributes that mark a span as this dialect's."""
    span_names: tuple[str, ...] = ()
    """Prefixes of span names that do so."""
    unscoped_markers: tuple[str, ...] = ()
    """Attributes that stand in for `libraries` where a span names no scope, as in the console exporter's output."""
    unscoped_names: tuple[str, ...] = ()
    """Patterns of span names that do so among OpenInference's spans, whose attributes are alike for all frameworks."""

    has_server_spans: bool = False
    """A tool span of this dialect at which work enters a process is a server's half of another process's call."""

    # The rest apply to the spans of every dialect, because one library often records another's objects.
    runs_tools: tuple[str, ...] = ()
    """Patterns of the instrumentation scopes of frameworks that run the tools, and so record each call as a span."""
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For a label such as `conversation`, the attributes to try after the standard ones."""
    metadata_prefixes: tuple[str, ...] = ()
    """What the library puts before the names of the user's own attributes."""
    metadata_objects: tuple[str, ...] = ()
    """Attributes that hold the user's own attributes as a JSON object."""
    own_attributes: tuple[str, ...] = ()
    """Patterns of the library's own attributes, which are never suggested as a task type."""
    interrupts: tuple[str, ...] = ()
    """Regular expressions for the exceptions that pause a run for a person."""
    hand_offs: tuple[str, ...] = ()
    """Regular expressions for the exceptions that pass control to another agent."""
    answer_tools: tuple[str, ...] = ()
    """Tools that a model calls only to deliver its answer as their arguments."""
    histories: tuple[History, ...] = ()
    """Its ways of flattening a history into attributes. A decoder may leave out the middle of one."""
    messages: MessageShape = field(default_factory=MessageShape)
    argument_envelopes: tuple[Envelope, ...] = ()
    result_envelopes: tuple[Envelope, ...] = ()
