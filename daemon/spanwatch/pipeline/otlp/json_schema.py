"""OTLP/JSON exactly as the specification writes it. Anything else fails here and goes through `json_repair`.

Reading plain dicts instead would cost `replay` over a tenth of its CPU time, and the objects would be larger.
Fields of the type `Any` are never checked, and of them only the first link is read.
"""

from __future__ import annotations

from typing import Any

from msgspec import Struct


class _Exact(Struct, rename="camel", forbid_unknown_fields=True, gc=False):
    pass


class AnyValue(_Exact):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    bytes_value: bytes | None = None
    array_value: ArrayValue | None = None
    kvlist_value: KeyValueList | None = None


class KeyValue(_Exact):
    key: str = ""
    value: AnyValue | None = None


class ArrayValue(_Exact):
    values: tuple[AnyValue, ...] = ()


class KeyValueList(_Exact):
    values: tuple[KeyValue, ...] = ()


class Status(_Exact):
    code: int = 0
    message: str = ""


class Event(_Exact):
    name: str = ""
    time_unix_nano: int = 0
    attributes: tuple[KeyValue, ...] = ()
    dropped_attributes_count: int = 0


class Span(_Exact):
    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str = ""
    name: str = ""
    kind: int = 0
    flags: int = 0
    start_time_unix_nano: int = 0
    end_time_unix_nano: int = 0
    attributes: tuple[KeyValue, ...] = ()
    events: tuple[Event, ...] = ()
    status: Status | None = None
    dropped_attributes_count: int = 0
    dropped_events_count: int = 0
    dropped_links_count: Any = None
    links: Any = None
    trace_state: Any = None


class LogRecord(_Exact):
    trace_id: str = ""
    span_id: str = ""
    event_name: str = ""
    time_unix_nano: int = 0
    observed_time_unix_nano: int = 0
    body: AnyValue | None = None
    attributes: tuple[KeyValue, ...] = ()
    dropped_attributes_count: int = 0
    severity_number: Any = None
    severity_text: Any = None
    flags: Any = None


class Resource(_Exact):
    attributes: tuple[KeyValue, ...] = ()
    dropped_attributes_count: Any = None


class Scope(_Exact):
    name: str = ""
    version: Any = None
    attributes: Any = None
    dropped_attributes_count: Any = None


class ScopeRecords(_Exact):
    scope: Scope | None = None
    spans: tuple[Span, ...] = ()
    log_records: tuple[LogRecord, ...] = ()
    schema_url: Any = None


class ResourceRecords(_Exact):
    resource: Resource | None = None
    scope_spans: tuple[ScopeRecords, ...] = ()
    scope_logs: tuple[ScopeRecords, ...] = ()
    schema_url: Any = None


class Request(_Exact):
    resource_spans: tuple[ResourceRecords, ...] = ()
    resource_logs: tuple[ResourceRecords, ...] = ()
