"""The public JSON form of a run."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from spanwatch.formatting import rfc3339
from spanwatch_detectors.facts import Answer, RunFacts
from spanwatch_detectors.features.verdicts import verdict


def run_as_json(run: RunFacts) -> dict[str, Any]:
    """What the spans do not carry is null or empty."""
    outcome = verdict(run.outcomes)
    counts = {"tool_calls": len(run.calls), "tool_errors": run.tool_errors, "retries": run.retries}
    cached = [use.cached_tokens for use in run.models if use.cached_tokens is not None]
    return {
        "trace_id": run.trace_id,
        "span_id": run.span_id or None,
        "agent": run.agent.name,
        "environment": run.agent.environment or None,
        "service_namespace": run.agent.namespace or None,
        "task_type": run.task_type or None,
        "task_id": run.task_id,
        "started": rfc3339(run.started),
        "ended": rfc3339(run.ended),
        "complete": run.complete,
        "failed": run.failed,
        **(counts if run.calls_known else dict.fromkeys(counts)),
        "tools": [call.tool for call in run.calls],
        "llm_calls": run.llm_calls,
        "input_tokens": run.input_tokens,
        "cached_input_tokens": sum(cached) if cached else None,
        "output_tokens": run.output_tokens,
        "cost": None if run.cost is None else round(run.cost, 10),
        "unpriced_models": run.unpriced_models,
        "requested_models": _distinct(use.requested for use in run.models),
        "resolved_models": _distinct(use.resolved for use in run.models),
        **_answer(run.answer),
        "answer_readable": run.answer_readable,
        "outcome": None if outcome is None else "success" if outcome.success else "failure",
        "outcome_source": outcome.source.value if outcome else None,
        "scores": {each.name: each.score for each in run.outcomes if each.name and each.score is not None},
        "dialects": list(run.dialects),
    }


def _answer(answer: Answer | None) -> dict[str, Any]:
    if answer is None:
        return {"answer": None, "admissions": []}
    admissions = _distinct(admission.kind.value for admission in answer.admissions)
    return {"answer": answer.excerpt if answer.form.length else "", "admissions": admissions}


def _distinct(names: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(name for name in names if name))
