"""What a change of rules does to the alerts that the same spans raise."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from msgspec.structs import replace

from spanwatch.formatting import rfc3339
from spanwatch.pipeline.alerts.model import Alert, AlertEvent, alert_as_json
from spanwatch_detectors.facts import AgentKey

Kind = Literal["added", "removed", "delayed", "earlier", "changed"]

# These tests of whether two overlapping alerts are one incident are tried in order, the surest first.
_MATCH_TESTS: tuple[Callable[[Alert, Alert], bool], ...] = (
    lambda old, new: old.labels == new.labels,
    lambda old, new: old.rule == new.rule,
    lambda old, new: old.shadow == new.shadow and not set(old.detectors).isdisjoint(new.detectors),
)


@dataclass(frozen=True)
class Difference:
    kind: Kind
    alert: Alert
    """The alert under the new rules, or the one that they remove."""
    old: Alert | None

    @property
    def delay(self) -> float | None:
        """Seconds; negative for an alert that now comes earlier."""
        return self.alert.fired_at - self.old.fired_at if self.old and self.kind != "removed" else None

    def as_json(self) -> dict[str, Any]:
        alert = alert_as_json(self.alert)
        return {
            "change": self.kind,
            **{
                key: alert[key] for key in ("rule", "detector", "severity", "agent", "environment", "service_namespace")
            },
            "at": rfc3339(self.alert.fired_at),
            "delay_seconds": None if self.delay is None else round(self.delay, 3),
            "old": alert_as_json(self.old) if self.old else None,
            "new": None if self.kind == "removed" else alert,
        }


@dataclass(frozen=True)
class Comparison:
    differences: list[Difference]
    unchanged: int


def compare(old_events: Iterable[AlertEvent], new_events: Iterable[AlertEvent]) -> Comparison:
    old_alerts, new_alerts = _by_agent(old_events), _by_agent(new_events)
    differences, unchanged = [], 0
    for agent in sorted(old_alerts.keys() | new_alerts.keys()):
        olds, news = old_alerts[agent], new_alerts[agent]
        for old, new in _take_pairs(olds, news):
            if kind := _kind(old, new):
                differences.append(Difference(kind, new, old))
            else:
                unchanged += 1
        differences += [Difference("removed", old, old) for old in olds]
        differences += [Difference("added", new, None) for new in news]
    return Comparison(sorted(differences, key=lambda difference: difference.alert.fired_at), unchanged)


def final_alerts(events: Iterable[AlertEvent]) -> list[Alert]:
    """Each alert as it last was. It counts as muted only if it was so all along."""
    alerts: dict[str, Alert] = {}
    for alert in (event.alert for event in events):
        was_sent = alert.id in alerts and not alerts[alert.id].muted
        alerts[alert.id] = replace(alert, muted=False) if was_sent and alert.muted else alert
    return list(alerts.values())


def _by_agent(events: Iterable[AlertEvent]) -> defaultdict[AgentKey, list[Alert]]:
    alerts: defaultdict[AgentKey, list[Alert]] = defaultdict(list)
    for alert in final_alerts(events):
        alerts[alert.agent].append(alert)
    return alerts


def _take_pairs(olds: list[Alert], news: list[Alert]) -> list[tuple[Alert, Alert]]:
    """Move matching alerts out of both lists, which keep those that have no partner."""
    pairs, old_ids, new_ids = [], set(), set()
    for matches in _MATCH_TESTS:
        candidates = [(old, new) for old in olds for new in news if _overlap(old, new) and matches(old, new)]
        # One alert may span two of the other side's, and then belongs with the one that fired nearer to it.
        for old, new in sorted(candidates, key=lambda pair: abs(pair[1].fired_at - pair[0].fired_at)):
            if old.id not in old_ids and new.id not in new_ids:
                old_ids.add(old.id)
                new_ids.add(new.id)
                olds.remove(old)
                news.remove(new)
                pairs.append((old, new))
    return pairs


def _overlap(one: Alert, other: Alert) -> bool:
    return max(one.since, other.since) <= min(one.resolved_at or math.inf, other.resolved_at or math.inf)


def _kind(old: Alert, new: Alert) -> Kind | None:
    if abs(new.fired_at - old.fired_at) >= 1:
        return "delayed" if new.fired_at > old.fired_at else "earlier"
    same = (old.labels, old.severity, old.shadow, old.muted, set(old.detectors))
    return None if same == (new.labels, new.severity, new.shadow, new.muted, set(new.detectors)) else "changed"
