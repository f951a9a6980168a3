"""The OpenTelemetry GenAI conventions: current and older names, on attributes, span events and log records."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Any

from spanwatch.pipeline.extract.dialects.dialect import Dialect, Evaluation, SpanFields
from spanwatch.pipeline.extract.reduced_span import AGENT, MODEL, NOTE, PLAIN, TOOL, Role
from spanwatch.pipeline.extract.values import first, members, numbered, parsed
from spanwatch.pipeline.otlp.model import Attributes, LogRecord, Span
from spanwatch_detectors.needs import Need

EVALUATION_EVENT = "gen_ai.evaluation.result"
_DETAILS_EVENT = "gen_ai.client.inference.operation.details"
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_OPERATIONS = {
    "invoke_agent": AGENT,
    "invoke_workflow": AGENT,
    "execute_tool": TOOL,
    "chat": MODEL,
    "text_completion": MODEL,
    "generate_content": MODEL,
    "call_llm": MODEL,
}
_FRAMEWORKS = ("pydantic-ai", "strands", "openai_agents", "langchain", "claude_code")


def read(span: Span) -> SpanFields:
    operation = span.attributes.get("gen_ai.operation.name")
    role = _OPERATIONS.get(operation, PLAIN) if type(operation) is str else _role_by_attributes(span)
    return read_as(role, span)


def read_as(role: Role, span: Span) -> SpanFields:
    """Other dialects decide a span's role themselves, and use these names for the rest."""
    attributes = span.attributes
    get = attributes.get
    if role is TOOL:
        return SpanFields(
            role,
            get("gen_ai.tool.name") or span.name.removeprefix("execute_tool "),
            call_id=get("gen_ai.tool.call.id"),
            arguments=get("gen_ai.tool.call.arguments"),
            result=get("gen_ai.tool.call.result"),
        )
    if role is not MODEL and role is not AGENT:
        return SpanFields(role)
    seen = SpanFields(
        role,
        requested=get("gen_ai.request.model"),
        resolved=get("gen_ai.response.model"),
        response_id=get("gen_ai.response.id"),
        input_tokens=get("gen_ai.usage.input_tokens", get("gen_ai.usage.prompt_tokens")),
        cached_tokens=get("gen_ai.usage.cache_read.input_tokens", get("gen_ai.usage.cache_read_input_tokens")),
        output_tokens=get("gen_ai.usage.output_tokens", get("gen_ai.usage.completion_tokens")),
        finish=get("gen_ai.response.finish_reasons"),
        inputs=get("gen_ai.input.messages") or get("gen_ai.prompt"),
        outputs=get("gen_ai.output.messages") or get("gen_ai.completion"),
        system=get("gen_ai.system_instructions"),
        tools=get("gen_ai.tool.definitions"),
        has_tool_spans=is_framework(span.scope),
    )
    if role is AGENT:
        seen.name = get("gen_ai.agent.name") or get("gen_ai.workflow.name") or _name_after_operation(span.name)
        seen.nested = seen.led_by_model = "openai_agents" in span.scope and "gen_ai.agent.name" in attributes
    if "gen_ai.completion.0.role" in attributes or "gen_ai.completion.0.content" in attributes:
        seen.outputs = _flattened(attributes, "gen_ai.completion")[:1]
    if "gen_ai.prompt.0.content" in attributes:
        seen.inputs = partial(_flattened, attributes, "gen_ai.prompt")
    for event in span.events:
        _read_event(seen, event.name, event.attributes)
    if seen.requested == seen.resolved and span.scope == "opentelemetry.instrumentation.openai_agents":
        seen.requested = None  # It copies the resolved id there.
    return seen


def read_log(record: LogRecord) -> SpanFields | None:
    if record.name == EVALUATION_EVENT:
        return SpanFields(evaluations=evaluation_of(record.attributes))
    if not record.name.startswith("gen_ai."):
        return None
    seen = SpanFields(NOTE)
    _read_event(seen, record.name, {**record.attributes, **members(record.body)})
    return seen if seen.inputs or seen.outputs or seen.system else None


def evaluation_of(attributes: Attributes) -> tuple[Evaluation, ...]:
    """Nothing where the evaluator itself failed."""
    if "error.type" in attributes:
        return ()
    keys = ("name", "score.value", "score.label", "source")
    name, score, label, source = (attributes.get(f"gen_ai.evaluation.{key}") for key in keys)
    source = attributes.get("task.outcome.source", source)
    return (Evaluation(name, score, label, source, attributes.get("gen_ai.response.id")),)


@lru_cache(maxsize=256)
def is_framework(scope: str) -> bool:
    """Whether the library runs the tools itself, and so records them as spans."""
    return scope == "gen_ai" or any(name in scope for name in _FRAMEWORKS)


def _role_by_attributes(span: Span) -> Role:
    attributes = span.attributes
    if "gen_ai.tool.name" in attributes:
        return TOOL
    if span.name.startswith(("invoke_agent", "invoke_workflow")):
        return AGENT
    if "gen_ai.request.model" in attributes or "gen_ai.response.model" in attributes:
        return PLAIN if "embed" in span.name.lower() else MODEL
    return PLAIN


def _name_after_operation(name: str) -> str:
    operation, _, rest = name.partition(" ")
    return rest if rest and operation in _OPERATIONS else name


def _read_event(seen: SpanFields, name: str, fields: Attributes) -> None:
    if name in _MESSAGE_EVENTS:
        fields = members(fields.get("gen_ai.event.content")) or fields
        if type(seen.inputs) is not list:
            seen.inputs = []
        elif not seen.inputs or not callable(seen.inputs[-1]):
            seen.inputs = list(seen.inputs)  # An attribute's list, which other spans may share.
        seen.inputs.append(partial(_event_message, _MESSAGE_EVENTS[name], fields))
    elif name == "gen_ai.choice":
        fields = members(fields.get("gen_ai.event.content")) or fields
        if not fields.get("index") and "message" in fields:
            message = parsed(fields["message"])
            whole = message if type(message) is dict else {"content": _parts_or_text(fields["message"])}
            seen.finish = fields.get("finish_reason", seen.finish)
            # With content capture off the event is still sent, holding a role alone.
            if whole.get("content") is not None or whole.get("tool_calls"):
                seen.outputs = [{"role": "assistant", **whole}]
    elif name in (_DETAILS_EVENT, "gen_ai.content.prompt", "gen_ai.content.completion"):
        seen.inputs = first(fields, "gen_ai.input.messages", "gen_ai.prompt") or seen.inputs
        seen.outputs = first(fields, "gen_ai.output.messages", "gen_ai.completion") or seen.outputs
        seen.system = fields.get("gen_ai.system_instructions") or seen.system
        seen.tools = fields.get("gen_ai.tool.definitions") or seen.tools


def _event_message(role: str, fields: Attributes) -> dict[str, Any]:
    content = fields.get("content")
    return {**fields, "role": role, "content": content if "id" in fields else _parts_or_text(content)}


def _parts_or_text(content: Any) -> Any:
    parts = parsed(content)
    keys = {"type", "text", "toolUse", "toolResult", "reasoningContent"}
    return parts if type(parts) is list and all(type(p) is dict and keys & p.keys() for p in parts) else content


def _flattened(attributes: Attributes, prefix: str) -> list[dict[str, Any]]:
    return [
        {
            **message,
            "role": message.get("role", "assistant"),
            "content": "" if message.get("content") == '""' else _parts_or_text(message.get("content")),
            "tool_calls": numbered(message, "tool_calls", ("function.",)),
        }
        for message in numbered(attributes, prefix)
    ]


_CAPTURE = (
    "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only "
    "(with openai-v2 also OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental)"
)
DIALECT = Dialect(
    "otel-genai",
    read,
    markers=("gen_ai.operation.name", "gen_ai.request.model", "gen_ai.response.model", "gen_ai.tool.name"),
    read_log=read_log,
    cures={
        Need.TOOL_CALLS: f"{_CAPTURE}, or wrap each tool in an execute_tool span",
        Need.TOOL_CONTENT: _CAPTURE,
        Need.ANSWER: _CAPTURE,
        Need.CONFIGURATION: f"{_CAPTURE}, or set service.version",
    },
)
