"""Google's Agent Development Kit. Its first schema keeps content under names of its own; the second follows GenAI."""

from __future__ import annotations

from typing import Any

from spanwatch.pipeline.extract.dialects import genai
from spanwatch.pipeline.extract.dialects.dialect import CONTENT_NEEDS, Dialect, SpanFields
from spanwatch.pipeline.extract.dialects.replies import drop_echo, read_reply
from spanwatch.pipeline.extract.reduced_span import AGENT, MODEL, TOOL
from spanwatch.pipeline.extract.values import as_text, members
from spanwatch.pipeline.otlp.model import Span

_PREFIX = "gcp.vertex.agent."
_NOT_RECORDED = (None, "{}", "N/A", "<not specified>", "<not serializable>")


def read(span: Span) -> SpanFields:
    if span.name.partition(" ")[0] == "invocation":
        # The first schema's root holds the agents that hand over to each other, and leaves the naming to them.
        return SpanFields(AGENT, "")
    if span.name.startswith("agent_run ["):
        return SpanFields(AGENT, span.name.partition("[")[2].removesuffix("]"), nested=True)
    fields = genai.read(span)
    if fields.role is TOOL:
        # After parallel calls, one more span holds all their results.
        if as_text(fields.name).startswith("(merged"):
            return SpanFields()
        arguments, response = (span.attributes.get(_PREFIX + key) for key in ("tool_call_args", "tool_response"))
        if fields.result is None and response not in _NOT_RECORDED:
            fields.result = response
        if fields.arguments is None and (arguments not in _NOT_RECORDED or (arguments == "{}" and fields.result)):
            fields.arguments = arguments
        fields.result = _returned(fields.result)
        if span.error and span.status_message == span.attributes.get("error.type"):
            fields.error_text = members(fields.result).get("error")
    elif fields.role is MODEL:
        _read_model(fields, span)
    return fields


def _returned(response: Any) -> Any:
    """ADK wraps whatever a tool returns, unless that is a dict."""
    wrapper = members(response) if type(response) is not str or response.startswith('{"result"') else {}
    return wrapper["result"] if wrapper.keys() == {"result"} else response


def _read_model(fields: SpanFields, span: Span) -> None:
    if request := members(span.attributes.get(f"{_PREFIX}llm_request")):
        config = members(request.get("config"))
        fields.inputs = fields.inputs or request
        fields.system = fields.system or config.get("system_instruction")
        fields.tools = fields.tools or config.get("tools")
    if reply := members(span.attributes.get(f"{_PREFIX}llm_response")):
        fields.finish = fields.finish or reply.get("error_code")
        read_reply(fields, reply)
        if fields.outputs is None and type(content := reply.get("content")) is dict:
            fields.outputs, fields.hides_calls = [content], False
    if "/" in as_text(fields.requested):
        drop_echo(fields)  # A model with a provider's prefix is called through LiteLLM.


_CONTENT = (
    "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only, "
    "and do not set ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=false"
)
DIALECT = Dialect(
    "google-adk",
    read,
    libraries=("gcp.vertex.agent",),
    unscoped_markers=tuple(_PREFIX + key for key in ("event_id", "invocation_id", "tool_call_args", "llm_response")),
    own_attributes=(f"{_PREFIX}*",),
    answer_tools=("set_model_response",),
    cures=dict.fromkeys(CONTENT_NEEDS, _CONTENT),
)
