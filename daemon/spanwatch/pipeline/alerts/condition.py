"""A firing condition, the incident that holds it, and what both need to know of their agent."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from spanwatch.pipeline.alerts.model import SEVERITY_RANK, Alert, Change, Evidence, Resolution
from spanwatch.rules.base import Severity
from spanwatch_detectors.api import Properties
from spanwatch_detectors.facts import AgentKey

MAX_TRACES = 5
MAX_TASK_TYPES = 200

T = TypeVar("T")


def united(*groups: Iterable[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(item for group in groups for item in group))


class Condition(Struct, kw_only=True):
    """One firing condition of one rule: a shift, or an alarm."""

    key: str
    evidence: Evidence
    severity: Severity
    rank: int
    """The lower, the likelier to be the cause."""
    raised_at: float
    labels: dict[str, str] = field(default_factory=dict)
    split: str = ""
    shadow: bool = False
    standalone: bool = field(default=False, name="alone")
    """It joins only an incident of its own rule."""
    until: float | None = None
    deploy: str | None = None
    runbook: str | None = None
    advice: str | None = None
    fault_key: str | None = field(default=None, name="topic")
    """Only a shift has one. Shifts with the same one are one fault, found in different task types."""
    detail: str = ""
    """What its detector last said of the cause."""
    worst: Evidence | None = None
    """The evidence when its figure was furthest from the baseline, unless that is `evidence` itself."""
    is_easing: bool = False
    """The latest runs hardly show it, although its end is not yet proved."""
    stopped_at: float | None = None
    """When its rule stopped firing. It may be held until `until`."""
    longest_pause: float = 0.0
    """The most seconds for which its rule has stopped, only to fire again."""
    culprits: tuple[str, ...] = ()
    """The tools, or else the signal, that it accounts for. A side stream watches the rest of its rule."""
    blamed_at: float = 0.0
    """When `culprits` last grew."""
    excused: tuple[str, ...] = ()
    """The culprits of its rule's other faults that were accepted while it kept the baseline from learning them."""
    is_placeholder: bool = False
    """It stands for evidence that was sent before a crash, until its rule finds the fault again."""
    segment: dict[str, str] = field(default_factory=dict)
    """The attribute and value that it has been found to be confined to."""
    caveat: str = ""
    """A sentence on what else could explain it."""
    is_creep: bool = False
    """It is a slow change. Those share an alert, which no sudden fault joins."""

    @property
    def is_shift(self) -> bool:
        return self.fault_key is not None

    @property
    def is_held(self) -> bool:
        return self.stopped_at is not None and not self.evidence.is_over

    def extend(self, later: Condition) -> None:
        old, new = self.evidence, later.evidence
        self.until = later.until and max(later.until, self.until or 0.0)
        if self.stopped_at is not None:
            self.longest_pause = max(self.longest_pause, later.raised_at - self.stopped_at)
            self.stopped_at, self.is_easing = None, False
        self.evidence = replace(
            old,
            runs=old.runs + (0 if new.trace_ids and new.trace_ids[0] in old.trace_ids else new.runs),
            task_types=united(old.task_types, new.task_types)[:MAX_TASK_TYPES],
            trace_ids=united(old.trace_ids, new.trace_ids)[:MAX_TRACES],
        )

    def end(self, resolution: Resolution, at: float) -> None:
        is_recovery = resolution == "recovered"
        last = self.worst if self.worst and (is_recovery or self.is_easing) else self.evidence
        self.evidence = replace(last, recovered=is_recovery, resolution=resolution)
        self.worst, self.stopped_at = None, at

    def is_only_in(self, task_type: str) -> bool:
        return set(self.evidence.task_types) == {task_type}

    def could_cause(self, other: Condition) -> bool:
        is_upstream = self.is_shift and self.rank < other.rank
        return is_upstream and not set(self.evidence.task_types).isdisjoint(other.evidence.task_types)

    def group_key(self) -> tuple[bool, str, bool, str]:
        """Only conditions with the same group key share an incident."""
        apart = "(creep)" if self.is_creep else self.evidence.rule if self.standalone else ""
        return self.shadow, self.split, self.severity == "info", apart


class Incident(Struct):
    """Conditions that probably have one cause, and the alert that reports them."""

    first: Condition
    conditions: dict[str, Condition] = field(name="matters")
    first_run: int
    alert: Alert
    told: Evidence | None = None
    """The leading evidence in the last event."""
    told_at: float = 0.0
    retold: int = 0
    """How many events have only brought figures or a culprit up to date."""
    told_segment: dict[str, str] | None = None

    def active(self) -> list[Condition]:
        return [each for each in self.conditions.values() if not each.evidence.is_over]

    def covers(self, condition: Condition) -> bool:
        """Whether this alert already reaches everyone whom the condition should."""
        enough = SEVERITY_RANK[self.first.severity] >= SEVERITY_RANK[condition.severity]
        return enough and condition.labels.items() <= self.first.labels.items()


class Timing(Protocol):
    """What the runs say of the course of a condition. An answer of None means that no shift is behind it."""

    def began_after(self, condition: Condition, at: float) -> bool | None: ...

    def has_grown(self, condition: Condition, at: float) -> bool | None: ...


class AlertContext(Struct, gc=False):
    """What an alert needs to know of its agent at the moment when it fires, changes or resolves."""

    agent: AgentKey
    drill: str | None
    at: float
    run: int
    """How many runs the agent has had."""
    changes: Sequence[Change]
    properties: Mapping[str, Properties]
    timing: Timing

    def properties_of(self, detector: str) -> Properties:
        """An open incident may still name a detector that has since been uninstalled."""
        return self.properties.get(detector) or Properties()
