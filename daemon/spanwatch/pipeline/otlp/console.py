"""What the Python SDK's console exporters print: an object for each span or log record, among the program's output."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from spanwatch.pipeline.otlp.decode import decode_document
from spanwatch.pipeline.otlp.json_cursor import Cursor, JsonError
from spanwatch.pipeline.otlp.limits import MAX_FILE_RECORD
from spanwatch.pipeline.otlp.model import Batch, DecodeError

SIGNATURE = re.compile(rb'"trace_id"\s*:\s*"0x')

_OPENS_OBJECT = re.compile(r'\{\s*"')
_OPENS_RECORD = re.compile(r'\{\s*"(name"\s*:.*,\s*"context|body)"\s*:')
_EPOCH = datetime.fromtimestamp(0, UTC)


def read_console(read: Callable[[int], str]) -> Iterator[tuple[int, Batch | DecodeError]]:
    """Yield each record or problem, with its line. All other text is passed over."""
    cursor = Cursor(read)
    while cursor.next_character():
        ahead = cursor.after(0)
        line, opening = ahead.partition("\n")[0], _OPENS_OBJECT.search(ahead)
        if opening is None or opening.start() >= len(line):
            cursor.advance(len(line))
            continue
        cursor.advance(opening.start())
        number = cursor.line
        try:
            if request := _as_otlp(cursor.value(MAX_FILE_RECORD)):
                yield number, decode_document(request)
        except JsonError as error:
            if _OPENS_RECORD.match(cursor.after(0)):
                yield error.line, error
            cursor.advance(1)
        except DecodeError as error:
            yield number, error
        except (AttributeError, TypeError, RecursionError):
            yield number, DecodeError("a record of the console exporter has a member of the wrong type")


def _as_otlp(record: dict[str, Any]) -> dict[str, Any] | None:
    if "context" in record and "start_time" in record:
        return {"resourceSpans": [_group(record, "scopeSpans", {"spans": [_span(record)]})]}
    if "body" in record and "severity_number" in record:
        return {"resourceLogs": [_group(record, "scopeLogs", {"logRecords": [_log(record)]})]}
    # Files of both forms may have been joined.
    return record if "resourceSpans" in record or "resourceLogs" in record else None


def _group(record: dict[str, Any], key: str, records: dict[str, Any]) -> dict[str, Any]:
    """Older SDKs print a resource as its bare attributes, or as text. Only log records name their library."""
    resource = record.get("resource")
    attributes = resource.get("attributes", resource) if isinstance(resource, dict) else None
    library = (record.get("instrumentation_scope") or {}).get("name")
    return {"resource": {"attributes": _pairs(attributes)}, key: [{"scope": {"name": library}, **records}]}


def _span(span: dict[str, Any]) -> dict[str, Any]:
    status = span.get("status") or {}
    return {
        **_ids(span["context"]),
        "parentSpanId": _hex(span.get("parent_id")),
        "name": span.get("name"),
        "kind": (span.get("kind") or "").removeprefix("SpanKind."),
        "startTimeUnixNano": _nanos(span["start_time"]),
        "endTimeUnixNano": _nanos(span.get("end_time")),
        "status": {"code": status.get("status_code"), "message": status.get("description")},
        "attributes": _pairs(span.get("attributes")),
        "events": [{"name": event.get("name"), **_timed(event)} for event in span.get("events") or ()],
    }


def _log(record: dict[str, Any]) -> dict[str, Any]:
    return {
        **_ids(record),
        **_timed(record),
        "observedTimeUnixNano": _nanos(record.get("observed_timestamp")),
        "eventName": record.get("event_name"),
        "body": _value(record["body"]),
    }


def _timed(record: dict[str, Any]) -> dict[str, Any]:
    return {"timeUnixNano": _nanos(record.get("timestamp")), "attributes": _pairs(record.get("attributes"))}


def _ids(context: dict[str, Any]) -> dict[str, str]:
    return {"traceId": _hex(context.get("trace_id")), "spanId": _hex(context.get("span_id"))}


def _hex(text: str | None) -> str:
    return (text or "").lower().removeprefix("0x")


def _nanos(text: str | None) -> int:
    if not text:
        return 0
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise DecodeError(f"a time must be written like 2026-01-31T09:30:00.000000Z, not {text[:40]!r}") from None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000


def _pairs(attributes: dict[str, Any] | None) -> list[dict[str, Any]]:
    return [{"key": key, "value": _value(value)} for key, value in (attributes or {}).items()]


def _value(value: Any) -> Any:
    """The repair of JSON takes bare values and lists, but would take an object for OTLP's own wrapper."""
    if isinstance(value, dict):
        return {"kvlistValue": {"values": _pairs(value)}}
    return list(map(_value, value)) if isinstance(value, list) else value
