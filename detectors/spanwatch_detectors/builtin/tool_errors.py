"""`tool_errors`: more tool calls fail in ways that are neither transient nor a denial."""

from spanwatch_detectors.api import Signal
from spanwatch_detectors.builtin.counting import call_counter
from spanwatch_detectors.facts import ErrorKind

DETECTOR = call_counter(
    "tool_errors",
    Signal("tool_errors", "failed tool calls per run", unit="", log_offset=1, aspect="trouble"),
    lambda call: call.error is ErrorKind.OTHER,
)
