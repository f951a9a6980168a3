"""Bring JSON that is nearly OTLP into the exact form.

Stock protobuf printers, Tempo and hand-made exporters write snake_case keys, enum names, nulls, numbers as text,
bare values, and keys that the specification has dropped or does not know. Protobuf's `json_format` takes only some of
these, refuses half a character, and needs three times as long.
"""

from __future__ import annotations

import re
from base64 import b64decode
from contextlib import suppress
from decimal import Decimal
from functools import cache
from typing import Any, get_args

import msgspec

from spanwatch.pipeline.otlp import json_schema as schema
from spanwatch.pipeline.otlp.limits import MAX_DEPTH
from spanwatch.pipeline.otlp.model import Batch, DecodeError
from spanwatch.text import without_half_characters

_FORMER_NAMES = {
    "batches": "resourcespans",
    "instrumentationlibrary": "scope",
    "instrumentationlibraryspans": "scopespans",
    "instrumentationlibrarylogs": "scopelogs",
}
_ENUMS = {
    "code": ("UNSET", "OK", "ERROR"),
    "kind": ("UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER"),
}
_ID = re.compile(r"[A-Za-z0-9+/=]{11,16}")
_BARE_VALUES = {bool: "boolValue", int: "intValue", float: "doubleValue", str: "stringValue"}
_EXPECTED = {str: "text", float: "a number", bool: "true or false", bytes: "base64"}


def normalized(key: str) -> str:
    """Return the one spelling that stands for a key in camelCase, in snake_case or under its former name."""
    key = key.replace("_", "").lower()
    return _FORMER_NAMES.get(key, key)


def repaired(kind: Any, value: Any, name: str, batch: Batch, depth: int = 0) -> Any:
    """Convert a value to a type of the schema. A span or log record beyond repair is rejected on the batch."""
    if kind is Any:
        return value
    if kind is int:
        return whole_number(value, name)
    if kind in _EXPECTED:
        return _scalar(kind, value, name)
    if kind is schema.AnyValue and not isinstance(value, dict):
        is_list = isinstance(value, list)
        value = {"arrayValue": {"values": value}} if is_list else {_BARE_VALUES.get(type(value), ""): value}
    if not isinstance(value, dict):
        raise DecodeError(f"{name} must be an object")
    if kind in (schema.ArrayValue, schema.KeyValueList) and (depth := depth + 1) > MAX_DEPTH:
        raise DecodeError(f"a value is nested more than {MAX_DEPTH} levels deep")
    known, members = _fields(kind), {}
    for key, member in value.items():
        if member is not None and (field := known.get(normalized(key))):
            inner, *rest = get_args(field.type) or (field.type,)
            repair = _repaired_list if rest == [...] else repaired
            members[field.name] = repair(inner, member, field.encode_name, batch, depth)
    return kind(**members)


def whole_number(value: Any, name: str) -> int:
    if type(value) is int:
        return value
    if isinstance(value, str | float):
        text = str(value).strip()
        if (word := text.rpartition("_")[2].upper()) in _ENUMS.get(name, ()):
            return _ENUMS[name].index(word)
        with suppress(ArithmeticError):
            if (number := Decimal(text[:100] or 0)).is_finite() and number.adjusted() < 40:
                return int(number)
    raise DecodeError(f"{name} must be a whole number")


@cache
def _fields(kind: type[msgspec.Struct]) -> dict[str, msgspec.structs.FieldInfo]:
    return {normalized(field.name): field for field in msgspec.structs.fields(kind)}


def _repaired_list(kind: Any, value: Any, name: str, batch: Batch, depth: int) -> tuple[Any, ...]:
    if kind is schema.KeyValue and isinstance(value, dict):
        value = [{"key": key, "value": member} for key, member in value.items()]
    if not isinstance(value, list):
        raise DecodeError(f"{name} must be a list")
    items = []
    for item in value:
        try:
            items.append(repaired(kind, item, f"an item of {name}", batch, depth))
        except DecodeError as error:
            if kind not in (schema.Span, schema.LogRecord):
                raise
            batch.reject(f"{error}{_place(item)}")
    return tuple(items)


def _scalar(kind: type, value: Any, name: str) -> Any:
    with suppress(TypeError, ValueError, OverflowError, msgspec.ValidationError):
        if kind is str and not isinstance(value, dict | list):
            return without_half_characters(str(value))
        if kind is bytes:
            return b64decode(value + "==", altchars="-_")
        return float(value) if kind is float else msgspec.convert(value, kind, strict=False)
    raise DecodeError(f"{name} must be {_EXPECTED[kind]}")


def _place(record: Any) -> str:
    span_id = record.get("spanId") or record.get("span_id") if isinstance(record, dict) else None
    return f", in span {span_id}" if isinstance(span_id, str) and _ID.fullmatch(span_id) else ""
