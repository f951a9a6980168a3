"""Measure a run with every shift detector. One that misbehaves is disabled for that agent until the next reload."""

from __future__ import annotations

from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from spanwatch.pipeline.judging import segments
from spanwatch.pipeline.judging.plan import RUNS, DetectorSet, Plan
from spanwatch.rules.base import matches
from spanwatch_detectors.api import ShiftDetector
from spanwatch_detectors.arrays import Array
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.features.frequencies import UNKNOWN
from spanwatch_detectors.features.nearest import Specimen
from spanwatch_detectors.sharing import shared
from spanwatch_detectors.stats import Monitor, Observation

T = TypeVar("T")


def without_tools(run: RunFacts, exempt: tuple[str, ...]) -> RunFacts:
    if not exempt:
        return run
    calls = tuple(call for call in run.calls if not (matches(call.tool, exempt) or matches(call.scope, exempt)))
    return replace(run, calls=calls)


def failure(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"[:200]


def unit_error_key(detector: str) -> str:
    """The key in `failures` of an error that is reported without disabling the detector."""
    return f"{detector} unit"


def checked(value: object, kind: type[T]) -> T:
    """Raises if a detector's answer has a field of the wrong type, which would spoil the stored state."""
    return msgspec.convert(msgspec.to_builtins(value), kind)


def main_value(detector: ShiftDetector, run: RunFacts, monitor: Monitor, failures: dict[str, str]) -> float | None:
    """The run's value of the detector's first signal, for a threshold, which needs no other."""
    if detector.name in failures:
        return None
    try:
        usual = UNKNOWN
        if detector.traits or detector.specimen:
            usual = monitor.usual(detector.name, run.task_type, monitor.recall(run).topic)
        if detector.traits:
            usual.own = detector.traits(run)
        value = detector.measure(run, usual)[0]
        return None if value is None else float(value)
    except Exception as error:
        failures[detector.name] = failure(error)
        return None


def measure_limited(plan: Plan, run: RunFacts, monitor: Monitor, failures: dict[str, str]) -> Observation:
    """Only what the thresholds over runs look at."""
    layout = monitor.layout
    values: list[float | None] = [None] * len(layout.signals)
    for name in plan.limited & plan.detectors.of_runs.keys():
        values[layout.owners.index(name)] = main_value(plan.detectors.of_runs[name], run, monitor, failures)
    return Observation(run.ended, run.task_type, run.trace_id, layout.vector(values), topic=monitor.recall(run).topic)


def measure(
    detectors: DetectorSet,
    run: RunFacts,
    monitor: Monitor,
    failures: dict[str, str],
    topic: int | None,
    only: str | None = None,
) -> Observation:
    """Skips the detectors in `failures`, and adds to it those that fail now. With `only`, skips all others too."""
    layout = detectors.layout(RUNS)
    features = layout.no_features.copy()
    values: list[float | None] = []
    traits: dict[str, Any] = {}
    specimens: dict[str, Specimen] = {}
    usual_for, is_whole_task = monitor.usuals(run.task_type, topic), run.is_whole_task
    for name, detector in detectors.of_runs.items():
        if name not in failures and (only is None or only == name):
            try:
                usual = usual_for(name) if detector.traits or detector.specimen else UNKNOWN
                if detector.traits:
                    shown = usual.own = detector.traits(run)
                own = detector.measure(run, usual)
                if detector.traits and (shown or is_whole_task):
                    traits[name] = shown
                if detector.features and (found := detector.features(run)) is not None:
                    features[layout.feature_slices[name]] = found
                if detector.specimen and (specimen := detector.specimen(run)) is not None:
                    specimens[name] = specimen
                values += own
                continue
            except Exception as error:
                failures[name] = failure(error)
        values += [None] * len(detector.signals)
    vector, by_task = _checked_vector(detectors, values, failures), detectors.traits_by_task
    return Observation(
        run.ended,
        shared(run.task_type),
        run.trace_id,
        vector,
        features,
        traits,
        specimens,
        by_task,
        run.conversation,
        topic=topic,
        segments=shared(segments.keys_of(run)),
    )


def measure_again(
    detectors: DetectorSet,
    run: RunFacts,
    monitor: Monitor,
    failures: dict[str, str],
    topic: int | None,
    first: Observation,
) -> Observation:
    """An observed run against another stratum. Only the values that can depend on the baseline are measured anew."""
    values, usual_for, place = first.values.tolist(), monitor.usuals(run.task_type, topic), 0
    for name, detector in detectors.of_runs.items():
        if (detector.traits or detector.specimen or detector.features) and name not in failures:
            usual = usual_for(name)
            usual.own = first.traits.get(name, {}) if detector.traits else None
            try:
                values[place : place + len(detector.signals)] = detector.measure(run, usual)
            except Exception as error:
                failures[name] = failure(error)
        place += len(detector.signals)
    return replace(first, values=_checked_vector(detectors, values, failures), topic=topic, season=None)


def _checked_vector(detectors: DetectorSet, values: list[float | None], failures: dict[str, str]) -> Array:
    layout = detectors.layout(RUNS)
    try:
        vector = layout.vector(values)
    except (TypeError, ValueError, OverflowError):
        for place, value in enumerate(values):
            # NaN stands for an unknown value in a run that is measured again.
            if value is not None and (not isinstance(value, int | float) or abs(value) >= 1e300):
                failures[layout.owners[place]], values[place] = "gave a value that is not a usable number", None
        vector = layout.vector(values)
    for place, signal in detectors.unchecked_shares:
        # The margin allows for rounding. An unknown value is NaN here, and passes.
        if abs(vector.item(place) - 0.5) > 0.5 + 1e-6:
            # The value is still used, as a count that is usually 0 pages rightly, and must not be stopped by its fault.
            failures[unit_error_key(layout.owners[place])] = (
                f"the signal {signal.name!r} gave {vector.item(place):g}, but a share lies between 0 and 1; "
                'declare its unit, such as unit="" for a count'
            )
    return vector
