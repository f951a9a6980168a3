"""An agent's books: counters, what its spans carry, and the runs kept to show people."""

from __future__ import annotations

from collections.abc import Iterable
from typing import cast, get_args

from spanwatch.pipeline.alerts.model import Alert, Change, ChangeKind
from spanwatch.pipeline.judging.state import AgentState, Exhibits, Knowledge
from spanwatch.pipeline.judging.views import FindingView, ModelView, Totals
from spanwatch_detectors.api import Swap
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.needs import CARRIED, Need

RECENT_RUNS = 100
RECENT_CALLS = 5000
EARLIER_RUNS = 30
MAX_FINDINGS = 20
MAX_CITING_ALERTS = 5
MAX_MODELS = 50
MAX_CHANGES = 50
BLIND_RUNS = 20
_RUN_NEEDS = tuple((need, check) for need, check in CARRIED.items() if need is not Need.OUTCOMES)


def count_run(totals: Totals, run: RunFacts) -> None:
    if not run.continued:
        totals.runs += 1
        totals.incomplete_runs += not run.complete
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


def note_models(knowledge: Knowledge, run: RunFacts) -> None:
    for use in run.models:
        for model in knowledge.models:
            if model.resolved == use.resolved and model.requested == use.requested:
                model.last_seen = max(model.last_seen, run.ended)
                break
        else:
            if len(knowledge.models) >= MAX_MODELS:
                knowledge.models.remove(min(knowledge.models, key=lambda model: model.last_seen))
            seen = ModelView(requested=use.requested, resolved=use.resolved, first_seen=run.ended, last_seen=run.ended)
            knowledge.models.append(seen)


def note_coverage(knowledge: Knowledge, run: RunFacts) -> None:
    lacking = knowledge.lacking
    for need, is_carried in _RUN_NEEDS:
        has = is_carried(run)
        if has is not None:
            # Blind from the first run if it never had the input, and after a good many if it loses it.
            lacking[need] = 0 if has else min(lacking.get(need, BLIND_RUNS) + 1, BLIND_RUNS)
    for name in run.dialects:
        if name not in knowledge.dialects:
            knowledge.dialects.append(name)


def note_swap(knowledge: Knowledge, swap: Swap, at: float, text: str) -> None:
    is_known = any((known.kind, known.new, known.at) == (swap.kind, swap.new, at) for known in knowledge.changes)
    # A plug-in may name any kind, and one that `Change` does not allow could not be read back.
    if swap.kind in get_args(ChangeKind) and not is_known:
        knowledge.changes.append(Change(kind=cast(ChangeKind, swap.kind), at=at, old=swap.old, new=swap.new, text=text))
        del knowledge.changes[:-MAX_CHANGES]


def keep_run(state: AgentState, run: RunFacts) -> None:
    kept = state.kept
    kept.recent.append(run)
    kept.calls += len(run.calls)
    while len(kept.recent) > RECENT_RUNS or (kept.calls > RECENT_CALLS and len(kept.recent) > 10):
        oldest = kept.recent.pop(0)
        kept.calls -= len(oldest.calls)
        kept.retired += 1
        if not state.incidents.open and kept.retired % 4 == 0 and len(oldest.calls) <= RECENT_CALLS / RECENT_RUNS:
            kept.earlier.append(oldest)
            del kept.earlier[:-EARLIER_RUNS]


def note_finding(kept: Exhibits, detector: str, text: str, run: RunFacts) -> None:
    bump(kept.finding_counts, detector)
    kept.findings.append(FindingView(detector=detector, text=text, run=run))
    del kept.findings[:-MAX_FINDINGS]


def cite(kept: Exhibits, alert: Alert) -> None:
    """Pin the runs that an alert names, and at its start enough runs around it to make a rule test of."""
    named = {trace_id for evidence in alert.evidence for trace_id in evidence.trace_ids}
    runs = kept.cited.get(alert.id)
    if runs is None:
        before = [run for run in (*kept.earlier, *kept.recent) if run.ended < alert.since]
        before.sort(key=lambda run: run.task_type in alert.task_types)
        runs = before[-EARLIER_RUNS:] + [run for run in kept.recent if run.ended >= alert.since][-15:]
    kept.cited[alert.id] = distinct([*runs, *(run for run in kept.recent if run.trace_id in named)])[: 3 * EARLIER_RUNS]
    while len(kept.cited) > MAX_CITING_ALERTS:
        del kept.cited[next(iter(kept.cited))]


def distinct(runs: Iterable[RunFacts]) -> list[RunFacts]:
    return list({(run.trace_id, run.span_id): run for run in runs}.values())
