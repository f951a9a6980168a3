"""Parsers for OTLP's messages that see some fields differently from the official ones, to do less work in Python."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

Parser = Callable[[bytes], Any]


def _view(as_bytes: str) -> Callable[[str], Parser]:
    """With the named fields left unparsed."""
    pool = descriptor_pool.DescriptorPool()
    for module in (common_pb2, resource_pb2, trace_pb2, logs_pb2):
        file = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for message in (part for outer in file.message_type for part in (outer, *outer.nested_type)):
            for field in message.field:
                if field.name in as_bytes.split():
                    field.type = field.TYPE_BYTES
                    field.ClearField("type_name")
        pool.Add(file)

    def parser(name: str) -> Parser:
        return message_factory.GetMessageClass(pool.FindMessageTypeByName(f"opentelemetry.proto.{name}")).FromString

    return parser


# SDKs may cut a text mid-character, which the official parsers refuse.
_lazy = _view(as_bytes="attributes string_value links status")
parse_pair = _lazy("common.v1.KeyValue")
parse_scope = _lazy("common.v1.InstrumentationScope")
parse_resource = _lazy("resource.v1.Resource")
parse_span = _lazy("trace.v1.Span")
parse_spans = _lazy("trace.v1.ScopeSpans")
parse_status = _lazy("trace.v1.Status")
parse_log = _lazy("logs.v1.LogRecord")
