"""How far a signal has moved in some runs, each compared with its own task type or topic."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from spanwatch_detectors.arrays import Array
from spanwatch_detectors.parameters import active
from spanwatch_detectors.stats.baseline import Baseline
from spanwatch_detectors.stats.layout import Layout

_WEEK = 7 * 86400


class Row(Struct, array_like=True, gc=False):
    """What is kept of a recent run."""

    at: float
    task_type: str
    trace_id: str
    deploy: str | None
    values: Array
    topic: int | None = None
    segments: tuple[int, ...] = ()
    season: Array | None = None
    """A row of how far each signal's level may be above the baseline at this hour, and one of how far below."""


@dataclass(frozen=True, slots=True)
class EffectSize:
    """How far one signal is from its baseline in some runs."""

    rows: list[Row]
    excess: Array
    """How far each row is from its baseline, positive in the direction of the shift."""
    baseline: float
    current: float
    """This and `baseline` are plain means, as people would compute them."""
    typical: float
    step: float
    """The shift from `typical`. Both come from mean levels, which on a log scale no outlier can drag."""
    sure_step: float
    """The shift less some standard errors, since the runs were picked for looking bad."""

    @property
    def drift(self) -> float:
        """The step that harmless drift could make over these runs, during which the baseline may have been held."""
        return active().harmless_drift / _WEEK * abs((self.rows[-1].at - self.rows[0].at) * self.typical)

    @property
    def is_over(self) -> bool:
        """Whether the latest runs no longer show the move. Those from before it began would hide that."""
        return _quiet_runs(self.excess[_quiet_runs(self.excess[::-1]) :]) > 0


def _quiet_runs(excess: Array) -> int:
    """How many runs at the end hardly show a move, and differ from the others by more than chance."""
    p, sums, before = active(), excess.cumsum(), np.arange(1, len(excess))
    after = len(excess) - before
    earlier, later = sums[:-1] / before, (sums[-1] - sums[:-1]) / after
    gaps = (later < p.fading_size * earlier) * (earlier - later) / np.sqrt(1 / before + 1 / after)
    return int(after[gaps.argmax()]) if gaps.max(initial=0) > p.present_standard_errors * excess.std() else 0


def effect_size(
    layout: Layout,
    baseline: Baseline,
    rows: Sequence[Row],
    index: int,
    up: bool,
    standard_errors: float,
    offsets: Array | None = None,
) -> EffectSize | None:
    """None where no row has both the signal and a baseline for it. `offsets` are added to the baseline."""
    level = layout.level_of.get(index, index)
    expected: dict[tuple[str, int | None], tuple[float, float]] = {}
    for name in dict.fromkeys((row.task_type, row.topic) for row in rows):
        task = baseline.find(*name)
        if task is not None and task.learnt[0, index] > 0:
            if layout.is_inexcusable[index] and baseline.is_on_probation(*name):
                task = baseline.task(name[0]).whole()
            means = baseline.expected(task) + (0 if offsets is None else offsets)
            expected[name] = float(means[index]), float(means[level])
    kept = [row for row in rows if (row.task_type, row.topic) in expected and not math.isnan(row.values[index])]
    if not kept:
        return None
    values = np.array([row.values[index] for row in kept], np.float64)
    usual, usual_levels = np.array([expected[row.task_type, row.topic] for row in kept]).T
    if layout.signals[index].features:
        # A fingerprint is centred on zero; a baseline below that is chance, and must not add to the shift.
        usual, usual_levels = usual.clip(0), usual_levels.clip(0)
    offset, sign = layout.signals[index].log_offset, 1 if up else -1
    if offset is not None and any(row.season is not None for row in kept):
        rise = sign * np.array([0.0 if row.season is None else row.season[int(not up), index] for row in kept])
        usual, usual_levels = (usual + offset) * np.exp(rise) - offset, usual_levels + rise
    excess = sign * ((values if offset is None else np.log(np.maximum(values + offset, 1e-9))) - usual_levels)
    centre = float(usual_levels.mean())

    def moved_by(amount: float) -> float:
        return centre + sign * amount if offset is None else math.exp(centre + sign * amount) - offset

    typical, mean = moved_by(0), float(excess.mean())
    step = sign * (moved_by(mean) - typical)
    error = standard_errors * float(excess.std()) / math.sqrt(len(kept))
    sure_step = sign * (moved_by(mean - error) - typical)
    before, now = float(usual.mean()), float(values.mean())
    if sign * (now - before) < step / 2:
        # Outliers hide the shift in the plain means, which would then contradict the alert.
        before, now = typical, moved_by(mean)
    return EffectSize(kept, excess, before, now, typical, step, sure_step)
