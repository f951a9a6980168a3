"""Everything that can change a judge's state. Each has an `agent`, by which it is routed."""

from __future__ import annotations

from msgspec import Struct

from spanwatch.pipeline.alerts.model import ActionKind, Alert
from spanwatch_detectors.facts import AgentKey, LateOutcome, OpenRun, RunFacts


class Accept(Struct, tag="accept", kw_only=True):
    """Adopt current behaviour as normal: all of it, or that of one task type, rule or version."""

    agent: AgentKey
    task_type: str | None = None
    rule: str | None = None
    version: str | None = None
    by: str = ""


class Act(Struct, tag="act", kw_only=True):
    """Acknowledge one alert, accept what it alone reports as normal, or mark it as a false alarm."""

    agent: AgentKey
    alert_id: str
    kind: ActionKind
    by: str = ""
    comment: str = ""
    alert: Alert | None = None
    """Set by a runtime whose journal may be judged again under other rules, which could give the alert another id."""


class Reset(Struct, tag="reset", kw_only=True):
    """Forget what was learnt and learn again."""

    agent: AgentKey
    task_type: str | None = None


class ImportBaseline(Struct, tag="adopt", kw_only=True):
    """Replace an agent's baselines with those that `Judge.export_agent` gave."""

    agent: AgentKey
    state: bytes


class DrillEnded(Struct, tag="drill", kw_only=True):
    """Resolve a drill's alerts and drop its scratch baselines."""

    agent: AgentKey
    drill: str
    passed: bool


AgentEvent = RunFacts | OpenRun | LateOutcome
JudgeInput = AgentEvent | Accept | Act | Reset | ImportBaseline | DrillEnded


def time_of(event: AgentEvent) -> float:
    return event.ended if isinstance(event, RunFacts) else event.at
