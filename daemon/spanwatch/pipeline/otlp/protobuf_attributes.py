"""Attributes in protobuf, from their unparsed pairs.

A library writes the same keys in the same order for each span of a kind. So spans with equally many attributes are
read as a table, a column at a time: most columns hold one pair throughout, or texts under one key.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat
from math import isfinite
from operator import add, sub
from typing import Any

from spanwatch.pipeline.otlp.limits import MAX_DEPTH
from spanwatch.pipeline.otlp.model import Attributes, DecodeError
from spanwatch.pipeline.otlp.protobuf_views import parse_pair

_MEMO_ENTRIES = 10_000
_MEMO_ENTRY_BYTES = 120
_FEWEST_ROWS = 12
"""Fewer spans are read faster one by one."""

_Pair = tuple[str, Any]


class _Memo(dict[Any, Any]):
    """A hit costs half of one in `lru_cache`."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self._compute = compute

    def __missing__(self, key: Any) -> Any:
        if len(self) >= _MEMO_ENTRIES:
            self.clear()
        found = self[key] = self._compute(key)
        return found


def attributes_of(pairs: Iterable[bytes]) -> Attributes:
    return dict(_each(pairs))


def attributes_of_each(rows: list[list[bytes]]) -> Iterator[Attributes]:
    return _in_tables(rows, list(map(len, rows)), may_split=True)


def value_of(value: Any, depth: int = 0) -> Any:
    match value.WhichOneof("value"):
        case "int_value":
            return value.int_value
        case "string_value":
            return value.string_value.decode("utf-8", "replace")
        case "bool_value":
            return value.bool_value
        case "double_value":
            return value.double_value if isfinite(value.double_value) else None
        case "bytes_value":
            return value.bytes_value
        case "array_value" | "kvlist_value" if depth >= MAX_DEPTH:
            raise DecodeError(f"a value is nested more than {MAX_DEPTH} levels deep")
        case "array_value":
            return [value_of(item, depth + 1) for item in value.array_value.values]
        case "kvlist_value":
            return {pair.key: value_of(pair.value, depth + 1) for pair in value.kvlist_value.values}
    return None


def _in_tables(rows: list[list[bytes]], kinds: Sequence[object], may_split: bool) -> Iterator[Attributes]:
    by_kind: defaultdict[object, list[list[bytes]]] = defaultdict(list)
    for kind, row in zip(kinds, rows, strict=True):
        by_kind[kind].append(row)
    tables = {kind: _table(alike, may_split) for kind, alike in by_kind.items()}
    return map(next, map(tables.__getitem__, kinds))


def _table(rows: list[list[bytes]], may_split: bool) -> Iterator[Attributes]:
    """Copies of the first row, with the columns that vary filled in. Splitting only once keeps the work linear."""
    if len(rows) < _FEWEST_ROWS or len(model := attributes_of(rows[0])) < len(rows[0]):
        return map(attributes_of, rows)
    table = list(map(dict.copy, repeat(model, len(rows))))
    for key, pairs in zip(model, zip(*rows, strict=True), strict=True):
        if pairs[0] == pairs[-1] and pairs.count(pairs[0]) == len(pairs):
            continue
        values: Sequence[Any] | None = _texts(pairs)
        if values is None:
            keys, values = zip(*_each(pairs), strict=True)
            if keys.count(key) < len(keys):
                return _in_tables(rows, keys, may_split=False) if may_split else map(attributes_of, rows)
        for attributes, value in zip(table, values, strict=True):
            attributes[key] = value
    return iter(table)


def _texts(pairs: tuple[bytes, ...]) -> list[str] | None:
    """None unless each pair is the first one's key and a valid text, with nothing besides."""
    key = _key_field(pairs[0])
    if not key or not pairs[0].startswith(_text_headers[len(pairs[0]) - len(key)], len(key)):
        return None
    sizes = list(map(len, pairs))
    heads = list(map(add, repeat(key), map(_text_headers.__getitem__, map(sub, sizes, repeat(len(key))))))
    texts = list(map(bytes.removeprefix, pairs, heads))
    try:
        return list(map(bytes.decode, texts)) if sum(map(len, heads + texts)) == sum(sizes) else None
    except UnicodeDecodeError:
        return None


def _each(pairs: Iterable[bytes]) -> list[_Pair]:
    """Short pairs mostly repeat. Of the others, a key and then a text with nothing besides needs no parser."""
    found = []
    for raw in pairs:
        is_short = (size := len(raw)) <= _MEMO_ENTRY_BYTES
        if not is_short or (pair := _short_pairs.get(raw)) is None:
            key_end = raw[1] + 2 if size > 1 else 0
            header = _text_headers[size - key_end]
            start = key_end + len(header)
            if raw[key_end:start] == header and (key := _keys[raw[:key_end]]) is not None:
                pair = key, raw[start:].decode("utf-8", "replace")
            else:
                parsed = parse_pair(raw)
                pair = parsed.key, value_of(parsed.value)
            if is_short:
                if len(_short_pairs) >= _MEMO_ENTRIES:
                    _short_pairs.clear()
                _short_pairs[raw] = pair
        found.append(pair)
    return found


def _key_field(raw: bytes) -> bytes:
    """Empty unless the pair opens with a key of under 128 bytes."""
    return raw[: raw[1] + 2] if b"\n\x00" <= raw < b"\n\x80" else b""


def _text_header(size: int) -> bytes:
    """What precedes the text in a value field of this size. For a size that none has, more than would fit."""
    for length in range(size - 4, max(size - 11, -1), -1):
        inner = b"\n" + _varint(length)
        header = b"\x12" + _varint(len(inner) + length) + inner
        if len(header) + length == size:
            return header
    return bytes(abs(size) + 1)


def _varint(number: int) -> bytes:
    return bytes((number,)) if number < 0x80 else bytes((number & 0x7F | 0x80,)) + _varint(number >> 7)


_keys = _Memo(lambda field: parse_pair(field).key if _key_field(field) else None)
"""One object for each key keeps a batch small."""
_short_pairs: dict[bytes, _Pair] = {}
_text_headers = _Memo(_text_header)
