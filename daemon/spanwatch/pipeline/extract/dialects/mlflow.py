"""MLflow Tracing. Every value is JSON, unless the export is translated to the GenAI conventions."""

from __future__ import annotations

from spanwatch.pipeline.extract.dialects import genai, operations
from spanwatch.pipeline.extract.dialects.dialect import CONTENT_NEEDS, Dialect, SpanFields
from spanwatch.pipeline.extract.dialects.langchain import read_ends, read_generations, read_graph_span, read_last_reply
from spanwatch.pipeline.extract.dialects.replies import read_reply, read_usage
from spanwatch.pipeline.extract.reduced_span import AGENT, CHAIN, EVALUATOR, MODEL, PLAIN, TOOL
from spanwatch.pipeline.extract.values import as_text, first, members, parsed
from spanwatch.pipeline.otlp.model import Span
from spanwatch_detectors.needs import Need

_TYPES = {"AGENT": AGENT, "WORKFLOW": CHAIN, "CHAIN": CHAIN, "TASK": CHAIN, "EVALUATOR": EVALUATOR}


def read(span: Span) -> SpanFields:
    attributes = span.attributes
    get = attributes.get
    kind = as_text(parsed(first(attributes, "mlflow.spanType", "gen_ai.operation.name")))
    given, returned = get("mlflow.spanInputs"), get("mlflow.spanOutputs")
    match kind:
        case "CHAT_MODEL" | "LLM":
            return _read_model(span)
        case "TOOL":
            return SpanFields(TOOL, span.name, call_id=parsed(get("tool_call_id")), arguments=given, result=returned)
        case "RETRIEVER":
            return operations.lookup(span.name, given, returned)
        case "MEMORY":
            return operations.lookup(span.name, given)
        case "EMBEDDING" | "RERANKER":
            return operations.embedding(span)
        case "GUARDRAIL":
            return operations.guardrail(span, operations.has_tripped(returned))
    if not kind.isupper():
        return genai.read(span)
    fields = SpanFields(_TYPES.get(kind, PLAIN))
    if fields.role is CHAIN:
        read_graph_span(fields, span.name, members(get("metadata")))
    if not fields.nested and (fields.role is AGENT or not span.parent_id):
        read_ends(fields, given, returned)
    elif fields.role is CHAIN:
        read_last_reply(fields, returned)
    return fields


def _read_model(span: Span) -> SpanFields:
    get = span.attributes.get
    request, reply = members(get("mlflow.spanInputs")), members(get("mlflow.spanOutputs"))
    fields = SpanFields(MODEL, inputs=request, outputs=get("mlflow.spanOutputs"), tools=get("mlflow.chat.tools"))
    fields.requested = request.get("model") or parsed(get("mlflow.llm.model"))
    fields.system, fields.provider = first(request, "system", "instructions"), parsed(get("mlflow.llm.provider"))
    if not fields.provider and (client := parsed(get("mlflow.message.format"))) in ("openai", "anthropic", "gemini"):
        fields.provider = client
    fields.first_token_seconds = operations.seconds_until_event(span, "mlflow.chunk.item.0")
    read_usage(fields, members(get("mlflow.chat.tokenUsage")))
    if "generations" in reply:
        read_generations(fields, reply)
    elif "usage" in reply or "usage_metadata" in reply or "choices" in reply:
        read_reply(fields, reply)
    return fields


_CLIENT = "also trace the model's client, as with mlflow.openai.autolog()"
_CONTENT = "use MLflow's autolog or @mlflow.trace, without a span processor that masks inputs and outputs"
DIALECT = Dialect(
    "mlflow",
    read,
    libraries=("mlflow",),
    unscoped_markers=("mlflow.spanType",),
    own_attributes=("mlflow.*",),
    cures={Need.RESOLVED_MODEL: f"unset MLFLOW_ENABLE_OTEL_GENAI_SEMCONV, or {_CLIENT}", Need.FINISH_REASONS: _CLIENT}
    | dict.fromkeys(CONTENT_NEEDS, _CONTENT),
)
