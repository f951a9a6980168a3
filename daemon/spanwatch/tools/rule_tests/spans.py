"""Spell a compact run out as GenAI spans, so that a test passes through the same reading as live traffic."""

from __future__ import annotations

import json
from collections import Counter
from random import Random
from typing import Any

from spanwatch.pipeline.otlp.model import Batch, Event, Span
from spanwatch.tools.rule_tests.model import Call, Run

ROOT = f"{1:016x}"


class SpanWriter:
    """The same runs give the same spans every time."""

    def __init__(self) -> None:
        # Only `random()` is used: Python promises that its sequence never changes.
        self._random = Random(0).random
        self._number = 0

    def pick(self, weights: list[int]) -> int:
        left = self._random() * sum(weights)
        return next(index for index, weight in enumerate(weights) if (left := left - weight) < 0)

    def write(self, run: Run, ended: float) -> Batch:
        self._number += 1
        successes: Counter[str] = Counter()
        children = [
            self._tool(call, successes)
            for call in run.calls
            if self._random() < call.chance
            for _ in range(self._whole(call.times) or 0)
        ]
        children.append(self._chat(run))
        start = started = ended - sum(span.end for span in children)
        for number, span in enumerate(children, 2):
            span.span_id, span.parent_id, span.start, span.end = f"{number:016x}", ROOT, start, start + span.end
            start = span.end
        spans = [*children, self._root(run, started, ended)] if run.finished else children
        resource = {
            "service.name": run.agent,
            "service.namespace": run.service_namespace,
            "service.version": run.version,
            "deployment.environment.name": run.environment,
        }
        resource = self._filled(resource)
        for span in spans:
            span.trace_id, span.resource = f"{self._number:032x}", resource
            span.attributes = self._filled(span.attributes)
        return Batch(spans)

    def _tool(self, call: Call, successes: Counter[str]) -> Span:
        fresh = f"{call.tool}-{self._number}-{successes[call.tool]}"
        successes[call.tool] += call.error is None
        result = {"value": fresh} if call.result is None and call.error is None else call.result
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": call.tool,
            "gen_ai.tool.call.arguments": _as_text({"id": fresh} if call.arguments is None else call.arguments),
            "gen_ai.tool.call.result": None if result is None else _as_text(result),
        }
        span = _lasting(self._draw(call.seconds), f"execute_tool {call.tool}", attributes)
        span.error, span.status_message = call.error is not None, call.error or ""
        return span

    def _chat(self, run: Run) -> Span:
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": run.model,
            "gen_ai.response.model": run.resolved_model,
            "gen_ai.usage.input_tokens": self._whole(run.input_tokens),
            "gen_ai.usage.output_tokens": self._whole(run.output_tokens),
            "gen_ai.system_instructions": run.prompt and _as_text([{"type": "text", "content": run.prompt}]),
        }
        if run.answer:
            parts = [{"type": "text", "content": run.answer[self.pick([1] * len(run.answer))]}]
            attributes["gen_ai.output.messages"] = _as_text([{"role": "assistant", "parts": parts}])
        return _lasting(self._draw(run.model_seconds), f"chat {run.model}", attributes)

    def _root(self, run: Run, started: float, ended: float) -> Span:
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": run.agent,
            "gen_ai.conversation.id": run.conversation,
            "task.type": run.task_type,
            "task.id": run.task_id,
            "task.outcome": run.outcome,
            "task.trap": run.trap or None,
        } | run.attributes
        scores = tuple(
            Event(
                "gen_ai.evaluation.result",
                ended,
                {"gen_ai.evaluation.name": name, "gen_ai.evaluation.score.value": self._draw(amount)},
            )
            for name, amount in run.scores.items()
        )
        return Span("", ROOT, "", f"invoke_agent {run.agent}", started, ended, attributes, events=scores)

    def _draw(self, amount: tuple[float, float]) -> float:
        low, high = amount
        return low + (high - low) * self._random()

    def _whole(self, amount: tuple[float, float] | None) -> int | None:
        return None if amount is None else int(self._draw((int(amount[0]), int(amount[1]) + 1)))

    def _filled(self, attributes: dict[str, Any]) -> dict[str, Any]:
        return {
            name: value.replace("{run}", str(self._number)) if isinstance(value, str) else value
            for name, value in attributes.items()
            if value is not None
        }


def _lasting(seconds: float, name: str, attributes: dict[str, Any]) -> Span:
    """A span that has yet to be given its ids and its place in time."""
    return Span("", "", name=name, end=seconds, attributes=attributes)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)
