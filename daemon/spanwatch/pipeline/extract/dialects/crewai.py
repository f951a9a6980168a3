"""CrewAI under OpenInference. A crew's output holds the answer and, without model spans, the only usage."""

from __future__ import annotations

from typing import Any

from spanwatch.pipeline.extract.dialects import openinference
from spanwatch.pipeline.extract.dialects.dialect import (
    Dialect,
    Envelope,
    SpanFields,
    Unwrapped,
)
from spanwatch.pipeline.extract.dialects.replies import read_usage
from spanwatch.pipeline.extract.reduced_span import AGENT, CHAIN
from spanwatch.pipeline.extract.reprs import fields_of
from spanwatch.pipeline.extract.values import as_count, members
from spanwatch.pipeline.otlp.model import Span
from spanwatch_detectors.needs import Need


def read(span: Span) -> SpanFields:
    fields = openinference.read_framework(span)
    get = span.attributes.get
    if fields.role is CHAIN and span.name.endswith((".kickoff", ".kickoff_async", ".akickoff")):
        fields.role = AGENT
    elif fields.role is AGENT:
        fields.name = get("graph.node.id") or fields.name  # The span's name may hold the task's prompt.
    else:
        return fields
    output = members(get("output.value"))
    if type(output.get("raw")) is str:
        fields.answer = output["raw"]
    if not _counts_earlier_runs(output):
        read_usage(fields, members(output.get("token_usage")))
    return fields


def _counts_earlier_runs(output: dict[str, Any]) -> bool:
    """A crew's usage is that of its models' whole lives. It then counts more requests than this run's tasks show."""
    tasks = output.get("tasks_output")
    histories = [members(task).get("messages") for task in tasks] if type(tasks) is list else []
    if not histories or not all(history and type(history) is list for history in histories):
        return False
    replies = sum(members(message).get("role") == "assistant" for history in histories for message in history or ())
    return (as_count(members(output.get("token_usage")).get("successful_requests")) or 0) > replies


def _unwrap_arguments(value: dict[str, Any]) -> Unwrapped:
    calling = fields_of(value.get("calling"))
    return (calling["arguments"], False) if "tool_name" in calling and "arguments" in calling else None


DIALECT = Dialect(
    "crewai",
    read,
    libraries=("openinference.instrumentation.crewai",),
    unscoped_markers=("crew_key", "task_key", "agent_key"),
    unscoped_names=("*.llm_call",),
    own_attributes=("crew_*",),
    argument_envelopes=(Envelope(("calling",), _unwrap_arguments),),
    cures=openinference.CURES | dict.fromkeys((Need.FINISH_REASONS, Need.PRICES), openinference.CLIENT_CURE),
)
