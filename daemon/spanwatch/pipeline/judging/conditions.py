"""Turn a shift or an alarm into a condition, with its text and the settings of its rule."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from spanwatch.pipeline.alerts import wording
from spanwatch.pipeline.alerts.condition import MAX_TASK_TYPES, MAX_TRACES, Condition, united
from spanwatch.pipeline.alerts.model import Evidence
from spanwatch.pipeline.judging import blame, illustrations, segments
from spanwatch.pipeline.judging.plan import LOW_SCORE, RUNS, DetectorSet, Plan, score_name
from spanwatch.pipeline.judging.run_detectors import checked, failure, without_tools
from spanwatch.pipeline.judging.state import AgentState, Stream
from spanwatch.rules.loader import default_rule_names
from spanwatch.rules.model import Rule
from spanwatch_detectors.api import Alarm, Explanation, ShiftDetector, Signal
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.parameters import active
from spanwatch_detectors.stats import Monitor, Shift

_ANSWERS = "answers"
"""A shift in a signal of this aspect is shown by two answers."""
_NOTABLE = 0.25
"""The text gives the figure at firing too, once its distance from the baseline has changed by this fraction."""
_LARGEST_RATIO = 1000.0
_YESTERDAY = "The same happened at this hour yesterday. If it is a daily cycle, it will be learnt by tomorrow."
_MIX = "The spans do not carry users' requests, so a change in the mix of work cannot be ruled out."
_NO_TOPICS = "These runs could not be compared by topic, so a change in the mix of work cannot be ruled out."


def shift_key(stream: Stream, shift: Shift) -> str:
    runs = [stream.split, stream.baseline_version, stream.channel, shift.subset.task_type, shift.subset.deploy]
    return json.dumps(
        [shift.rule, *runs, *filter(None, [shift.found_in, shift.subset.segment, shift.subset.topic]), *stream.without]
    )


def as_shown(stream: Stream, value: float) -> float:
    return -value if stream.channel.startswith(LOW_SCORE) else value


def alarm_key(rule: Rule, alarm: Alarm) -> str:
    return f"{rule.name} {alarm.key}"


def from_alarm(
    detectors: DetectorSet, rule: Rule, alarm: Alarm, deploy: str | None, runs: Sequence[RunFacts] = ()
) -> Condition:
    """`runs` has the run that raised the alarm, or the latest runs if that one is still open."""
    if alarm.swap:
        # Only the provider can change the model behind an alias, and does so for all agents at once.
        has_dependency = alarm.swap.kind == "model"
    else:
        # A broken policy is the agent's own fault, whichever host served the call.
        has_dependency = not detectors.properties[rule.detector].standalone and blame.is_tool(alarm.subject or "", runs)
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
        dependency=blame.dependency_of(alarm.subject, runs) if has_dependency else None,
    )
    condition = condition_of(detectors, rule, alarm_key(rule, alarm), evidence, deploy, alarm.at)
    condition.until, condition.severity = alarm.until, "info" if alarm.informational else condition.severity
    return condition


def from_shift(
    state: AgentState,
    plan: Plan,
    stream: Stream,
    shift: Shift,
    at: float,
    known: Condition | None = None,
    others: Collection[str] = (),
) -> Condition:
    """With `known`, it is that condition as it stands now. `others` are the tools that other conditions blame."""
    rule, detectors, monitor = (
        plan.rule_for(shift.rule, shift.task_types),
        plan.detectors,
        state.learned.monitors[stream],
    )
    signal = monitor.layout.signal(shift.signal)
    by_trace = {run.trace_id: run for run in state.examples.recent}
    runs = [by_trace[trace_id] for trace_id in shift.trace_ids if trace_id in by_trace]
    hidden = {*stream.without, *others}
    seen = [blame.without_culprits(without_tools(run, stream.baseline_key.exempt_tools), hidden) for run in runs]
    explanation = explain(detectors.of_runs.get(shift.detector), monitor, shift.up, signal, seen)
    label, unit, before, now, rose = signal.label, signal.unit, shift.baseline, shift.current, shift.up
    since, old = (known.evidence.since, known.evidence) if known else (shift.since, None)
    onset = min(since, illustrations.onset_of(shift))
    answers = illustrations.answer_pair(state.examples, runs, onset) if signal.aspect == _ANSWERS else None
    dependency, culprits = _blamed(detectors, shift, signal, explanation.subject, seen)
    if not blame.can_blame(detectors.properties[shift.detector], signal) and (old is None or old.dependency):
        dependency = blame.dependency_behind_symptom(state, signal, runs, onset)
    if signal.features and not answers:
        explanation = replace(explanation, detail=f"{_moved_features(monitor, shift)} {explanation.detail}".strip())
    if known and old and not runs:
        # The runs that were tested are no longer kept, so the last explanation stands.
        explanation, dependency, answers = (
            Explanation(old.subject, known.detail, old.quotes),
            old.dependency,
            old.answers,
        )
    if (name := score_name(stream.channel)) is not None:
        label, explanation = f"the score {name}", Explanation(name)
        if stream.channel.startswith(LOW_SCORE):
            before, now, rose = before and -before, -now, not rose
    if rule.threshold:
        label, unit = statistic_of(rule.threshold.of, signal)
    split = f"{rule.split_by}={stream.split}" if rule.split_by else ""
    statement = wording.movement(label, unit, before, now, rose) + _which_runs(rule, shift, split)
    task_types = _task_types_now(old, explanation.subject, shift, runs) if old else shift.task_types
    text = wording.sentence(
        statement, since, task_types, f"{segments.where(monitor, shift)} {explanation.detail}".strip()
    )
    first = now if old is None else old.current if old.at_firing is None else old.at_firing
    if first is not None and abs(now - first) > _NOTABLE * abs(first - (before or 0.0)):
        text += f" {wording.at_firing(first, unit)}"
    evidence = Evidence(
        rule=rule.name,
        detector=rule.detector,
        statement=statement.removesuffix(","),
        text=text,
        since=since,
        subject=explanation.subject,
        baseline=before,
        current=now,
        unit=unit,
        nats=shift.nats,
        threshold=shift.threshold,
        runs=shift.runs,
        task_types=task_types[:MAX_TASK_TYPES],
        trace_ids=shift.trace_ids[:MAX_TRACES],
        quotes=explanation.quotes,
        signal=signal.name if name is None else f"score:{name}",
        at_firing=first,
        measured_at=at,
        largest_change=_largest_change(shift, known),
        dependency=dependency,
        answers=answers,
    )
    condition = condition_of(
        detectors, rule, shift_key(stream, shift), evidence, _deploy_before(state, shift, runs), at
    )
    # A shift that explains another detector's ranks just ahead of it.
    explained = (2 * detectors.order[name] - 1 for name in explanation.explains if name in detectors.order)
    condition.rank, condition.split = min([condition.rank, *explained]), split
    condition.fault_key = json.dumps(
        [
            rule.name,
            stream.channel,
            shift.subset.deploy,
            rose,
            *filter(None, [shift.subset.segment, shift.subset.topic]),
        ]
    )
    condition.detail, condition.culprits, condition.blamed_at = explanation.detail, culprits, at
    condition.segment = segments.named(shift)
    if shift.was_yesterday:
        condition.caveat = _YESTERDAY
    elif stream.channel == RUNS and not shift.is_fixed_limit and detectors.properties[shift.detector].is_symptom:
        is_by_topic = all(map(monitor.is_by_topic, shift.task_types[:1]))
        condition.caveat = mix_caveat(state.examples.recent) or ("" if is_by_topic else _NO_TOPICS)
    return condition


def mix_caveat(runs: Sequence[RunFacts]) -> str:
    return "" if any(run.request for run in runs) else _MIX


def statistic_of(of: str, signal: Signal) -> tuple[str, str]:
    """The label and the unit of what a threshold limits."""
    label = signal.label.removeprefix("the ")
    if of == "mean":
        return signal.label, signal.unit
    if of == "sum":
        word, unit = ("number", "") if signal.unit == "share" else ("sum", signal.unit)
        return f"the {word} of {label.removesuffix(' per run')}", unit
    return f"the {'maximum' if of == 'max' else of} of {label}", signal.unit


def _blamed(
    detectors: DetectorSet, shift: Shift, signal: Signal, subject: str | None, runs: Sequence[RunFacts]
) -> tuple[str | None, tuple[str, ...]]:
    """The dependency, and what a side stream must leave out to see a second fault."""
    if not blame.can_blame(detectors.properties[shift.detector], signal):
        return None, ()
    culprits = () if subject is None or not shift.up else (subject if blame.is_tool(subject, runs) else shift.signal,)
    return blame.dependency_of(subject, runs), culprits


def _task_types_now(old: Evidence, subject: str | None, shift: Shift, runs: Sequence[RunFacts]) -> tuple[str, ...]:
    """One or two odd runs of another task type are not yet a spread."""
    counts = Counter(run.task_type for run in runs)
    clear = tuple(name for name in shift.task_types if counts[name] >= active().culprit_min_runs)
    return clear if clear and subject != old.subject else united(old.task_types, clear)


def _largest_change(shift: Shift, known: Condition | None) -> float | None:
    earlier = known and known.evidence.largest_change
    # Beside a baseline of almost nothing, no `min_change` is a fair description.
    change = shift.step / abs(shift.typical) if abs(shift.typical) > shift.step / _LARGEST_RATIO > 0 else None
    return None if change is None or (known and earlier is None) else max(change, earlier or 0.0)


def _which_runs(rule: Rule, shift: Shift, split: str) -> str:
    window = "in one run" if shift.runs == 1 else f"over the last {shift.runs} runs"
    text = f" {window}, past the rule's limit," if rule.threshold else ""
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
    examples = [(run, monitor.usual(detector.name, run.task_type, monitor.recall(run).topic)) for run in runs]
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
