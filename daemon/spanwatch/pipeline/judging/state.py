"""All that a judge remembers. This is a stored format: a new field needs a default."""

from __future__ import annotations

from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from spanwatch.pipeline.alerts.incidents import Incidents
from spanwatch.pipeline.alerts.model import Change
from spanwatch.pipeline.judging.plan import PLAIN, RUNS, BaselineKey
from spanwatch.pipeline.judging.rollouts import Rollouts
from spanwatch.pipeline.judging.usage import Usage
from spanwatch.pipeline.judging.views import AlertDetail, FindingView, ModelView, Totals
from spanwatch_detectors.facts import AgentKey, LateOutcome, OpenRun, Outcome, RunFacts
from spanwatch_detectors.stats import Monitor, TimeWindow


class Stream(Struct, frozen=True, array_like=True):
    """Runs, or outcomes, that share a baseline."""

    baseline_key: BaselineKey = field(default=PLAIN, name="lens")
    split: str = ""
    baseline_version: str = field(default="", name="lineage")
    channel: str = RUNS
    rule: str = ""
    """Only a side stream has one: the firing rule that it watches for a second fault."""
    without: tuple[str, ...] = ()
    """The tools and signals that a side stream leaves out."""

    @property
    def main(self) -> Stream:
        return replace(self, rule="", without=()) if self.rule else self

    def in_other_mode(self) -> Stream:
        """The same runs, as shadow rules see them if this is the stream of notifying rules, and the reverse."""
        return replace(self, baseline_key=replace(self.baseline_key, shadow=not self.baseline_key.shadow))


class TaskRecord(Struct):
    """The counters of one task type, and when it last ran."""

    totals: Totals = field(default_factory=Totals)
    last_run_at: float = 0.0
    last_input_uptime: float = field(default=0.0, name="heard")


class RunRecord(Struct, array_like=True, gc=False):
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
    """The most trusted verdict so far."""


class Spending(Struct):
    """By task type, the tokens and cost of the verified failures since the last success."""

    unpaid: dict[str, tuple[float, float]] = field(default_factory=dict)

    def charge(self, task_type: str, success: bool, run: RunRecord) -> tuple[float | None, float | None]:
        """Each success bears the failures before it, so the mean is total spending over successes."""
        tokens, cost = self.unpaid.pop(task_type, (0.0, 0.0))
        if not success:
            self.unpaid[task_type] = tokens + (run.tokens or 0), cost + (run.cost or 0)
            return None, None
        return None if run.tokens is None else run.tokens + tokens, None if run.cost is None else run.cost + cost


class Rereading(Struct):
    """An agent's first runs since an upgrade corrected how its spans are read."""

    since: float
    until: float
    """A change that begins by this time is taken for the correction."""
    runs: int = 0


class LearnedState(Struct):
    """What was learnt of an agent. This is what a backup carries."""

    monitors: dict[Stream, Monitor] = field(default_factory=dict)
    sentinels: dict[str, Any] = field(default_factory=dict)
    """Each sentinel's state, by detector and rule. After a restore it is plain data until it is first needed."""
    rollouts: Rollouts = field(default_factory=Rollouts)
    spending: Spending = field(default_factory=Spending)
    models: list[ModelView] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    dialects: list[str] = field(default_factory=list)
    lacking: dict[str, int] = field(default_factory=dict)
    """By need or attribute, how strongly recent runs say that it is missing. See `coverage`."""
    reading: int = 0
    """The revision of the reader that the baselines were learnt under."""
    unmarked_runs: int = 0
    """The runs under a later revision that it has read as before."""
    rereading: Rereading | None = None

    def forget_task_type(self, name: str) -> None:
        self.spending.unpaid.pop(name, None)
        for monitor in self.monitors.values():
            monitor.evict(name)


class ExampleRuns(Struct):
    """Runs kept to show people."""

    recent: list[RunFacts] = field(default_factory=list)
    earlier: list[RunFacts] = field(default_factory=list)
    """A thin sample of the runs that have left `recent` while nothing was firing."""
    cited: dict[str, list[RunFacts]] = field(default_factory=dict)
    """By alert id, the runs that it names and those around its start."""
    findings: list[FindingView] = field(default_factory=list)
    finding_counts: dict[str, int] = field(default_factory=dict)
    calls: int = 0
    """The tool calls in `recent`."""
    retired: int = 0
    """How many runs have left `recent`."""
    healthy: dict[str, list[RunFacts]] = field(default_factory=dict)
    """By task type, up to two runs without errors from times when nothing was firing on it."""
    details: dict[str, AlertDetail] = field(default_factory=dict)
    """By alert id."""
    past_plots: dict[str, bytes] = field(default_factory=dict)
    """By id, the plots of the past alerts that have left `details`, packed."""


class TimeLimit(Struct):
    """The window of a threshold over time, and where it stands."""

    window: TimeWindow
    side: bool | None = None
    """True above the limits, False below them, and None within them."""
    since: float = 0.0
    is_firing: bool = False


class AgentState(Struct):
    """All that is stored of one agent, or of one drill on it."""

    agent: AgentKey
    drill: str | None = None
    learned: LearnedState = field(default_factory=LearnedState, name="knowledge")
    incidents: Incidents = field(default_factory=Incidents)
    examples: ExampleRuns = field(default_factory=ExampleRuns, name="kept")
    tasks: dict[str, TaskRecord] = field(default_factory=dict)
    run_records: dict[str, RunRecord] | None = field(default=None, name="briefs")
    """By trace id. It is None until an outcome has come late, so that other agents keep none."""
    waiting: list[tuple[float, str, int, RunFacts | OpenRun | LateOutcome]] = field(default_factory=list)
    """The inputs that wait out the reorder window, as a heap by event time."""
    runs: int = 0
    last_run_at: float | None = None
    event_at: float | None = None
    """The event time of the latest input."""
    last_input_uptime: float = field(default=0.0, name="heard")
    last_run_uptime: dict[str, float] = field(default_factory=dict, name="heard_by_rule")
    """By rule with a sentinel, the judge's uptime at its last run."""
    downtime: dict[str, float] = field(default_factory=dict, name="unwatched")
    """By rule, the seconds since its last run that do not count as uptime."""
    outcome_at: float | None = None
    last_cleanup: float = field(default=0.0, name="tidied")
    failures: dict[str, str] = field(default_factory=dict)
    """The error of each broken detector. A restart or reload gives it another try."""
    drill_passed_at: float | None = None
    false_alarms: dict[str, int] = field(default_factory=dict)
    """By rule, the alerts that people have marked as false alarms."""
    usage: Usage = field(default_factory=Usage)
    time_limits: dict[str, dict[str, TimeLimit]] = field(default_factory=dict)
    """By the key of a rule with a threshold over time, then by split value."""
    refreshed_at: float = 0.0
    refreshed_runs: int = 0
    """The event time, and the count of runs, at which its alerts were last brought up to date."""
    warmed: list[int] | None = None
    """The parts of its plan that have no more to learn from kept runs. See `warm_up`."""
    relearnt_at: float = 0.0
    """The event time before which its runs no longer show what is normal, since a change was accepted or reset."""


class Backup(Struct):
    """An agent's exported baselines."""

    format: int
    learned: LearnedState = field(name="knowledge")
