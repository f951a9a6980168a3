"""What a signal's stored numbers mean. A baseline is valid only under the definition that it was learnt with."""

from __future__ import annotations

import json
from zlib import crc32

from msgspec import Struct

from spanwatch_detectors.api import Signal
from spanwatch_detectors.parameters import active
from spanwatch_detectors.stats.scores import min_deviation, shapes


class Definition(Struct, frozen=True, array_like=True, gc=False):
    """Two checksums of a signal. What only changes how evidence is weighed or worded is in neither."""

    measurement: int
    """Covers what a run's value means."""
    scoring: int
    """Covers how a value becomes a level and scores."""

    @classmethod
    def of(cls, signal: Signal) -> Definition:
        measurement = _checksum([signal.unit, signal.features, signal.revision])
        if signal.unit == "share":
            return cls(measurement, 0)
        numbers = [number for kind, shape in shapes(signal).items() if kind != "rank" for number in shape]
        numbers += [min_deviation(signal), active().max_squared_residual]
        offset = None if signal.log_offset is None else float(signal.log_offset)
        return cls(measurement, _checksum([offset, *map(float, numbers)]))


def _checksum(parts: list[object]) -> int:
    return crc32(json.dumps(parts).encode())


def assumed(name: str, signal: Signal) -> Definition:
    """The definition of a signal in state that stores none, which the first release wrote."""
    if name in _FIRST_RELEASE:
        return Definition(*_FIRST_RELEASE[name])
    # Of a plug-in's signal it is only known that it had no revision.
    return Definition(0, 0) if signal.revision else Definition.of(signal)


# These are facts about stored state. They stay as they are when a signal changes.
_FIRST_RELEASE = {
    "permission_denied.denials": (0x082C6253, 0xB598C632),
    "hidden_tool_error.hidden_errors": (0x082C6253, 0xB598C632),
    "retry_storm.retries": (0x082C6253, 0xB598C632),
    "retry_storm.transient_errors": (0x082C6253, 0xB598C632),
    "retry_storm.model_errors": (0x082C6253, 0xB598C632),
    "tool_loop.loops": (0xCD6FE67D, 0),
    "stale_read.stale_reads": (0xCD6FE67D, 0),
    "tool_errors.tool_errors": (0x082C6253, 0xB598C632),
    "tool_latency.tool_latency": (0x7ECE9125, 0xCA515DA1),
    "tool_latency.slowest_tool": (0x7ECE9125, 0xCA515DA1),
    "hollow_success.hollow_runs": (0xCD6FE67D, 0),
    "hollow_success.curt_hollow_runs": (0xCD6FE67D, 0),
    "hollow_success.empty_answers": (0xCD6FE67D, 0),
    "summary_uncertainty.admissions": (0xCD6FE67D, 0),
    "summary_uncertainty.doubts": (0xCD6FE67D, 0),
    "tool_calls.tool_calls": (0x082C6253, 0xB598C632),
    "tool_calls.tools": (0x082C6253, 0xB598C632),
    "tool_calls.shortcuts": (0x452FE357, 0),
    "scope_drift.scope_drift": (0x082C6253, 0x1A6DD250),
    "scope_drift.new_scope": (0xCD6FE67D, 0),
    "scope_drift.unusual_scope": (0xCD6FE67D, 0),
    "scope_drift.skipped_scope": (0xCD6FE67D, 0),
    "scope_drift.unusual_order": (0xCD6FE67D, 0),
    "token_usage.tokens": (0x082C6253, 0x45576591),
    "token_usage.output_tokens": (0x082C6253, 0x45576591),
    "run_duration.run_duration": (0x862E6AD2, 0x6A70C101),
    "answer_drift.answer_length": (0x082C6253, 0xFEDC783E),
    "answer_drift.answer_style": (0x07DFF503, 0x820FD483),
    "answer_drift.answer_novelty": (0xECABD1A5, 0x09102819),
    "outcome.failures": (0xCD6FE67D, 0),
    "outcome.false_claims": (0xCD6FE67D, 0),
    "outcome.tokens_per_success": (0x082C6253, 0x45576591),
    "outcome.cost_per_success": (0x082C6253, 0x9C0668AE),
    "outcome.score": (0x082C6253, 0x6C57F907),
}
