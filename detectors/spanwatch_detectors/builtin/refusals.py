"""`refusals`: more calls or runs are refused, filtered or stopped by a guardrail."""

from __future__ import annotations

from spanwatch_detectors.api import Properties, Signal
from spanwatch_detectors.builtin.incidence import Hit, incidence, the_model
from spanwatch_detectors.facts import Finish, RunFacts
from spanwatch_detectors.features.frequencies import Usual
from spanwatch_detectors.needs import Need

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
        return [Hit(None, "the agent declined the request", said)]
    return hits if run.answer or run.model_calls else None


DETECTOR = incidence(
    "refusals",
    Signal("refused_runs", "runs that are refused or blocked", sparse=True),
    find,
    needs=(Need.FINISH_REASONS,),
    properties=Properties(uses_tools=False),
)
