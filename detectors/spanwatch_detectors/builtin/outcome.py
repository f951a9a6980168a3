"""`outcome`: verified results get worse. A run that nobody scored is unknown, and counts neither way."""

from __future__ import annotations

from dataclasses import dataclass

from msgspec import Struct, field

from spanwatch_detectors.api import Direction, Properties, Signal
from spanwatch_detectors.needs import Need

VERDICT_SIGNALS = (
    Signal("failures", "verified failures", min_change=0.25, min_step=0.05),
    Signal("false_claims", "runs that claimed success and failed", min_change=0.5),
    Signal("tokens_per_success", "tokens per verified success", min_change=0.3, min_step=10, unit="", log_offset=10),
    Signal("cost_per_success", "cost per verified success", min_change=0.3, min_step=0, unit="", log_offset=1e-6),
)
SCORE_SIGNALS = (Signal("score", "the score", Direction.DOWN, min_change=0.1, min_step=0.02, unit=""),)


class Spending(Struct):
    """By task type, the tokens and cost of the scored runs since the last success."""

    unpaid: dict[str, tuple[float, float]] = field(default_factory=dict)

    def measure(
        self, task_type: str, success: bool, claimed: bool | None, tokens: float | None, cost: float | None
    ) -> tuple[float | None, ...]:
        """Each success bears the failures before it, so the mean is total spending over successes."""
        earlier_tokens, earlier_cost = self.unpaid.pop(task_type, (0.0, 0.0))
        if not success:
            self.unpaid[task_type] = earlier_tokens + (tokens or 0), earlier_cost + (cost or 0)
            return True, claimed, None, None
        return (
            False,
            None if claimed is None else False,
            None if tokens is None else tokens + earlier_tokens,
            None if cost is None else cost + earlier_cost,
        )


def overturned(success: bool, claimed: bool | None) -> tuple[float | None, ...]:
    """The values of a verdict that replaces another. The run's spending has been counted already."""
    return not success, claimed and not success, None, None


@dataclass(frozen=True)
class OutcomeDetector:
    """Its values come whenever a run is scored, so it has streams of its own: one of verdicts, one for each score."""

    name: str = "outcome"
    needs: tuple[Need, ...] = (Need.OUTCOMES,)
    signals: tuple[Signal, ...] = VERDICT_SIGNALS
    properties = Properties(uses_tools=False, rule_keys=("lower_is_better",))


DETECTOR = OutcomeDetector()
