"""Rows of named cells from CSV as spreadsheets save it, or from JSON Lines."""

from __future__ import annotations

import csv
import io
import json
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

from msgspec import Struct

from spanwatch.errors import UserError
from spanwatch.rules.base import nearest
from spanwatch.text import encoding_of

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 100
_NEXT_VALUE = re.compile(r"[^\s,\ufeff\x1e]")
_FENCE = re.compile(r"^```\w*[ \t]*$", re.MULTILINE)
_COMMENT = re.compile(r"^[ \t]*(#|//).*", re.MULTILINE)
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060\x1a"))

Naming = Callable[[str], str | None]
"""Gives the column that a heading stands for, or None for one to ignore."""


class Row(Struct, frozen=True):
    """One row of a table, with its cells under the names of the columns that they stand for."""

    number: int
    """The row's number as a spreadsheet shows it, or its line in a JSON file."""
    cells: dict[str, str]
    problem: str | None = None


def read_rows(content: bytes, name: str, naming: Naming, required: Sequence[str]) -> Iterator[Row]:
    # Fences and comments are blanked and not removed, so that rows keep their numbers.
    text = _FENCE.sub("", _decode(content, name))
    if not text.strip():
        raise UserError(f"{name}: the file is empty")
    uncommented = _COMMENT.sub("", text)
    if re.match(r"[\s\x1e]*(\[\s*)?\{\s*[\"'}]", uncommented):
        return _json_rows(uncommented, name, naming)
    return _csv_rows(text, name, naming, required)


def tidy(text: str) -> str:
    """Remove the spacing and invisible marks that pasting leaves behind."""
    if text.isprintable() and " " not in text and unicodedata.is_normalized("NFC", text):
        return text
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


def _decode(content: bytes, name: str) -> str:
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UserError(f"{name}: this is a workbook or an archive; save the sheet as CSV")
    if content.startswith(b"\x1f\x8b"):
        raise UserError(f"{name}: this is compressed; unpack it first")
    # Latin-1 stands for every other code page: results are ASCII, and task names need only stay distinct.
    text = content.decode(encoding_of(content, "cp1252", "latin-1"), "backslashreplace")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").rstrip("\0\x1a")


def _records(text: str, delimiter: str, name: str) -> Iterator[tuple[int, list[str]]]:
    number = 0
    try:
        for number, cells in enumerate(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), 1):
            yield number, list(map(tidy, cells))
    except csv.Error as error:
        raise UserError(f"{name}: row {number + 1}: not valid CSV: {error}; is a quote left open?") from None


def _columns(headings: Sequence[str], naming: Naming) -> list[str | None]:
    """A column's own name wins over a look-alike, such as `Task name` beside `Task`."""
    own = [heading.casefold() for heading in headings]
    taken = set(own)
    columns = zip(map(naming, headings), own, strict=True)
    return [None if column != heading and column in taken else column for column, heading in columns]


def _find_header(text: str, name: str, naming: Naming, required: Sequence[str]) -> tuple[str, int, list[str]]:
    """Find the delimiter under which an early row names the most required columns, and that row.

    `csv.Sniffer` cannot do this: title rows and decimal commas mislead it.
    """
    start = "\n".join(text.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN])[: csv.field_size_limit()]
    candidates = [(mark, number, cells) for mark in _DELIMITERS for number, cells in _records(start, mark, name)]
    delimiter, number, cells = max(
        candidates, key=lambda row: (len(set(required) & set(map(naming, row[2]))), -row[1], len(row[2]))
    )
    columns = _columns(cells, naming)
    if missing := [column for column in required if column not in columns]:
        if len(missing) == len(required):
            raise UserError(f"{name}: no row names the columns {', '.join(required)}")
        others = [cell[:40] for cell in cells if cell and naming(cell) is None]
        hint = f"; rename one to that ({nearest(missing[0], others)})" if others else ""
        raise UserError(f"{name}: row {number}: no column is named {missing[0]!r}{hint}")
    for column in filter(None, columns):
        if columns.count(column) > 1:
            raise UserError(f"{name}: row {number}: two columns stand for {column!r}; rename or remove one")
    return delimiter, number, cells


def _csv_rows(text: str, name: str, naming: Naming, required: Sequence[str]) -> Iterator[Row]:
    delimiter, header_row, header = _find_header(text, name, naming, required)
    columns = _columns(header, naming)
    named = [(place, column) for place, column in enumerate(columns) if column]
    # One cell tells most rows from a repeat of the header, and this column has few different values.
    telling, cached_naming = columns.index(required[-1]), lru_cache(naming)
    for number, cells in _records(text, delimiter, name):
        if number <= header_row or not "".join(cells).strip("-:=") or (len(cells) == 1 and cells[0].startswith("#")):
            continue
        if len(cells) == len(header) and cached_naming(cells[telling]) and _columns(cells, cached_naming) == columns:
            continue
        problem = None
        if any(cells[len(header) :]):
            problem = f"has more cells than the header; put quotes around a name that holds {delimiter!r}"
        yield Row(number, {column: cells[place] for place, column in named if place < len(cells)}, problem)


def _json_rows(text: str, name: str, naming: Naming) -> Iterator[Row]:
    """Read objects one after another, or in one array, however they are laid out."""
    decoder = json.JSONDecoder(object_pairs_hook=tuple, parse_int=str, parse_float=str)
    text = text.rstrip()
    if text.lstrip().startswith("["):
        text = text.replace("[", " ", 1).removesuffix("]")
    columns_of = lru_cache(partial(_columns, naming=lru_cache(naming)))
    position, line, counted = 0, 1, 0
    while start := _NEXT_VALUE.search(text, position):
        line, counted = line + text.count("\n", counted, start.start()), start.start()
        try:
            value, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise UserError(f"{name}: row {line}: not valid JSON: {error.msg.removesuffix(' at')}") from None
        except RecursionError:
            raise UserError(f"{name}: row {line}: nested too deeply") from None
        if not isinstance(value, tuple):
            yield Row(line, {}, "is not a JSON object")
            continue
        columns = columns_of(tuple(key for key, _ in value))
        named = [(column, _cell(cell)) for column, (_, cell) in zip(columns, value, strict=True) if column]
        yield Row(line, dict(named), None if len(dict(named)) == len(named) else "gives one key twice")


def _cell(value: Any) -> str:
    return "" if value is None else tidy(value if isinstance(value, str) else json.dumps(value))
