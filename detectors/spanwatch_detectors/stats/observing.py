"""Take one run through a monitor: score it, test for shifts and for their end, and learn from it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from spanwatch_detectors.arrays import Array
from spanwatch_detectors.stats import cusum, onset, pending, ranks, recovery
from spanwatch_detectors.stats.baseline import Forecast
from spanwatch_detectors.stats.effect_size import Row
from spanwatch_detectors.stats.fingerprint import Fingerprint
from spanwatch_detectors.stats.layout import Layout
from spanwatch_detectors.stats.monitor import Monitor, MonitorResult
from spanwatch_detectors.stats.rule_group import Observation, RuleGroup

SUSPICION = 0.5
"""Of the threshold. Nothing is learnt above it."""
_ODD_NATS = 4.0
_WILD_SCORE = 0.9999


def observe(
    monitor: Monitor, layout: Layout, run: Observation, watches: Sequence[RuleGroup], budget: float
) -> MonitorResult:
    """`budget` is the false pages a year that each watch may cause."""
    monitor.limit = cusum.threshold(monitor.traffic.runs_per_year, budget)
    forecast, columns = _expand(monitor, layout, run)
    scores = ranks.with_ranks(layout, columns[layout.scored], run.values, _peers(monitor, run))
    means = forecast.means[layout.scored]
    playing = forecast.ready & (scores == scores)
    gains = cusum.winnings(scores, means, layout.margins, playing)
    gains = monitor.conversations.temper(run.conversation, run.at, gains)
    monitor.keep(Row(run.at, run.task_type, run.trace_id, run.deploy, run.values))
    news = MonitorResult(odd=_odd(layout, scores, gains[-1]))
    for watch in watches:
        if watch.covers(run.task_type):
            if monitor.shifts:
                news.closed += recovery.recovered(monitor, layout, watch, run, np.where(playing, scores, np.nan), means)
            onset.weigh(monitor, layout, watch, run, gains, news)
    _learn(monitor, layout, run, pending.as_lesson(columns))
    return news


def teach(monitor: Monitor, layout: Layout, run: Observation, detectors: set[str]) -> None:
    """Take a run as normal for these detectors, at once."""
    columns = pending.as_lesson(_expand(monitor, layout, run)[1]) * layout.mask(detectors)
    run.traits = {name: shown for name, shown in run.traits.items() if name in detectors}
    run.specimens = {name: specimen for name, specimen in run.specimens.items() if name in detectors}
    pending.teach(layout, monitor.baseline, run, columns)


def _peers(monitor: Monitor, run: Observation) -> list[Row]:
    """The runs that this one can be ranked among. A chat's turns come in no random order, so there are none."""
    rows = monitor.task_rows.get(run.task_type, [])
    if len(rows) > ranks.MOST_RUNS or monitor.conversations.has_chats:
        return []
    return [row for row in rows if row.at > monitor.changed_at]


def _odd(layout: Layout, scores: Array, gains: Array) -> list[int]:
    if gains[gains.argmax()] < _ODD_NATS / 2:
        return []
    # A young baseline caps what any run can win, so a value far off the scale needs half as much.
    is_wild = (scores > _WILD_SCORE) & layout.is_relative[layout.scored]
    places: list[int] = (gains * (1 + is_wild) >= _ODD_NATS).nonzero()[0].tolist()
    return places


def _expand(monitor: Monitor, layout: Layout, run: Observation) -> tuple[Forecast, Array]:
    forecast = monitor.baseline.forecast(layout, monitor.baseline.task(run.task_type))
    features = layout.no_features if run.features is None else run.features
    residuals = monitor.baseline.standardised(layout, forecast, features)
    for signal, part in layout.fingerprints.items():
        first = layout.featured.start + part.start
        if forecast.counts[first] > 0 and monitor.baseline.runs >= 10 and not math.isnan(features[part.start]):
            name = layout.names[signal]
            if name not in monitor.fingerprints:
                monitor.fingerprints[name] = Fingerprint.empty(part.stop - part.start)
            run.values[signal] = monitor.fingerprints[name].measure(residuals[part])
    centre, widening = forecast.means[layout.levels], forecast.widening[layout.levels]
    return forecast, layout.expand(run.values, features, centre, forecast.variance, widening)


def _learn(monitor: Monitor, layout: Layout, run: Observation, lesson: Array) -> None:
    for detector, shown in run.traits.items():
        monitor.baseline.tally(detector).notice(shown)
    shifts = [shift for shift in monitor.in_force(run) if shift.holds_baseline] if monitor.shifts else []
    if run.canary and monitor.baseline.tasks[run.task_type].runs:
        return
    if not monitor.conversations.teaches(run.conversation):
        return
    if shifts:
        pending.hold(monitor.baseline, run, lesson * ~layout.mask(shift.detector for shift in shifts))
    else:
        monitor.admissions.offer(layout, monitor.baseline, run, lesson)
        monitor.admissions.release(layout, monitor.baseline, run.at, partial(_is_suspect, monitor))


def _is_suspect(monitor: Monitor, task_type: str) -> bool:
    level = SUSPICION * monitor.limit
    for tests in monitor.tests.values():
        own = tests.by_task.get(task_type)
        if tests.pooled.peak > level or (own is not None and own.peak > level):
            return True
    return False
