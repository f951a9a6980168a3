"""What the engine may do with a monitor."""

# mypy: disable-error-code="override"

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence, Set
from functools import cached_property

from msgspec import Struct

from spanwatch_detectors.api import Signal
from spanwatch_detectors.features.frequencies import Usual
from spanwatch_detectors.stats import levels, monitor, observing
from spanwatch_detectors.stats.baseline import Baseline
from spanwatch_detectors.stats.layout import Layout
from spanwatch_detectors.stats.levels import SignalLevel
from spanwatch_detectors.stats.rule_group import Observation, RuleGroup
from spanwatch_detectors.stats.shift import Shift


class Outlier(Struct, gc=False):
    """A signal in which one run, taken alone, is far from its baseline."""

    detector: str
    signal: Signal
    up: bool
    value: float


class MonitorResult(Struct, gc=False):
    """What one run led to."""

    opened: list[Shift]
    closed: list[Shift]
    outliers: list[Outlier]
    """At most one for each detector."""
    traits_dropped: int
    """How many traits the baseline forgot for lack of room."""


class Monitor(monitor.Monitor, dict=True):
    """The change detection of one stream of runs."""

    @cached_property
    def layout(self) -> Layout:
        raise RuntimeError("a decoded monitor needs `adapt` before it is used")

    @classmethod
    def empty(cls, layout: Layout) -> Monitor:
        new = cls(layout.columns, Baseline.empty(layout))
        new.layout = layout
        return new

    def adapt(self, layout: Layout) -> None:
        self.layout = layout
        super().adapt(layout)

    def fork(self) -> Monitor:
        twin = Monitor(self.columns, super().fork().baseline)
        twin.layout = self.layout
        return twin

    def observe(self, run: Observation, groups: Sequence[RuleGroup], budget: float) -> MonitorResult:
        layout = self.layout
        news = observing.observe(self, layout, run, groups, budget)
        dropped, self.baseline.pruned = self.baseline.pruned, 0
        odd = {layout.owners[layout.scores[place].signal]: layout.scores[place] for place in reversed(news.odd)}
        outliers = [
            Outlier(name, layout.signals[s.signal], s.up, float(run.values[s.signal])) for name, s in odd.items()
        ]
        return MonitorResult(news.opened, news.closed, outliers, dropped)

    def learn(self, run: Observation, detectors: Set[str]) -> None:
        observing.teach(self, self.layout, run, set(detectors))

    def forget(self, detectors: Set[str], task_type: str | None = None) -> None:
        super().forget(self.layout, set(detectors), task_type)

    def close(self, shift: Shift) -> None:
        super().close(self.layout, shift)

    def clear_window(self, rule: str) -> None:
        self.windows.pop(rule, None)

    def withdraw(self, deploy: str) -> None:
        super().withdraw(self.layout, deploy)

    def keep_only(self, groups: Sequence[RuleGroup]) -> None:
        super().keep_only(self.layout, groups)

    def usual(self, detector: str, task_type: str) -> Usual:
        return self.baseline.usual(detector, task_type)

    @property
    def last_run_at(self) -> float | None:
        return self.traffic.last_at

    @property
    def threshold(self) -> float | None:
        return self.limit if math.isfinite(self.limit) else None

    def task_types(self) -> dict[str, float]:
        return {name: rows[-1].at for name, rows in self.task_rows.items()}

    def baseline_runs(self, task_type: str | None = None) -> float:
        learnt = self.baseline if task_type is None else self.baseline.tasks.get(task_type)
        return learnt.runs if learnt else 0.0

    def levels(self, task_type: str, signals: Iterable[str], with_points: bool = False) -> list[SignalLevel]:
        return levels.levels(self, self.layout, task_type, signals, with_points)

    def progress(self, group: RuleGroup, detector: str) -> float:
        return super().progress(self.layout, group, detector)

    def evidence(self, group: RuleGroup) -> dict[str, float]:
        return self.nats(self.layout, group)

    def moved_features(self, signal: str, most: int) -> list[tuple[str, bool]]:
        fingerprint, names = self.fingerprints.get(signal), self.layout.signal(signal).features
        return [(names[place], up) for place, up in fingerprint.strongest(most)] if fingerprint else []
