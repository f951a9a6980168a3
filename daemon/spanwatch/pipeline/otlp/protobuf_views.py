"""The protobuf library's parsers for OTLP's messages, with a few fields redeclared as bytes.

SDKs may cut a text mid-character, and the official classes then refuse the whole record. Attributes and links stay
unparsed so that those past the limit, or never read, take little memory.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

_AS_BYTES = ("string_value", "attributes", "links")
_COLUMNS = """
name: "columns.proto" package: "opentelemetry.proto.columns" syntax: "proto3"
message_type {
  name: "Pairs"
  field { number: 1 name: "key" label: LABEL_REPEATED type: TYPE_STRING }
}
message_type {
  name: "Spans"
  field { number: 1 name: "trace_id" label: LABEL_REPEATED type: TYPE_BYTES }
  field { number: 2 name: "span_id" label: LABEL_REPEATED type: TYPE_BYTES }
  field { number: 4 name: "parent_span_id" label: LABEL_REPEATED type: TYPE_BYTES }
  field { number: 5 name: "name" label: LABEL_REPEATED type: TYPE_STRING }
  field { number: 6 name: "kind" label: LABEL_REPEATED type: TYPE_INT32 }
  field { number: 7 name: "start" label: LABEL_REPEATED type: TYPE_FIXED64 }
  field { number: 8 name: "end" label: LABEL_REPEATED type: TYPE_FIXED64 }
  field { number: 9 name: "attributes" type: TYPE_MESSAGE type_name: "Pairs" }
  field { number: 11 name: "events" label: LABEL_REPEATED type: TYPE_BYTES }
  field { number: 16 name: "flags" label: LABEL_REPEATED type: TYPE_FIXED32 }
}
"""
"""A view of several spans that have been joined, with a list for each field and one of their attributes' keys."""


def _redeclared() -> descriptor_pool.DescriptorPool:
    pool = descriptor_pool.DescriptorPool()
    for module in (common_pb2, resource_pb2, trace_pb2, logs_pb2):
        file = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for message in (part for outer in file.message_type for part in (outer, *outer.nested_type)):
            for field in message.field:
                if field.name in _AS_BYTES:
                    field.type = field.TYPE_BYTES
                    field.ClearField("type_name")
        pool.Add(file)
    pool.Add(text_format.Parse(_COLUMNS, descriptor_pb2.FileDescriptorProto()))
    return pool


def _parser(name: str) -> Callable[[bytes], Any]:
    return message_factory.GetMessageClass(_pool.FindMessageTypeByName(f"opentelemetry.proto.{name}")).FromString


_pool = _redeclared()
parse_pair = _parser("common.v1.KeyValue")
parse_scope = _parser("common.v1.InstrumentationScope")
parse_resource = _parser("resource.v1.Resource")
parse_span = _parser("trace.v1.Span")
parse_link = _parser("trace.v1.Span.Link")
parse_log = _parser("logs.v1.LogRecord")
parse_columns = _parser("columns.Spans")
