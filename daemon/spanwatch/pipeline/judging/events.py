"""Judge one agent's runs and outcomes, in the order given."""

from __future__ import annotations

from msgspec.structs import replace

from spanwatch.formatting import figure
from spanwatch.pipeline.judging import history, outcomes, run_sentinels
from spanwatch.pipeline.judging.agent import AgentJudge
from spanwatch.pipeline.judging.plan import PLAIN, RUNS, layout_of
from spanwatch.pipeline.judging.run_detectors import measured, without_tools
from spanwatch.pipeline.judging.state import Exhibits
from spanwatch_detectors.facts import LateOutcome, OpenRun, RunFacts
from spanwatch_detectors.features import deploys
from spanwatch_detectors.stats.monitor import MonitorResult
from spanwatch_detectors.stats.rule_group import Observation


def judge_event(judge: AgentJudge, event: RunFacts | OpenRun | LateOutcome, at: float, heard: float) -> None:
    state = judge.state
    state.heard, state.event_at = heard, max(at, state.event_at or at)
    if isinstance(event, RunFacts):
        _judge_run(judge, event)
    elif isinstance(event, OpenRun):
        run_sentinels.show(judge, event)
    else:
        brief = outcomes.recall(judge, event)
        run_sentinels.show(judge, replace(event, trap=event.trap or brief.trap))
        if not (event.trap or brief.trap):
            outcomes.judge_late(judge, event, brief)
    judge.announce(at)


def _judge_run(judge: AgentJudge, run: RunFacts) -> None:
    state, knowledge = judge.state, judge.state.knowledge
    name, record = judge.task(run.task_type)
    if name != run.task_type:
        run = replace(run, task_type=name)
    state.runs += 1
    state.last_run_at = max(run.ended, state.last_run_at or 0.0)
    record.last_run_at = max(run.ended, record.last_run_at)
    history.count_run(record.totals, run)
    history.note_models(knowledge, run)
    swaps, deploy = knowledge.rollouts.note(run)
    for swap in swaps:
        history.note_swap(knowledge, swap, run.ended, deploys.describe(swap))
    history.keep_run(state, run)
    run_sentinels.show(judge, run, deploy)
    if not run.trap:
        _compare(judge, run, deploy)
    if run.outcomes or state.briefs is not None:
        outcomes.judge_run(judge, run, deploy)


def _compare(judge: AgentJudge, run: RunFacts, deploy: str | None) -> None:
    state = judge.state
    for lens, watches in judge.plan.run_watches.items():
        stream, monitor = judge.monitor(judge.stream_of(lens, run))
        if not monitor.takes(run.ended, run.task_type):
            judge.counters["runs_not_sampled"] += lens == PLAIN
            continue
        observation = measured(without_tools(run, lens.exempt_tools), monitor, state.failures)
        news = judge.observe(stream, observation, watches, deploy, run.ended)
        if lens == PLAIN:
            history.note_coverage(state.knowledge, run)
            if news.odd:
                _note_findings(state.kept, news, observation, run)


def _note_findings(kept: Exhibits, news: MonitorResult, observation: Observation, run: RunFacts) -> None:
    layout = layout_of(RUNS)
    odd = {layout.owners[layout.scores[place].signal]: layout.scores[place] for place in reversed(news.odd)}
    for detector, score in odd.items():
        signal = layout.signals[score.signal]
        if signal.unit == "share":
            text = f"{'One' if score.up else 'Not one'} of the {signal.label}, which is rare for its task"
        else:
            value = figure(float(observation.values[score.signal]), signal.unit)
            text = f"Unusually {'high' if score.up else 'low'} {signal.label.removesuffix(' per run')}: {value}"
        history.note_finding(kept, detector, text, run)
