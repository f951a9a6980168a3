"""`refusals`: more calls or runs are refused, filtered or stopped by a guardrail."""

from __future__ import annotations

from spanwatch_detectors.api import Properties, ShiftDetector, Signal
from spanwatch_detectors.builtin.incidence import Hit, commonest, hits_in, strongest, the_model
from spanwatch_detectors.facts import Finish, RunFacts
from spanwatch_detectors.features.frequencies import Usual
from spanwatch_detectors.needs import Need

# Whether an agent declines depends on what it is asked, so its own words are weaker evidence than a provider's flag.
ALL = Signal("refused_runs", "runs that are refused or blocked", min_step=0.05, weight=0.8)
FLAGGED = Signal("blocked_runs", "runs that are refused or blocked", fault=True, sparse=True)
_DECLINED = "the agent declined the request"
_REFUSALS = {
    Finish.CONTENT_FILTER: "a content filter blocked {}",
    Finish.GUARDRAIL: "a guardrail stopped {}",
    Finish.REFUSAL: "{} refused",
}


def find(run: RunFacts, usual: Usual) -> list[Hit] | None:
    said = run.answer.excerpt if run.answer else None
    hits = [
        Hit(call.model, _REFUSALS[call.finish].format(the_model(call.model)), call.error_excerpt or said)
        for call in run.model_calls
        if call.finish in _REFUSALS
    ]
    if run.refused and not hits:
        return [Hit(None, "a guardrail stopped the run", run.error_excerpt or said)]
    if run.answer and run.answer.refuses and not hits:
        return [Hit(None, _DECLINED, said)]
    return hits if run.answer or run.model_calls else None


def measure(run: RunFacts, usual: Usual) -> tuple[float | None, ...]:
    hits = find(run, usual)
    return strongest(hits), strongest(hits and [hit for hit in hits if hit.text != _DECLINED])


DETECTOR = ShiftDetector(
    name="refusals",
    signals=(ALL, FLAGGED),
    measure=measure,
    explain=lambda signal, rose, examples: commonest(hits_in(examples, find)),
    needs=(Need.FINISH_REASONS,),
    properties=Properties(uses_tools=False),
)
