"""Ask every shift detector about a run. One that raises is switched off for this agent, and no other."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from spanwatch.pipeline.judging.plan import RUNS, layout_of, shift_detectors
from spanwatch.rules.base import matches
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.features.frequencies import UNKNOWN
from spanwatch_detectors.features.nearest import WIDTH, Specimen
from spanwatch_detectors.registry import BUILT_IN
from spanwatch_detectors.stats.monitor import Monitor
from spanwatch_detectors.stats.rule_group import Observation

T = TypeVar("T")
_TRUSTED = frozenset(BUILT_IN)
_LARGEST_AMOUNT = 1e30


def without_tools(run: RunFacts, exempt: tuple[str, ...]) -> RunFacts:
    if not exempt:
        return run
    calls = tuple(call for call in run.calls if not (matches(call.tool, exempt) or matches(call.scope, exempt)))
    return replace(run, calls=calls)


def failure(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"[:200]


def checked(value: object, kind: type[T]) -> T:
    """Raises if a detector's answer has a field of the wrong type, which would spoil the stored state."""
    return msgspec.convert(msgspec.to_builtins(value), kind)


@cache
def _kept_by_task() -> tuple[str, ...]:
    return tuple(name for name, detector in shift_detectors().items() if detector.traits_by_task)


@cache
def _feature_places() -> dict[str, slice]:
    layout = layout_of(RUNS)
    return {layout.owners[signal]: part for signal, part in layout.fingerprints.items()}


def _storable(detector: str, traits: Mapping[str, float] | None) -> dict[str, float]:
    if detector in _TRUSTED and isinstance(traits, dict):
        return traits
    return {str(name): float(value) for name, value in (traits or {}).items()}


def _storable_specimen(specimen: Specimen) -> Specimen:
    if not abs(specimen.amount) < _LARGEST_AMOUNT:
        raise ValueError(f"a specimen's amount is {specimen.amount}")
    return Specimen(bytes(specimen.bits[:WIDTH]), float(specimen.amount))


def measured(run: RunFacts, monitor: Monitor, failures: dict[str, str]) -> Observation:
    layout = layout_of(RUNS)
    features = layout.no_features.copy()
    values: list[float | None] = []
    traits: dict[str, dict[str, float]] = {}
    specimens: dict[str, Specimen] = {}
    for name, detector in shift_detectors().items():
        if name not in failures:
            try:
                usual = monitor.baseline.usual(name, run.task_type) if detector.traits or detector.specimen else UNKNOWN
                if detector.traits:
                    shown = usual.own = _storable(name, detector.traits(run))
                own = detector.measure(run, usual)
                if len(own) != len(detector.signals):
                    raise ValueError(f"{len(own)} values for {len(detector.signals)} signals")
                if detector.traits and (shown or run.is_whole_task):
                    traits[name] = shown
                if detector.features and (found := detector.features(run)) is not None:
                    features[_feature_places()[name]] = found
                if detector.specimen and (specimen := detector.specimen(run)) is not None:
                    specimens[name] = _storable_specimen(specimen)
                values += own
                continue
            except Exception as error:
                failures[name] = failure(error)
        values += [None] * len(detector.signals)
    try:
        vector = layout.vector(values)
    except (TypeError, ValueError, OverflowError):
        for index, value in enumerate(values):
            if not (value is None or (isinstance(value, int | float) and abs(value) < 1e300)):
                failures[layout.owners[index]], values[index] = "gave a value that is not a usable number", None
        vector = layout.vector(values)
    return Observation(
        run.ended, run.task_type, run.trace_id, vector, features, traits, specimens, _kept_by_task(), run.conversation
    )
