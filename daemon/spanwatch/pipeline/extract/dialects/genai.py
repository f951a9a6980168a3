"""The OpenTelemetry GenAI conventions: current and older names, on attributes, span events and log records."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from spanwatch.pipeline.extract.dialects.dialect import Dialect, Evaluation, SpanFields
from spanwatch.pipeline.extract.dialects.operations import embedding, guardrail, lookup
from spanwatch.pipeline.extract.reduced_span import AGENT, MODEL, NOTE, PLAIN, TOOL, Role
from spanwatch.pipeline.extract.values import as_count, as_text, first, is_true, members, numbered, parsed
from spanwatch.pipeline.otlp.model import Attributes, LogRecord, Span
from spanwatch.pipeline.otlp.selection import History
from spanwatch_detectors.needs import Need

_EVALUATION_EVENT = "gen_ai.evaluation.result"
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
_CACHE_READS = (
    "cache_read.input_tokens cache_read_input_tokens cache_read_tokens cached_tokens cached_input_tokens "
    "input_tokens.cached details.cache_read_tokens details.cache_read_input_tokens"
)
_CACHE_WRITES = (
    "cache_write.input_tokens cache_creation.input_tokens cache_write_input_tokens cache_creation_input_tokens "
    "cache_write_tokens cache_creation_tokens input_tokens.cache_write details.cache_write_tokens "
    "details.cache_creation_input_tokens"
)
_IS_CACHE_READ = {f"gen_ai.usage.{name}": True for name in _CACHE_READS.split()}
_IS_CACHE_READ |= {f"gen_ai.usage.{name}": False for name in _CACHE_WRITES.split()}
_CACHE_KEYS = frozenset(_IS_CACHE_READ)
_AGENTS_V2 = "opentelemetry.instrumentation.openai_agents"
_FRAMEWORKS = ("strands-agents", "langchain", "langgraph", "gcp.vertex.agent", "spring_ai", "autogen", "crewai")
# These providers finish with a plain stop even where the model asks for a tool.
_ALWAYS_STOP = re.compile(r"generate_content|gemini|gcp\.|vertex|google|ollama", re.I)


def read(span: Span) -> SpanFields:
    operation = span.attributes.get("gen_ai.operation.name")
    if type(operation) is not str:
        return read_as(_role_by_attributes(span), span) if "embed" not in span.name.lower() else _read_embedder(span)
    return read_as(_OPERATIONS[operation], span) if operation in _OPERATIONS else _read_other(operation, span)


def _read_embedder(span: Span) -> SpanFields:
    role = _role_by_attributes(span)
    return embedding(span) if role is MODEL else read_as(role, span)


def _read_other(operation: str, span: Span) -> SpanFields:
    get = span.attributes.get
    if operation in ("retrieval", "retrieve") or "memory" in operation:
        found = first(span.attributes, "gen_ai.retrieval.documents", "gen_ai.memory.records")
        is_search = operation.startswith(("retriev", "search"))
        name = f"{operation} {as_text(source)}" if (source := get("gen_ai.data_source.id")) else operation
        query = first(span.attributes, "gen_ai.retrieval.query.text", "gen_ai.memory.query.text")
        return lookup(name, query, found if is_search else None)
    if operation in ("embeddings", "embedding", "embed", "rerank"):
        return embedding(span)
    if "guardrail" in operation:
        denied = get("gen_ai.security.decision.type") in ("deny", "block")
        return guardrail(span, denied or is_true(get("gen_ai.guardrail.triggered")))
    return SpanFields()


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
            server="" if span.scope == _AGENTS_V2 else None,  # This library gives every span the model's address.
        )
    if role is not MODEL and role is not AGENT:
        return SpanFields(role)
    fields = _read_call(role, attributes)
    if role is AGENT:
        fields.name = get("gen_ai.agent.name") or get("gen_ai.workflow.name") or _name_after_operation(span.name)
        fields.nested = fields.led_by_model = "openai_agents" in span.scope and "gen_ai.agent.name" in attributes
    if "gen_ai.completion.0.role" in attributes or "gen_ai.completion.0.content" in attributes:
        fields.outputs = _flattened(attributes, "gen_ai.completion")[:1]
    if "gen_ai.prompt.0.content" in attributes:
        fields.inputs = partial(_flattened, attributes, "gen_ai.prompt")
    for event in span.events:
        _read_event(fields, event.name, event.attributes)
    if fields.outputs is None and fields.finish is not None:
        fields.hides_calls = _may_hide_calls(attributes)
    if fields.requested == fields.resolved and span.scope == _AGENTS_V2:
        fields.requested = None  # This library records the resolved id as the requested one.
    return fields


def _read_call(role: Role, attributes: Attributes) -> SpanFields:
    get = attributes.get
    provider = get("gen_ai.provider.name") or get("gen_ai.system")
    finish = get("gen_ai.response.finish_reasons") or get("gen_ai.response.finish_reason")
    reads = writes = None
    for key in sorted(_CACHE_KEYS.intersection(attributes)):
        if _IS_CACHE_READ[key]:
            reads = reads or attributes[key]
        else:
            writes = writes or attributes[key]
    return SpanFields(
        role,
        requested=get("gen_ai.request.model"),
        resolved=get("gen_ai.response.model"),
        response_id=get("gen_ai.response.id"),
        input_tokens=get("gen_ai.usage.input_tokens", get("gen_ai.usage.prompt_tokens")),
        cached_tokens=reads,
        cache_write_tokens=writes,
        output_tokens=get("gen_ai.usage.output_tokens", get("gen_ai.usage.completion_tokens")),
        total_tokens=get("gen_ai.usage.total_tokens"),
        finish=finish,
        inputs=get("gen_ai.input.messages") or get("gen_ai.prompt"),
        outputs=get("gen_ai.output.messages") or get("gen_ai.completion"),
        has_choices=role is not AGENT and _has_choices(attributes, finish),
        system=get("gen_ai.system_instructions"),
        tools=get("gen_ai.tool.definitions"),
        provider=None if provider in _FRAMEWORKS else provider,
        first_token_seconds=get("gen_ai.response.time_to_first_chunk"),
    )


def read_log(record: LogRecord) -> SpanFields | None:
    if record.name == _EVALUATION_EVENT:
        return SpanFields(evaluations=_evaluation_of(record.attributes))
    get = record.attributes.get
    if (kind := get("exception.type")) or get("exception.message"):
        return SpanFields(NOTE, kind, failed=True, error_text=get("exception.message"))
    if not record.name.startswith("gen_ai."):
        return None
    said = {**record.attributes, **members(record.body)}
    is_call = record.name == _DETAILS_EVENT and said.get("gen_ai.operation.name") != "embeddings"
    fields = _read_call(NOTE, said) if is_call else SpanFields(NOTE)
    _read_event(fields, record.name, said)
    return fields if is_call or fields.inputs or fields.outputs or fields.system or fields.finish else None


def _may_hide_calls(attributes: Attributes) -> bool:
    keys = ("gen_ai.operation.name", "gen_ai.provider.name", "gen_ai.system", "gen_ai.request.model")
    return _ALWAYS_STOP.search(" ".join([as_text(attributes.get(key))[:100] for key in keys])) is not None


def _has_choices(attributes: Attributes, finish: Any) -> bool:
    """The Responses API has no choices. Its instrumentations write each item of one output as a message."""
    if (count := attributes.get("gen_ai.request.choice.count")) is not None:
        return (as_count(count) or 0) > 1
    if type(finish) is not list or len(finish) < 2:
        return False
    is_response = as_text(attributes.get("gen_ai.response.id")).startswith("resp")
    return not is_response and attributes.get("openai.api.type") != "responses"


def _evaluation_of(attributes: Attributes) -> tuple[Evaluation, ...]:
    """An evaluator that itself failed gives no evaluation."""
    if "error.type" in attributes:
        return ()
    keys = ("name", "score.value", "score.label", "source")
    name, score, label, source = (attributes.get(f"gen_ai.evaluation.{key}") for key in keys)
    source = attributes.get("task.outcome.source", source)
    return (Evaluation(name, score, label, source, attributes.get("gen_ai.response.id")),)


def evaluations_in(span: Span) -> list[Evaluation]:
    events = (event for event in span.events if event.name == _EVALUATION_EVENT)
    return [evaluation for event in events for evaluation in _evaluation_of(event.attributes)]


def is_tool_with_content(span: Span) -> bool:
    if span.attributes.get("gen_ai.operation.name") != "execute_tool":
        return False
    return "gen_ai.tool.call.arguments" in span.attributes or any(
        event.name.startswith("gen_ai.") and event.name != _EVALUATION_EVENT for event in span.events
    )


def _role_by_attributes(span: Span) -> Role:
    attributes = span.attributes
    if "gen_ai.tool.name" in attributes:
        return TOOL
    if span.name.startswith(("invoke_agent", "invoke_workflow")):
        return AGENT
    if "gen_ai.request.model" in attributes or "gen_ai.response.model" in attributes:
        return MODEL
    return PLAIN


def _name_after_operation(name: str) -> str:
    operation, _, rest = name.partition(" ")
    return rest if rest and operation in _OPERATIONS else name


def _read_event(fields: SpanFields, name: str, said: Attributes) -> None:
    if name in _MESSAGE_EVENTS:
        said = members(said.get("gen_ai.event.content")) or said
        if type(fields.inputs) is not list:
            fields.inputs = []
        elif not fields.inputs or not callable(fields.inputs[-1]):
            fields.inputs = list(fields.inputs)  # An attribute's list, which other spans may share.
        fields.inputs.append(partial(_event_message, _MESSAGE_EVENTS[name], said))
    elif name == "gen_ai.choice":
        said = members(said.get("gen_ai.event.content")) or said
        if type(said.get("content")) is dict:
            said = {"message": said["content"], **said}
        if not said.get("index") and "message" in said:
            message = parsed(said["message"])
            whole = message if type(message) is dict else {"content": _parts_or_text(said["message"])}
            fields.finish = said.get("finish_reason", fields.finish)
            # With content capture off the event is still sent, holding a role alone.
            if whole.get("content") is not None or whole.get("tool_calls") or whole.get("parts"):
                fields.outputs = [{"role": "assistant", **whole}]
    elif name in (_DETAILS_EVENT, "gen_ai.content.prompt", "gen_ai.content.completion"):
        fields.inputs = first(said, "gen_ai.input.messages", "gen_ai.prompt") or fields.inputs
        fields.outputs = first(said, "gen_ai.output.messages", "gen_ai.completion") or fields.outputs
        fields.system = said.get("gen_ai.system_instructions") or fields.system
        fields.tools = said.get("gen_ai.tool.definitions") or fields.tools


def _event_message(role: str, said: Attributes) -> dict[str, Any]:
    content = said.get("content")
    return {**said, "role": role, "content": content if "id" in said else _parts_or_text(content)}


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
    runs_tools=("*openai_agents*",),
    histories=(History("gen_ai.prompt", "role"),),
    own_attributes=("gen_ai.*",),
    cures={
        Need.TOOL_CALLS: f"{_CAPTURE}, or wrap each tool in an execute_tool span",
        Need.TOOL_CONTENT: _CAPTURE,
        Need.ANSWER: _CAPTURE,
    },
)
