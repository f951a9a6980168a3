"""Write a run's facts out again as spans in the GenAI conventions, marked as a drill.

Digests stand in for arguments and results, so no more content is sent than spanwatch would have kept.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import Any

from spanwatch_detectors.facts import AgentKey, ErrorKind, ModelUse, RunFacts, ToolCall
from spanwatch_detectors.features.verdicts import verified

MARK = "spanwatch.drill"

Json = dict[str, Any]
_ERRORS = {
    ErrorKind.TRANSIENT: "503 Service Unavailable",
    ErrorKind.PERMISSION: "403 Forbidden",
    ErrorKind.OTHER: "Error: the call failed",
}


def export_request(agent: AgentKey, runs: Sequence[RunFacts], drill: str) -> bytes:
    """OTLP/JSON."""
    resource = {
        "service.name": agent.name,
        "service.namespace": agent.namespace or None,
        "deployment.environment.name": agent.environment or None,
        MARK: drill,
    }
    scope = {"scope": {"name": "spanwatch.drill"}, "spans": [span for run in runs for span in _spans(run, drill)]}
    body = {"resourceSpans": [{"resource": {"attributes": _attributes(resource)}, "scopeSpans": [scope]}]}
    return json.dumps(body).encode()


def _spans(run: RunFacts, drill: str) -> Iterator[Json]:
    trace_id = blake2b(f"{drill} {run.trace_id}".encode(), digest_size=16).hexdigest()
    root = f"{1:016x}"
    numbers = iter(range(2, 2 + len(run.calls) + len(run.models) + 1))

    def span(name: str, start: float, end: float, attributes: Json) -> Json:
        return {
            "traceId": trace_id,
            "spanId": f"{next(numbers):016x}",
            "parentSpanId": root,
            "name": name,
            "startTimeUnixNano": str(round(start * 1e9)),
            "endTimeUnixNano": str(round(end * 1e9)),
            "attributes": _attributes({"gen_ai.operation.name": name.partition(" ")[0]} | attributes),
        }

    # Calls that ran side by side are laid end to end, which may take longer than the run did.
    lengths = [call.seconds or 0.001 for call in run.calls]
    now = start = run.ended - max(run.seconds, sum(lengths) + 0.001)
    for call, seconds in zip(run.calls, lengths, strict=True):
        status = {"status": {"code": 2, "message": _ERRORS[call.error]}} if call.error and not call.hidden else {}
        yield span(f"execute_tool {call.tool}", now, now + seconds, _tool(call)) | status
        now += seconds
    for use in run.models:
        yield span(f"chat {use.requested or ''}".strip(), now, run.ended, _model(use, run))
    yield span(f"invoke_agent {run.agent.name}", start, run.ended, _agent(run, drill)) | {
        "spanId": root,
        "parentSpanId": "",
    }


def _tool(call: ToolCall) -> Json:
    arguments = {"id": f"{call.subjects[0] if call.subjects else call.arguments or 0:x}", "digest": call.arguments}
    result = _ERRORS[call.error] if call.error else json.dumps({"digest": call.result})
    return {
        "gen_ai.tool.name": call.tool,
        "gen_ai.tool.call.arguments": None if call.arguments is None else json.dumps(arguments),
        "gen_ai.tool.call.result": None if call.result is None else result,
    }


def _model(use: ModelUse, run: RunFacts) -> Json:
    return {
        "gen_ai.request.model": use.requested,
        "gen_ai.response.model": use.resolved,
        "gen_ai.usage.input_tokens": use.input_tokens,
        "gen_ai.usage.output_tokens": use.output_tokens,
        "gen_ai.output.messages": _answer(run),
        "gen_ai.tool.definitions": None if run.toolset is None else json.dumps([{"name": _word(run.toolset)}]),
        "gen_ai.system_instructions": None if run.prompt is None else _word(run.prompt),
    }


def _agent(run: RunFacts, drill: str) -> Json:
    success = verified(run.outcomes)
    return (run.splits or {}) | {
        "gen_ai.agent.name": run.agent.name,
        "gen_ai.agent.version": run.version,
        "gen_ai.conversation.id": None if run.conversation is None else f"{drill}-{run.conversation:x}",
        "gen_ai.output.messages": _answer(run),
        "task.type": run.task_type,
        "task.outcome": None if success is None else "success" if success else "failure",
    }


def _answer(run: RunFacts) -> str | None:
    if run.answer is None:
        return None
    text = run.answer.excerpt or ("Here is the answer." if run.answer.form.length else "")
    return json.dumps([{"role": "assistant", "parts": [{"type": "text", "content": text}], "finish_reason": "stop"}])


def _word(digest: int) -> str:
    """Letters, because numbers in a prompt are masked."""
    return "".join(chr(ord("g") + int(digit, 16)) for digit in f"{abs(digest):x}")


def _attributes(values: Json) -> list[Json]:
    return [
        {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}
        for key, value in values.items()
        if value is not None
    ]
