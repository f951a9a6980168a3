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

_AS_BYTES = ("string_value", "message", "attributes", "links")
_COLUMNS = """
name: "columns.proto" package: "opentelemetry.proto.columns" syntax: "proto3"
dependency: "opentelemetry/proto/common/v1/common.proto"
message_type {
  name: "Texts"
  field { number: 1 name: "texts" label: LABEL_REPEATED type: TYPE_STRING }
}
message_type {
  name: "Pairs"
  field { number: 1 name: "key" label: LABEL_REPEATED type: TYPE_STRING }
  field { number: 2 name: "value" label: LABEL_REPEATED type: TYPE_BYTES }
}
message_type {
  name: "Attributes"
  field { number: 9 name: "pairs" label: LABEL_REPEATED type: TYPE_MESSAGE type_name: "common.v1.KeyValue" }
}
message_type {
  name: "Spans"
  field { number: 1 name: "trace_id" label: LABEL_REPEATED type: TYPE_BYTES }
  field { number: 2 name: "span_id" label: LABEL_REPEATED type: TYPE_BYTES }
  field { number: 4 name: "parent_span_id" label: LABEL_REPEATED type: TYPE_BYTES }
  field { number: 5 name: "name" label: LABEL_REPEATED type: TYPE_STRING }
  field { number: 6 name: "kind" label: LABEL_REPEATED type: TYPE_UINT32 }
  field { number: 7 name: "start" label: LABEL_REPEATED type: TYPE_FIXED64 }
  field { number: 8 name: "end" label: LABEL_REPEATED type: TYPE_FIXED64 }
  field { number: 9 name: "attributes" type: TYPE_MESSAGE type_name: "Pairs" }
  field { number: 10 name: "dropped_attributes" label: LABEL_REPEATED type: TYPE_UINT32 }
  field { number: 11 name: "events" label: LABEL_REPEATED type: TYPE_BYTES }
  field { number: 12 name: "dropped_events" label: LABEL_REPEATED type: TYPE_UINT32 }
  field { number: 13 name: "links" label: LABEL_REPEATED type: TYPE_BYTES }
  field { number: 15 name: "status" label: LABEL_REPEATED type: TYPE_BYTES }
  field { number: 16 name: "flags" label: LABEL_REPEATED type: TYPE_FIXED32 }
}
"""
"""Views of several spans, or several values, that have been joined. They have a list for each field."""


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


def _class(name: str) -> Any:
    return message_factory.GetMessageClass(_pool.FindMessageTypeByName(f"opentelemetry.proto.{name}"))


def _parser(name: str) -> Callable[[bytes], Any]:
    parse: Callable[[bytes], Any] = _class(name).FromString
    return parse


_pool = _redeclared()
parse_pair = _parser("common.v1.KeyValue")
parse_value = _parser("common.v1.AnyValue")
parse_scope = _parser("common.v1.InstrumentationScope")
parse_resource = _parser("resource.v1.Resource")
parse_span = _parser("trace.v1.Span")
parse_link = _parser("trace.v1.Span.Link")
parse_status = _parser("trace.v1.Status")
parse_log = _parser("logs.v1.LogRecord")
Columns = _class("columns.Spans")
parse_columns = _parser("columns.Spans")
parse_attributes = _parser("columns.Attributes")
parse_texts = _parser("columns.Texts")
