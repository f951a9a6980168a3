"""Record what an agent's runs show: totals, models, changes, and example runs for people to read."""

from __future__ import annotations

from collections.abc import Iterable
from typing import cast, get_args

from spanwatch.pipeline.alerts.model import Alert, Change, ChangeKind
from spanwatch.pipeline.judging.state import AgentState, ExampleRuns, LearnedState
from spanwatch.pipeline.judging.views import FindingView, ModelView, Totals
from spanwatch_detectors.api import Swap
from spanwatch_detectors.facts import RunFacts

RECENT_RUNS = 100
RECENT_CALLS = 5000
EARLIER_RUNS = 30
MAX_FINDINGS = 20
MAX_CITING_ALERTS = 5
MAX_MODELS = 50
MAX_CHANGES = 50


def count_run(totals: Totals, run: RunFacts) -> None:
    if not run.continued:
        totals.runs += 1
        totals.incomplete_runs += not run.complete
    totals.failed_runs += run.failed
    totals.tool_calls += len(run.calls)
    totals.llm_calls += run.llm_calls
    totals.input_tokens += run.input_tokens or 0
    totals.output_tokens += run.output_tokens or 0
    for call in run.calls:
        if call.retry:
            totals.retries += 1
        if call.error is not None:
            bump(totals.tool_errors, call.error.value)
            totals.hidden_errors += call.hidden
    if run.answer:
        for admission in run.answer.admissions:
            bump(totals.admissions, admission.kind.value)


def bump(counts: dict[str, int], key: str) -> None:
    counts[key] = counts.get(key, 0) + 1


def note_models(learned: LearnedState, run: RunFacts) -> None:
    for use in run.models:
        for model in learned.models:
            if model.resolved == use.resolved and model.requested == use.requested:
                model.last_seen = max(model.last_seen, run.ended)
                break
        else:
            if len(learned.models) >= MAX_MODELS:
                learned.models.remove(min(learned.models, key=lambda model: model.last_seen))
            seen = ModelView(requested=use.requested, resolved=use.resolved, first_seen=run.ended, last_seen=run.ended)
            learned.models.append(seen)


def note_swap(learned: LearnedState, swap: Swap, at: float, text: str) -> None:
    is_known = any((known.kind, known.new, known.at) == (swap.kind, swap.new, at) for known in learned.changes)
    # A plug-in may name any kind, and one that `Change` does not allow could not be read back.
    if swap.kind in get_args(ChangeKind) and not is_known:
        learned.changes.append(Change(kind=cast(ChangeKind, swap.kind), at=at, old=swap.old, new=swap.new, text=text))
        del learned.changes[:-MAX_CHANGES]


def keep_run(state: AgentState, run: RunFacts) -> None:
    examples = state.examples
    examples.recent.append(run)
    examples.calls += _size(run)
    while len(examples.recent) > RECENT_RUNS or (examples.calls > RECENT_CALLS and len(examples.recent) > 10):
        oldest = examples.recent.pop(0)
        examples.calls -= _size(oldest)
        examples.retired += 1
        if not state.incidents.open and examples.retired % 4 == 0 and _size(oldest) <= RECENT_CALLS / RECENT_RUNS:
            examples.earlier.append(oldest)
            del examples.earlier[:-EARLIER_RUNS]


def _size(run: RunFacts) -> int:
    """Most runs have a model call for each tool call, and one for the answer."""
    return max(len(run.calls), len(run.model_calls) - 1)


def note_finding(examples: ExampleRuns, detector: str, text: str, run: RunFacts) -> None:
    bump(examples.finding_counts, detector)
    examples.findings.append(FindingView(detector=detector, text=text, run=run))
    del examples.findings[:-MAX_FINDINGS]


def cite(examples: ExampleRuns, alert: Alert) -> None:
    """Pin the runs that an alert names, and at its start enough runs around it to make a rule test of."""
    named = {trace_id for evidence in alert.evidence for trace_id in evidence.trace_ids}
    runs = examples.cited.get(alert.id)
    if runs is None:
        before = [run for run in (*examples.earlier, *examples.recent) if run.ended < alert.since]
        before.sort(key=lambda run: run.task_type in alert.task_types)
        runs = before[-EARLIER_RUNS:] + [run for run in examples.recent if run.ended >= alert.since][-15:]
    later = [run for run in (*runs[2 * EARLIER_RUNS :], *examples.recent) if run.trace_id in named]
    examples.cited[alert.id] = distinct([*runs[: 2 * EARLIER_RUNS], *later])[: 3 * EARLIER_RUNS]
    while len(examples.cited) > MAX_CITING_ALERTS:
        del examples.cited[next(iter(examples.cited))]


def distinct(runs: Iterable[RunFacts]) -> list[RunFacts]:
    return list({(run.trace_id, run.span_id): run for run in runs}.values())
