"""Keep what illustrates an alert: plots that reach back before its onset, and a healthy run for each bad one."""

from __future__ import annotations

import zlib
from collections.abc import Sequence

from msgspec import msgpack

from spanwatch.pipeline.alerts.model import Alert, AnswerPair
from spanwatch.pipeline.judging.plan import LOW_SCORE, score_name
from spanwatch.pipeline.judging.state import AgentState, ExampleRuns, Stream
from spanwatch.pipeline.judging.views import AlertDetail, AlertPlot, Level, Means, RunPair
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.stats import Monitor, Shift, SignalLevel

MAX_PLOTS = 4
ONSET_POINTS, MIDDLE_POINTS, LATEST_POINTS = 30, 40, 50
"""A plot keeps this many runs on each side of the onset, of the time between, and of the latest."""
MAX_PAST_ALERTS = 5
"""Older alerts keep only their plots."""
MAX_HEALTHY_TASK_TYPES, MAX_HEALTHY_CALLS = 20, 50
HEALTHY_SECONDS = 3600.0
"""The two healthy runs kept of a task type are this far apart, so that one precedes a fault which is found later."""

_Points = list[tuple[float, float]]


def keep_healthy(state: AgentState, run: RunFacts) -> None:
    healthy = state.examples.healthy
    kept = healthy.get(run.task_type, [])
    if kept and abs(run.ended - kept[-1].ended) < HEALTHY_SECONDS:
        return
    is_firing = any(run.task_type in each.evidence.task_types for each in state.incidents.conditions() if each.is_shift)
    if is_firing or not _looks_healthy(run) or len(run.calls) > MAX_HEALTHY_CALLS:
        return
    healthy.pop(run.task_type, None)
    healthy[run.task_type] = [*kept[-1:], run]
    if len(healthy) > MAX_HEALTHY_TASK_TYPES:
        del healthy[next(iter(healthy))]


def _looks_healthy(run: RunFacts) -> bool:
    return run.is_whole_task and not (run.failed or run.trap or run.tool_errors or run.llm_errors)


def healthy_run(examples: ExampleRuns, bad: RunFacts, before: float) -> RunFacts | None:
    """The run from before the onset that is most like a bad one: of its task type, segment and first steps."""
    pinned = (pair.healthy for detail in examples.details.values() for pair in detail.runs if pair.healthy)
    cited = (run for runs in examples.cited.values() for run in runs)
    known = (*pinned, *examples.healthy.get(bad.task_type, ()), *cited, *examples.earlier, *examples.recent)
    tools = {call.tool for call in bad.calls}

    def likeness(run: RunFacts) -> tuple[bool, bool, int]:
        return _looks_healthy(run), run.splits == bad.splits, -len(tools ^ {call.tool for call in run.calls})

    return max(
        (run for run in known if run.task_type == bad.task_type and run.ended < before), key=likeness, default=None
    )


def answer_pair(examples: ExampleRuns, runs: Sequence[RunFacts], before: float) -> AnswerPair | None:
    """Excerpts were redacted when the spans were read, and are absent if the settings keep none."""
    for run in runs[:5]:
        earlier = healthy_run(examples, run, before) if run.answer and run.answer.excerpt else None
        if earlier and earlier.answer and earlier.answer.excerpt and run.answer and run.answer.excerpt:
            return AnswerPair(
                task_type=run.task_type,
                earlier=earlier.answer.excerpt,
                recent=run.answer.excerpt,
                earlier_trace_id=earlier.trace_id,
                recent_trace_id=run.trace_id,
            )
    return None


def onset_of(shift: Shift) -> float:
    """For a busy agent, `since` is only that of the oldest run that was kept."""
    return min(shift.since, shift.seen_at - shift.lasted) if shift.lasted else shift.since


def illustrate(state: AgentState, alert: Alert, shifts: Sequence[tuple[Stream, Shift]]) -> None:
    """`shifts` are those of the alert that are in force."""
    examples = state.examples
    old = examples.details.get(alert.id) or AlertDetail()
    known = {run.trace_id: run for run in (*examples.cited.get(alert.id, ()), *examples.recent)}
    pairs = {pair.bad.trace_id: pair for pair in old.runs}
    before = min([alert.since, *(onset_of(shift) for _, shift in shifts)])
    for run in (known[trace_id] for trace_id in alert.trace_ids if trace_id in known and trace_id not in pairs):
        pairs[run.trace_id] = RunPair(bad=run, healthy=healthy_run(examples, run, before))
    runs = [pairs[trace_id] for trace_id in alert.trace_ids if trace_id in pairs]
    examples.details[alert.id] = AlertDetail(plots=_plots(state, alert, shifts, old.plots), runs=runs or old.runs)
    firing = {incident.alert.id for incident in state.incidents.open}
    for alert_id in [each for each in examples.details if each not in firing][:-MAX_PAST_ALERTS]:
        examples.past_plots[alert_id] = _packed(examples.details.pop(alert_id).plots)
    for alert_id in examples.past_plots.keys() - {each.id for each in state.incidents.history}:
        del examples.past_plots[alert_id]


def _packed(plots: list[AlertPlot]) -> bytes:
    return zlib.compress(msgpack.encode(plots))


def unpacked(plots: bytes) -> list[AlertPlot]:
    return msgpack.decode(zlib.decompress(plots), type=list[AlertPlot])


def _plots(
    state: AgentState, alert: Alert, shifts: Sequence[tuple[Stream, Shift]], old: list[AlertPlot]
) -> list[AlertPlot]:
    plots = {(plot.rule, plot.task_type): plot for plot in old}
    for stream, shift in shifts:
        place = shift.rule, shift.task_types[0] if shift.task_types else ""
        monitor = state.learned.monitors[stream]
        for found in monitor.levels(place[1], monitor.layout.index.keys() & {shift.signal}):
            level = as_level(stream.channel, found)
            earlier = plots[place].level.points if place in plots and plots[place].level.signal == level.signal else []
            level.points = _merged(earlier, level.points, shift.since)
            plots[place] = AlertPlot(rule=shift.rule, task_type=place[1], level=level)
    rules = [item.rule for item in alert.evidence]
    ranked = sorted((plot for plot in plots.values() if plot.rule in rules), key=lambda plot: rules.index(plot.rule))
    # Each rule's first plot goes before any rule's second.
    firsts = {plot.rule: plot for plot in reversed(ranked)}
    return sorted(ranked, key=lambda plot: firsts[plot.rule] is not plot)[:MAX_PLOTS]


def _merged(earlier: _Points, latest: _Points, onset: float) -> _Points:
    points = sorted({*earlier, *latest})
    before, after = [p for p in points if p[0] < onset], [p for p in points if p[0] >= onset]
    middle = after[ONSET_POINTS:-LATEST_POINTS]
    if len(middle) > MIDDLE_POINTS:
        # One point is kept of each equal stretch of time, so that the earlier hours do not fade away.
        start, span = middle[0][0], middle[-1][0] - middle[0][0]
        width = 2.0 ** int(span / MIDDLE_POINTS + 1).bit_length()
        thinned = {(point[0] - start) // width: point for point in reversed(middle)}
        after[ONSET_POINTS:-LATEST_POINTS] = sorted(thinned.values())
    return before[-ONSET_POINTS:] + after


def as_level(channel: str, level: SignalLevel) -> Level:
    score, sign = score_name(channel), -1 if channel.startswith(LOW_SCORE) else 1
    # Most signals cannot be negative.
    low = level.low if score or level.signal.features or level.baseline < 0 else max(level.low, 0.0)
    bounds = sign * low, sign * level.high, sign * level.baseline
    return Level(
        signal=f"score:{score}" if score else level.signal.name,
        detector=level.detector,
        unit=level.signal.unit,
        baseline=sign * level.baseline,
        low=min(bounds),
        high=max(bounds),
        current=None if level.current is None else sign * level.current,
        points=[(at, sign * value) for at, value in level.points],
    )


def as_means(channel: str, monitor: Monitor, task_type: str, signals: list[str]) -> list[Means]:
    score, sign, layout = score_name(channel), -1 if channel.startswith(LOW_SCORE) else 1, monitor.layout
    return [
        (f"score:{score}" if score else layout.signals[at].name, layout.owners[at], sign * usual, now and sign * now)
        for at, usual, now in monitor.means(task_type, map(layout.index.__getitem__, signals))
    ]
