"""`malformed_output`: more answers are not fit to be shown or parsed."""

from __future__ import annotations

from spanwatch_detectors.api import Properties, Signal
from spanwatch_detectors.builtin.incidence import Hit, incidence, rarity, the_model
from spanwatch_detectors.facts import Finish, Flaw, RunFacts
from spanwatch_detectors.features.frequencies import Usual
from spanwatch_detectors.needs import Need
from spanwatch_detectors.parameters import active

_FLAWS = {
    Flaw.TOOL_CALL_AS_TEXT: "{} wrote a tool call as text",
    Flaw.TEMPLATE_TOKENS: "{} leaked tokens of its chat template",
    Flaw.REPETITION: "{} kept repeating itself",
}


def traits(run: RunFacts) -> dict[str, float]:
    return {"json": float(run.answer.is_json)} if run.answer and run.is_whole_task else {}


def find(run: RunFacts, usual: Usual) -> list[Hit] | None:
    for call in run.model_calls:
        if call.finish is Finish.MALFORMED:
            return [Hit(call.model, f"{the_model(call.model)} wrote a tool call that could not be parsed")]
    answer = run.answer
    if answer is None:
        return None
    if answer.flaw in _FLAWS:
        text, weight = _FLAWS[answer.flaw], 1.0
    elif answer.is_json or not run.is_whole_task or not (share := _json_share(usual)):
        return []
    elif answer.flaw is Flaw.BROKEN_JSON:
        text, weight = "{} wrote broken JSON", 1.0
    else:
        text, weight = "{} did not answer in JSON, as it usually does", rarity(1 - share)
    model = next((call.model for call in reversed(run.model_calls) if not call.sub_agent), None)
    return [Hit(model, text.format(the_model(model)), answer.excerpt, weight)] if weight else []


def _json_share(usual: Usual) -> float | None:
    return usual.task.mean("json") if usual.task.counts.get("json", 0) >= active().known_runs else None


DETECTOR = incidence(
    "malformed_output",
    Signal("malformed_answers", "runs with a malformed answer", sparse=True),
    find,
    needs=(Need.ANSWER,),
    traits=traits,
    traits_by_task=True,
    properties=Properties(uses_tools=False),
)
