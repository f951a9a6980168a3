"""Check what a plug-in's shift detector gives, which could otherwise spoil the stored state.

The built-in detectors are held to the same by their tests, and are spared the cost on every run.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from spanwatch_detectors.api import ShiftDetector
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.features.frequencies import Usual
from spanwatch_detectors.features.nearest import WIDTH, Specimen
from spanwatch_detectors.registry import is_built_in
from spanwatch_detectors.sharing import shared

_LARGEST_AMOUNT = 1e30


def guarded(detector: ShiftDetector) -> ShiftDetector:
    if is_built_in(detector):
        return detector
    return replace(
        detector,
        measure=partial(_values, detector),
        traits=detector.traits and partial(_traits, detector.traits),
        specimen=detector.specimen and partial(_specimen, detector.specimen),
    )


def _values(detector: ShiftDetector, run: RunFacts, usual: Usual) -> Sequence[float | None]:
    values = detector.measure(run, usual)
    if len(values) != len(detector.signals):
        raise ValueError(f"{len(values)} values for {len(detector.signals)} signals")
    return values


def _traits(traits: Callable[[RunFacts], Mapping[str, float]], run: RunFacts) -> dict[str, float]:
    return {shared(str(key)): float(value) for key, value in (traits(run) or {}).items()}


def _specimen(describe: Callable[[RunFacts], Specimen | None], run: RunFacts) -> Specimen | None:
    if (specimen := describe(run)) is None:
        return None
    if not abs(specimen.amount) < _LARGEST_AMOUNT:
        raise ValueError(f"a specimen's amount is {specimen.amount}")
    return Specimen(bytes(specimen.bits[:WIDTH]), float(specimen.amount))
