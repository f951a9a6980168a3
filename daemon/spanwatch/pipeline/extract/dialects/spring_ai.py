"""Spring AI. Its spans have the scope of the whole application, so only their attributes mark them."""

from __future__ import annotations

from spanwatch.pipeline.extract.dialects import genai, operations
from spanwatch.pipeline.extract.dialects.dialect import Dialect, SpanFields
from spanwatch.pipeline.extract.reduced_span import MODEL, TOOL
from spanwatch.pipeline.otlp.model import Span
from spanwatch_detectors.needs import Need


def read(span: Span) -> SpanFields:
    get = span.attributes.get
    kind = get("spring.ai.kind")
    if kind == "tool_call":
        return SpanFields(
            TOOL,
            get("spring.ai.tool.definition.name") or span.name.rpartition(" ")[2],
            call_id=get("spring.ai.tool.call.id"),
            arguments=get("spring.ai.tool.call.arguments"),
            result=get("spring.ai.tool.call.result"),
            always_ok=True,
        )
    if kind == "vector_store":
        found = get("db.vector.query.response.documents")
        return operations.lookup(span.name, get("db.vector.query.content"), found)
    fields = genai.read(span)
    fields.running_total = fields.role is MODEL
    return fields


DIALECT = Dialect(
    "spring-ai",
    read,
    markers=("spring.ai.kind", "spring.ai.model.request.tool.names"),
    own_attributes=("spring.ai.*",),
    cures={
        Need.TOOL_CONTENT: "set spring.ai.tools.observations.include-content=true",
        Need.ANSWER: "Spring AI puts no answer on its spans; add the ObservationFilter that docs/stacks.md shows",
    },
)
