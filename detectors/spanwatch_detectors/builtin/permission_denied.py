"""`permission_denied`: more tool calls are refused for lack of a permission or credential."""

from spanwatch_detectors.api import Signal
from spanwatch_detectors.builtin.counting import call_counter
from spanwatch_detectors.facts import ErrorKind

DETECTOR = call_counter(
    "permission_denied",
    Signal("denials", "denied tool calls per run", unit="", log_offset=1, fault=True, inexcusable=True),
    lambda call: call.error is ErrorKind.PERMISSION,
)
