"""Write streams as OTLP/JSON lines in the OpenTelemetry GenAI conventions."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

from benchmarks.detection.streams import Run, Stream

RUN_INTERVAL_S = 60
LAST_RUN_AT_S = 1_798_000_000

Values = dict[str, str | int | list[str] | None]


def start_times(stream: Stream) -> list[float]:
    """Streams end together, so that none looks silent while the others go on."""
    before_end = stream.times or [RUN_INTERVAL_S * left for left in reversed(range(len(stream.runs)))]
    return [LAST_RUN_AT_S - seconds for seconds in before_end]


def any_value(value: str | int | list[str]) -> dict[str, Any]:
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(item) for item in value]}}
    return {"intValue" if isinstance(value, int) else "stringValue": str(value)}


def attributes(values: Values) -> list[dict[str, Any]]:
    return [{"key": key, "value": any_value(value)} for key, value in values.items() if value is not None]


def text_parts(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "content": text}]


def spans(agent: str, run: Run, start: float, rng: Random) -> Iterator[dict[str, Any]]:
    trace_id, root_id = rng.randbytes(16).hex(), rng.randbytes(8).hex()

    def span(name: str, begin: float, end: float, values: Values) -> dict[str, Any]:
        return {
            "traceId": trace_id,
            "spanId": rng.randbytes(8).hex(),
            "parentSpanId": root_id,
            "name": name,
            "kind": 1,
            "startTimeUnixNano": str(round(begin * 1e6) * 1000),
            "endTimeUnixNano": str(round(end * 1e6) * 1000),
            "attributes": attributes({"gen_ai.operation.name": name.split()[0], **values}),
        }

    now = start
    for call in run.calls:
        values: Values = {
            "gen_ai.tool.name": call.tool,
            "gen_ai.tool.call.arguments": call.args,
            "gen_ai.tool.call.result": call.result,
            "error.type": "tool_error" if call.error else None,
        }
        status = {"status": {"code": 2, "message": call.result}} if call.error else {}
        yield span(f"execute_tool {call.tool}", now, now + call.seconds, values) | status
        now += call.seconds
    reply = [{"role": "assistant", "parts": text_parts(run.answer), "finish_reason": run.finish_reason or "stop"}]
    values = {
        "gen_ai.provider.name": "gateway",
        "gen_ai.request.model": "default",
        "gen_ai.response.model": run.model,
        "gen_ai.usage.input_tokens": run.input_tokens,
        "gen_ai.usage.output_tokens": run.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": run.cached_tokens,
        "gen_ai.response.finish_reasons": [run.finish_reason] if run.finish_reason else None,
        "gen_ai.system_instructions": run.system_prompt and json.dumps(text_parts(run.system_prompt)),
        "gen_ai.input.messages": run.request and json.dumps([{"role": "user", "parts": text_parts(run.request)}]),
        "gen_ai.output.messages": json.dumps(reply),
    }
    end = now + run.model_seconds
    yield span("chat default", now, end, values)
    values = {"gen_ai.agent.name": agent, "task.type": run.task_type, **run.attributes}
    status = {"status": {"code": 2, "message": "KeyError: 'total'"}} if run.crashed else {}
    yield span(f"invoke_agent {agent}", start, end, values) | {"spanId": root_id, "parentSpanId": ""} | status


def write(path: Path, agents: dict[str, Stream], rng: Random) -> None:
    """One export request per run, in order of time."""
    schedule = sorted(
        (start, agent, index) for agent, stream in agents.items() for index, start in enumerate(start_times(stream))
    )
    with path.open("w") as out:
        for start, agent, index in schedule:
            run = agents[agent].runs[index]
            scope = {"spans": list(spans(agent, run, start, rng))}
            resource = {"attributes": attributes({"service.name": agent, **run.resource})}
            out.write(json.dumps({"resourceSpans": [{"resource": resource, "scopeSpans": [scope]}]}) + "\n")
