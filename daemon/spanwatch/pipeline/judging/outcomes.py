"""Judge the verdicts and scores of runs, whether they come with the run or after it."""

from __future__ import annotations

from collections.abc import Sequence

from spanwatch.pipeline.judging import history
from spanwatch.pipeline.judging.agent import AgentJudge
from spanwatch.pipeline.judging.plan import LOW_SCORE, RUNS, VERDICTS, layout_of
from spanwatch.pipeline.judging.state import AgentState, RunBrief
from spanwatch_detectors.builtin import outcome as outcome_detector
from spanwatch_detectors.facts import LateOutcome, Outcome, OutcomeSource, RunFacts
from spanwatch_detectors.features.verdicts import verdict
from spanwatch_detectors.stats.rule_group import Observation

MAX_SCORES = 20
MAX_BRIEFS = 20_000

Values = Sequence[float | None]


def judge_run(judge: AgentJudge, run: RunFacts, deploy: str | None) -> None:
    brief = _brief(judge, run, deploy)
    if not run.trap:
        _judge(judge, run.outcomes, brief, run.task_type, run.trace_id, run.ended)


def recall(judge: AgentJudge, late: LateOutcome) -> RunBrief:
    """What is known of the outcome's run, which may be nothing."""
    state, trace_id = judge.state, late.trace_id or ""
    if state.briefs is None:
        state.briefs = {}
        for run in state.kept.recent:
            _brief(judge, run, state.knowledge.rollouts.trial_of(run)).verdict = _verified(run.outcomes)
    key = _key(state.briefs, trace_id, late.span_id)
    brief = state.briefs.get(key) or RunBrief(late.span_id)
    if trace_id:
        _remember(judge, state.briefs, key, brief)
    return brief


def judge_late(judge: AgentJudge, late: LateOutcome, brief: RunBrief) -> None:
    if late.outcome.source is OutcomeSource.AGENT_CLAIM and late.outcome.success is not None:
        brief.claimed = late.outcome.success
    _judge(judge, [late.outcome], brief, judge.task(late.task_type)[0], late.trace_id or "", late.at)


def _brief(judge: AgentJudge, run: RunFacts, deploy: str | None) -> RunBrief:
    claims = [o.success for o in run.outcomes if o.source is OutcomeSource.AGENT_CLAIM and o.success is not None]
    if run.answer and run.answer.readable:
        claims.append(run.answer.claims_success and not run.answer.admissions)
    claimed, cost = any(claims) if claims else None, judge.plan.options.cost(run)
    brief = RunBrief(
        run.span_id, run.ended, run.tokens, cost, claimed, run.version, deploy, run.splits, run.conversation
    )
    brief.trap = run.trap
    if (briefs := judge.state.briefs) is not None:
        key = _key(briefs, run.trace_id, run.span_id)
        # Its verdict may have overtaken it.
        brief.verdict = briefs[key].verdict if key in briefs else None
        _remember(judge, briefs, key, brief)
    return brief


def _key(briefs: dict[str, RunBrief], trace_id: str, span_id: str) -> str:
    """A trace's first run is kept under the trace id alone, since an outcome may name no span."""
    first = briefs.get(trace_id)
    return trace_id + span_id if first and first.span_id not in ("", span_id) else trace_id


def _remember(judge: AgentJudge, briefs: dict[str, RunBrief], key: str, brief: RunBrief) -> None:
    briefs[key] = brief
    if len(briefs) > MAX_BRIEFS and briefs.pop(next(iter(briefs))).verdict is None:
        judge.counters["runs_unscored_overflow"] += 1


def _verified(outcomes: Sequence[Outcome]) -> Outcome | None:
    best = verdict(outcomes)
    return None if best is None or best.source is OutcomeSource.AGENT_CLAIM else Outcome(best.source, best.success)


def _verdict_values(state: AgentState, outcomes: Sequence[Outcome], brief: RunBrief, task_type: str) -> Values | None:
    """A run counts at its first verified verdict, and again whenever a more trusted one overturns it."""
    earlier = brief.verdict
    brief.verdict = _verified([*outcomes, earlier] if earlier else outcomes)
    if brief.verdict is None or (earlier and earlier.success == brief.verdict.success):
        return None
    success = bool(brief.verdict.success)
    history.bump(state.tasks[task_type].totals.outcomes, "success" if success else "failure")
    if earlier:
        return outcome_detector.overturned(success, brief.claimed)
    return state.knowledge.spending.measure(task_type, success, brief.claimed, brief.tokens, brief.cost)


def _judge(
    judge: AgentJudge, outcomes: Sequence[Outcome], brief: RunBrief, task_type: str, trace_id: str, at: float
) -> None:
    state = judge.state
    channels: dict[str, Values] = {}
    if verdict_values := _verdict_values(state, outcomes, brief, task_type):
        channels[VERDICTS] = verdict_values
    for outcome in outcomes:
        if outcome.name and outcome.score is not None and outcome.source is not OutcomeSource.AGENT_CLAIM:
            channel = judge.plan.score_channel(outcome.name)
            channels[channel] = (-outcome.score if channel.startswith(LOW_SCORE) else outcome.score,)
    for channel, values in channels.items():
        if channel != VERDICTS and not _has_room(state, channel):
            judge.counters["scores_overflow"] += 1
            continue
        state.outcome_at = max(at, state.outcome_at or 0.0)
        for lens, watches in judge.plan.outcome_watches.items():
            stream, monitor = judge.monitor(judge.stream_of(lens, brief, channel))
            if channel != VERDICTS:
                watches = [watch for watch in watches if watch.rules["outcome"].limits is None]
            if monitor.takes(at, task_type):
                # Dated by its run, or a nightly batch of verdicts would pass for a blip.
                ended, vector = at if brief.ended is None else brief.ended, layout_of(channel).vector(values)
                run = Observation(ended, task_type, trace_id, vector, conversation=brief.conversation)
                judge.observe(stream, run, watches, brief.deploy, at)


def _has_room(state: AgentState, channel: str) -> bool:
    scores = {stream.channel for stream in state.knowledge.monitors} - {RUNS, VERDICTS}
    return channel in scores or len(scores) < MAX_SCORES
