"""Choose the runs that `spanwatch runs` lists."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from spanwatch.errors import UserError
from spanwatch.rules.base import nearest
from spanwatch.rules.match import Match
from spanwatch_detectors.facts import Finish, RunFacts
from spanwatch_detectors.features.verdicts import verdict

_REFUSALS = (Finish.REFUSAL, Finish.CONTENT_FILTER, Finish.GUARDRAIL)

FLAGS: dict[str, Callable[[RunFacts], object]] = {
    "failed": lambda run: run.failed,
    "incomplete": lambda run: not run.complete,
    "cancelled": lambda run: run.cancelled,
    "paused": lambda run: run.paused,
    "tool_errors": lambda run: run.tool_errors,
    "hidden_errors": lambda run: any(call.hidden for call in run.calls),
    "retries": lambda run: run.retries,
    "empty_results": lambda run: any(call.empty for call in run.calls),
    "model_errors": lambda run: run.llm_errors,
    "cut_off": lambda run: any(call.finish is Finish.LENGTH for call in run.model_calls),
    "refused": lambda run: (
        run.refused or (run.answer and run.answer.refuses) or any(call.finish in _REFUSALS for call in run.model_calls)
    ),
    "malformed": lambda run: run.answer and run.answer.flaw,
    "admissions": lambda run: run.answer and run.answer.admissions,
    "unsuccessful": lambda run: (outcome := verdict(run.outcomes)) and not outcome.success,
}


@dataclass(frozen=True)
class RunFilter:
    """A run must fit every part, and have every flag."""

    match: Match
    flags: Sequence[str] = ()
    since: float = -math.inf
    until: float = math.inf

    def __post_init__(self) -> None:
        for flag in self.flags:
            if flag not in FLAGS:
                raise UserError(f"--flag: unknown flag {flag!r}; {nearest(flag, FLAGS)}")

    def __call__(self, run: RunFacts) -> bool:
        is_chosen = self.since <= run.ended <= self.until and self.match.covers(run.agent, run.task_type)
        return is_chosen and all(FLAGS[flag](run) for flag in self.flags)
