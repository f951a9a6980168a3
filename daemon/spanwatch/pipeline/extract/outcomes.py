"""Verdicts and scores, from attributes, evaluation events and Langfuse's score requests."""

from __future__ import annotations

from typing import Any

from spanwatch.pipeline.extract import clipping
from spanwatch.pipeline.extract.dialects.dialect import Evaluation
from spanwatch.pipeline.extract.reduced_span import Labels, ReducedSpan, outcome_span
from spanwatch.pipeline.extract.values import as_number, as_text, members, word_set
from spanwatch.pipeline.otlp.model import Attributes
from spanwatch.privacy import safe_name
from spanwatch_detectors.facts import Outcome, OutcomeSource

SCORE_PREFIX = "task.score."
MAX_SCORES = 32

_VERDICTS = dict.fromkeys(("success", "succeeded", "pass", "passed", "correct", "true", "yes", "ok", "1"), True)
_VERDICTS |= dict.fromkeys(("failure", "failed", "fail", "incorrect", "false", "no", "error", "0"), False)
_LABELS = (
    _VERDICTS
    | dict.fromkeys(word_set("relevant helpful factual faithful grounded accurate valid safe good positive"), True)
    | dict.fromkeys(word_set("unrelated hallucinated toxic harmful bad negative thumbs_down"), False)
    | {"thumbs_up": True}
)
_NEGATIONS = ("not_", "non_", "un", "in", "ir")
_SOURCES = {source.value: source for source in OutcomeSource} | {
    "code": OutcomeSource.STATE_CHECK,
    "annotation": OutcomeSource.HUMAN,
    "llm": OutcomeSource.MODEL_JUDGE,
    "eval": OutcomeSource.MODEL_JUDGE,
}
_VERDICT_NAMES = ("success", "task_success", "task.outcome", "task_outcome", "outcome")


def _source(value: Any, default: OutcomeSource) -> OutcomeSource:
    return _SOURCES.get(as_text(value).lower().replace("-", "_").replace(" ", "_"), default)


def from_attributes(labels: Labels, attributes: Attributes) -> list[Outcome]:
    """`task.outcome`, and each `task.score.NAME`."""
    if "outcome" not in labels and SCORE_PREFIX not in "".join(attributes):
        return []
    source = _source(labels["outcome_source"][1] if "outcome_source" in labels else None, OutcomeSource.STATE_CHECK)
    scores = [
        Outcome(source, name=safe_name(key.removeprefix(SCORE_PREFIX)), score=score)
        for key, value in attributes.items()
        if key.startswith(SCORE_PREFIX) and (score := as_number(value)) is not None
    ]
    outcomes = list(clipping.last(scores, MAX_SCORES))
    if "outcome" in labels and (success := _VERDICTS.get(labels["outcome"][1].lower())) is not None:
        severity = labels["outcome_severity"][1] if "outcome_severity" in labels else None
        outcomes.insert(0, Outcome(source, success, severity=severity))
    return outcomes


def from_evaluation(evaluation: Evaluation) -> Outcome | None:
    """A named score. Only one that is named for the task's success is also a verdict on the run."""
    name = safe_name(as_text(evaluation.name))
    passed = _passed(as_text(evaluation.label)[:100].lower().replace("-", "_").replace(" ", "_"))
    score = as_number(evaluation.score)
    if score is None and passed is not None:
        score = float(passed)
    if not name or score is None:
        return None
    if passed is None and score in (0, 1):
        passed = score == 1
    source = _source(evaluation.source, OutcomeSource.MODEL_JUDGE)
    return Outcome(source, passed if name.lower() in _VERDICT_NAMES else None, name, score)


def _passed(label: str) -> bool | None:
    if label in _LABELS:
        return _LABELS[label]
    negated = (label.removeprefix(negation) for negation in _NEGATIONS)
    return next((not _LABELS[word] for word in negated if word in _LABELS), None)


def langfuse_scores(body: Any, now: float) -> list[ReducedSpan]:
    """From a request to Langfuse's score or ingestion route. Scores of sessions and free text have no use here."""
    if type(body) is dict and type(body.get("batch")) is list:
        body = [members(event).get("body") for event in body["batch"] if members(event).get("type") == "score-create"]
    spans = []
    for score in body if type(body) is list else [body]:
        if type(score) is not dict or not score.get("name") or "value" not in score:
            raise ValueError("a score must be an object with 'name' and 'value'")
        outcome = from_evaluation(Evaluation(score["name"], score["value"], score["value"], score.get("source")))
        if outcome and (trace_id := as_text(score.get("traceId"))[:64]):
            spans.append(outcome_span(trace_id, outcome, now, as_text(score.get("observationId"))[:64]))
    return spans
