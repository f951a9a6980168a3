"""Bring JSON that is nearly OTLP into the exact form.

Stock protobuf printers, Tempo and hand-made exporters write snake_case keys, enum names, nulls, numbers as text,
bare values, and keys that the specification has dropped or does not know.
"""

from __future__ import annotations

import re
from base64 import b64decode
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from functools import cache
from typing import Any, TypeVar, get_args

import msgspec

from spanwatch.pipeline.otlp import json_schema as schema
from spanwatch.pipeline.otlp.limits import MAX_DEPTH
from spanwatch.pipeline.otlp.model import Batch, DecodeError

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
_SURROGATE = re.compile("[\ud800-\udfff]")

Message = TypeVar("Message", bound=msgspec.Struct)


def folded(key: str) -> str:
    """One spelling for a key in any case."""
    key = key.replace("_", "").lower()
    return _FORMER_NAMES.get(key, key)


def repair_request(document: dict[str, Any], batch: Batch) -> schema.Request:
    """A record beyond repair is rejected on the batch."""
    return _Repair(batch).message(schema.Request, document, "the request")


def without_surrogates(text: str) -> str:
    """JavaScript cuts text between the halves of a character, and half of one cannot be stored."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def whole_number(value: Any, name: str) -> int:
    if type(value) is int:
        return value
    if isinstance(value, str | float):
        text = str(value).strip()
        if (word := text.rpartition("_")[2].upper()) in _ENUMS.get(name, ()):
            return _ENUMS[name].index(word)
        try:
            if (number := Decimal(text[:100] or 0)).is_finite() and number.adjusted() < 40:
                return int(number)
        except InvalidOperation:
            pass
    raise DecodeError(f"{name} must be a whole number")


@cache
def _fields(kind: type[msgspec.Struct]) -> dict[str, msgspec.structs.FieldInfo]:
    return {folded(field.name): field for field in msgspec.structs.fields(kind) if field.type is not Any}


class _Repair:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch

    def message(self, kind: type[Message], value: Any, name: str, depth: int = 0) -> Message:
        if kind is schema.AnyValue:
            value = _wrapped(value)
        if not isinstance(value, dict):
            raise DecodeError(f"{name} must be an object")
        if kind in (schema.ArrayValue, schema.KeyValueList) and (depth := depth + 1) > MAX_DEPTH:
            raise DecodeError(f"a value is nested more than {MAX_DEPTH} levels deep")
        known = _fields(kind)
        members = {}
        for key, member in value.items():
            if member is not None and (field := known.get(key) or known.get(folded(key))):
                members[field.name] = self._member(field, member, depth)
        return kind(**members)

    def _member(self, field: msgspec.structs.FieldInfo, value: Any, depth: int) -> Any:
        kind, *rest = get_args(field.type) or (field.type,)
        name = field.encode_name
        if kind in _SCALARS:
            return _SCALARS[kind](value, name)
        if rest != [...]:
            return self.message(kind, value, name, depth)
        if kind is schema.KeyValue and isinstance(value, dict):
            value = [{"key": key, "value": member} for key, member in value.items()]
        if not isinstance(value, list):
            raise DecodeError(f"{name} must be a list")
        items = []
        for item in value:
            try:
                items.append(self.message(kind, item, f"an item of {name}", depth))
            except DecodeError as error:
                if kind not in (schema.Span, schema.LogRecord):
                    raise
                self._batch.reject(f"{error}{_place(item)}")
        return tuple(items)


def _place(record: Any) -> str:
    span_id = record.get("spanId") or record.get("span_id") if isinstance(record, dict) else None
    return f", in span {span_id}" if isinstance(span_id, str) and _ID.fullmatch(span_id) else ""


def _wrapped(value: Any) -> Any:
    """An AnyValue for a value that was written bare."""
    match value:
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": value}
        case float():
            return {"doubleValue": value}
        case str():
            return {"stringValue": value}
        case list():
            return {"arrayValue": {"values": value}}
    return value or {}


def _text(value: Any, name: str) -> str:
    if isinstance(value, dict | list):
        raise DecodeError(f"{name} must be text")
    return without_surrogates(str(value))


def _number(value: Any, name: str) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise DecodeError(f"{name} must be a number") from None


def _flag(value: Any, name: str) -> bool:
    if isinstance(value, dict | list) or (word := str(value).strip().lower()) not in ("true", "false", "1", "0"):
        raise DecodeError(f"{name} must be true or false")
    return word in ("true", "1")


def _bytes(value: Any, name: str) -> bytes:
    try:
        return b64decode(value + "==", altchars="-_")
    except (TypeError, ValueError):
        raise DecodeError(f"{name} must be base64") from None


_SCALARS: dict[type, Callable[[Any, str], Any]] = {
    str: _text,
    int: whole_number,
    float: _number,
    bool: _flag,
    bytes: _bytes,
}
