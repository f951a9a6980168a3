"""Judge the verdicts and scores of runs, whether they come with the run or after it."""

from __future__ import annotations

from collections.abc import Sequence

from spanwatch.pipeline.judging import history, time_limits
from spanwatch.pipeline.judging.agent import AgentJudge
from spanwatch.pipeline.judging.plan import LOW_SCORE, RUNS, VERDICTS
from spanwatch.pipeline.judging.state import AgentState, RunRecord
from spanwatch_detectors.api import Verdict
from spanwatch_detectors.facts import LateOutcome, Outcome, OutcomeSource, RunFacts
from spanwatch_detectors.features.verdicts import verdict
from spanwatch_detectors.stats import Observation

MAX_SCORES = 20
MAX_RUN_RECORDS = 20_000


def judge_run(judge: AgentJudge, run: RunFacts, deploy: str | None) -> None:
    record = _record(judge, run, deploy)
    if not run.trap:
        _judge(judge, run.outcomes, record, run.task_type, run.trace_id, run.ended)


def recall(judge: AgentJudge, late: LateOutcome) -> RunRecord:
    """What is known of the outcome's run, which may be nothing."""
    state, trace_id = judge.state, late.trace_id or ""
    if state.run_records is None:
        state.run_records = {}
        for run in state.examples.recent:
            _record(judge, run, state.learned.rollouts.trial_of(run)).verdict = _verified(run.outcomes)
    key = _key(state.run_records, trace_id, late.span_id)
    record = state.run_records.get(key) or RunRecord(late.span_id)
    if trace_id:
        _remember(judge, state.run_records, key, record)
    return record


def judge_late(judge: AgentJudge, late: LateOutcome, record: RunRecord) -> None:
    if late.outcome.source is OutcomeSource.AGENT_CLAIM and late.outcome.success is not None:
        record.claimed = late.outcome.success
    _judge(judge, [late.outcome], record, judge.task(late.task_type)[0], late.trace_id or "", late.at)


def _record(judge: AgentJudge, run: RunFacts, deploy: str | None) -> RunRecord:
    claims = [o.success for o in run.outcomes if o.source is OutcomeSource.AGENT_CLAIM and o.success is not None]
    if run.answer and run.answer.readable:
        claims.append(run.answer.claims_success and not run.answer.admissions)
    claimed, cost = any(claims) if claims else None, judge.plan.options.cost(run)
    record = RunRecord(
        run.span_id, run.ended, run.tokens, cost, claimed, run.version, deploy, run.splits, run.conversation
    )
    record.trap = run.trap
    if (run_records := judge.state.run_records) is not None:
        key = _key(run_records, run.trace_id, run.span_id)
        # The verdict may have arrived before its run.
        record.verdict = run_records[key].verdict if key in run_records else None
        _remember(judge, run_records, key, record)
    return record


def _key(run_records: dict[str, RunRecord], trace_id: str, span_id: str) -> str:
    """A trace's first run is kept under the trace id alone, since an outcome may name no span."""
    first = run_records.get(trace_id)
    return trace_id + span_id if first and first.span_id not in ("", span_id) else trace_id


def _remember(judge: AgentJudge, run_records: dict[str, RunRecord], key: str, record: RunRecord) -> None:
    run_records[key] = record
    if len(run_records) > MAX_RUN_RECORDS and run_records.pop(next(iter(run_records))).verdict is None:
        judge.counters["runs_unscored_overflow"] += 1


def _verified(outcomes: Sequence[Outcome]) -> Outcome | None:
    best = verdict(outcomes)
    return None if best is None or best.source is OutcomeSource.AGENT_CLAIM else Outcome(best.source, best.success)


def _new_verdict(state: AgentState, outcomes: Sequence[Outcome], record: RunRecord, task_type: str) -> Verdict | None:
    """A run counts at its first verified verdict, and again whenever a more trusted one overturns it."""
    earlier = record.verdict
    record.verdict = _verified([*outcomes, earlier] if earlier else outcomes)
    if record.verdict is None or (earlier and earlier.success == record.verdict.success):
        return None
    success = bool(record.verdict.success)
    history.bump(state.tasks[task_type].totals.outcomes, "success" if success else "failure")
    if earlier:
        # The run's spending was counted at its first verdict.
        return Verdict(success, record.claimed)
    return Verdict(success, record.claimed, *state.learned.spending.charge(task_type, success, record))


def _judge(
    judge: AgentJudge, outcomes: Sequence[Outcome], record: RunRecord, task_type: str, trace_id: str, at: float
) -> None:
    state = judge.state
    if new := _new_verdict(state, outcomes, record, task_type):
        time_limits.observe_verdict(judge, new, record, task_type, trace_id, at)
    for channel, values in _values_by_channel(judge, outcomes, new).items():
        if channel != VERDICTS and not _has_room(state, channel):
            judge.counters["scores_overflow"] += 1
            continue
        state.outcome_at = max(at, state.outcome_at or 0.0)
        for baseline_key, groups in judge.plan.outcome_groups.items():
            stream, monitor = judge.monitor(judge.stream_of(baseline_key, record, channel))
            if channel != VERDICTS:
                # A rule's fixed threshold is a limit on failures, and says nothing about scores.
                groups = [group for group in groups if group.tested]
            # An outcome is dated by its run, or a nightly batch of verdicts would pass for a blip.
            ended, vector = at if record.ended is None else record.ended, monitor.layout.vector(values)
            run = Observation(ended, task_type, trace_id, vector, conversation=record.conversation)
            if monitor.takes(at, task_type):
                judge.observe(stream, run, groups, record.deploy, at)
            else:
                judge.check_limits(stream, run, groups, at)


def _values_by_channel(
    judge: AgentJudge, outcomes: Sequence[Outcome], new: Verdict | None
) -> dict[str, list[float | None]]:
    detectors, channels = judge.plan.detectors.of_outcomes.values(), {}
    if new:
        channels[VERDICTS] = [value for detector in detectors for value in detector.measure(new)]
    for outcome in outcomes:
        if outcome.name and outcome.score is not None and outcome.source is not OutcomeSource.AGENT_CLAIM:
            channel = judge.plan.score_channel(outcome.name)
            channels[channel] = [-outcome.score if channel.startswith(LOW_SCORE) else outcome.score] * len(detectors)
    return channels


def _has_room(state: AgentState, channel: str) -> bool:
    scores = {stream.channel for stream in state.learned.monitors} - {RUNS, VERDICTS}
    return channel in scores or len(scores) < MAX_SCORES
