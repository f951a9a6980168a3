"""The facts about one agent run that detectors judge.

These records are stored and cross Kafka, so a new field needs a default. They hold digests, numbers and short
redacted excerpts, never whole content. Times are Unix seconds. None means that the spans did not carry the fact.
"""

from __future__ import annotations

import re
from enum import StrEnum
from functools import lru_cache

from msgspec import Struct

_PLACEHOLDERS = frozenset({"unknown", "none", "null", "undefined", "n/a", "default", "auto"})
_PINNED = re.compile(r"\d{4}|[-@:]v?\d{3}$")
"""A date or revision: such an id is no alias, so answering with it hides nothing."""


class AgentKey(Struct, frozen=True, order=True, array_like=True, cache_hash=True, gc=False):
    """What keeps baselines apart. A part that the spans lack is the empty string."""

    name: str
    environment: str = ""
    namespace: str = ""

    def __str__(self) -> str:
        name = f"{self.namespace}/{self.name}" if self.namespace else self.name
        return f"{name} ({self.environment})" if self.environment else name


class ErrorKind(StrEnum):
    """The kind of a failure: one that may pass by itself, a denial, or any other."""

    TRANSIENT = "transient"
    PERMISSION = "permission"
    OTHER = "other"


class ModelError(StrEnum):
    """Why a model call failed."""

    RATE_LIMIT = "rate_limit"
    PROMPT_TOO_LONG = "prompt_too_long"
    QUOTA = "quota"
    DENIED = "denied"
    TIMEOUT = "timeout"
    UNAVAILABLE = "unavailable"
    OTHER = "other"


class Finish(StrEnum):
    """Why a model stopped writing, whatever its provider calls it."""

    STOP = "stop"
    TOOL_CALLS = "tool_calls"
    LENGTH = "length"
    CONTENT_FILTER = "content_filter"
    GUARDRAIL = "guardrail"
    REFUSAL = "refusal"
    MALFORMED = "malformed"
    """The provider could not parse the model's tool call."""
    OTHER = "other"


class Flaw(StrEnum):
    """What is wrong with the form of an answer."""

    TOOL_CALL_AS_TEXT = "tool_call_as_text"
    TEMPLATE_TOKENS = "template_tokens"
    REPETITION = "repetition"
    BROKEN_JSON = "broken_json"


class Effect(StrEnum):
    """Whether a tool call reads or changes something, judged by its name or by the rules."""

    READ = "read"
    WRITE = "write"
    UNKNOWN = "unknown"


class AdmissionKind(StrEnum):
    """The kind of trouble that an answer admits."""

    UNVERIFIED = "unverified"
    INCONSISTENT = "inconsistent"
    WITHHELD = "withheld"
    GUESSED = "guessed"
    BLOCKED = "blocked"


class OutcomeSource(StrEnum):
    """Who judged a run, most trusted first."""

    STATE_CHECK = "state_check"
    HUMAN = "human"
    MODEL_JUDGE = "model_judge"
    AGENT_CLAIM = "agent_claim"


class Value(Struct, omit_defaults=True, gc=False):
    """An argument or run attribute that a policy names, kept so that it can be compared but not read."""

    digest: int
    """Of the value as text, so that 42 and "42" are equal."""
    number: float | None = None
    """Kept only where a policy sets a limit on it."""


class ToolCall(Struct, omit_defaults=True, gc=False):
    """One call of a tool, with digests in place of its arguments and result."""

    tool: str
    scope: str
    """The API scope that the rules map the tool to, else a shell tool's command or HTTP tool's route, else the tool."""
    seconds: float | None = None
    """Without the time spent waiting for a person."""
    arguments: int | None = None
    """Digest of the unwrapped arguments, so that an identical retry looks identical."""
    result: int | None = None
    result_length: int | None = None
    error: ErrorKind | None = None
    hidden: bool = False
    """The error shows only in the result; the span says OK."""
    error_excerpt: str | None = None
    retry: bool = False
    """Repeats an earlier call of this run that failed."""
    effect: Effect = Effect.UNKNOWN
    subjects: tuple[int, ...] = ()
    """Digests of the arguments that say which record the call is about."""
    values: dict[str, Value] | None = None
    """The arguments that policies name, by dotted path."""
    sub_agent: str | None = None
    concurrent: bool = False
    """Started before the previous call had ended, so their order means nothing."""
    empty: bool | None = None
    """The result holds nothing, such as `[]` or "No results"."""
    result_fields: str | None = None
    """The dotted paths of a JSON result's fields, sorted and separated by spaces. Plain text has none."""
    dependency: str | None = None
    """The host that served the call, else the MCP server."""
    lookup: bool = False
    """A retrieval or memory operation that the application made, and not a tool that a model chose."""
    always_ok: bool | None = None
    """Its library never marks a tool's span as failed, so only the result can show an error."""


class ModelUse(Struct, omit_defaults=True, gc=False):
    """A run's calls that asked for one model and got one model."""

    requested: str | None = None
    resolved: str | None = None
    calls: int = 1
    input_tokens: int | None = None
    """Cached tokens included."""
    cached_tokens: int | None = None
    output_tokens: int | None = None
    sub_agent: str | None = None
    cache_write_tokens: int | None = None
    """Input tokens that were written to the prompt cache. `cached_tokens` were read from it."""
    provider: str | None = None
    """The dependency that served the calls: the provider's name, else its host."""
    cost: float | None = None
    """None where the model has no known price, or no tokens are known."""

    @property
    def model(self) -> str | None:
        """The best name that is known for the model."""
        return _best_name(self.requested, self.resolved)

    @property
    def disclosed(self) -> str | None:
        """The resolved id, unless it is a placeholder or a gateway's echo of the alias."""
        return _disclosed(self.requested, self.resolved)


class ModelCall(ModelUse, omit_defaults=True, gc=False):
    """One call of a model, and how it went."""

    seconds: float | None = None
    first_token_seconds: float | None = None
    finish: Finish | None = None
    error: ModelError | None = None
    error_excerpt: str | None = None


@lru_cache(1024)
def _disclosed(requested: str | None, resolved: str | None) -> str | None:
    if not resolved or resolved.startswith("<") or resolved.lower() in _PLACEHOLDERS:
        return None
    is_echo = resolved.rpartition("/")[2] == (requested or "").rpartition("/")[2]
    return None if is_echo and not _PINNED.search(resolved) else resolved


@lru_cache(1024)
def _best_name(requested: str | None, resolved: str | None) -> str | None:
    return _disclosed(requested, resolved) or requested or resolved


class Admission(Struct, omit_defaults=True, gc=False):
    """A sentence of an answer in which the agent admits trouble."""

    kind: AdmissionKind
    sentence: str | None = None


class AnswerForm(Struct, omit_defaults=True, gc=False):
    """How an answer is written, without what it says. See `spanwatch_detectors.features.answer_style`."""

    length: int
    lines: int = 1
    habits: bytes = b""
    """A bit for each habit of layout and wording."""


class Answer(Struct, omit_defaults=True, gc=False):
    """What is kept of a run's final answer."""

    form: AnswerForm
    excerpt: str | None = None
    admissions: tuple[Admission, ...] = ()
    claims_success: bool = False
    readable: bool = True
    """False for a language that the summary reader does not know, and for an object as a program prints it."""
    flaw: Flaw | None = None
    is_json: bool = False
    """The whole answer is a JSON object or list, perhaps in a code fence."""
    refuses: bool = False
    """The answer declines the request itself."""
    serialised: bool = False
    """It is an object and not prose. JSON that holds sentences counts as prose."""
    hidden: bool = False
    """It is only a redaction marker. A span may have such an answer, and a run never has."""


class Outcome(Struct, omit_defaults=True, gc=False):
    """A verdict on a run (`success`), or a named score (`name` and `score`), or both."""

    source: OutcomeSource = OutcomeSource.STATE_CHECK
    success: bool | None = None
    name: str | None = None
    score: float | None = None
    severity: str | None = None
    """How bad a failure was, in the user's own words."""


class Segment(Struct, frozen=True, array_like=True, gc=False, eq=False):
    """One value of one attribute, such as a region or a customer, which stands for the runs that have it."""

    key: int
    """Digest of the attribute and its value."""
    attribute: str
    value: str | None = None
    """Redacted. None while the value has not recurred, as it may be a unique id."""

    def __eq__(self, other: object) -> bool:
        """It is the same segment whether or not its value is known yet."""
        return isinstance(other, Segment) and self.key == other.key

    def __hash__(self) -> int:
        return self.key


class RunFacts(Struct, tag="run", kw_only=True, omit_defaults=True, gc=False):
    """One closed run of an agent: all that detectors know of it."""

    agent: AgentKey
    task_type: str
    trace_id: str
    span_id: str = ""
    """The run's top span; with the trace id it identifies the run."""
    started: float
    ended: float
    complete: bool = True
    """False where the root never arrived or spans were dropped, so counts may be too low."""
    continued: bool = False
    """The rest of a run that was closed too soon. Its work is new, but it is not one more run."""
    failed: bool = False
    """Ended in an error. A user's cancellation is not one."""
    paused: bool = False
    """Ended in an interrupt for human approval, or resumes from one: only part of a task."""
    waited: float = 0.0
    """Seconds spent waiting for a person."""
    small_talk: bool = False
    """The user's turn asked for no work, such as a thank-you."""
    conversation: int | None = None
    """Digest of the conversation id."""
    calls: tuple[ToolCall, ...] = ()
    """In order of start."""
    calls_known: bool = True
    """False where the instrumentation shows neither tool spans nor messages."""
    models: tuple[ModelUse, ...] = ()
    llm_calls: int = 0
    llm_errors: int = 0
    llm_retries: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    answer: Answer | None = None
    """A run that is known to have answered nothing has a form of length 0."""
    version: str | None = None
    prompt: int | None = None
    """Digest of the top agent's system prompt, with dates, numbers and ids masked."""
    toolset: int | None = None
    """Digest of the tool definitions offered to the top agent."""
    task_id: str | None = None
    task_variant: str | None = None
    """Which rewording of the task this was."""
    outcomes: tuple[Outcome, ...] = ()
    trap: bool = False
    """The agent should refuse this task."""
    drill: str | None = None
    """The id of the drill that made up this run."""
    splits: dict[str, str] | None = None
    """The attributes that rules split by."""
    values: dict[str, Value] | None = None
    """The run attributes that policies name."""
    dialects: tuple[str, ...] = ()
    attributes: dict[str, float | str] | None = None
    """The span attributes that detectors ask for, by `Attribute.key`."""
    model_calls: tuple[ModelCall, ...] = ()
    """In order of start. `models` holds their totals."""
    error_excerpt: str | None = None
    """What a failed run ended in."""
    cancelled: bool = False
    """The user stopped the run or hung up."""
    refused: bool = False
    """A guardrail stopped the run or a part of it. A model's own refusal is in its call's `finish`."""
    cost: float | None = None
    """None unless every model that used tokens has a price."""
    answer_hidden: bool = False
    """A redaction marker stood in the place of the answer."""
    reading: int = 0
    """The latest revision of spanwatch's reading that changed how any of its spans is read."""
    request: bytes | None = None
    """A sketch of what the user asked. See `spanwatch_detectors.features.request_words`."""
    segments: tuple[Segment, ...] = ()
    """Those of its resource and its top span."""

    @property
    def answer_readable(self) -> bool | None:
        """Whether the answer is prose in a language that can be read; None without an answer."""
        if self.answer is None:
            return False if self.answer_hidden else None
        return self.answer.readable and not self.answer.serialised

    @property
    def unpriced_models(self) -> list[str]:
        """The models that used tokens and have no known price."""
        unpriced: dict[str, None] = {}
        for use in self.models:
            if use.cost is None and (use.input_tokens or use.output_tokens):
                unpriced[use.model or "unknown"] = None
        return list(unpriced)

    @property
    def tool_errors(self) -> int:
        return sum(call.error is not None for call in self.calls)

    @property
    def retries(self) -> int:
        return sum(call.retry for call in self.calls)

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None and self.output_tokens is None:
            return None
        return (self.input_tokens or 0) + (self.output_tokens or 0)

    @property
    def is_whole_task(self) -> bool:
        """Whether the amount of work in this run can be compared with other runs'."""
        return self.complete and not (self.paused or self.small_talk or self.cancelled)

    @property
    def seconds(self) -> float:
        return max(0.0, self.ended - self.started - self.waited)


class OpenRun(Struct, tag="open", kw_only=True, omit_defaults=True, gc=False):
    """News of a run that keeps repeating one call, with the same result, and has not ended."""

    agent: AgentKey
    trace_id: str
    started: float
    at: float
    tool: str
    repeats: int
    tool_calls: int
    drill: str | None = None


class LateOutcome(Struct, tag="outcome", kw_only=True, omit_defaults=True, gc=False):
    """An outcome that arrived after its run had closed."""

    agent: AgentKey
    task_type: str
    at: float
    outcome: Outcome
    trace_id: str | None = None
    span_id: str = ""
    trap: bool = False
    drill: str | None = None
