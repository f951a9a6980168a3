"""Read many outgoing calls at once, without their attributes, where they only link their children to their ancestors.

Protobuf merges messages that follow one another. Spans that are joined and parsed as one, with every field declared as
repeated, therefore give a list for each field.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence, Set

from google.protobuf.message import DecodeError as ProtobufError

from spanwatch.pipeline.otlp import protobuf_views as views
from spanwatch.pipeline.otlp.model import Attributes, Span
from spanwatch.pipeline.otlp.records import REMOTE_PARENT

_OUTGOING = frozenset({3, 4})
"""The kinds client and producer."""
_MAX_BYTES = 1 << 20


def plain_spans(
    records: Sequence[bytes], resource: Attributes, library: str, are_plain: Callable[[str, Set[str], Set[str]], bool]
) -> list[Span] | None:
    """None unless every record is such a call. Whatever is odd or invalid is left to be read one by one."""
    if sum(map(len, records)) > _MAX_BYTES:
        return None
    try:
        found = views.parse_columns(b"".join(records))
    except ProtobufError:
        return None
    columns = found.trace_id, found.span_id, found.parent_span_id, found.start, found.end, found.kind
    if any(len(column) != len(records) for column in columns) or not _OUTGOING.issuperset(found.kind):
        return None
    if found.events or any(flags & REMOTE_PARENT == REMOTE_PARENT for flags in set(found.flags)):
        return None
    if not are_plain(library, set(found.attributes.key), set(found.name)):
        return None
    traces, spans, parents = _hex(found.trace_id[:], 16), _hex(found.span_id[:], 8), _hex(found.parent_span_id[:], 8)
    if not (traces and spans and parents) or 0 in (starts := found.start[:]):
        return None
    return [
        Span(trace, span, parent, "", start / 1e9, (end if end > start else start) / 1e9, resource=resource, plain=True)
        for trace, span, parent, start, end in zip(traces, spans, parents, starts, found.end[:], strict=True)
    ]


def _hex(ids: list[bytes], size: int) -> list[str] | None:
    return list(map(bytes.hex, ids)) if set(map(len, ids)) == {size} and bytes(size) not in ids else None
