"""Claude Code and the Claude Agent SDK. A tool call is three spans; arguments and the answer come as logs."""

from __future__ import annotations

from spanwatch.pipeline.extract.dialects import genai
from spanwatch.pipeline.extract.dialects.dialect import Dialect, SpanFields
from spanwatch.pipeline.extract.reduced_span import AGENT, EXECUTION, MODEL, NOTE, TOOL, WAIT
from spanwatch.pipeline.extract.values import as_count, as_text, first, from_milliseconds, is_true, members
from spanwatch.pipeline.otlp.model import Attributes, LogRecord, Span
from spanwatch_detectors.needs import Need

_PREFIX = "claude_code."
_REDACTED = "<REDACTED>"
_DECIDED_BY_MACHINE = ("config", "hook")


def read(span: Span) -> SpanFields:
    attributes = span.attributes
    get = attributes.get
    match span.name.removeprefix(_PREFIX):
        case "interaction":
            request = get("user_prompt")
            return SpanFields(AGENT, get("gen_ai.agent.name", span.name), request=request, entry=True)
        case "llm_request":
            return _read_model(span)
        case "tool":
            return _read_tool(span)
        case "tool.execution":
            return SpanFields(EXECUTION, failed=_failed(attributes), error_text=get("error"))
        case "tool.blocked_on_user" if get("decision") == "reject":
            refusal = "Permission denied: the tool call was rejected"
            return SpanFields(WAIT, failed=get("source") in _DECIDED_BY_MACHINE, error_text=refusal)
        case "tool.blocked_on_user":
            return SpanFields(WAIT)
    return genai.read(span)


def read_log(record: LogRecord) -> SpanFields | None:
    if "claude_code" not in record.scope and not as_text(record.body).startswith(_PREFIX):
        return None
    attributes = record.attributes
    get = attributes.get
    name = record.name.removeprefix(_PREFIX)
    if name == "assistant_response" and get("response", _REDACTED) != _REDACTED:
        from_sub_agent = as_text(get("query_source")).startswith("agent")
        return None if from_sub_agent else SpanFields(NOTE, answer=get("response"))
    if name == "tool_result" and get("tool_use_id") and "tool_input" in attributes:
        tool = members(get("tool_parameters")).get("mcp_tool_name") or get("tool_name")
        return SpanFields(NOTE, tool, call_id=get("tool_use_id"), arguments=get("tool_input"))
    return None


def _failed(attributes: Attributes) -> bool:
    return not is_true(attributes.get("success", True))


def _read_model(span: Span) -> SpanFields:
    get = span.attributes.get
    fields = genai.read_as(MODEL, span)
    fields.requested = fields.requested or get("model")
    fields.failed, fields.error_text, fields.attempts = _failed(span.attributes), get("error"), get("attempt")
    fields.finish = fields.finish or get("stop_reason")
    fields.has_tool_spans = True
    fields.first_token_seconds = fields.first_token_seconds or from_milliseconds(get("ttft_ms"))
    if fields.cache_write_tokens is None:
        fields.cache_write_tokens = get("cache_creation_tokens")
    if fields.input_tokens is None and get("input_tokens") is not None:
        parts = ("input_tokens", "cache_read_tokens", "cache_creation_tokens")
        fields.input_tokens = sum(as_count(get(part)) or 0 for part in parts)
        fields.cached_tokens, fields.output_tokens = get("cache_read_tokens"), get("output_tokens")
    return fields


def _read_tool(span: Span) -> SpanFields:
    attributes = span.attributes
    fields = genai.read_as(TOOL, span)
    fields.name = first(attributes, "gen_ai.tool.name", "tool_name")
    fields.call_id = fields.call_id or attributes.get("tool_use_id")
    if (full_name := as_text(attributes.get("tool_name"))).startswith("mcp__"):
        fields.server = full_name.split("__")[1]
    if fields.arguments is None and "full_command" in attributes:
        fields.arguments = {"command": attributes["full_command"]}
    for event in span.events:
        if event.name == "tool.output":
            fields.result = first(event.attributes, "output", "content", "diff")
    return fields


_LOGS = "OTEL_LOGS_EXPORTER=otlp"
DIALECT = Dialect(
    "claude-agent-sdk",
    read,
    libraries=("com.anthropic.claude_code",),
    read_log=read_log,
    span_names=(_PREFIX,),
    runs_tools=("*claude_code*",),
    cures={
        Need.TOOL_CONTENT: f"set OTEL_LOG_TOOL_CONTENT=1, OTEL_LOG_TOOL_DETAILS=1 and {_LOGS}",
        Need.ANSWER: f"set OTEL_LOG_USER_PROMPTS=1 and {_LOGS}",
    },
)
