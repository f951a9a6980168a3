"""`token_usage`: runs use more tokens than they used to, or fewer."""

from __future__ import annotations

from spanwatch_detectors.api import Direction, Properties, ShiftDetector, Signal
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.features.frequencies import Usual
from spanwatch_detectors.needs import Need


def measure(run: RunFacts, usual: Usual) -> tuple[float | None, ...]:
    return (run.tokens, run.output_tokens) if run.is_whole_task else (None, None)


DETECTOR = ShiftDetector(
    name="token_usage",
    signals=(
        Signal(
            "tokens", "tokens per run", Direction.BOTH, 0.3, 10, unit="", log_offset=10, aspect="work", seasonal=True
        ),
        Signal(
            "output_tokens",
            "output tokens per run",
            Direction.BOTH,
            0.3,
            10,
            unit="",
            log_offset=10,
            aspect="work",
            seasonal=True,
        ),
    ),
    needs=(Need.TOKENS,),
    measure=measure,
    properties=Properties(is_symptom=True, uses_tools=False),
)
