"""A position in JSON text of any length, of which only a window is in memory.

The standard parser reads every value. A streaming parser such as ijson knows no lines and stops for good at the first
damage, where we must name the line and read on.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from spanwatch.pipeline.otlp.model import DecodeError

_READ_AHEAD = 1 << 20
_LOOKAHEAD = 4096
_FILLER = re.compile(r"[\s,\ufeff\x1a\x1e]*")
_TOO_DEEP = "the JSON is nested too deeply, or a number is too long"
_decoder = json.JSONDecoder()


class JsonError(DecodeError):
    def __init__(self, cause: str, line: int) -> None:
        super().__init__(cause)
        self.line = line


def values_in(line: str) -> Iterator[Any]:
    """A line usually has one value, but files that were joined may lack the newline between them."""
    position = 0
    while position < len(line):
        try:
            value, position = _decoder.raw_decode(line, position)
        except json.JSONDecodeError as error:
            raise DecodeError(f"{_cause(error)} at column {error.colno}") from None
        except (RecursionError, ValueError):
            raise DecodeError(_TOO_DEEP) from None
        yield value
        while position < len(line) and line[position] in ", \t\xa0\ufeff\x1a":
            position += 1


def _cause(error: json.JSONDecodeError) -> str:
    before, after = error.doc[max(0, error.pos - 200) : error.pos].rstrip(), error.doc[error.pos : error.pos + 3]
    if error.msg.startswith("Expecting"):
        if after.startswith(("#", "//", "```")):
            return "not valid JSON: remove the comment or Markdown fence"
        if before.endswith(",") and after.startswith(("}", "]")):
            return "not valid JSON: remove the comma before the closing bracket"
    return f"not valid JSON: {error.msg.removesuffix(' at')}"


class Cursor:
    """A place in a stream of text, which knows its line and can parse the JSON value that starts there."""

    def __init__(self, read: Callable[[int], str]) -> None:
        self._read = read
        self._text = ""
        self._position = 0
        self._ended = False
        self.line = 1
        self.indent: int | None = 0
        """How far this line is indented, or None once something on it has been read."""

    def next_character(self) -> str:
        """Skip white space and commas, and return the next character without reading it, or "" at the end."""
        while True:
            self._fill(1)
            filler = _FILLER.match(self._text, self._position)
            if filler and (space := filler[0]):
                before, newline, after = space.rpartition("\n")
                self._position += len(space)
                if newline:
                    self.line += before.count("\n") + 1
                    self.indent = len(after)
                elif self.indent is not None:
                    self.indent += len(space)
            if self._position < len(self._text) or self._ended:
                return self._text[self._position : self._position + 1]

    def rest_of_line(self, limit: int) -> str | None:
        """Return the rest of the line without moving, or None if it is longer than the limit."""
        while (end := self._text.find("\n", self._position)) < 0:
            held = len(self._text) - self._position
            if self._ended or held > limit:
                end = len(self._text)
                break
            self._fill(2 * held + 1)
        return self._text[self._position : end] if end - self._position <= limit else None

    def after(self, characters: int) -> str:
        """Return the start of the text that lies so many characters ahead."""
        self._fill(characters + _LOOKAHEAD)
        return self._text[self._position + characters : self._position + characters + _LOOKAHEAD]

    def advance(self, characters: int) -> None:
        """Move on within the line."""
        self._position += characters
        self.indent = None

    def skip_line(self) -> None:
        while (end := self._text.find("\n", self._position)) < 0 and not self._ended:
            self._position = len(self._text)
            self._fill(1)
        self.advance((len(self._text) if end < 0 else end) - self._position)

    def value(self, limit: int) -> Any:
        """Parse one value of up to about `limit` characters. After a `JsonError` the cursor has not moved."""
        self._fill(_LOOKAHEAD)
        while True:
            try:
                value, end = _decoder.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                held = len(self._text) - self._position
                cut_off = error.msg.startswith("Unterminated") or len(self._text) - error.pos < 10
                if cut_off and not self._ended and held <= limit:
                    self._fill(min(4 * held, limit + 1))
                    continue
                line = self.line + self._text.count("\n", self._position, min(error.pos, len(self._text) - 1))
                if cut_off and not self._ended:
                    raise JsonError(f"a value is longer than {limit >> 20} MiB", self.line) from None
                raise JsonError(_cause(error), line) from None
            except (RecursionError, ValueError):
                raise JsonError(_TOO_DEEP, self.line) from None
            self.line += self._text.count("\n", self._position, end)
            self.advance(end - self._position)
            return value

    def _fill(self, wanted: int) -> None:
        missing = wanted - (len(self._text) - self._position)
        if missing > 0 and not self._ended:
            more = self._read(missing + _READ_AHEAD)
            self._ended = len(more) < missing + _READ_AHEAD
            self._text = self._text[self._position :] + more
            self._position = 0
