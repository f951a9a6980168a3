"""A trace as Jaeger's query API and its download button give it, rewritten as OTLP/JSON."""

from __future__ import annotations

from typing import Any

from spanwatch.pipeline.otlp.json_repair import whole_number
from spanwatch.pipeline.otlp.model import Batch, DecodeError

_VALUE_KEYS = {"bool": "boolValue", "int64": "intValue", "float64": "doubleValue", "binary": "bytesValue"}


def jaeger_as_otlp(trace: dict[str, Any], batch: Batch) -> dict[str, Any]:
    """A span that cannot be converted is rejected on the batch."""
    if not isinstance(trace["spans"], list):
        raise DecodeError("spans must be a list")
    groups = []
    for span in trace["spans"]:
        try:
            groups.append(_group(span, span.get("process") or trace["processes"][span["processID"]]))
        except DecodeError as error:
            batch.reject(str(error))
        except KeyError as error:
            batch.reject(f"a Jaeger span lacks {str(error)[:80]}")
        except (AttributeError, TypeError, IndexError):
            batch.reject("a Jaeger span has a member of the wrong type")
    return {"resourceSpans": groups}


def _group(span: dict[str, Any], process: dict[str, Any]) -> dict[str, Any]:
    tags = _tags(span.get("tags"))
    library = _pop(tags, "otel.scope.name") or _pop(tags, "otel.library.name")
    failed = str(_pop(tags, "otel.status_code")).upper() == "ERROR"
    # Jaeger marks a failure with the tag `error`, a name that some libraries also use for a message.
    if str(tags.get("error", {}).get("value")).lower() == "true":
        failed = bool(tags.pop("error"))
    start = whole_number(span["startTime"], "startTime") * 1000
    converted = {
        "traceId": span["traceID"].zfill(32),
        "spanId": span["spanID"].zfill(16),
        "parentSpanId": _parent(span).zfill(16),
        "name": span.get("operationName"),
        "kind": _pop(tags, "span.kind"),
        "startTimeUnixNano": start,
        "endTimeUnixNano": start + whole_number(span.get("duration") or 0, "duration") * 1000,
        "status": {"code": 2 if failed else 0, "message": _pop(tags, "otel.status_description")},
        "droppedAttributesCount": _pop(tags, "otel.dropped_attributes_count"),
        "droppedEventsCount": _pop(tags, "otel.dropped_events_count"),
        "events": [_event(log) for log in span.get("logs") or ()],
        "attributes": _attributes(tags),
    }
    service = {"service.name": {"value": process.get("serviceName")}}
    return {
        "resource": {"attributes": _attributes(service | _tags(process.get("tags")))},
        "scopeSpans": [{"scope": {"name": library}, "spans": [converted]}],
    }


def _parent(span: dict[str, Any]) -> str:
    """Links are references too, but of the type FOLLOWS_FROM."""
    for reference in span.get("references") or ():
        if reference.get("refType") == "CHILD_OF":
            return str(reference["spanID"])
    return str(span.get("parentSpanID") or "")


def _event(log: dict[str, Any]) -> dict[str, Any]:
    fields = _tags(log.get("fields"))
    return {
        "name": _pop(fields, "event"),
        "timeUnixNano": whole_number(log.get("timestamp") or 0, "timestamp") * 1000,
        "attributes": _attributes(fields),
    }


def _tags(tags: Any) -> dict[str, dict[str, Any]]:
    return {tag["key"]: tag for tag in tags or ()}


def _pop(tags: dict[str, dict[str, Any]], key: str) -> Any:
    return tags.pop(key, {}).get("value")


def _attributes(tags: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    attributes = []
    for key, tag in tags.items():
        value_key = _VALUE_KEYS.get(str(tag.get("type")).lower())
        attributes.append({"key": key, "value": {value_key: tag.get("value")} if value_key else tag.get("value")})
    return attributes
