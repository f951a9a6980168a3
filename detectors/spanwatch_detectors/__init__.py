"""Detectors of changes in an AI agent's behaviour. No I/O. What is named here is public, for writing your own."""

from spanwatch_detectors.api import Alarm, Direction, Examples, Explanation, Options, Sentinel, ShiftDetector, Signal
from spanwatch_detectors.facts import LateOutcome, OpenRun, RunFacts, ToolCall
from spanwatch_detectors.features.frequencies import Usual
from spanwatch_detectors.features.nearest import Specimen
from spanwatch_detectors.needs import Need

__all__ = [
    "Alarm",
    "Direction",
    "Examples",
    "Explanation",
    "LateOutcome",
    "Need",
    "OpenRun",
    "Options",
    "RunFacts",
    "Sentinel",
    "ShiftDetector",
    "Signal",
    "Specimen",
    "ToolCall",
    "Usual",
]
