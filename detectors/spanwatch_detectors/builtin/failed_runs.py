"""`failed_runs`: more runs end in an error, or never end."""

from __future__ import annotations

from spanwatch_detectors.api import Properties, Signal
from spanwatch_detectors.builtin.incidence import Hit, incidence
from spanwatch_detectors.builtin.unfinished_runs import UnfinishedRuns
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.features.blame import model_failure
from spanwatch_detectors.features.frequencies import Usual


def find(run: RunFacts, usual: Usual) -> list[Hit] | None:
    if not run.failed:
        return None if run.continued or run.paused else []
    last = run.model_calls[-1] if run.model_calls else None
    if last and last.error:
        return [Hit(last.model, model_failure(last), run.error_excerpt or last.error_excerpt)]
    return [Hit(None, quote=run.error_excerpt)]


DETECTOR = incidence(
    "failed_runs",
    Signal("failed_runs", "runs that end in an error", inexcusable=True),
    find,
    sentinel=UnfinishedRuns(),
    properties=Properties(uses_tools=False, rewind=UnfinishedRuns.state_type.rewind),
)
