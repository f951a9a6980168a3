"""`hidden_tool_error`: more results hold an error although their spans say OK, so no dashboard counts them."""

from __future__ import annotations

from dataclasses import replace

from spanwatch_detectors.api import Examples, Explanation, Signal
from spanwatch_detectors.builtin.counting import call_counter
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.features.blame import blame_calls
from spanwatch_detectors.needs import Need


def _glossed_over(run: RunFacts) -> bool:
    last_calls = {(call.tool, call.arguments): call for call in run.calls}
    claimed = run.answer is not None and run.answer.claims_success and not run.answer.admissions
    return claimed and any(call.hidden for call in last_calls.values())


def explain(signal: Signal, rose: bool, examples: Examples) -> Explanation:
    blame = blame_calls(examples, lambda call: call.hidden)
    if glossed := sum(_glossed_over(run) for run, _ in examples):
        claim = f"In {glossed} of {len(examples)} such runs the call never succeeded, yet the answer claimed success."
        return replace(blame, detail=f"{blame.detail} {claim}")
    return blame


DETECTOR = call_counter(
    "hidden_tool_error",
    Signal("hidden_errors", "errors hidden in tool results per run", unit="", log_offset=1, fault=True),
    lambda call: call.hidden,
    needs=(Need.TOOL_CALLS, Need.TOOL_CONTENT),
    explain=explain,
)
