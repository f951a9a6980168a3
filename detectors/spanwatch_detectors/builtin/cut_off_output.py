"""`cut_off_output`: more model calls stop at the token limit."""

from __future__ import annotations

from spanwatch_detectors.api import Properties, Signal
from spanwatch_detectors.builtin.incidence import Hit, incidence, the_model
from spanwatch_detectors.facts import Finish, RunFacts
from spanwatch_detectors.features.frequencies import Usual
from spanwatch_detectors.needs import Need


def find(run: RunFacts, usual: Usual) -> list[Hit] | None:
    finished = [call for call in run.model_calls if call.finish]
    cut = [call.model for call in finished if call.finish is Finish.LENGTH]
    return [Hit(model, f"{the_model(model)} stopped at its token limit") for model in cut] if finished else None


DETECTOR = incidence(
    "cut_off_output",
    Signal("cut_off_runs", "runs with a model output that is cut off", inexcusable=True),
    find,
    needs=(Need.FINISH_REASONS,),
    properties=Properties(uses_tools=False),
)
