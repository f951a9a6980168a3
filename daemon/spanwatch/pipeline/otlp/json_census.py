"""Count the records of a JSON request without building them, which would take far more memory."""

from __future__ import annotations

import msgspec
from msgspec import Struct


class _Record(Struct, gc=False):
    pass


class _Scope(Struct, rename="camel", gc=False):
    spans: tuple[_Record, ...] = ()
    log_records: tuple[_Record, ...] = ()


class _Resource(Struct, rename="camel", gc=False):
    scope_spans: tuple[_Scope, ...] = ()
    scope_logs: tuple[_Scope, ...] = ()


class _Request(Struct, rename="camel", gc=False):
    resource_spans: tuple[_Resource, ...] = ()
    resource_logs: tuple[_Resource, ...] = ()


_decode = msgspec.json.Decoder(_Request).decode


def count_records(body: bytes) -> int:
    """0 for a request that is not spelt as the specification says."""
    try:
        request = _decode(body)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return 0
    resources = request.resource_spans + request.resource_logs
    scopes = (scope for resource in resources for scope in resource.scope_spans + resource.scope_logs)
    return sum(len(scope.spans) + len(scope.log_records) for scope in scopes)
