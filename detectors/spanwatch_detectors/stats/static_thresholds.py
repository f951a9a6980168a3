"""Plain limits on the latest runs, for teams that want a number of their own in place of the sequential test."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field

from spanwatch_detectors.stats.rule_group import FixedLimits, GroupedRule
from spanwatch_detectors.stats.shift import ALL_RUNS, Recovery, Shift


class Sample(Struct, array_like=True, gc=False):
    """One run in a window."""

    at: float
    task_type: str
    trace_id: str
    value: float
    expected: float | None


class Window(Struct):
    """The latest runs of one rule with fixed limits, and since when they have been inside or outside them."""

    samples: list[Sample] = field(default_factory=list)
    outside: bool = False
    changed_at: float = 0.0
    runs_inside: int = 0

    def add(self, sample: Sample, limits: FixedLimits) -> bool | None:
        """True above the limits, False below them, None inside or while the window fills."""
        self.samples.append(sample)
        del self.samples[: -limits.runs]
        is_full = len(self.samples) == limits.runs
        side = _side(self.samples, limits)
        # More runs can only raise a sum or a maximum.
        if not (is_full or (side and limits.of in ("sum", "max"))):
            side = None
        if self.outside != (side is not None):
            self.outside, self.changed_at = side is not None, sample.at
        self.runs_inside = 0 if self.outside or not is_full else self.runs_inside + 1
        return side

    def as_shift(self, rule: GroupedRule, detector: str, signal: str, up: bool) -> Shift:
        limits = rule.limits or FixedLimits(len(self.samples))
        expected = [sample.expected for sample in self.samples if sample.expected is not None]
        worst = sorted(self.samples, key=lambda sample: (-sample.value if up else sample.value, -sample.at))
        worst = worst[: max(1, len(worst) // 2)]
        return Shift(
            rule=rule.name,
            detector=detector,
            signal=signal,
            score=None,
            up=up,
            subset=ALL_RUNS,
            since=self.changed_at,
            baseline=float(np.mean(expected)) if expected and limits.of == "mean" else None,
            current=limits.statistic([sample.value for sample in self.samples]),
            runs=len(self.samples),
            task_types=tuple(dict.fromkeys(sample.task_type for sample in worst)),
            trace_ids=tuple(sample.trace_id for sample in worst),
            recovery=Recovery(0.0),
            holds_baseline=limits.band is not None,
        )


def _side(samples: Sequence[Sample], limits: FixedLimits) -> bool | None:
    # Values have single precision, in which 0.1 is above 0.1.
    value = float(str(np.float32(limits.statistic([sample.value for sample in samples]))))
    if (side := limits.side(value)) is not None:
        return side
    pairs = [(sample.value, sample.expected) for sample in samples if sample.expected is not None]
    if limits.band is not None and len(pairs) * 2 > len(samples):
        seen, usual = map(sum, zip(*pairs, strict=True))
        if abs(seen - usual) > limits.band * abs(usual):
            return bool(seen > usual)
    return None
