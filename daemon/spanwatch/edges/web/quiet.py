"""Find the mutes and maintenance windows that concern an agent or an alert."""

from __future__ import annotations

from dataclasses import dataclass
from fnmatch import fnmatchcase

from spanwatch.pipeline.alerts.model import Alert
from spanwatch.pipeline.alerts.mutes import Mute
from spanwatch.rules.model import Maintenance, RuleSet
from spanwatch_detectors.facts import AgentKey


@dataclass(frozen=True)
class Quiet:
    """The mutes and maintenance windows that hold now."""

    mutes: list[Mute]
    windows: list[Maintenance]

    @classmethod
    def at(cls, now: float, mutes: list[Mute], rules: RuleSet) -> Quiet:
        return cls(mutes, [window for window in windows(rules, now) if window.from_ <= now])

    def of_agent(self, key: AgentKey) -> Quiet:
        mutes = [mute for mute in self.mutes if is_about(mute, key)]
        return Quiet(mutes, [window for window in self.windows if window.match.covers_agent(key)])

    def of_alert(self, alert: Alert) -> Quiet:
        if not alert.muted or alert.resolved_at is not None:
            return Quiet([], [])
        return Quiet([mute for mute in self.mutes if mute.covers(alert)], self.of_agent(alert.agent).windows)


def windows(rules: RuleSet, now: float) -> list[Maintenance]:
    """The current and coming windows, the soonest first."""
    return sorted((window for window in rules.maintenance if window.until > now), key=lambda window: window.from_)


def is_about(mute: Mute, key: AgentKey) -> bool:
    pairs = (key.name, mute.agent), (key.environment, mute.environment)
    return all(pattern in (None, name) or fnmatchcase(name, pattern or "") for name, pattern in pairs)
