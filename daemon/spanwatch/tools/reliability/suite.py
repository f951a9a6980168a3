"""One agent's runs of a test suite, by task."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from spanwatch.errors import UserError
from spanwatch_detectors.facts import AgentKey, RunFacts


@dataclass
class Suite:
    """One agent's runs, grouped by task id."""

    agent: AgentKey
    tasks: dict[str, list[RunFacts]] = field(default_factory=dict)
    runs_without_task: int = 0

    @property
    def runs(self) -> Iterator[RunFacts]:
        return (run for runs in self.tasks.values() for run in runs)


def gather(runs: Iterable[RunFacts], where: str) -> list[Suite]:
    """Make a suite for each agent that has task ids. The order of the runs makes no difference."""
    suites: dict[AgentKey, Suite] = {}
    distinct = {(run.trace_id, run.span_id): run for run in runs if run.drill is None}
    for run in sorted(distinct.values(), key=lambda run: (run.task_id or "", run.started, run.trace_id)):
        suite = suites.setdefault(run.agent, Suite(run.agent))
        if run.task_id is None:
            suite.runs_without_task += 1
        else:
            suite.tasks.setdefault(run.task_id, []).append(run)
    if not suites:
        raise UserError(f"{where} hold no agent runs")
    if not any(suite.tasks for suite in suites.values()):
        raise UserError(
            f"no run in {where} has a task id; set the attribute task.id, or name another under mapping.task_id"
        )
    return [suite for _, suite in sorted(suites.items()) if suite.tasks]


def tokens(run: RunFacts) -> float | None:
    return run.tokens if run.is_whole_task else None


def tool_calls(run: RunFacts) -> float | None:
    return len(run.calls) if run.calls_known and run.is_whole_task else None
