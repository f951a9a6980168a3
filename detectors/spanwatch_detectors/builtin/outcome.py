"""`outcome`: verified results get worse. A run that nobody scored is unknown, and counts neither way."""

from __future__ import annotations

from spanwatch_detectors.api import Direction, OutcomeDetector, Properties, Signal, Verdict
from spanwatch_detectors.features.summaries import SUMMARY_REVISION
from spanwatch_detectors.needs import Need

SIGNALS = (
    Signal("failures", "verified failures", min_change=0.25, min_step=0.05),
    Signal("false_claims", "runs that claimed success and failed", min_change=0.5, revision=SUMMARY_REVISION),
    Signal("tokens_per_success", "tokens per verified success", min_change=0.3, min_step=10, unit="", log_offset=10),
    Signal("cost_per_success", "cost per verified success", min_change=0.3, min_step=0, unit="", log_offset=1e-6),
)


def measure(verdict: Verdict) -> tuple[float | None, ...]:
    return not verdict.success, verdict.claimed and not verdict.success, verdict.tokens, verdict.cost


DETECTOR = OutcomeDetector(
    name="outcome",
    signals=SIGNALS,
    score=Signal("score", "the score", Direction.DOWN, min_change=0.1, min_step=0.02, unit=""),
    needs=(Need.OUTCOMES,),
    measure=measure,
    properties=Properties(uses_tools=False, rule_keys=("lower_is_better",)),
)
