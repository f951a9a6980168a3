"""An alert as the API and `replay` report it, and how to find it again among those of a backtest."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from spanwatch.edges.web.client import Json, key_of
from spanwatch.pipeline.alerts.model import Alert, alert_as_json
from spanwatch_detectors.facts import AgentKey


@dataclass(frozen=True)
class ReportedAlert:
    """The public fields of an alert. One that is still firing is resolved at infinity."""

    id: str
    rule: str
    detector: str
    severity: str
    agent: AgentKey
    since: float
    fired_at: float
    resolved_at: float
    trace_ids: Sequence[str]
    headline: str
    detectors: Sequence[str] = ()
    is_sent: bool = True
    is_about_a_pause: bool = False
    is_real: bool = False
    """Someone acknowledged it, and nobody called it a false alarm."""
    is_false_alarm: bool = False
    accepted_at: float | None = None
    essence: tuple[object, ...] = ()
    """All that a comparison looks at."""

    @classmethod
    def of(cls, alert: Json | Alert) -> Self:
        alert = alert_as_json(alert) if isinstance(alert, Alert) else alert
        since, fired_at, resolved_at = (seconds_of(alert[key]) for key in ("since", "fired_at", "resolved_at"))
        fields = {
            key: alert[key] for key in ("id", "rule", "detector", "severity", "headline", "trace_ids", "detectors")
        }
        actions = {action["kind"]: action["at"] for action in alert["actions"]}
        return cls(
            agent=key_of(alert),
            since=since,
            fired_at=fired_at,
            resolved_at=resolved_at,
            is_sent=not (alert["shadow"] or alert["drill"]),
            is_about_a_pause=any(item["idle_seconds"] and item["rule"] == alert["rule"] for item in alert["evidence"]),
            essence=(
                *(alert[key] for key in ("severity", "shadow", "muted")),
                round(fired_at),
                frozenset(alert["detectors"]),
                frozenset(alert["labels"].items()),
            ),
            is_real=alert["acknowledged"] and "false_alarm" not in actions,
            is_false_alarm="false_alarm" in actions,
            accepted_at=seconds_of(actions["accept"]) if "accept" in actions else None,
            **fields,
        )

    def overlaps(self, alert: Alert) -> bool:
        ends = min(self.resolved_at, alert.resolved_at or math.inf)
        return alert.agent == self.agent and max(self.since, alert.since) <= ends

    def is_like(self, alert: Alert) -> bool:
        """Whether both report the same incident. Their ids differ, as a backtest starts without a baseline."""
        return self.overlaps(alert) and not set(self.detectors).isdisjoint(alert.detectors)

    def among(self, alerts: Iterable[Alert]) -> list[Alert]:
        """Those that are like it. Those with its rule are preferred, as all policies share one detector."""
        alike = list(filter(self.is_like, alerts))
        return list(filter(self.shares_rule, alike)) or alike

    def shares_rule(self, alert: Alert) -> bool:
        return self.rule in (alert.rule, *(item.rule for item in alert.evidence))

    def distance(self, alert: Alert) -> tuple[bool, bool, float]:
        """It is least for the same alert, among several of one incident."""
        return self.rule != alert.rule, self.severity != alert.severity, abs(self.fired_at - alert.fired_at)


def seconds_of(time: str | None) -> float:
    return datetime.fromisoformat(time).timestamp() if time else math.inf


def is_page(alert: Alert) -> bool:
    return alert.severity != "info" and not (alert.shadow or alert.muted)
