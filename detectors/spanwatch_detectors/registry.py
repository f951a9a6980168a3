"""The detectors that rules can name: those built in, and those of the entry point group `spanwatch.detectors`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any

from msgspec import msgpack

from spanwatch_detectors.api import Direction, OutcomeDetector, Properties, Sentinel, ShiftDetector, Signal
from spanwatch_detectors.attributes import Attribute
from spanwatch_detectors.needs import Need

ENTRY_POINT_GROUP = "spanwatch.detectors"

# Each is a module with a `DETECTOR`. Causes come before their symptoms, and an incident's text leads with the first.
BUILT_IN = (
    "policy",
    "trap",
    "model_change",
    "model_fallback",
    "permission_denied",
    "hidden_tool_error",
    "retry_storm",
    "result_shape",
    "empty_results",
    "tool_loop",
    "stale_read",
    "tool_errors",
    "refusals",
    "cut_off_output",
    "malformed_output",
    "failed_runs",
    "tool_latency",
    "cache_misses",
    "model_latency",
    "hollow_success",
    "summary_uncertainty",
    "tool_calls",
    "scope_drift",
    "outcome",
    "token_usage",
    "cost",
    "run_duration",
    "answer_drift",
    "config_change",
    "silence",
    "traffic",
)
GIVE_WAY = frozenset(
    {
        "cache_misses",
        "cost",
        "cut_off_output",
        "empty_results",
        "failed_runs",
        "malformed_output",
        "model_fallback",
        "model_latency",
        "refusals",
        "result_shape",
        "traffic",
    }
)
"""These names were free in an earlier release, so a user's plug-in or rule that has one of them keeps it."""

Detector = ShiftDetector | OutcomeDetector | Sentinel[Any]


class PluginError(Exception):
    """An installed detector cannot be used."""


@cache
def detectors() -> dict[str, Detector]:
    found = {name: _built_in(name) for name in BUILT_IN}
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        place = f"the detector {entry.name!r} ({entry.value})"
        try:
            detector = entry.load()
        except Exception as error:
            raise PluginError(f"{place} failed to load: {error!r}") from error
        if flaw := flaw_of(detector):
            raise PluginError(f"{place} {flaw}")
        if detector.name in GIVE_WAY and found[detector.name] is _built_in(detector.name):
            del found[detector.name]
        if detector.name in found:
            raise PluginError(f"{place} has the name of another detector, {detector.name!r}")
        found[detector.name] = detector
    return found


def _built_in(name: str) -> Detector:
    detector: Detector = import_module(f"spanwatch_detectors.builtin.{name}").DETECTOR
    return detector


def is_built_in(detector: Detector) -> bool:
    return detector.name in BUILT_IN and detector is _built_in(detector.name)


def replaced_by_plugins() -> set[str]:
    return {name for name in GIVE_WAY if detectors()[name] is not _built_in(name)}


def flaw_of(detector: Any) -> str | None:
    """Why a detector cannot be used, as the end of a sentence about it, or None if it can."""
    is_sentinel = all(hasattr(detector, part) for part in ("name", "needs", "state_type", "observe"))
    if not (is_sentinel or isinstance(detector, ShiftDetector)):
        return "is neither a ShiftDetector nor a Sentinel"
    if not (isinstance(detector.name, str) and detector.name.isidentifier()):
        return "needs a name of letters, digits and underscores"
    if not all(isinstance(need, Need) for need in detector.needs):
        return "has needs that are not of the type Need"
    if isinstance(detector, ShiftDetector) and (flaw := _flaw_of_signals(detector)):
        return flaw
    try:
        if (sentinel := sentinel_of(detector)) is not None:
            msgpack.decode(msgpack.encode(sentinel.state_type()), type=sentinel.state_type)
    except Exception as error:
        return f"needs a state_type that is a msgspec Struct with a default for every field: {error}"
    return None


def _flaw_of_signals(detector: ShiftDetector) -> str | None:
    signals = detector.signals
    if not (isinstance(signals, tuple | list) and signals and all(isinstance(s, Signal) for s in signals)):
        return "needs a tuple of one or more Signals"
    if len({signal.name for signal in signals}) < len(signals) or not all(signal.label for signal in signals):
        return "needs a name of its own and a label for each signal"
    if not all(map(_weighs_soundly, signals)):
        return "needs signals with a weight above 0 and at most 1, a margin from 0 to 1 and an aspect that is text"
    if not all(_points_soundly(signal, signals) for signal in signals):
        return "needs each 'sign_of' to be the name of one of its signals, and UP or DOWN"
    if sum(bool(signal.features) for signal in signals) != (detector.features is not None):
        return "needs 'features' on both the detector and one of its signals, or on neither"
    return None


def _weighs_soundly(signal: Signal) -> bool:
    """All detectors' evidence lies in one array, so a single NaN in it would silence them all."""
    weight, margin = signal.weight, signal.margin
    are_numbers = isinstance(weight, int | float) and isinstance(margin, int | float)
    return are_numbers and 0 < weight <= 1 and 0 <= margin <= 1 and isinstance(signal.aspect, str)


def _points_soundly(signal: Signal, signals: Sequence[Signal]) -> bool:
    moves = [(other.name, way) for other in signals for way in (Direction.UP, Direction.DOWN)]
    return signal.sign_of is None or signal.sign_of in moves


def detector_names() -> list[str]:
    return list(detectors())


def signals_of(name: str) -> tuple[Signal, ...]:
    """Empty for a sentinel, which has no use for `min_change`, `threshold` or `split_by`."""
    detector = detectors()[name]
    return detector.signals if isinstance(detector, ShiftDetector | OutcomeDetector) else ()


def properties_of(detector: Detector) -> Properties:
    """A sentinel need not declare any, and may use the name for something of its own."""
    declared = getattr(detector, "properties", None)
    return declared if isinstance(declared, Properties) else Properties()


def attributes_of(detector: Detector) -> tuple[Attribute, ...]:
    declared = getattr(detector, "attributes", ())
    return tuple(each for each in declared if isinstance(each, Attribute)) if isinstance(declared, Sequence) else ()


def sentinel_of(detector: Detector) -> Sentinel[Any] | None:
    if isinstance(detector, OutcomeDetector):
        return None
    return detector.sentinel if isinstance(detector, ShiftDetector) else detector
