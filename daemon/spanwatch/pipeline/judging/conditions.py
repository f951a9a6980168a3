"""Put a detector's shift or alarm into the words and terms of the rule that asked for it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace

from spanwatch.pipeline.alerts import wording
from spanwatch.pipeline.alerts.incidents import MAX_TASK_TYPES, MAX_TRACES, Matter
from spanwatch.pipeline.alerts.model import Evidence
from spanwatch.pipeline.judging.plan import LOW_SCORE, layout_of, score_name, shift_detectors
from spanwatch.pipeline.judging.run_detectors import checked, failure, without_tools
from spanwatch.pipeline.judging.state import AgentState, Stream
from spanwatch.rules.loader import default_rule_names
from spanwatch.rules.model import Rule
from spanwatch_detectors.api import Alarm, Explanation, Signal
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.registry import detector_names
from spanwatch_detectors.stats.shift import Shift

_ALONE = frozenset({"policy", "trap", "silence", "config_change"})
"""These are no symptom of anything else, and must not be lost inside another incident."""


def shift_key(stream: Stream, shift: Shift) -> str:
    return json.dumps(
        [shift.rule, stream.split, stream.lineage, stream.channel, shift.scope.task_type, shift.scope.deploy]
    )


def alarm_key(rule: Rule, alarm: Alarm) -> str:
    return f"{rule.name} {alarm.key}"


def from_alarm(rule: Rule, alarm: Alarm, deploy: str | None) -> Matter:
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
    matter = _matter(rule, alarm_key(rule, alarm), evidence, deploy, alarm.at)
    matter.until, matter.severity = alarm.until, "info" if alarm.informational else matter.severity
    return matter


def from_shift(state: AgentState, rule: Rule, stream: Stream, shift: Shift, at: float) -> Matter:
    layout = layout_of(stream.channel)
    signal = layout.signals[layout.index[shift.signal]]
    by_trace = {run.trace_id: run for run in state.kept.recent}
    runs = [by_trace[trace_id] for trace_id in shift.trace_ids if trace_id in by_trace]
    explanation = _explained(state, stream, shift, signal, runs)
    label, before, now, rose = signal.label, shift.baseline, shift.current, shift.up
    if signal.features:
        explanation = replace(
            explanation, detail=f"{_leanings(state, stream, shift, signal)} {explanation.detail}".strip()
        )
    if (name := score_name(stream.channel)) is not None:
        label, explanation = f"the score {name}", Explanation(name)
        if stream.channel.startswith(LOW_SCORE):
            before, now, rose = before and -before, -now, not rose
    statement = wording.movement(label, signal.unit, before, now, rose)
    if rule.threshold:
        statement += f" over the last {shift.runs} runs, past the rule's limit,"
    deploy = _deploy_before(state, shift, runs)
    if shift.scope.deploy:
        statement += f" on the runs of {'' if shift.scope.deploy.startswith('prompt ') else 'version '}{deploy}"
    split = f"{rule.split_by}={stream.split}" if rule.split_by else ""
    statement += f" for {split}" if split else ""
    evidence = Evidence(
        rule=rule.name,
        detector=rule.detector,
        statement=statement.removesuffix(","),
        text=wording.sentence(statement, shift.since, shift.task_types, explanation.detail),
        since=shift.since,
        subject=explanation.subject,
        baseline=before,
        current=now,
        unit=signal.unit,
        nats=shift.nats,
        threshold=shift.threshold,
        runs=shift.runs,
        task_types=shift.task_types[:MAX_TASK_TYPES],
        trace_ids=shift.trace_ids[:MAX_TRACES],
        quotes=explanation.quotes,
    )
    matter = _matter(rule, shift_key(stream, shift), evidence, deploy, at)
    names = detector_names()
    matter.rank = min([matter.rank, *(2 * names.index(name) - 1 for name in explanation.explains if name in names)])
    matter.split = split
    matter.topic = json.dumps([rule.name, stream.channel, shift.scope.deploy, rose])
    return matter


def _matter(rule: Rule, key: str, evidence: Evidence, deploy: str | None, at: float) -> Matter:
    # Of two rules on one detector, the user's own is the more telling.
    rank = 2 * detector_names().index(rule.detector) + (rule.name in default_rule_names())
    return Matter(
        key=key,
        evidence=evidence,
        severity=rule.severity_after_deploy if deploy and rule.severity_after_deploy else rule.severity,
        deploy=deploy,
        rank=rank,
        raised_at=at,
        labels=rule.labels,
        shadow=rule.mode == "shadow",
        alone=rule.detector in _ALONE,
        runbook=rule.runbook,
        advice=rule.advice,
    )


def _explained(
    state: AgentState, stream: Stream, shift: Shift, signal: Signal, runs: Sequence[RunFacts]
) -> Explanation:
    detector = shift_detectors().get(shift.detector)
    if detector is None or detector.explain is None or not runs:
        return Explanation()
    baseline = state.knowledge.monitors[stream].baseline
    examples = [(without_tools(r, stream.lens.exempt_tools), baseline.usual(detector.name, r.task_type)) for r in runs]
    try:
        return checked(detector.explain(signal, shift.up, examples), Explanation)
    except Exception as error:
        # The shift is real, and must not be lost for want of a sentence.
        return Explanation(detail=f"The detector could not explain it ({failure(error)}).")


def _leanings(state: AgentState, stream: Stream, shift: Shift, signal: Signal) -> str:
    fingerprint = state.knowledge.monitors[stream].fingerprints.get(shift.signal)
    strongest = [(signal.features[place], up) for place, up in fingerprint.strongest(5)] if fingerprint else []
    text = "; ".join([f"{'more' if up else 'fewer'} of them {feature}" for feature, up in strongest if feature][:3])
    return text and f"{text[0].upper()}{text[1:]}."


def _deploy_before(state: AgentState, shift: Shift, runs: Sequence[RunFacts]) -> str | None:
    if shift.scope.deploy:
        return shift.scope.deploy
    rollouts = state.knowledge.rollouts
    names = [rollouts.trial_of(run) for run in runs]
    for name, trial in rollouts.trials.items():
        if names.count(name) > 0.7 * len(names) and (trial.settled_at is None or shift.since <= trial.settled_at):
            return name
    return None
