"""Write a made-up run as spans in the GenAI conventions.

To add a fact, give its class a field and name the attribute in that class's `span`. A field that is None is left out.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from spanwatch.pipeline.otlp.model import Attributes, Event, Span
from spanwatch_detectors.facts import AgentKey

_ROOT_ID = f"{1:016x}"


@dataclass
class ToolSpan:
    """A call of a tool. Arguments and a result that are not text are written as JSON."""

    tool: str
    seconds: float
    arguments: Any = None
    result: Any = None
    error: str | None = None
    """The message of the span's error status."""

    def span(self) -> Span:
        attributes = {
            "gen_ai.tool.name": self.tool,
            "gen_ai.tool.call.arguments": _as_text(self.arguments),
            "gen_ai.tool.call.result": _as_text(self.result),
        }
        return _span("execute_tool", self.tool, attributes, self.error)


@dataclass(kw_only=True)
class ModelSpan:
    """A call of a model."""

    requested: str | None
    resolved: str | None = None
    seconds: float
    input_tokens: int | None = None
    output_tokens: int | None = None
    prompt: str | None = None
    offered_tools: Sequence[str] = ()
    answer: str | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    first_token_seconds: float | None = None
    finish_reason: str | None = None
    error: str | None = None

    def span(self) -> Span:
        attributes = {
            "gen_ai.request.model": self.requested,
            "gen_ai.response.model": self.resolved,
            "gen_ai.usage.input_tokens": self.input_tokens,
            "gen_ai.usage.output_tokens": self.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": self.cached_tokens,
            "gen_ai.usage.cache_creation.input_tokens": self.cache_write_tokens,
            "gen_ai.response.time_to_first_chunk": self.first_token_seconds,
            "gen_ai.response.finish_reasons": self.finish_reason and [self.finish_reason],
            "gen_ai.system_instructions": self.prompt and _as_text(_parts(self.prompt)),
            "gen_ai.tool.definitions": _as_text([{"name": name} for name in self.offered_tools] or None),
            "gen_ai.output.messages": _messages(self.answer),
        }
        return _span("chat", self.requested or "", attributes, self.error)


@dataclass(kw_only=True)
class AgentSpan:
    """A run of an agent: the root span, and the calls that it makes one after another."""

    agent: AgentKey
    task_type: str
    calls: Sequence[ToolSpan | ModelSpan]
    min_seconds: float = 0.0
    """The run lasts this long if its calls take less."""
    version: str | None = None
    task_id: str | None = None
    conversation: str | None = None
    answer: str | None = None
    outcome: str | None = None
    error: str | None = None
    trap: bool = False
    scores: Mapping[str, float] = field(default_factory=dict)
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """Further attributes of the root span, which win over those from the fields."""
    resource: Mapping[str, Any] = field(default_factory=dict)
    """Further attributes of the resource."""

    def span(self) -> Span:
        attributes = {
            "gen_ai.agent.name": self.agent.name,
            "gen_ai.conversation.id": self.conversation,
            "gen_ai.output.messages": _messages(self.answer),
            "task.type": self.task_type,
            "task.id": self.task_id,
            "task.outcome": self.outcome,
            "task.trap": self.trap or None,
        }
        return _span("invoke_agent", self.agent.name, {**attributes, **self.attributes}, self.error)


def build_trace(run: AgentSpan, trace_id: str, ended: float, library: str = "") -> list[Span]:
    """The spans of the run's calls, and last its root. `library` names their instrumentation scope."""
    root = run.span()
    root.span_id, root.end = _ROOT_ID, ended
    root.start = now = ended - max(run.min_seconds, sum(call.seconds for call in run.calls))
    root.events = tuple(_evaluation(name, score, ended) for name, score in run.scores.items())
    spans = []
    for number, call in enumerate(run.calls, 2):
        span = call.span()
        span.span_id, span.parent_id = f"{number:016x}", _ROOT_ID
        span.start, span.end = now, now + call.seconds
        now = span.end
        spans.append(span)
    spans.append(root)
    service = {
        "service.name": run.agent.name,
        "service.namespace": run.agent.namespace or None,
        "service.version": run.version,
        "deployment.environment.name": run.agent.environment or None,
    }
    resource = _without_none({**service, **run.resource})
    for span in spans:
        span.trace_id, span.resource, span.scope = trace_id, resource, library
    return spans


def _span(operation: str, target: str, attributes: Attributes, error: str | None = None) -> Span:
    """A span that has no ids or times yet."""
    attributes = _without_none({"gen_ai.operation.name": operation} | attributes)
    name = f"{operation} {target}".strip()
    return Span("", "", name=name, attributes=attributes, error=error is not None, status_message=error or "")


def _evaluation(name: str, score: float, time: float) -> Event:
    attributes = {"gen_ai.evaluation.name": name, "gen_ai.evaluation.score.value": score}
    return Event("gen_ai.evaluation.result", time, attributes)


def _messages(answer: str | None) -> str | None:
    return None if answer is None else _as_text([{"role": "assistant", "parts": _parts(answer)}])


def _parts(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "content": text}]


def _as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, default=str)


def _without_none(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if value is not None}
