"""Decode one OTLP request, in protobuf or JSON."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any

import msgspec

from spanwatch.pipeline.otlp.jaeger import jaeger_as_otlp
from spanwatch.pipeline.otlp.json_records import add_records
from spanwatch.pipeline.otlp.json_repair import normalized, repaired
from spanwatch.pipeline.otlp.json_schema import Request
from spanwatch.pipeline.otlp.limits import MAX_JSON_CONTAINERS, MAX_RECORDS
from spanwatch.pipeline.otlp.model import Batch, DecodeError, Encoding, Signal, TooLarge
from spanwatch.pipeline.otlp.protobuf import decode_protobuf
from spanwatch.pipeline.otlp.selection import EVERYTHING, Selection
from spanwatch.text import encoding_of

WRAPPERS = ("trace", "result", "data")
"""The keys under which Tempo's and Jaeger's APIs put their traces."""

_NOT_EXACT = (msgspec.DecodeError, UnicodeError, RecursionError)
_OTHER_SIGNALS = {"resourcemetrics", "resourceprofiles"}
_OPENS_OBJECT = re.compile(rb"(\xef\xbb\xbf)?\s*\{")
_exact = msgspec.json.Decoder(Request, strict=False)


class _Record(msgspec.Struct, gc=False):
    """A span or log record without its content."""


class _Outline(msgspec.Struct, rename="camel", gc=False):
    """A request, resource or scope with only what leads to its records, so that a flood is counted in little memory."""

    resource_spans: tuple[_Outline, ...] = ()
    resource_logs: tuple[_Outline, ...] = ()
    scope_spans: tuple[_Outline, ...] = ()
    scope_logs: tuple[_Outline, ...] = ()
    spans: tuple[_Record, ...] = ()
    log_records: tuple[_Record, ...] = ()

    def count(self) -> int:
        parts = self.resource_spans + self.resource_logs + self.scope_spans + self.scope_logs
        return len(self.spans) + len(self.log_records) + sum(part.count() for part in parts)


def decode(
    body: bytes, signal: Signal | None = None, encoding: Encoding | None = None, selection: Selection = EVERYTHING
) -> Batch:
    """A signal or encoding that is not given is told from the content. JSON names its signal, so it may hold either."""
    if encoding == "protobuf" or (encoding is None and not _OPENS_OBJECT.match(body, 0, 64)):
        return decode_protobuf(body, signal, selection)
    try:
        return _decode_json(body, selection)
    except DecodeError:
        # A newline and a brace also open a protobuf message whose first resource has 123 bytes.
        if encoding is None and body[:1] == b"\n":
            return decode_protobuf(body, signal, selection)
        raise


def decode_exact_json(text: bytes | str, selection: Selection = EVERYTHING) -> Batch | None:
    """Take the fast path, or return None unless the text is one request, written as the specification says."""
    try:
        request = _exact.decode(text)
    except _NOT_EXACT:
        return None
    add_records(request, batch := Batch(), selection)
    return batch


def decode_document(document: Any) -> Batch:
    """Decode parsed JSON: a request however it is spelt, or a download from Tempo or Jaeger."""
    # Encoding it again costs far less than repairing it.
    with suppress(*_NOT_EXACT):
        if exact := decode_exact_json(msgspec.json.encode(document)):
            return exact
    try:
        _add_document(document, batch := Batch())
    except RecursionError:
        raise DecodeError("the JSON is nested too deeply") from None
    return batch


def parse_json(body: bytes) -> Any:
    """Unlike msgspec, the standard parser takes half a character, NaN and a raw line break in a text."""
    try:
        return json.loads(body.decode(encoding_of(body[:4096]), "replace"), strict=False)
    except json.JSONDecodeError as error:
        raise DecodeError(f"not valid JSON: {error}") from None
    except RecursionError:
        raise DecodeError("the JSON is nested too deeply") from None
    except ValueError:
        raise DecodeError("not valid JSON: a number has too many digits") from None


def _decode_json(body: bytes, selection: Selection) -> Batch:
    containers = body.count(b"{") + body.count(b"[") if len(body) > 2 * MAX_RECORDS else 0
    if containers > MAX_JSON_CONTAINERS:
        raise TooLarge(f"more than {MAX_JSON_CONTAINERS} objects and lists in one request; send smaller batches")
    if containers > MAX_RECORDS:
        with suppress(*_NOT_EXACT):
            _check_records(msgspec.json.decode(body, type=_Outline).count())
    batch = decode_exact_json(body or b"{}", selection) or decode_document(parse_json(body))
    _check_records(len(batch.spans) + len(batch.logs) + batch.rejected)
    return batch


def _check_records(count: int) -> None:
    if count > MAX_RECORDS:
        raise TooLarge(f"more than {MAX_RECORDS} records in one request; send smaller batches")


def _add_document(document: Any, batch: Batch) -> None:
    """Tell the forms of JSON apart by their keys."""
    if not isinstance(document, dict):
        raise DecodeError("not OTLP: expected a JSON object with resourceSpans or resourceLogs")
    members = {normalized(key): value for key, value in document.items()}
    if members.keys() & {"resourcespans", "resourcelogs"}:
        add_records(repaired(Request, document, "the request", batch), batch)
    elif "spans" in document and "traceID" in document:
        _add_document(jaeger_as_otlp(document, batch), batch)
    elif wrapped := [members[key] for key in WRAPPERS if isinstance(members.get(key), dict | list)]:
        for inner in wrapped[0] if isinstance(wrapped[0], list) else wrapped[:1]:
            _add_document(inner, batch)
    elif members and not members.keys() & _OTHER_SIGNALS:
        batch.rejection = batch.rejection or "not OTLP: an object has neither resourceSpans nor resourceLogs"
