"""Mutes: orders to send nothing about some agents for a time."""

from __future__ import annotations

import secrets
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from spanwatch.errors import UserError
from spanwatch.formatting import printable, rfc3339
from spanwatch.pipeline.alerts.model import Alert, Evidence
from spanwatch.rules.maintenance import Maintenance
from spanwatch_detectors.registry import detectors, properties_of

MAX_MUTES = 1000
MAX_MUTE_DAYS = 90
MAX_PATTERN = 256
MAX_COMMENT = 1000
_FADED = 0.25
"""Evidence has faded once its figure is within this share of its distance from the baseline at firing."""


class Mute(Struct, frozen=True, kw_only=True):
    """An order to send nothing about the matching alerts until a wall-clock time. Its texts are untrusted."""

    id: str
    agent: str
    """A shell-style pattern, so the agent need not exist yet."""
    rule: str | None = None
    environment: str | None = None
    starts_at: float
    ends_at: float
    comment: str = ""
    by: str = ""
    removed_by: str | None = None

    def holds(self, now: float) -> bool:
        return self.removed_by is None and now < self.ends_at

    def covers(self, alert: Alert) -> bool:
        """Whether it matches, whatever the time. A name matches itself, even if it has a pattern's brackets in it."""
        is_for_agent = _matches(alert.agent.name, self.agent) and _matches(alert.agent.environment, self.environment)
        return is_for_agent and (self.rule is None or _matches(muted_rule(alert), self.rule))

    def removed(self, by: str, now: float) -> Mute:
        return replace(self, removed_by=by, ends_at=min(now, self.ends_at))


def _matches(name: str, pattern: str | None) -> bool:
    return pattern is None or pattern == name or fnmatchcase(name, pattern)


def muted_rule(alert: Alert) -> str:
    """The rule that a mute must name: that of the likeliest cause, so that muting a side effect hides no outage."""
    active = [item for item in alert.evidence if not item.is_over]
    # The parts of an alert recover one after another, and the last of them must not escape the mute of the first.
    candidates = alert.evidence if all(map(_has_faded, active)) else active
    likeliest = min(candidates, key=lambda item: (_rank(item.detector), item.rule != alert.rule), default=None)
    return likeliest.rule if likeliest else alert.rule


def _rank(detector: str) -> tuple[bool, int]:
    """Causes come in the registry's order, then a rule file's own signals. Side effects share the last place."""
    known = detectors()
    if detector not in known:
        return False, len(known)
    return (True, 0) if properties_of(known[detector]).is_symptom else (False, list(known).index(detector))


def _has_faded(item: Evidence) -> bool:
    if item.baseline is None or item.at_firing is None or item.current is None:
        return False
    return abs(item.current - item.baseline) < _FADED * abs(item.at_firing - item.baseline)


def in_maintenance(alert: Alert, windows: Iterable[Maintenance], at: float) -> bool:
    """Whether windows cover all that the alert is about at this time."""
    task_types = alert.task_types or (None,)
    current = [window for window in windows if window.from_ <= at < window.until]
    return all(any(window.covers(alert.agent, at, task_type) for window in current) for task_type in task_types)


def new_mute(
    agent: str,
    seconds: float,
    now: float,
    rule: str | None = None,
    comment: str = "",
    by: str = "",
    environment: str | None = None,
) -> Mute:
    """Raises `UserError` for what a person should mend."""
    if not agent.strip():
        raise UserError("a mute needs an agent's name or a pattern; '*' means every agent")
    if not 0 < seconds <= MAX_MUTE_DAYS * 86400:
        raise UserError(f"a mute must last more than 0 s and at most {MAX_MUTE_DAYS} days")
    texts = {"agent": agent, "rule": rule, "environment": environment, "author": by, "comment": comment}
    for name, text in texts.items():
        if len(text or "") > (limit := MAX_COMMENT if name == "comment" else MAX_PATTERN):
            raise UserError(f"a mute's {name} may have at most {limit} characters")
        if any("\ud800" <= character <= "\udfff" for character in text or ""):
            raise UserError(f"a mute's {name} is not valid Unicode")
    return Mute(
        id=secrets.token_hex(8),
        agent=agent.strip(),
        rule=(rule or "").strip() or None,
        environment=(environment or "").strip() or None,
        starts_at=now,
        ends_at=now + seconds,
        comment=comment,
        by=by,
    )


def check_room(mutes: list[Mute]) -> None:
    if len(mutes) >= MAX_MUTES:
        raise UserError(f"there are already {MAX_MUTES} mutes; remove some, or cover several agents with one pattern")


def log_fields(mute: Mute) -> dict[str, str]:
    fields = mute_as_json(mute) | {"removed_by": mute.removed_by}
    return {name: printable(value) for name, value in fields.items() if value}


def mute_as_json(mute: Mute) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(mute)
    del fields["removed_by"]
    return fields | {"starts_at": rfc3339(mute.starts_at), "ends_at": rfc3339(mute.ends_at)}
