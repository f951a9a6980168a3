"""DSPy under OpenInference. A model's reply is a repr or a list of texts, in which markers divide the fields."""

from __future__ import annotations

import re
from typing import Any

from spanwatch.pipeline.extract.dialects import openinference
from spanwatch.pipeline.extract.dialects.dialect import REPLY_NEEDS, Dialect, SpanFields
from spanwatch.pipeline.extract.dialects.replies import read_reply
from spanwatch.pipeline.extract.reduced_span import AGENT, CHAIN, MODEL, TOOL
from spanwatch.pipeline.extract.reprs import loaded
from spanwatch.pipeline.extract.values import as_text, first, members
from spanwatch.pipeline.otlp.model import Span

_AGENTS = ("ReAct", "CodeAct", "RLM")
_ENDINGS = ("submit", "finish")
_REQUESTS = ("request", "user_request", "question", "query", "message", "user_input", "prompt", "task")
_MARKER = re.compile(r"\[\[ ## (\w{1,100}) ## \]\]")
_WORKINGS = (
    "reasoning",
    "plan",
    "next_thought",
    "next_tool_name",
    "rationale",
    "trajectory",
    "history",
    "termination_reason",
    "completed",
)


def read(span: Span) -> SpanFields:
    fields = openinference.read_framework(span)
    output = span.attributes.get("output.value")
    if fields.role is TOOL and not fields.lookup:
        fields.name = as_text(fields.name).removesuffix(".__call__").removesuffix(".acall")
        if fields.name in _ENDINGS:
            return SpanFields()
    elif fields.role is MODEL:
        _read_model(fields, loaded(output))
    elif fields.role is CHAIN and (span.name.startswith(_AGENTS) or not span.parent_id):
        fields.role = AGENT if span.name.startswith(_AGENTS) else CHAIN
        fields.answer = fields.answer or _answer_among(members(output))
        fields.request = _request_among(members(span.attributes.get("input.value")))
    return fields


def _read_model(fields: SpanFields, reply: Any) -> None:
    fields.has_tool_spans = True
    if type(reply) is dict and type(reply.get("message")) is dict:
        read_reply(fields, reply)
        parts = reply["message"].get("parts")
    elif type(reply) is dict and type(reply.get("text")) is str:
        read_reply(fields, reply)
        parts = [reply["text"]]  # A reply that holds only text is printed without its message.
    else:
        parts = reply[:1] if type(reply) is list else None
    if type(parts) is not list:
        fields.outputs = None if type(fields.outputs) is str else fields.outputs
        return
    shown = [_part(part) for part in parts]
    fields.outputs = [{"role": "assistant", "parts": shown}]


def _part(part: Any) -> Any:
    details = part if type(part) is dict else {"text": part}
    if details.get("name") in _ENDINGS:
        return _answer_among(members(details.get("input"))) or ""
    if type(text := details.get("text")) is not str:
        return {"type": "tool_call"} if details.get("tool_calls") else part
    _, *pieces = _MARKER.split(text)
    named = dict(zip(pieces[::2], map(str.strip, pieces[1::2]), strict=True))
    if "next_tool_name" in named and named["next_tool_name"] not in _ENDINGS:
        return {"type": "tool_call", "name": named["next_tool_name"]}
    return _answer_among(named) or text


def _request_among(arguments: dict[str, Any]) -> str | None:
    """A signature names its inputs freely. Failing a usual name, the last text is taken."""
    inputs = members(first(arguments, "input_args", "kwargs")) or arguments
    texts = {name: value for name, value in inputs.items() if type(value) is str and name not in _WORKINGS}
    return first(texts, *_REQUESTS) or next(reversed(texts.values()), None)


def _answer_among(outputs: dict[str, Any]) -> str | None:
    """A signature names its outputs freely. Failing a usual name, it is the longest text that is not DSPy's own."""
    if type(named := first(outputs, "answer", "response", "reply")) is str:
        return named
    texts = [value for name, value in outputs.items() if name not in _WORKINGS and type(value) is str]
    return max(texts, key=len, default=None)


DIALECT = Dialect(
    "dspy",
    read,
    libraries=("openinference.instrumentation.dspy",),
    unscoped_names=("*.__call__", "*.forward", "*.aforward", "LM.acall"),
    cures=openinference.CURES
    | dict.fromkeys(REPLY_NEEDS, f"{openinference.CONTENT_CURE}, or {openinference.CLIENT_CURE}"),
)
