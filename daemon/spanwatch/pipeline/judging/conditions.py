"""Turn a shift or an alarm into a condition, with its text and the settings of its rule."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace

from spanwatch.pipeline.alerts import wording
from spanwatch.pipeline.alerts.incidents import MAX_TASK_TYPES, MAX_TRACES, Condition
from spanwatch.pipeline.alerts.model import Evidence
from spanwatch.pipeline.judging.plan import LOW_SCORE, DetectorSet, Plan, score_name
from spanwatch.pipeline.judging.run_detectors import checked, failure, without_tools
from spanwatch.pipeline.judging.state import AgentState, Stream
from spanwatch.rules.loader import default_rule_names
from spanwatch.rules.model import Rule
from spanwatch_detectors.api import Alarm, Explanation, ShiftDetector, Signal
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.stats import Monitor, Shift


def shift_key(stream: Stream, shift: Shift) -> str:
    runs = [stream.split, stream.baseline_version, stream.channel, shift.subset.task_type, shift.subset.deploy]
    return json.dumps([shift.rule, *runs, *filter(None, [shift.found_in])])


def alarm_key(rule: Rule, alarm: Alarm) -> str:
    return f"{rule.name} {alarm.key}"


def from_alarm(detectors: DetectorSet, rule: Rule, alarm: Alarm, deploy: str | None) -> Condition:
    task_types = (alarm.task_type,) if alarm.task_type else ()
    statement = alarm.text[:1].upper() + alarm.text[1:].removesuffix(".")
    evidence = Evidence(
        rule=rule.name,
        detector=rule.detector,
        statement=statement,
        text=wording.sentence(statement, alarm.at, task_types, word="at"),
        since=alarm.at,
        subject=alarm.subject,
        runs=1,
        task_types=task_types,
        trace_ids=(alarm.trace_id,) if alarm.trace_id else (),
    )
    condition = condition_of(detectors, rule, alarm_key(rule, alarm), evidence, deploy, alarm.at)
    condition.until, condition.severity = alarm.until, "info" if alarm.informational else condition.severity
    return condition


def from_shift(state: AgentState, plan: Plan, stream: Stream, shift: Shift, at: float) -> Condition:
    rule, detectors, monitor = (
        plan.rule_for(shift.rule, shift.task_types),
        plan.detectors,
        state.learned.monitors[stream],
    )
    signal = monitor.layout.signal(shift.signal)
    by_trace = {run.trace_id: run for run in state.examples.recent}
    runs = [by_trace[trace_id] for trace_id in shift.trace_ids if trace_id in by_trace]
    seen = [without_tools(run, stream.baseline_key.exempt_tools) for run in runs]
    explanation = explain(detectors.of_runs.get(shift.detector), monitor, shift.up, signal, seen)
    label, unit, before, now, rose = signal.label, signal.unit, shift.baseline, shift.current, shift.up
    if signal.features:
        explanation = replace(explanation, detail=f"{_moved_features(monitor, shift)} {explanation.detail}".strip())
    if (name := score_name(stream.channel)) is not None:
        label, explanation = f"the score {name}", Explanation(name)
        if stream.channel.startswith(LOW_SCORE):
            before, now, rose = before and -before, -now, not rose
    if rule.threshold:
        label, unit = statistic_of(rule.threshold.of, signal)
    split = f"{rule.split_by}={stream.split}" if rule.split_by else ""
    statement = wording.movement(label, unit, before, now, rose) + _which_runs(rule, shift, split)
    evidence = Evidence(
        rule=rule.name,
        detector=rule.detector,
        statement=statement.removesuffix(","),
        text=wording.sentence(statement, shift.since, shift.task_types, explanation.detail),
        since=shift.since,
        subject=explanation.subject,
        baseline=before,
        current=now,
        unit=unit,
        nats=shift.nats,
        threshold=shift.threshold,
        runs=shift.runs,
        task_types=shift.task_types[:MAX_TASK_TYPES],
        trace_ids=shift.trace_ids[:MAX_TRACES],
        quotes=explanation.quotes,
    )
    condition = condition_of(
        detectors, rule, shift_key(stream, shift), evidence, _deploy_before(state, shift, runs), at
    )
    # A shift that explains another detector's ranks just ahead of it.
    explained = (2 * detectors.order[name] - 1 for name in explanation.explains if name in detectors.order)
    condition.rank, condition.split = min([condition.rank, *explained]), split
    condition.fault_key = json.dumps([rule.name, stream.channel, shift.subset.deploy, rose])
    return condition


def statistic_of(of: str, signal: Signal) -> tuple[str, str]:
    """The label and the unit of what a threshold limits."""
    label = signal.label.removeprefix("the ")
    if of == "mean":
        return signal.label, signal.unit
    if of == "sum":
        word, unit = ("number", "") if signal.unit == "share" else ("sum", signal.unit)
        return f"the {word} of {label.removesuffix(' per run')}", unit
    return f"the {'maximum' if of == 'max' else of} of {label}", signal.unit


def _which_runs(rule: Rule, shift: Shift, split: str) -> str:
    text = f" over the last {shift.runs} runs, past the rule's limit," if rule.threshold else ""
    if deploy := shift.subset.deploy:
        text += f" on the runs of {'' if deploy.startswith('prompt ') else 'version '}{deploy}"
    return f"{text} for {split}" if split else text


def condition_of(
    detectors: DetectorSet, rule: Rule, key: str, evidence: Evidence, deploy: str | None, at: float
) -> Condition:
    # Of two rules on one detector, the user's own is the more telling.
    rank = 2 * detectors.order[rule.detector] + (rule.name == rule.detector and rule.name in default_rule_names())
    return Condition(
        key=key,
        evidence=evidence,
        severity=rule.severity_after_deploy if deploy and rule.severity_after_deploy else rule.severity,
        deploy=deploy,
        rank=rank,
        raised_at=at,
        labels=rule.labels,
        shadow=rule.mode == "shadow",
        standalone=detectors.properties[rule.detector].standalone,
        runbook=rule.runbook,
        advice=rule.advice,
    )


def explain(
    detector: ShiftDetector | None, monitor: Monitor, up: bool, signal: Signal, runs: Sequence[RunFacts]
) -> Explanation:
    if detector is None or detector.explain is None or not runs:
        return Explanation()
    examples = [(run, monitor.usual(detector.name, run.task_type)) for run in runs]
    try:
        return checked(detector.explain(signal, up, examples), Explanation)
    except Exception as error:
        # The shift is real, and must not be lost for want of a sentence.
        return Explanation(detail=f"The detector could not explain it ({failure(error)}).")


def _moved_features(monitor: Monitor, shift: Shift) -> str:
    strongest = monitor.moved_features(shift.signal, 5)
    text = "; ".join([f"{'more' if up else 'fewer'} of them {feature}" for feature, up in strongest if feature][:3])
    return text and f"{text[0].upper()}{text[1:]}."


def _deploy_before(state: AgentState, shift: Shift, runs: Sequence[RunFacts]) -> str | None:
    if shift.subset.deploy:
        return shift.subset.deploy
    rollouts = state.learned.rollouts
    names = [rollouts.trial_of(run) for run in runs]
    for name, trial in rollouts.trials.items():
        if names.count(name) > 0.7 * len(names) and (trial.settled_at is None or shift.since <= trial.settled_at):
            return name
    return None
