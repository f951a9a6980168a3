"""Text, numbers and times as people read them, in alerts, on pages and in the terminal."""

from __future__ import annotations

import math
import textwrap
from datetime import UTC, datetime

WIDTH = 110
ALERT_TIME = "%Y-%m-%d %H:%M UTC"
TERMINAL_TIME = "%Y-%m-%d %H:%M:%SZ"
_LAST_DATE = 253402300799  # The end of the year 9999, beyond which `datetime` raises.


def printable(text: str) -> str:
    """Return one line, with control and direction characters spelt out, so that it cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c.isspace() else repr(c)[1:-1] for c in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def words(name: str) -> str:
    return name.replace("_", " ")


def figure(value: float, unit: str) -> str:
    """A signal's value in the sentence of an alert, such as "12,400" or "under 1%"."""
    if unit in ("share", "fraction"):
        return "under 1%" if 1e-6 < value < 0.005 else f"{value:.0%}"
    if abs(value) >= 100:
        number = f"{value:,.0f}"
    elif unit == "" and 1e-9 < abs(value) < 0.1:
        number = f"{value:.{1 - math.floor(math.log10(abs(value)))}f}".rstrip("0")
    else:
        number = f"{value:.{1 if abs(value) >= 2 else 2}f}".rstrip("0").rstrip(".")
    return number + {"s": " s", "x": "x", "sd": " standard deviations"}.get(unit, "")


def amount(value: float | None, unit: str = "") -> str:
    """A signal's value where room is short, as on the axis of a plot, such as "12.4k" or "120 ms"."""
    if value is None or not math.isfinite(value):
        return "n/a"
    if unit in ("share", "fraction"):
        return f"{value:.1%}" if 0 < value < 0.01 else f"{value:.0%}"
    if unit == "s":
        if 0 < value < 1:
            return f"{_short_number(value * 1000)} ms"
        return f"{_short_number(value / 60)} min" if value >= 120 else f"{_short_number(value)} s"
    if unit == "x":
        return f"{_short_number(value)}\N{MULTIPLICATION SIGN}"
    return f"{_short_number(value)} {unit}".rstrip()


def _short_number(value: float) -> str:
    size = abs(value)
    if size >= 1e6:
        return f"{value / 1e6:.3g}M"
    if size >= 1e4:
        return f"{value / 1e3:.0f}k" if size >= 1e5 else f"{value / 1e3:.3g}k"
    return f"{value:,.0f}" if size >= 100 else f"{value:.3g}" if size >= 1 else f"{value:.2g}"


def shift(baseline: float | None, current: float | None, unit: str = "") -> str:
    """The change from a baseline, such as "+40%". It is empty where a ratio would mean nothing."""
    if baseline is None or current is None or not math.isfinite(100 * (baseline - current)):
        return ""
    if unit in ("share", "fraction"):
        points = round((current - baseline) * 100)
        return f"{points:+d} pts" if points else ""
    if baseline < 1e-9:
        return ""
    ratio = current / baseline
    return amount(round(ratio, 1 if ratio < 10 else 0), "x") if ratio >= 3 else f"{ratio - 1:+.0%}"


def rfc3339(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def moment(seconds: float, pattern: str = "%Y-%m-%d %H:%M:%S UTC") -> str:
    return datetime.fromtimestamp(min(max(seconds, 0), _LAST_DATE), UTC).strftime(pattern)


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def paragraph(text: str, indent: int = 4, hanging: int = 0) -> list[str]:
    """Never breaks inside a word, so that ids and settings can be copied."""
    return textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + hanging),
        break_long_words=False,
        break_on_hyphens=False,
    )
