"""How far a signal has moved in some runs, each compared with its own task type."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from spanwatch_detectors.arrays import Array
from spanwatch_detectors.stats.baseline import Baseline
from spanwatch_detectors.stats.layout import Layout

_DRIFT_PER_SECOND = 0.05 / (7 * 86400)


class Row(Struct, array_like=True, gc=False):
    """What is kept of a recent run."""

    at: float
    task_type: str
    trace_id: str
    deploy: str | None
    values: Array


@dataclass(frozen=True, slots=True)
class Size:
    rows: list[Row]
    excess: Array
    """Of each row over its baseline, positive in the direction of the shift."""
    baseline: float
    current: float
    """Means, as people would compute them."""
    typical: float
    step: float
    """The baseline and the shift on the signal's own scale, which for a log scale no outlier can drag."""
    sure_step: float
    """The shift less its doubt, since the runs were picked for looking bad."""

    @property
    def drift(self) -> float:
        """The step that harmless drift could make over these runs, during which the baseline may have been held."""
        return _DRIFT_PER_SECOND * abs((self.rows[-1].at - self.rows[0].at) * self.typical)

    @property
    def is_fading(self) -> bool:
        """Whether the last third of the runs hardly shows it, as after an outage that is over."""
        return len(self.rows) >= 6 and bool(self.excess[-(len(self.rows) // 3) :].mean() < self.excess.mean() / 4)


def size_of(
    layout: Layout, baseline: Baseline, rows: Sequence[Row], index: int, up: bool, doubt: float = 1.0
) -> Size | None:
    """None where no row has both the signal and a baseline for it. `doubt` is in standard errors."""
    level = layout.level_of.get(index, index)
    expected: dict[str, tuple[float, float]] = {}
    for name in dict.fromkeys(row.task_type for row in rows):
        task = baseline.tasks.get(name)
        if task is not None and task.admitted[0, index] > 0:
            means = baseline.expected(task)
            expected[name] = float(means[index]), float(means[level])
    kept = [row for row in rows if row.task_type in expected and not math.isnan(row.values[index])]
    if not kept:
        return None
    values = np.array([row.values[index] for row in kept], np.float64)
    usual, usual_levels = np.array([expected[row.task_type] for row in kept]).T
    if layout.signals[index].features:
        # A fingerprint is centred on zero; a baseline below that is chance, and must not add to the shift.
        usual, usual_levels = usual.clip(0), usual_levels.clip(0)
    offset, sign = layout.signals[index].log_offset, 1 if up else -1
    excess = sign * ((values if offset is None else np.log(np.maximum(values + offset, 1e-9))) - usual_levels)
    centre = float(usual_levels.mean())

    def moved_by(amount: float) -> float:
        return centre + sign * amount if offset is None else math.exp(centre + sign * amount) - offset

    typical, mean = moved_by(0), float(excess.mean())
    step = sign * (moved_by(mean) - typical)
    sure_step = sign * (moved_by(mean - doubt * float(excess.std()) / math.sqrt(len(kept))) - typical)
    before, now = float(usual.mean()), float(values.mean())
    if sign * (now - before) < step / 2:
        before, now = typical, moved_by(mean)
    return Size(kept, excess, before, now, typical, step, sure_step)
