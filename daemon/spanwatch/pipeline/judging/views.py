"""What a judge shows of itself to metrics, the API and reports. All of it serialises with msgspec."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct, field

from spanwatch.pipeline.alerts.model import Alert, Change
from spanwatch_detectors.facts import AgentKey, RunFacts

RuleState = Literal["learning", "watching", "blind", "firing", "failed"]


class Totals(Struct):
    """Counters of one task type. They are part of the state, so they survive restarts and move with the agent."""

    runs: int = 0
    incomplete_runs: int = 0
    tool_calls: int = 0
    tool_errors: dict[str, int] = field(default_factory=dict)
    """By kind."""
    hidden_errors: int = 0
    retries: int = 0
    llm_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    admissions: dict[str, int] = field(default_factory=dict)
    """By kind."""
    outcomes: dict[str, int] = field(default_factory=dict)
    """Verified ones, by `success` and `failure`."""
    failed_runs: int = 0


class Level(Struct, kw_only=True):
    """One signal of one task type: the baseline beside recent runs."""

    signal: str
    """Such as `tool_calls`, `retries`, `scope_drift`, `admissions`, `tokens` or `run_duration`."""
    detector: str
    unit: str
    baseline: float
    """The mean."""
    low: float
    high: float
    """The usual range, estimated from the mean and spread to hold nine runs in ten; for a share, means of ten runs."""
    current: float | None
    """The mean of recent runs."""
    points: list[tuple[float, float]] = field(default_factory=list)
    """Time and value of recent runs; only in a detailed view."""


class TopicView(Struct, kw_only=True):
    """A kind of request within a task type. Nothing that users wrote is kept, so its tools describe it."""

    tools: list[str]
    runs: int
    """A chat counts once."""


Means = tuple[str, str, float, float | None]
"""A `Level`'s signal, detector, baseline and current mean."""


class TaskTypeView(Struct, kw_only=True):
    name: str
    totals: Totals
    baseline_runs: int
    last_run_at: float
    levels: list[Level]
    """Only in a detailed view."""
    means: list[Means] = field(default_factory=list)
    """What a short view has in their place."""
    topics: list[TopicView] = field(default_factory=list)
    """Those that have recurred, the commonest first; only in a detailed view."""


class RuleView(Struct, kw_only=True):
    """The state of one rule for one agent."""

    rule: str
    detector: str
    state: RuleState
    shadow: bool = False
    progress: float = 1.0
    """Of warm-up, from 0 to 1."""
    missing: str | None = None
    """When blind, the input that it lacks: one of `spanwatch_detectors.needs.Need`."""
    error: str | None = None
    """When failed, what the detector raised."""
    evaluated_at: float | None = None
    nats: float = 0.0
    threshold: float | None = None
    findings: int = 0
    """Odd single runs so far; a counter."""
    cure: str | None = None
    """When blind, what would supply the input."""
    false_alarms: int = 0
    """Its alerts that people have marked as false alarms; a counter."""


class ModelView(Struct, kw_only=True):
    requested: str | None
    resolved: str | None
    first_seen: float
    last_seen: float


class FindingView(Struct, kw_only=True):
    detector: str
    text: str
    run: RunFacts


class AlertPlot(Struct, kw_only=True):
    """The signal behind a piece of evidence in one task type, from before its onset until now or until it ended."""

    rule: str
    task_type: str
    level: Level
    """From the baseline that fired. Its points are thinned between the onset and the latest runs."""


class RunPair(Struct, kw_only=True):
    """A run that an alert cites, beside a run of the same task type from before the onset."""

    bad: RunFacts
    healthy: RunFacts | None


class AlertDetail(Struct, kw_only=True):
    """What illustrates one alert."""

    plots: list[AlertPlot] = field(default_factory=list)
    """In the order of the evidence."""
    runs: list[RunPair] = field(default_factory=list)


class AgentView(Struct, kw_only=True):
    """One agent as people see it: its task types, rules and alerts."""

    agent: AgentKey
    last_run_at: float | None
    dialects: list[str]
    task_types: list[TaskTypeView]
    rules: list[RuleView]
    models: list[ModelView]
    changes: list[Change]
    firing: list[Alert]
    findings: list[FindingView] = field(default_factory=list)
    """Recent odd runs; only in a detailed view."""
    examples: list[RunFacts] = field(default_factory=list)
    """The runs that firing and past alerts cite, then recent ones; only in a detailed view."""
    not_measured: list[str] = field(default_factory=list)
    """The main signals of blind detectors, by name. They have no levels, since a zero would be a lie."""
    alert_details: dict[str, AlertDetail] = field(default_factory=dict)
    """By id, for firing alerts and the latest past ones; only in a detailed view."""
    past_plots: dict[str, bytes] = field(default_factory=dict)
    """By id, for the older alerts; see `illustrations.unpacked`. Only in a detailed view."""
