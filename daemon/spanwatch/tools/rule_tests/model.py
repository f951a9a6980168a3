"""The model of a rule test file."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from spanwatch.pipeline.alerts.model import Status
from spanwatch.rules.base import Duration, Severity, Share, Strict, Texts

MAX_RUNS = 100_000
MAX_REPEATS = 1000
MAX_SECONDS = 366 * 86400.0
MAX_AMOUNT = 1e9

_AMOUNT = r"^\s*(\d+(?:\.\d+)?)\s*(?:\.\.\s*(\d+(?:\.\d+)?)\s*)?$"


def _parse_amount(value: Any) -> tuple[float, float]:
    found = re.match(_AMOUNT, str(value))
    if not found or not float(found[1]) <= float(found[2] or found[1]) <= MAX_AMOUNT:
        raise ValueError(f"{str(value)[:40]!r} is not a number or a range; write it like 3 or 2..5")
    return float(found[1]), float(found[2] or found[1])


def _limit_repeats(times: tuple[float, float]) -> tuple[float, float]:
    if times[1] > MAX_REPEATS:
        raise ValueError(f"at most {MAX_REPEATS}")
    return times


Amount = Annotated[
    tuple[float, float],
    BeforeValidator(_parse_amount),
    WithJsonSchema({"anyOf": [{"type": "number", "minimum": 0}, {"type": "string", "pattern": _AMOUNT}]}),
]
Text = Annotated[str, Field(coerce_numbers_to_str=True)]
Scalar = bool | int | float | str


class Call(Strict):
    tool: Annotated[str, Field(min_length=1)]
    times: Annotated[Amount, AfterValidator(_limit_repeats)] = (1, 1)
    chance: Annotated[Share, Field(le=1)] = 1.0
    """The share of runs that make this call."""
    seconds: Amount = (0.1, 0.3)
    arguments: dict[str, Any] | None = None
    """Left out, they are new for each call, except that a call after a failed one repeats them."""
    result: Any = None
    """Left out, it is new for each call."""
    error: str | None = None
    """The call fails with this message."""


CallOrName = Annotated[
    Call,
    BeforeValidator(
        lambda value: {"tool": value} if isinstance(value, str) else value, json_schema_input_type=Call | str
    ),
]


class Run(Strict):
    """What a run does. In any text, `{run}` becomes the run's number."""

    agent: Text = "agent"
    environment: Text | None = None
    service_namespace: Text | None = None
    version: Text | None = None
    task_type: Text = "task"
    task_id: Text | None = None
    conversation: Text | None = None
    calls: Annotated[tuple[CallOrName, ...], Field(max_length=200)] = ()
    model: Text = "model"
    resolved_model: Text | None = None
    prompt: str | None = None
    input_tokens: Amount | None = None
    output_tokens: Amount | None = None
    cached_tokens: Amount | None = None
    cache_write_tokens: Amount | None = None
    """Those of the input tokens that are read from, and written to, the prompt cache."""
    model_seconds: Amount = (1, 2)
    first_token_seconds: Amount | None = None
    finish_reason: str | None = None
    """Why the model stopped, such as `stop`, `length` or `content_filter`."""
    model_error: str | None = None
    """The model call fails with this message."""
    error: str | None = None
    """The run ends in this error."""
    answer: Texts = ()
    """One is picked for each run."""
    outcome: Literal["success", "failure"] | None = None
    scores: dict[str, Amount] = Field(default_factory=dict)
    trap: bool = False
    attributes: dict[str, Scalar] = Field(default_factory=dict)
    """Of the root span, for `split_by` and policies."""
    finished: bool = True
    """False leaves out the root span, as for a run that is still going."""

    def overlaid(self, other: Run) -> Run:
        given = other.model_fields_set & Run.model_fields.keys()
        return self.model_copy(update={name: getattr(other, name) for name in given})


class Variant(Run):
    weight: Annotated[int, Field(ge=1, le=1000)] = 1


class Expectation(Strict):
    """One alert transition. What is left out may be anything."""

    status: Status = "firing"
    rule: str | None = None
    """A rule that is part of the alert."""
    detector: Texts = ()
    """Detectors that are all part of the alert."""
    severity: Severity | None = None
    agent: Text | None = None
    task_types: Texts | None = None
    labels: dict[str, Text] = Field(default_factory=dict)
    summary: Texts = ()
    """Texts that the summary holds."""
    shadow: bool = False
    within: Annotated[int, Field(ge=1)] | None = None
    """The most runs of this step that it may take."""


class Step(Run):
    """A stretch of a test: runs to play or time to wait, and the alerts that it should raise."""

    runs: Annotated[int, Field(ge=1, le=MAX_RUNS)] | None = None
    every: Annotated[Duration, Field(gt=0)] | None = None
    mix: tuple[Variant, ...] | None = None
    """Kinds of run, each laid over the test's `run` and picked by weight."""
    recorded: str | None = None
    """A file from `rules capture`. The step plays its next `runs`, or all that are left."""
    wait: Annotated[Duration, Field(le=MAX_SECONDS)] | None = None
    """Time without runs, after those of this step."""
    accept: bool = False
    """Start the step with `baseline accept` for each agent."""
    expect: tuple[Expectation, ...] = ()
    """Every alert that fires or resolves during the step."""

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        generated = sorted(self.model_fields_set & {*Run.model_fields, "mix", "every"})
        if generated and self.recorded:
            raise ValueError(f"{generated[0]!r} cannot change recorded runs")
        if self.runs is None and not self.recorded and (generated or (self.wait is None and not self.accept)):
            raise ValueError("a step needs 'runs', 'recorded', 'wait' or 'accept'")
        return self


class Case(Strict):
    """One test, whose steps are played in order from empty state."""

    name: str
    run: Run = Run()
    """What every run is like, unless a step says otherwise."""
    mix: tuple[Variant, ...] = ()
    """The mix of steps that have none."""
    every: Annotated[Duration, Field(gt=0)] = 60.0
    """The time between runs."""
    steps: Annotated[tuple[Step, ...], Field(min_length=1)]

    @model_validator(mode="after")
    def _limit_duration(self) -> Self:
        generated = sum((step.runs or 0) * (step.every or self.every) for step in self.steps if not step.recorded)
        if generated + sum(step.wait or 0 for step in self.steps) > MAX_SECONDS:
            raise ValueError("a test may span at most a year")
        return self


class Suite(Strict):
    """A file of rule tests."""

    version: Literal[1]
    rules: str | None = None
    """The rule file or folder under test, relative to this file. `NAME.test.yaml` tests `NAME.yaml` by default."""
    tests: Annotated[tuple[Case, ...], Field(min_length=1)]
