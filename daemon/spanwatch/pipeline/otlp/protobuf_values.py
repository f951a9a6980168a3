"""Turn attributes in protobuf into plain Python values."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from math import isfinite
from typing import Any

from spanwatch.pipeline.otlp import protobuf_views as views
from spanwatch.pipeline.otlp.limits import MAX_ATTRIBUTES, MAX_DEPTH
from spanwatch.pipeline.otlp.model import Attributes, DecodeError

_MAX_CACHED_BYTES = 120


def attributes_of(pairs: Sequence[bytes]) -> Attributes:
    return dict([_cached_pair(raw) if len(raw) <= _MAX_CACHED_BYTES else _pair(raw) for raw in pairs[:MAX_ATTRIBUTES]])


def values_of(encoded: Sequence[bytes]) -> list[Any] | None:
    """Many values, of which the library decodes all texts in one call. None if one is written in an unusual way."""
    texts = iter(views.parse_texts(b"".join(encoded)).texts[:])
    # The first byte of a text is the tag of field 1.
    values = [
        next(texts, None) if raw and raw[0] == 0x0A else _cached(raw) if len(raw) <= _MAX_CACHED_BYTES else _parsed(raw)
        for raw in encoded
    ]
    return values if next(texts, None) is None else None


def value_of(value: Any, depth: int = 0) -> Any:
    if text := value.string_value:
        return text.decode("utf-8", "replace")
    match kind := value.WhichOneof("value"):
        case "string_value":
            return ""
        case "int_value" | "bool_value" | "bytes_value":
            return getattr(value, kind)
        case "double_value":
            return value.double_value if isfinite(value.double_value) else None
        case "array_value" | "kvlist_value" if depth >= MAX_DEPTH:
            raise DecodeError(f"a value is nested more than {MAX_DEPTH} levels deep")
        case "array_value":
            return [value_of(item, depth + 1) for item in value.array_value.values]
        case "kvlist_value":
            return {pair.key: value_of(pair.value, depth + 1) for pair in value.kvlist_value.values}
    return None


def text_of(raw: bytes) -> str:
    return raw.decode("utf-8", "replace")


def _parsed(raw: bytes) -> Any:
    return value_of(views.parse_value(raw))


def _pair(raw: bytes) -> tuple[str, Any]:
    pair = views.parse_pair(raw)
    return pair.key, value_of(pair.value)


# Short attributes, such as the name of a model, mostly repeat from span to span.
_cached, _cached_pair = lru_cache(maxsize=10_000)(_parsed), lru_cache(maxsize=10_000)(_pair)
