"""LiteLLM's `otel` callback. By default it writes each call's attributes over those of the application's own span."""

from __future__ import annotations

from functools import partial
from typing import Any

from spanwatch.pipeline.extract.dialects import genai, operations
from spanwatch.pipeline.extract.dialects.dialect import CONTENT_NEEDS, Dialect, SpanFields
from spanwatch.pipeline.extract.dialects.replies import drop_echo, read_reply, read_usage
from spanwatch.pipeline.extract.reduced_span import MODEL
from spanwatch.pipeline.extract.reprs import fields_of, loaded
from spanwatch.pipeline.extract.values import as_text, first, is_true, numbered
from spanwatch.pipeline.otlp.model import Span
from spanwatch_detectors.needs import Need

_RAW_SPAN = "raw_gen_ai_request"
_NEXT_MESSAGE = "}, {'role': "
_REPLY_KEYS = ("choices", "candidates", "content", "output", "usage", "usageMetadata", "incomplete_details")


def read(span: Span) -> SpanFields:
    attributes = span.attributes
    get = attributes.get
    if "gen_ai.request.model" not in attributes:
        if first(attributes, "guardrail_name", "litellm.guardrail.name"):
            status = first(attributes, "guardrail_status", "litellm.guardrail.status")
            return operations.guardrail(span, status == "guardrail_intervened")
        return _read_raw(span) or genai.read(span)
    kind = as_text(get("llm.request.type") or get("gen_ai.operation.name"))
    if "embed" in kind or "rerank" in kind:
        return operations.embedding(span)
    if kind in ("execute_tool", "invoke_agent"):
        return genai.read(span)
    fields = genai.read_as(MODEL, span)
    if is_true(get("llm.is_streaming")):
        drop_echo(fields)
    read_usage(fields, fields_of(get("metadata.usage_object")))
    fields.tools = fields.tools or numbered(attributes, "llm.request.functions")
    if "tool" in as_text(fields.finish) and '"arguments"' not in as_text(fields.outputs):
        fields.outputs = _requests(span)
    if not span.scope.startswith("litellm") and not span.name.startswith(("litellm_request", "chat ")):
        # This span shows only the last of the calls that were made in it.
        fields.host_span, fields.hides_calls = span.name, True
        if "error.llm_provider" in attributes and get("gen_ai.response.id") == get("litellm.call_id"):
            # The last call failed, and so left the reply of the one before it in place.
            return SpanFields(
                MODEL, requested=fields.requested, provider=fields.provider, inputs=fields.inputs, host_span=span.name
            )
        fields.has_stale_error = not span.error
    return fields


def _requests(span: Span) -> list[dict[str, Any]] | None:
    """The output messages leave out tool calls, which are numbered under the older names and have no ids."""
    calls = numbered(span.attributes, "gen_ai.completion", ("function_call.",))
    calls = [call for call in calls if "name" in call]
    return [{"role": "assistant", "content": None, "tool_calls": calls}] if calls else None


def _read_raw(span: Span) -> SpanFields | None:
    """The provider's request and reply, with each member as a repr under `llm.PROVIDER.`."""
    said = {key.split(".", 2)[-1]: value for key, value in span.attributes.items() if key.startswith("llm.")}
    if not said and span.name != _RAW_SPAN:
        return None
    provider = next((key.split(".")[1] for key in span.attributes if key.startswith("llm.")), None)
    fields = SpanFields(MODEL, provider=provider, system=said.get("system"), tools=said.get("tools"))
    fields.inputs = partial(_ends_of, first(said, "messages", "contents", "input"))
    if parts := {key: loaded(said[key]) for key in _REPLY_KEYS if key in said}:
        read_reply(fields, said | parts)
        fields.outputs = parts | {"role": "assistant"} if parts.keys() - {"usage", "usageMetadata"} else None
        if type(output := parts.get("output")) is dict:
            fields.outputs = [output]
    else:
        fields.requested = said.get("model")
    return fields


def _ends_of(history: Any) -> Any:
    """The first message and those after the model's last turn. Reading the whole repr would be slow in a long run."""
    if type(history) is str and (cut := history.find(_NEXT_MESSAGE, history.rfind("'role': 'assistant'"))) > 0:
        opening, newest = loaded(history[: history.find(_NEXT_MESSAGE)] + "}]"), loaded("[" + history[cut + 3 :])
        if type(opening) is list and type(newest) is list:
            return [*opening[:1], {"role": "assistant", "content": ""}, *newest]
    return loaded(history)


_CONTENT = (
    "set litellm.turn_off_message_logging = False and USE_OTEL_LITELLM_REQUEST_SPAN=true, "
    "and unset OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT; put one span round the loop, "
    'and give streamed calls metadata={"litellm_parent_otel_span": span}'
)
DIALECT = Dialect(
    "litellm",
    read,
    libraries=("litellm",),
    markers=("litellm.call_id", "hidden_params"),
    span_names=(_RAW_SPAN,),
    cures=dict.fromkeys((*CONTENT_NEEDS, Need.FINISH_REASONS), _CONTENT),
    own_attributes=("litellm.*", "hidden_params", "user_api_key_*"),
)
