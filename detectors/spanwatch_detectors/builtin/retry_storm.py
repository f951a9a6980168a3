"""`retry_storm`: more transient errors and retries, whether or not the run recovered."""

from __future__ import annotations

from spanwatch_detectors.api import Examples, Explanation, ShiftDetector, Signal
from spanwatch_detectors.builtin.incidence import Hit, commonest
from spanwatch_detectors.facts import ErrorKind, RunFacts
from spanwatch_detectors.features.blame import blame_calls, model_failure
from spanwatch_detectors.features.frequencies import Usual
from spanwatch_detectors.needs import Need

RETRIES = Signal("retries", "retries per run", unit="", log_offset=1)
TRANSIENT = Signal(
    "transient_errors", "transient tool errors per run", unit="", log_offset=1, fault=True, inexcusable=True
)
MODEL_ERRORS = Signal("model_errors", "failed or retried model calls per run", unit="", log_offset=1, inexcusable=True)


def measure(run: RunFacts, usual: Usual) -> tuple[float | None, ...]:
    model_errors = max(run.llm_errors, run.llm_retries) if run.llm_calls else None
    if not run.calls_known:
        return None, None, model_errors
    retries = transient = 0
    for call in run.calls:
        if call.retry:
            retries += 1
        if call.error is not None and call.error is ErrorKind.TRANSIENT:
            transient += 1
    return retries, transient, model_errors


def explain(signal: Signal, rose: bool, examples: Examples) -> Explanation:
    if signal is MODEL_ERRORS:
        if failed := [call for run, _ in examples for call in run.model_calls if call.error]:
            return commonest(Hit(call.model, model_failure(call), call.error_excerpt) for call in failed)
        models = {use.requested or use.resolved for run, _ in examples for use in run.models}
        model = models.pop() if len(models) == 1 else None
        return Explanation(model, f"The model is {model}." if model else "")
    if signal is TRANSIENT:
        return blame_calls(examples, lambda call: call.error is ErrorKind.TRANSIENT)
    retried = {call.scope for run, _ in examples for call in run.calls if call.retry}
    return blame_calls(examples, lambda call: call.error is not None and call.scope in retried)


DETECTOR = ShiftDetector(
    name="retry_storm",
    signals=(RETRIES, TRANSIENT, MODEL_ERRORS),
    needs=(Need.TOOL_CALLS, Need.TOOL_ERRORS),
    measure=measure,
    explain=explain,
)
