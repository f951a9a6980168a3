"""Notice a new agent version, system prompt or set of tools."""

from __future__ import annotations

from functools import lru_cache

from msgspec import Struct, field

from spanwatch_detectors.api import Swap
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.parameters import active

_MAX_KNOWN = 2000
_MAX_TASK_TYPES = 10_000


class Variants(Struct):
    """The values that one setting has had."""

    known: dict[str, int] = field(default_factory=dict)
    """Each value, with the number of the last run that had it."""
    runs: int = 0
    churn: float = 0.0
    """The recent share of runs with an unseen value. A prompt that embeds the request is new every time."""

    def is_change(self, value: str, excused: bool) -> bool:
        p = active()
        unseen = self.known.pop(value, None) is None and self.runs > 0 and not excused
        is_change = unseen and self.runs >= p.deploy_settling_runs and self.churn < p.deploy_max_churn
        self.runs += 1
        if unseen or self.churn:
            self.churn += (unseen - self.churn) / min(self.runs, p.deploy_churn_runs)
        self.known[value] = self.runs
        if len(self.known) > _MAX_KNOWN:
            del self.known[next(iter(self.known))]
        return is_change


class Configuration(Struct):
    """The versions, prompts and sets of tools that an agent has had."""

    settings: dict[str, Variants] = field(default_factory=dict)
    latest: dict[str, tuple[int | None, int | None]] = field(default_factory=dict)
    """The prompt and tools of each task type."""

    def swaps(self, run: RunFacts) -> list[Swap]:
        found = []
        if run.version is not None:
            versions = self._variants("version")
            old = next(reversed(versions.known), None)
            if versions.is_change(run.version, excused=False):
                found.append(Swap("version", old, run.version))
        if run.prompt is None and run.toolset is None:
            return found
        prompt, toolset = self.latest.get(run.task_type, (None, None))
        for kind, before, now in (("prompt", prompt, run.prompt), ("tools", toolset, run.toolset)):
            # A new task type may bring a prompt and tools of its own.
            if now is not None and self._variants(kind).is_change(short(now), before is None):
                found.append(Swap(kind, short(before or 0), short(now)))
        if run.task_type in self.latest or len(self.latest) < _MAX_TASK_TYPES:
            self.latest[run.task_type] = run.prompt or prompt, run.toolset or toolset
        return found

    def _variants(self, kind: str) -> Variants:
        return self.settings.get(kind) or self.settings.setdefault(kind, Variants())


@lru_cache(1024)
def short(digest: int) -> str:
    return f"{digest & 0xFFFFFFFF:08x}"


def describe(swap: Swap) -> str:
    what = {"version": "agent version", "prompt": "system prompt", "tools": "tool definitions"}[swap.kind]
    return f"The {what} changed from {swap.old} to {swap.new}"
