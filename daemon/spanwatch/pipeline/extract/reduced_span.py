"""What is left of a span or log record once its content has been reduced to facts.

These records are stored and cross Kafka, so a new field needs a default. Treat them as read-only.
"""

from __future__ import annotations

from enum import IntEnum

from msgspec import Struct, field

from spanwatch_detectors.facts import AgentKey, Answer, ModelCall, Outcome, Segment, ToolCall

NO_AGENT = AgentKey("")

Labels = dict[str, tuple[int, str]]
"""For each label, such as `task_type`, the rank of the attribute that gave it (lowest wins) and its value."""


class Role(IntEnum):
    """The part that a span plays in a run."""

    PLAIN = 0
    """Any other span, kept only to link its children to their ancestors."""
    AGENT = 1
    CHAIN = 2
    """A framework's span, which tops a run only if it has model or tool calls and no agent above it."""
    MODEL = 3
    TOOL = 4
    EXECUTION = 5
    """The part of a tool call that did the work."""
    WAIT = 6
    """Time spent waiting for a person."""
    EVALUATOR = 7
    """What happens beneath it is not the agent's work."""
    NOTE = 8
    """A log record that adds to the span `span_id`."""
    OUTCOME = 9
    """A verdict or score for the run that holds the span `span_id`."""


# Looking a member up on its class takes ten times as long, which shows in code that runs for every span.
PLAIN, AGENT, CHAIN, MODEL, TOOL, EXECUTION, WAIT, EVALUATOR, NOTE, OUTCOME = Role


class MessageCall(Struct, array_like=True, gc=False):
    """One half of a tool call as messages show it: the model's request, or the result handed back."""

    call_id: str
    call: ToolCall


class ReducedSpan(Struct, omit_defaults=True, gc=False):
    """A span, log record or outcome without its content: what the reader hands to the assembler."""

    trace_id: str
    """Empty for an outcome that names only a response. Such a record must reach every assembler."""
    end: float
    role: Role = Role.PLAIN
    span_id: str = ""
    parent_id: str = ""
    start: float = 0.0
    agent: AgentKey = NO_AGENT
    name: str = ""
    dialect: str = ""
    library: int = 0
    """Digest of the instrumentation scope; two libraries may record one call."""
    entry: bool = False
    """Work entered the process here: a root, a server or consumer span, or one with a remote parent."""
    nested: bool = False
    """Its library always puts a span above it, so it cannot end a run."""
    failed: bool = False
    paused: bool = False
    labels: Labels | None = None
    call_id: str = ""
    call: ToolCall | None = None
    model: ModelCall | None = None
    attempts: int = 1
    response: int | None = None
    """Digest of the model response's id."""
    shows_calls: bool = False
    """Had the model asked for a tool, the spans would show it."""
    wants_tools: bool = False
    tool_requests: tuple[MessageCall, ...] = field(default=(), name="asks")
    tool_results: tuple[MessageCall, ...] = field(default=(), name="replies")
    answer: Answer | None = None
    small_talk: bool | None = None
    prompt: int | None = None
    toolset: int | None = None
    outcome: Outcome | None = None
    led_by_model: bool = False
    """This agent runs a tool only when a model asks for it, and asks the model again afterwards."""
    attributes: dict[str, float | str] | None = None
    """The span's values of the attributes that detectors ask for, by `Attribute.key`."""
    resource_attributes: dict[str, float | str] | None = None
    """The same of its resource. They count only where no span of the run has a value of its own."""
    error_excerpt: str | None = None
    """What a span failed with. A tool's or model's error is in its call."""
    cancelled: bool = False
    """It failed by being cancelled, whether by the user or by a timeout further up."""
    refused: bool = False
    """A guardrail stopped it."""
    finished_calls: tuple[MessageCall, ...] = ()
    """Calls that have no span: those that a model's provider ran, or those in an agent's account of its run."""
    ends_early: bool = False
    """It ended when the model's stream opened, and not when it closed."""
    running_total: bool = False
    """Its token counts may include those of the earlier calls in the same loop."""
    reading: int = 0
    """The latest revision of spanwatch's reading that changed how a span like this one is read."""
    request: bytes | None = None
    """A sketch of the user's turn, where that is the last thing that the model or agent was given."""
    segments: tuple[Segment, ...] = ()
    """Those of a span that may top a run, and of its resource."""
    lost: bool = False
    """Its content was too large to be read, so it may have been a call."""

    @property
    def is_span(self) -> bool:
        return self.role < Role.NOTE


def outcome_span(trace_id: str, outcome: Outcome, at: float, span_id: str = "") -> ReducedSpan:
    """An outcome for the run that holds `span_id`, or for the trace's last run. Sent twice, it counts once."""
    return ReducedSpan(trace_id.lower(), at, Role.OUTCOME, span_id.lower(), outcome=outcome)
