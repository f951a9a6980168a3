"""`hollow_success`: runs end without error or complaint, and without the usual work."""

from __future__ import annotations

from spanwatch_detectors.api import Examples, Explanation, ShiftDetector, Signal
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.features.frequencies import Usual
from spanwatch_detectors.features.summaries import SUMMARY_REVISION
from spanwatch_detectors.needs import Need

_CURT_LENGTH = 60
_EMPTY_LENGTH = 2


def measure(run: RunFacts, usual: Usual) -> tuple[float | None, ...]:
    if run.failed or not run.is_whole_task:
        return None, None, None
    answer = run.answer
    idle = not run.calls and not (answer and answer.admissions) if run.calls_known else None
    if answer is None:
        return idle, None, None
    return idle, idle and answer.form.length <= _CURT_LENGTH, answer.form.length <= _EMPTY_LENGTH


def explain(signal: Signal, rose: bool, examples: Examples) -> Explanation:
    answers = (run.answer.excerpt for run, _ in examples if run.answer and run.answer.excerpt)
    return Explanation(quotes=tuple(dict.fromkeys(answers))[:3])


DETECTOR = ShiftDetector(
    name="hollow_success",
    signals=(
        Signal(
            "hollow_runs",
            "runs that end well without calling any tool",
            min_step=0.05,
            aspect="work",
            revision=SUMMARY_REVISION,
        ),
        Signal(
            "curt_hollow_runs",
            "runs that call no tool and answer in a few words",
            fault=True,
            revision=SUMMARY_REVISION,
        ),
        Signal("empty_answers", "runs that end well with an empty answer"),
    ),
    needs=(Need.TOOL_CALLS,),
    measure=measure,
    explain=explain,
)
