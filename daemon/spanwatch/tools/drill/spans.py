"""Turn a run's facts back into spans, marked as a drill.

Digests stand in for arguments and results, so no more content is sent than spanwatch would have kept.
"""

from __future__ import annotations

from collections.abc import Sequence
from hashlib import blake2b

from spanwatch.pipeline.otlp.model import Span
from spanwatch.tools.synthetic.builder import AgentSpan, ModelSpan, ToolSpan, build_trace
from spanwatch.tools.synthetic.export import to_protobuf
from spanwatch_detectors.facts import ErrorKind, ModelCall, ModelUse, RunFacts, ToolCall
from spanwatch_detectors.features.verdicts import verified

MARK = "spanwatch.drill"
_MIN_SECONDS = 0.001
_ERRORS = {
    ErrorKind.TRANSIENT: "503 Service Unavailable",
    ErrorKind.PERMISSION: "403 Forbidden",
    ErrorKind.OTHER: "Error: the call failed",
}


def export_request(runs: Sequence[RunFacts], drill: str) -> bytes:
    return to_protobuf(span for run in runs for span in _trace(run, drill))


def _trace(run: RunFacts, drill: str) -> list[Span]:
    tools = [_tool(call) for call in run.calls]
    # Calls that ran side by side are laid end to end, which may take longer than the run did.
    model_seconds = max(run.seconds - sum(call.seconds for call in tools), _MIN_SECONDS)
    models = run.model_calls or run.models
    success = verified(run.outcomes)
    root = AgentSpan(
        agent=run.agent,
        task_type=run.task_type,
        calls=[*tools, *(_model(use, run, model_seconds / len(models)) for use in models)],
        min_seconds=run.seconds,
        version=run.version,
        conversation=None if run.conversation is None else f"{drill}-{run.conversation:x}",
        answer=_answer(run),
        outcome=None if success is None else "success" if success else "failure",
        error=(run.error_excerpt or "The run failed") if run.failed else None,
        attributes=run.splits or {},
        resource={MARK: drill},
    )
    trace_id = blake2b(f"{drill} {run.trace_id}".encode(), digest_size=16).hexdigest()
    return build_trace(root, trace_id, run.ended, MARK)


def _tool(call: ToolCall) -> ToolSpan:
    error = _ERRORS[call.error] if call.error else None
    span = ToolSpan(call.tool, call.seconds or _MIN_SECONDS, error=None if call.hidden else error)
    if call.arguments is not None:
        span.arguments = {"id": f"{call.subjects[0] if call.subjects else call.arguments:x}", "digest": call.arguments}
    if call.result is not None:
        span.result = error or _result(call)
    return span


def _result(call: ToolCall) -> object:
    if call.empty:
        return []
    fields = [path for path in (call.result_fields or "").split() if "." not in path]
    return dict.fromkeys(fields, call.result) or f"{call.result:x}"


def _model(use: ModelUse, run: RunFacts, seconds: float) -> ModelSpan:
    span = ModelSpan(
        requested=use.requested,
        resolved=use.resolved,
        seconds=seconds,
        input_tokens=use.input_tokens,
        output_tokens=use.output_tokens,
        prompt=None if run.prompt is None else _as_letters(run.prompt),
        offered_tools=() if run.toolset is None else [_as_letters(run.toolset)],
        answer=_answer(run),
        cached_tokens=use.cached_tokens,
        cache_write_tokens=use.cache_write_tokens,
    )
    if isinstance(use, ModelCall):
        span.seconds, span.first_token_seconds = use.seconds or _MIN_SECONDS, use.first_token_seconds
        span.finish_reason = use.finish and use.finish.value
        span.error = use.error and (use.error_excerpt or use.error.value)
    return span


def _answer(run: RunFacts) -> str | None:
    if run.answer is None:
        return None
    return run.answer.excerpt or ("Here is the answer." if run.answer.form.length else "")


def _as_letters(digest: int) -> str:
    """The reader masks numbers in a prompt, so a digest in digits would never seem to change."""
    return "".join(chr(ord("g") + int(digit, 16)) for digit in f"{abs(digest):x}")
