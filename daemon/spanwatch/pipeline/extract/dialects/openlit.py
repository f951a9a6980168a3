"""OpenLIT: the GenAI conventions, with each node of a graph typed as an agent."""

from __future__ import annotations

from spanwatch.pipeline.extract.dialects import genai, operations
from spanwatch.pipeline.extract.dialects.dialect import CONTENT_NEEDS, Dialect, SpanFields
from spanwatch.pipeline.extract.dialects.replies import drop_echo
from spanwatch.pipeline.extract.reduced_span import AGENT, CHAIN, MODEL
from spanwatch.pipeline.extract.values import first, is_true
from spanwatch.pipeline.otlp.model import Span

_GRAPHS = ("langgraph", "langchain")


def read(span: Span) -> SpanFields:
    attributes = span.attributes
    get = attributes.get
    if get("gen_ai.operation.name") == "vectordb" or "db.vector.query.top_k" in attributes:
        return operations.lookup(span.name)
    fields = genai.read(span)
    if fields.role is MODEL:
        # Without a stream, the time to the first token is written as that of the whole call.
        if is_true(first(attributes, "gen_ai.request.stream", "gen_ai.request.is_stream")):
            fields.first_token_seconds = fields.first_token_seconds or get("gen_ai.server.time_to_first_token")
            drop_echo(fields)
    elif fields.role is AGENT and (span.scope.endswith(_GRAPHS) or get("gen_ai.provider.name") in _GRAPHS):
        if get("gen_ai.operation.name") == "invoke_agent" and span.parent_id:
            return SpanFields(CHAIN, fields.name, resolved=fields.resolved)
        # A graph's span has the usage of its last call alone, and that call's resolved id as the alias.
        fields.requested = fields.input_tokens = fields.output_tokens = None
    return fields


_CONTENT = (
    "pass capture_message_content=True to openlit.init(), and unset OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
)
DIALECT = Dialect(
    "openlit",
    read,
    libraries=("openlit",),
    unscoped_markers=("gen_ai.sdk.version",),
    cures=dict.fromkeys(CONTENT_NEEDS, _CONTENT),
)
