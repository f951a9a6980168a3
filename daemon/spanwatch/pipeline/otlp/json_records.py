"""Turn OTLP/JSON in its exact form into spans and log records."""

from __future__ import annotations

from base64 import b64decode
from math import isfinite
from typing import Any

from spanwatch.pipeline.otlp import json_schema as schema
from spanwatch.pipeline.otlp.limits import MAX_ATTRIBUTES, MAX_DEPTH, MAX_SCOPE_NAME
from spanwatch.pipeline.otlp.model import Attributes, Batch, DecodeError
from spanwatch.pipeline.otlp.records import RecordBuilder, hex_id
from spanwatch.pipeline.otlp.selection import EVERYTHING, Selection


def add_records(request: schema.Request, batch: Batch, selection: Selection = EVERYTHING) -> None:
    for group in request.resource_spans + request.resource_logs:
        resource = _attributes(group.resource.attributes) if group.resource else {}
        for records in group.scope_spans + group.scope_logs:
            library = records.scope.name[:MAX_SCOPE_NAME] if records.scope else ""
            for span in records.spans:
                try:
                    batch.spans.append(_build.span(span, resource, library, selection, span))
                except DecodeError as error:
                    batch.reject(str(error))
            for record in records.log_records:
                try:
                    batch.logs.append(_build.log(record, resource, library))
                except DecodeError as error:
                    batch.reject(str(error))


def _id(text: str, size: int) -> str | None:
    """The specification writes ids in hex, and stock protobuf printers in base64."""
    try:
        if len(text := text.strip()) in (0, 2 * size):
            return hex_id(bytes.fromhex(text), size)
        return hex_id(b64decode(text.rstrip("=").ljust(size * 3 // 2, "="), altchars="-_", validate=True), size)
    except ValueError:
        return None


def _attributes(pairs: tuple[schema.KeyValue, ...]) -> Attributes:
    return {pair.key: (pair.value and pair.value.string_value) or _value(pair.value) for pair in pairs[:MAX_ATTRIBUTES]}


def _value(value: schema.AnyValue | None, depth: int = 0) -> Any:
    if value is None:
        return None
    if value.int_value is not None:
        return value.int_value if -(2**63) <= value.int_value < 2**63 else None
    if value.string_value is not None:
        return value.string_value
    if value.double_value is not None:
        return value.double_value if isfinite(value.double_value) else None
    if value.bool_value is not None:
        return value.bool_value
    if depth >= MAX_DEPTH and (value.array_value or value.kvlist_value):
        raise DecodeError(f"a value is nested more than {MAX_DEPTH} levels deep")
    if value.array_value:
        return [_value(item, depth + 1) for item in value.array_value.values]
    if value.kvlist_value:
        return {pair.key: _value(pair.value, depth + 1) for pair in value.kvlist_value.values}
    return value.bytes_value


def _first_link(links: Any) -> tuple[str, str] | None:
    if type(links) is not list or type(link := links[0]) is not dict:
        return None
    return str(link.get("traceId", link.get("trace_id"))), str(link.get("spanId", link.get("span_id")))


_build = RecordBuilder(_id, _attributes, lambda span: [pair.key for pair in span.attributes], _value, str, _first_link)
