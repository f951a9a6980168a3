"""All that a judge remembers. This is a stored format: a new field needs a default."""

from __future__ import annotations

from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from spanwatch.pipeline.alerts.incidents import Incidents
from spanwatch.pipeline.alerts.model import Change
from spanwatch.pipeline.judging.plan import PLAIN, RUNS, Lens
from spanwatch.pipeline.judging.rollouts import Rollouts
from spanwatch.pipeline.judging.views import FindingView, ModelView, Totals
from spanwatch_detectors.builtin.outcome import Spending
from spanwatch_detectors.facts import AgentKey, LateOutcome, OpenRun, Outcome, RunFacts
from spanwatch_detectors.stats.monitor import Monitor


class Stream(Struct, frozen=True, array_like=True):
    """Runs, or outcomes, that share a baseline."""

    lens: Lens = PLAIN
    split: str = ""
    lineage: str = ""
    channel: str = RUNS

    def twin(self) -> Stream:
        """The same runs, as rules of the other mode see them."""
        return replace(self, lens=replace(self.lens, shadow=not self.lens.shadow))


class TaskRecord(Struct):
    totals: Totals = field(default_factory=Totals)
    last_run_at: float = 0.0
    heard: float = 0.0


class RunBrief(Struct, array_like=True, gc=False):
    """What an outcome that comes later needs to know of its run."""

    span_id: str = ""
    ended: float | None = None
    tokens: int | None = None
    cost: float | None = None
    claimed: bool | None = None
    version: str | None = None
    deploy: str | None = None
    splits: dict[str, str] | None = None
    conversation: int | None = None
    trap: bool = False
    verdict: Outcome | None = None
    """The most trusted one so far."""


class Knowledge(Struct):
    """What was learnt of an agent. This is what a backup carries."""

    monitors: dict[Stream, Monitor] = field(default_factory=dict)
    sentinels: dict[str, Any] = field(default_factory=dict)
    """By detector and rule. Plain data after a restore, until its sentinel first needs it."""
    rollouts: Rollouts = field(default_factory=Rollouts)
    spending: Spending = field(default_factory=Spending)
    models: list[ModelView] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    dialects: list[str] = field(default_factory=list)
    lacking: dict[str, int] = field(default_factory=dict)
    """By need, how many runs in a row have not carried it."""


class Exhibits(Struct):
    """Runs kept to show people."""

    recent: list[RunFacts] = field(default_factory=list)
    earlier: list[RunFacts] = field(default_factory=list)
    """A thin sample of the runs that have left `recent` while nothing was firing."""
    cited: dict[str, list[RunFacts]] = field(default_factory=dict)
    """By alert."""
    findings: list[FindingView] = field(default_factory=list)
    finding_counts: dict[str, int] = field(default_factory=dict)
    calls: int = 0
    retired: int = 0


class AgentState(Struct):
    agent: AgentKey
    drill: str | None = None
    knowledge: Knowledge = field(default_factory=Knowledge)
    incidents: Incidents = field(default_factory=Incidents)
    kept: Exhibits = field(default_factory=Exhibits)
    tasks: dict[str, TaskRecord] = field(default_factory=dict)
    briefs: dict[str, RunBrief] | None = None
    """By trace; None until an outcome has come late."""
    waiting: list[tuple[float, str, int, RunFacts | OpenRun | LateOutcome]] = field(default_factory=list)
    """A heap by event time."""
    runs: int = 0
    last_run_at: float | None = None
    event_at: float | None = None
    """Of the latest run, outcome or news of an open run."""
    heard: float = 0.0
    """On the judge's watch clock, like every `heard`."""
    heard_by_rule: dict[str, float] = field(default_factory=dict)
    unwatched: dict[str, float] = field(default_factory=dict)
    """By rule, the seconds since its last run that are not on the watch clock."""
    outcome_at: float | None = None
    tidied: float = 0.0
    failures: dict[str, str] = field(default_factory=dict)
    """What each broken detector raised. A restart or reload gives it another try."""
    drill_passed_at: float | None = None


class Backup(Struct):
    format: int
    knowledge: Knowledge
