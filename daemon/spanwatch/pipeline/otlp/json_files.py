"""Split JSON text into OTLP requests: a line at a time where it can, and else by walking into the document."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

from spanwatch.pipeline.otlp.decode import WRAPPERS, decode_document, decode_exact_json
from spanwatch.pipeline.otlp.json_cursor import Cursor, JsonError, values_in
from spanwatch.pipeline.otlp.json_repair import normalized
from spanwatch.pipeline.otlp.limits import MAX_FILE_RECORD
from spanwatch.pipeline.otlp.model import Batch, DecodeError
from spanwatch.pipeline.otlp.selection import EVERYTHING, Selection

WINDOW = 4 << 20
"""A longer value is read in parts."""

_GROUPS = {"resourcespans", "resourcelogs", "scopespans", "scopelogs", *WRAPPERS} - {"data"}
# The items of these lists are read whole: a span, a log record, a Jaeger trace.
_RECORDS = {"spans", "logrecords", "data"}
_MAX_LEVELS = 12
_OPENS_ARRAY = re.compile(r"\[\s*(\{|$)")
_CONTINUES_OBJECT = re.compile(r'\s*["\]}]')
_OPENS_ITEM = re.compile(r'\s*\{\s*"(resource|scope|scope_?spans|scope_?logs|trace_?id)"', re.IGNORECASE)

Found = tuple[int, Batch | DecodeError]
Wrap = Callable[[Any], Any]
"""Puts a part of a document back inside its ancestors, with the members of theirs that have been read so far."""


def read_json(read: Callable[[int], str], window: int = WINDOW, selection: Selection = EVERYTHING) -> Iterator[Found]:
    """Yield each request or problem, with its line."""
    cursor = Cursor(read)
    while cursor.next_character():
        number, line = cursor.line, cursor.rest_of_line(window)
        if line is not None and (batch := decode_exact_json(line, selection)) is not None:
            cursor.advance(len(line))
            yield number, batch
        elif line is None or _opens_document(line, cursor.after(len(line))):
            yield from _read_document(cursor, window)
        else:
            cursor.advance(len(line))
            yield from ((number, found) for found in _read_line(line))


def _opens_document(line: str, following: str) -> bool:
    """Tell the start of a longer document from a line that was cut off."""
    if line[0] == "[":
        return bool(_OPENS_ARRAY.match(line))
    last = line.rstrip()[-1]
    if line[0] != "{" or last not in "{[,":
        return False
    return bool(_CONTINUES_OBJECT.match(following) or _OPENS_ITEM.match(following))


def _read_line(line: str) -> Iterator[Batch | DecodeError]:
    try:
        for document in values_in(line):
            yield _decoded(document)
    except DecodeError as error:
        yield error


def _read_document(cursor: Cursor, window: int) -> Iterator[Found]:
    try:
        yield from _DocumentReader(cursor, window).value(lambda document: document, 0)
    except JsonError as error:
        yield error.line, error
        cursor.skip_line()
        while (character := cursor.next_character()) and (character not in "{[" or cursor.indent != 0):
            cursor.skip_line()


def _decoded(document: Any) -> Batch | DecodeError:
    try:
        if isinstance(document, list):
            document = document[0] if len(document) == 1 else {"data": document}
        return decode_document(document)
    except DecodeError as error:
        return error


class _DocumentReader:
    """A reader of one document, which descends into the parts of any value that is too long or broken."""

    def __init__(self, cursor: Cursor, window: int) -> None:
        self._cursor = cursor
        self._window = window

    def value(self, wrap: Wrap, level: int, *, records: bool = False, whole: bool = False) -> Iterator[Found]:
        cursor = self._cursor
        opening, line = cursor.next_character(), cursor.line
        whole = whole or level > _MAX_LEVELS
        # Items of the outermost array go one by one, so that a problem in one has its own line.
        if opening != "[" or level:
            try:
                yield line, _decoded(wrap(cursor.value(MAX_FILE_RECORD if whole else self._window)))
                return
            except JsonError:
                if whole or opening not in ("[", "{"):
                    raise
        cursor.advance(1)
        yield from self._items(wrap, level + 1, records) if opening == "[" else self._members(wrap, level + 1)

    def _items(self, wrap: Wrap, level: int, records: bool) -> Iterator[Found]:
        cursor, opened = self._cursor, self._cursor.line
        while (character := cursor.next_character()) != "]":
            if not character:
                raise JsonError(f"the file is cut off: the list of line {opened} never ends", cursor.line)
            indent = cursor.indent
            try:
                yield from self.value(lambda item: wrap([item]), level, whole=records)
            except JsonError as error:
                if indent is None or not self._skip_item(indent):
                    raise
                yield error.line, error
        cursor.advance(1)

    def _members(self, wrap: Wrap, level: int) -> Iterator[Found]:
        cursor = self._cursor
        members: dict[str, Any] = {}
        records_read = False
        while (character := cursor.next_character()) != "}":
            key = cursor.value(self._window) if character == '"' else None
            if key is None or cursor.next_character() != ":":
                cause = "not valid JSON: expected a key and a colon" if character else "the file is cut off"
                raise JsonError(cause, cursor.line)
            cursor.advance(1)
            if (name := normalized(key)) in _GROUPS or name in _RECORDS:
                records_read = True
                yield from self.value(_within(wrap, members, key), level, records=name in _RECORDS)
                continue
            cursor.next_character()
            members[key] = cursor.value(MAX_FILE_RECORD)
            if records_read and name in ("resource", "scope", "processes"):
                yield cursor.line, DecodeError(f"in a document this long, {key} must come before its spans")
        cursor.advance(1)
        if not records_read:
            yield cursor.line, _decoded(wrap(members))

    def _skip_item(self, indent: int) -> bool:
        """Move to the next item, or the end of the list, by its indentation, and say whether one was found."""
        cursor = self._cursor
        while True:
            cursor.skip_line()
            character, here = cursor.next_character(), cursor.indent or 0
            if not character or here < indent or (here == indent and character in "{]"):
                return character == "]" or (character == "{" and here == indent)


def _within(wrap: Wrap, members: dict[str, Any], key: str) -> Wrap:
    return lambda inner: wrap(members | {key: inner})
