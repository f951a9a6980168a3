"""Decode one OTLP request, in protobuf or JSON."""

from __future__ import annotations

import codecs
import json
from typing import Any

import msgspec

from spanwatch.pipeline.otlp.jaeger import jaeger_as_otlp
from spanwatch.pipeline.otlp.json_census import count_records
from spanwatch.pipeline.otlp.json_records import add_records
from spanwatch.pipeline.otlp.json_repair import folded, repair_request
from spanwatch.pipeline.otlp.json_schema import Request
from spanwatch.pipeline.otlp.limits import MAX_JSON_CONTAINERS, MAX_RECORDS
from spanwatch.pipeline.otlp.model import Batch, DecodeError, Encoding, Signal, TooLarge
from spanwatch.pipeline.otlp.protobuf import decode_protobuf

__all__ = ["DecodeError", "decode", "decode_document", "decode_exact_json", "parse_json"]

# Members of the answers of Tempo's and Jaeger's APIs that hold traces.
WRAPPERS = ("trace", "result", "data")
_OTHER_SIGNALS = {"resourcemetrics", "resourceprofiles"}

_exact = msgspec.json.Decoder(Request, strict=False)


def decode(body: bytes, signal: Signal | None = None, encoding: Encoding | None = None) -> Batch:
    """What is not given is told from the content. JSON names its signal, so it may hold either."""
    if encoding == "protobuf" or (encoding is None and not _opens_like_json(body)):
        return decode_protobuf(body, signal)
    try:
        return _decode_json(body)
    except DecodeError:
        # A newline and a brace also open a protobuf message whose first resource has 123 bytes.
        if encoding is None and body[:1] == b"\n":
            return decode_protobuf(body, signal)
        raise


def decode_exact_json(text: bytes | str) -> Batch | None:
    """The fast path. None unless the text is one request, written as the specification says."""
    try:
        request = _exact.decode(text)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    batch = Batch()
    add_records(request, batch)
    return batch


def decode_document(document: Any) -> Batch:
    """From parsed JSON: a request however it is spelt, or a Tempo or Jaeger download."""
    try:
        if (batch := _decode_if_exact(document)) is None:
            _add_document(document, batch := Batch())
    except RecursionError:
        raise DecodeError("the JSON is nested too deeply") from None
    return batch


def parse_json(body: bytes) -> Any:
    """Unlike msgspec, the standard parser takes lone surrogates, NaN, a BOM and UTF-16."""
    try:
        return json.loads(body.decode(json.detect_encoding(body), "replace"), strict=False)
    except json.JSONDecodeError as error:
        raise DecodeError(f"not valid JSON: {error}") from None
    except RecursionError:
        raise DecodeError("the JSON is nested too deeply") from None
    except ValueError:
        raise DecodeError("not valid JSON: a number has too many digits") from None


def _opens_like_json(body: bytes) -> bool:
    return body[:64].removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{")


def _decode_json(body: bytes) -> Batch:
    containers = body.count(b"{") + body.count(b"[") if len(body) > 2 * MAX_RECORDS else 0
    if containers > MAX_JSON_CONTAINERS:
        raise TooLarge(f"more than {MAX_JSON_CONTAINERS} objects and lists in one request; send smaller batches")
    if containers > MAX_RECORDS:
        _check_records(count_records(body))
    batch = decode_exact_json(body or b"{}")
    if batch is None:
        batch = decode_document(parse_json(body))
    _check_records(len(batch.spans) + len(batch.logs) + batch.rejected)
    return batch


def _check_records(count: int) -> None:
    if count > MAX_RECORDS:
        raise TooLarge(f"more than {MAX_RECORDS} records in one request; send smaller batches")


def _decode_if_exact(document: Any) -> Batch | None:
    """Encoding it again costs far less than repairing it."""
    try:
        return decode_exact_json(msgspec.json.encode(document))
    except UnicodeError:
        return None


def _add_document(document: Any, batch: Batch) -> None:
    if not isinstance(document, dict):
        raise DecodeError("not OTLP: expected a JSON object with resourceSpans or resourceLogs")
    members = {folded(key): value for key, value in document.items()}
    if "resourcespans" in members or "resourcelogs" in members:
        add_records(repair_request(document, batch), batch)
    elif "spans" in document and "traceID" in document:
        add_records(repair_request(jaeger_as_otlp(document, batch), batch), batch)
    elif wrapped := [members[key] for key in WRAPPERS if isinstance(members.get(key), dict | list)]:
        for inner in wrapped[0] if isinstance(wrapped[0], list) else wrapped[:1]:
            _add_document(inner, batch)
    elif members and not _OTHER_SIGNALS & members.keys():
        batch.rejection = batch.rejection or "not OTLP: an object has neither resourceSpans nor resourceLogs"
