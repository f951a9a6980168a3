"""Find what lies behind the tool or model that a detector blames, in terms that all agents share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from math import comb
from statistics import fmean

from msgspec.structs import replace

from spanwatch.pipeline.judging.state import AgentState, ExampleRuns
from spanwatch_detectors.api import Properties, Signal
from spanwatch_detectors.facts import ErrorKind, ModelUse, RunFacts, ToolCall

_ERROR_NAMES = {ErrorKind.TRANSIENT: "transient error", ErrorKind.PERMISSION: "denied", ErrorKind.OTHER: "error"}
_MOST_WITHOUT = 0.2
_MOST_CHANCE = 0.01
"""Failures explain a symptom only if their earlier rate would give so many with less than this probability."""
_LEAST_SLOWDOWN = 1.5
_RUNS_BEFORE = 20


def can_blame(properties: Properties, signal: Signal) -> bool:
    """Whether the subject of a shift is at fault. That of a change in habits is only used more, or less."""
    return not (properties.is_symptom or signal.novelty or signal.features)


def is_tool(subject: str, runs: Iterable[RunFacts]) -> bool:
    return any(subject in (call.scope, call.tool) for run in runs for call in run.calls)


def without_culprits(run: RunFacts, culprits: Collection[str]) -> RunFacts:
    calls = tuple(call for call in run.calls if call.scope not in culprits and call.tool not in culprits)
    return replace(run, calls=calls)


def traces_without(culprits: Collection[str], runs: Sequence[RunFacts]) -> set[str]:
    """The runs that call none of the blamed tools, and so cannot say whether those were healthy."""
    tools = [name for name in culprits if is_tool(name, runs)]
    return {run.trace_id for run in runs if not any(is_tool(name, [run]) for name in tools)} if tools else set()


def is_narrow(culprits: Collection[str], trace_ids: Collection[str], runs: Sequence[RunFacts]) -> bool:
    """Whether nearly all the runs that show a fault call the blamed tool, so that it is more than the first of many."""
    examples = [run for run in runs if run.trace_id in trace_ids]
    return len(traces_without(culprits, examples)) <= _MOST_WITHOUT * len(examples)


def dependency_of(subject: str | None, runs: Sequence[RunFacts]) -> str | None:
    """The host or MCP server, else the provider and model, else the tool and its error. `runs` show the fault."""
    subject = subject or _failing_in_most(runs)
    if subject is None:
        return None
    if is_tool(subject, runs):
        return _behind_tool(subject, [[c for c in run.calls if subject in (c.scope, c.tool)] for run in runs])
    uses = [use for run in runs for use in run.models if subject in (use.requested, use.resolved)]
    return _behind_model(subject, uses) if uses else None


def dependency_behind_symptom(state: AgentState, signal: Signal, runs: Sequence[RunFacts], onset: float) -> str | None:
    """What began to fail or to slow down with a symptom, which may be proved some runs sooner than its cause."""
    if not (before := _runs_before(state.examples, onset, {run.task_type for run in runs})):
        return None
    name = _newly_failing(runs, before)
    showing = [run for run in runs if name in _failing([run])] if name else runs
    name = name or (_slowed(runs, before) if signal.unit == "s" else None)
    dependency = dependency_of(name, showing) if name else None
    # A busy agent may have kept no run from between an earlier fault and this symptom.
    blamed_earlier = {each.evidence.dependency for each in state.incidents.conditions() if each.raised_at < onset}
    return None if dependency in blamed_earlier else dependency


def _runs_before(examples: ExampleRuns, onset: float, task_types: Collection[str]) -> list[RunFacts]:
    kept = chain(*examples.healthy.values(), examples.earlier, examples.recent)
    before = {run.trace_id: run for run in kept if run.ended < onset and run.task_type in task_types}
    return sorted(before.values(), key=lambda run: run.ended)[-_RUNS_BEFORE:]


def _newly_failing(runs: Sequence[RunFacts], before: Sequence[RunFacts]) -> str | None:
    failed_before = _failing(before)
    for name, count in _failing(runs).most_common():
        earlier_rate = (failed_before[name] + 0.5) / (len(before) + 1)
        if _binomial_tail(count, len(runs), earlier_rate) < _MOST_CHANCE:
            return name
    return None


def _binomial_tail(least: int, trials: int, rate: float) -> float:
    return sum(comb(trials, count) * rate**count * (1 - rate) ** (trials - count) for count in range(least, trials + 1))


def _slowed(runs: Sequence[RunFacts], before: Sequence[RunFacts]) -> str | None:
    """The tool or model whose slower pace accounts for most of the time that runs have gained."""
    usual, lost = _time_and_work(before), {}
    for name, (seconds, work) in _time_and_work(runs).items():
        if name in usual and seconds > _LEAST_SLOWDOWN * (expected := work * usual[name][0] / usual[name][1]):
            lost[name] = (seconds - expected) / len(runs)
    gained = fmean(run.seconds or 0.0 for run in runs) - fmean(run.seconds or 0.0 for run in before)
    name_of_most = max(lost, key=lost.__getitem__, default=None)
    return name_of_most if name_of_most and lost[name_of_most] * 2 > gained > 0 else None


def _time_and_work(runs: Sequence[RunFacts]) -> dict[str, tuple[float, int]]:
    """A tool's work is its calls. A model's is its output tokens, since a longer answer is no slowdown."""
    totals: dict[str, tuple[float, int]] = {}
    for run in runs:
        models = ((call.requested or call.resolved, call.seconds, call.output_tokens) for call in run.model_calls)
        for name, seconds, work in (*models, *((call.scope, call.seconds, 1) for call in run.calls)):
            if name and seconds and work:
                so_far = totals.get(name, (0.0, 0))
                totals[name] = so_far[0] + seconds, so_far[1] + work
    return totals


def _behind_tool(tool: str, calls_by_run: list[list[ToolCall]]) -> str:
    calls = [call for own in calls_by_run for call in own]
    failing_runs = sum(any(call.error for call in own) for own in calls_by_run)
    failed = [call for call in calls if call.error] if failing_runs * 2 > sum(map(bool, calls_by_run)) else []
    # One tool may reach many hosts, and a call that fails early may name none.
    for suspects in (failed, [call for call in calls if call.empty], calls):
        seconds: dict[str, float] = {}
        for call in suspects:
            if call.dependency:
                weight = 1.0 if suspects is not calls else call.seconds or 0.0
                seconds[call.dependency] = seconds.get(call.dependency, 0.0) + weight
        if seconds:
            return max(seconds, key=seconds.__getitem__)
    kind = _commonest(_ERROR_NAMES[call.error] for call in failed if call.error)
    return f"{tool} ({kind})" if kind else tool


def _behind_model(model: str, uses: Sequence[ModelUse]) -> str:
    provider = _commonest(use.provider for use in uses)
    return f"{provider}/{model}" if provider and not model.startswith(f"{provider}/") else model


def _failing_in_most(runs: Sequence[RunFacts]) -> str | None:
    """The model or tool that fails in most of the runs, for a detector that names none."""
    return next((name for name, count in _failing(runs).most_common(1) if count * 2 > len(runs)), None)


def _failing(runs: Sequence[RunFacts]) -> Counter[str]:
    """For each model and tool, the number of runs in which it fails."""
    counts: Counter[str] = Counter()
    for run in runs:
        models = (call.requested or call.resolved for call in run.model_calls if call.error)
        counts.update(filter(None, dict.fromkeys((*models, *(call.scope for call in run.calls if call.error)))))
    return counts


def _commonest(names: Iterable[str | None]) -> str | None:
    return next((name for name, _ in Counter(filter(None, names)).most_common(1)), None)
