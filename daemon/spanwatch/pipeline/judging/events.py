"""Judge one agent's runs and outcomes, in the order given."""

from __future__ import annotations

from msgspec.structs import replace

from spanwatch.formatting import figure
from spanwatch.pipeline.judging import (
    coverage,
    creep,
    history,
    illustrations,
    outcomes,
    present,
    rereading,
    run_sentinels,
    segments,
    side_streams,
    time_limits,
)
from spanwatch.pipeline.judging.agent import AgentJudge
from spanwatch.pipeline.judging.plan import PLAIN
from spanwatch.pipeline.judging.run_detectors import measure, measure_again, measure_limited, without_tools
from spanwatch_detectors.facts import LateOutcome, OpenRun, RunFacts
from spanwatch_detectors.features import deploys
from spanwatch_detectors.stats import Outlier


def judge_event(judge: AgentJudge, event: RunFacts | OpenRun | LateOutcome, at: float, uptime: float) -> None:
    state = judge.state
    state.last_input_uptime, state.event_at = uptime, max(at, state.event_at or at)
    if isinstance(event, RunFacts):
        _judge_run(judge, event)
    elif isinstance(event, OpenRun):
        run_sentinels.observe(judge, event)
    else:
        record = outcomes.recall(judge, event)
        run_sentinels.observe(judge, replace(event, trap=event.trap or record.trap))
        if not (event.trap or record.trap):
            outcomes.judge_late(judge, event, record)
    rereading.excuse(judge, at)
    has_found = bool(judge.found)
    judge.announce(at)
    if has_found:
        side_streams.follow_conditions(judge)
    if state.incidents.open:
        present.refresh_if_due(judge, at)


def _judge_run(judge: AgentJudge, run: RunFacts) -> None:
    state, learned = judge.state, judge.state.learned
    name, record = judge.task(run.task_type)
    if name != run.task_type:
        run = replace(run, task_type=name)
    state.runs += 1
    rereading.note_run(learned, run)
    state.last_run_at = max(run.ended, state.last_run_at or 0.0)
    record.last_run_at = max(run.ended, record.last_run_at)
    history.count_run(record.totals, run)
    state.usage.count(run, state.last_input_uptime, judge.counters)
    history.note_models(learned, run)
    swaps, deploy = learned.rollouts.note(run)
    for swap in swaps:
        history.note_swap(learned, swap, run.ended, deploys.describe(swap))
    history.keep_run(state, run)
    run_sentinels.observe(judge, run, deploy)
    run_sentinels.show_uncovered(judge, run)
    if not run.trap:
        _compare(judge, run, deploy)
        time_limits.observe_run(judge, run)
    if not judge.in_maintenance(run.ended, run.task_type):
        illustrations.keep_healthy(state, run)
    if run.outcomes or state.run_records is not None:
        outcomes.judge_run(judge, run, deploy)


def _compare(judge: AgentJudge, run: RunFacts, deploy: str | None) -> None:
    state = judge.state
    for baseline_key, groups in judge.plan.run_groups.items():
        stream, monitor = judge.monitor(judge.stream_of(baseline_key, run))
        if not monitor.takes(run.ended, run.task_type):
            judge.counters["runs_not_sampled"] += baseline_key == PLAIN
            if judge.plan.limited:
                seen = without_tools(run, baseline_key.exempt_tools)
                judge.check_limits(
                    stream, measure_limited(judge.plan, seen, monitor, state.failures), groups, run.ended
                )
            continue
        seen = without_tools(run, baseline_key.exempt_tools)
        placement = monitor.place(seen)
        observation = measure(judge.plan.detectors, seen, monitor, state.failures, placement.topic)
        observation.own_topic = placement.own
        if not baseline_key.split_by:
            observation.watched = segments.segments_of(run)
        result = judge.observe(stream, observation, groups, deploy, run.ended)
        if placement.also and monitor.may_copy(observation):
            for topic in placement.also:
                monitor.learn_copy(
                    measure_again(judge.plan.detectors, seen, monitor, state.failures, topic, observation)
                )
        if result.is_creep_due:
            creep.review(judge, stream, run.ended)
        if state.incidents.open:
            side_streams.observe(judge, stream, run, observation, deploy)
        if baseline_key == PLAIN:
            coverage.note_run(state.learned, judge.plan, run)
            for outlier in result.outliers:
                history.note_finding(state.examples, outlier.detector, _describe(outlier), run)


def _describe(outlier: Outlier) -> str:
    signal = outlier.signal
    if signal.unit == "share":
        return f"{'One' if outlier.up else 'Not one'} of the {signal.label}, which is rare for its task"
    value = figure(outlier.value, signal.unit)
    return f"Unusually {'high' if outlier.up else 'low'} {signal.label.removesuffix(' per run')}: {value}"
