"""Numbers and times as people read them."""

from __future__ import annotations

import math
from datetime import UTC, datetime

from spanwatch.pipeline.judging.views import Level
from spanwatch_detectors.registry import detectors, signals_of

_LAST_DATE = 253402300799  # The end of the year 9999, beyond which `datetime` raises.


def amount(value: float | None, unit: str = "") -> str:
    if value is None or not math.isfinite(value):
        return "n/a"
    if unit == "share":
        return f"{value:.1%}" if 0 < value < 0.01 else f"{value:.0%}"
    if unit == "s":
        if 0 < value < 1:
            return f"{_number(value * 1000)} ms"
        return f"{_number(value / 60)} min" if value >= 120 else f"{_number(value)} s"
    if unit == "x":
        return f"{_number(value)}\N{MULTIPLICATION SIGN}"
    return f"{_number(value)} {unit}".rstrip()


def _number(value: float) -> str:
    size = abs(value)
    if size >= 1e6:
        return f"{value / 1e6:.3g}M"
    if size >= 1e4:
        return f"{value / 1e3:.0f}k" if size >= 1e5 else f"{value / 1e3:.3g}k"
    return f"{value:,.0f}" if size >= 100 else f"{value:.3g}" if size >= 1 else f"{value:.2g}"


def shift(baseline: float | None, current: float | None, unit: str = "") -> str:
    """Such as "+40%"; empty where a ratio would mean nothing."""
    if baseline is None or current is None or not math.isfinite(100 * (baseline - current)):
        return ""
    if unit == "share":
        points = round((current - baseline) * 100)
        return f"{points:+d} pts" if points else ""
    if baseline < 1e-9:
        return ""
    ratio = current / baseline
    return amount(round(ratio, 1 if ratio < 10 else 0), "x") if ratio >= 3 else f"{ratio - 1:+.0%}"


def length_of_time(seconds: float) -> str:
    minutes = int(seconds // 60)
    if minutes < 1:
        return f"{max(0, int(seconds))} s"
    if minutes < 60:
        return f"{minutes} min"
    return f"{minutes // 60} h {minutes % 60} min".removesuffix(" 0 min") if minutes < 2880 else f"{minutes // 1440} d"


def moment(seconds: float, pattern: str = "%Y-%m-%d %H:%M:%S UTC") -> str:
    return datetime.fromtimestamp(min(max(seconds, 0), _LAST_DATE), UTC).strftime(pattern)


def signal_label(level: Level) -> str:
    # Another worker may have a plug-in that this one lacks.
    signals = signals_of(level.detector) if level.detector in detectors() else ()
    return next((signal.label for signal in signals if signal.name == level.signal), words(level.signal))


def words(name: str) -> str:
    return name.replace("_", " ")
