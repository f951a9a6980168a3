"""Read many spans at once, a field at a time. Those that are only links are read without their attributes.

Protobuf merges messages that follow one another. Spans that are joined and parsed as one, with every field declared as
repeated, therefore give a list for each field. A span may lack a field or repeat it, so a mark follows each span in
every list and shows whose items are whose.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice, repeat
from typing import Any

from google.protobuf.message import DecodeError as ProtobufError

from spanwatch.pipeline.otlp import protobuf_views as views
from spanwatch.pipeline.otlp.model import Attributes, DecodeError, Span
from spanwatch.pipeline.otlp.protobuf_values import text_of, values_of
from spanwatch.pipeline.otlp.records import REMOTE_PARENT
from spanwatch.pipeline.otlp.selection import LONG_HISTORY, Selection

_OUTGOING = frozenset({3, 4})
"""The kinds client and producer."""
_MAX_MEAN_BYTES = 3000
"""Columns copy a text more often, so larger spans are read faster one by one."""
_FEWEST_WHOLE = 16
"""Fewer spans than this are read faster one by one, unless they are only links."""
_MARK_KEY = "\0end of span"
_MARK = _MARK_KEY.encode()
_END_OF_SPAN = views.Columns(
    **{name: [_MARK] for name in ("trace_id", "span_id", "parent_span_id", "events", "links", "status")},
    **{name: [0] for name in ("kind", "start", "end", "dropped_attributes", "dropped_events", "flags")},
    name=[_MARK_KEY],
    attributes={"key": [_MARK_KEY], "value": [b""]},
).SerializeToString()

Range = tuple[int, int]


class _Irregular(Exception):
    """The lists do not line up, or a span is odd or invalid."""


def spans_in(
    body: bytes, records: Sequence[Range], resource: Attributes, library: str, selection: Selection
) -> Sequence[Span | None] | None:
    """None, for one record or for all, stands for what must be read one by one."""
    if records[-1][1] - records[0][0] > _MAX_MEAN_BYTES * len(records):
        return None
    joined = _END_OF_SPAN.join([body[start:end] for start, end in records] + [b""])
    try:
        return _spans(joined, len(records), resource, library, selection)
    except (_Irregular, DecodeError, ProtobufError):
        return None


def _spans(joined: bytes, count: int, resource: Attributes, library: str, selection: Selection) -> list[Span | None]:
    found = views.parse_columns(joined)
    events, links, keys = len(found.events) - count, len(found.links) - count, found.attributes.key
    names, kinds = _one_each(found.name, count, _MARK_KEY), _each_or_none(found.kind, count)
    remote = _have_remote_parents(found.flags, count)
    parents = _hex(_at_most_one_each(found.parent_span_id, count), 8, may_lack=True)
    are_calls = _OUTGOING.issuperset(kinds) and all(parents) and not (events or any(remote))
    plain = are_calls and selection.are_plain and selection.are_plain(library, set(keys[:]) - {_MARK_KEY}, set(names))
    # A span with an event or a link is read again by itself, which only pays where there are few.
    if not plain and (count < _FEWEST_WHOLE or events + links > count / 4 or len(keys) > LONG_HISTORY * count):
        raise _Irregular
    traces, ids = _hex(_one_each(found.trace_id, count, _MARK), 16), _hex(_one_each(found.span_id, count, _MARK), 8)
    starts, ends = _times(_one_each(found.start, count), _one_each(found.end, count))
    if plain:
        return [
            Span(trace, span, parent, "", start, end, resource=resource, plain=True)
            for trace, span, parent, start, end in zip(traces, ids, parents, starts, ends, strict=True)
        ]
    statuses = [status and views.parse_status(status) for status in _at_most_one_each(found.status, count)]
    columns = (
        *(traces, ids, parents, names, starts, ends),
        _attributes(joined, keys[:], found.attributes.value[:], count),
        repeat(resource),
        repeat(library),
        [status.code == 2 if status else False for status in statuses],
        [text_of(status.message) if status else "" for status in statuses],
        repeat(()),
        kinds,
        remote,
        _each_or_none(found.dropped_attributes, count),
        _each_or_none(found.dropped_events, count),
    )
    spans: list[Span | None] = list(map(Span, *columns))
    for column in (found.events, found.links) if events or links else ():
        for place, size in enumerate(_sizes(column[:], _MARK, count)):
            if size:
                spans[place] = None
    return spans


def _have_remote_parents(flags: Sequence[int], count: int) -> list[bool]:
    remote = {each for each in set(flags[:]) if each & REMOTE_PARENT == REMOTE_PARENT}
    return [each in remote for each in _one_each(flags, count)] if remote else [False] * count


def _times(start_nanos: Sequence[int], end_nanos: Sequence[int]) -> tuple[list[float], list[float]]:
    starts = [nanos / 1e9 for nanos in start_nanos]
    return starts, [(end if end > start else start) / 1e9 for start, end in zip(start_nanos, end_nanos, strict=True)]


def _attributes(joined: bytes, keys: list[str], encoded: list[bytes], count: int) -> list[Attributes]:
    # The lists line up if no pair lacks its key or value, or has one twice. The library would keep only the second.
    whole = views.parse_attributes(joined)
    if not len(keys) == len(encoded) == len(whole.pairs) or whole.ByteSize() != len(joined):
        raise _Irregular
    if (values := values_of(encoded)) is None:
        raise _Irregular
    pairs, found = zip(keys, values, strict=True), []
    for size in _sizes(keys, _MARK_KEY, count):
        found.append(dict(islice(pairs, size)))
        next(pairs)
    return found


def _sizes(column: list[Any], mark: object, count: int) -> Iterator[int]:
    """How many items each span has."""
    start = 0
    try:
        for _ in range(count):
            end = column.index(mark, start)
            yield end - start
            start = end + 1
    except ValueError:
        raise _Irregular from None
    if start != len(column):
        raise _Irregular


def _one_each(column: Sequence[Any], count: int, mark: object = 0) -> Sequence[Any]:
    """Each span's item, where items and marks alternate."""
    if len(column) != 2 * count or mark in (items := column[::2]):
        raise _Irregular
    return items


def _each_or_none(column: Sequence[int], count: int) -> Sequence[int]:
    """Protobuf leaves out a zero."""
    return _one_each(column, count) if any(column[:]) else [0] * count


def _at_most_one_each(column: Sequence[bytes], count: int) -> Sequence[bytes]:
    if len(items := b"".join(column[:]).split(_MARK)[:-1]) != count:
        raise _Irregular
    return items


def _hex(ids: Sequence[bytes], size: int, may_lack: bool = False) -> list[str]:
    if not set(map(len, ids)) <= {size, 0 if may_lack else size} or bytes(size) in ids:
        raise _Irregular
    return list(map(bytes.hex, ids))
