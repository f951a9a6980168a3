"""Detectors of changes in an AI agent's behaviour. No I/O. What is named here is public, for writing your own."""

from spanwatch_detectors.detector import (
    Alarm,
    Direction,
    Examples,
    Explanation,
    Options,
    Sentinel,
    ShiftDetector,
    Signal,
)
from spanwatch_detectors.needs import Need
from spanwatch_detectors.runs import LateOutcome, OpenRun, RunFacts, ToolCall
from spanwatch_detectors.specimens import Specimen
from spanwatch_detectors.traits import Usual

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
