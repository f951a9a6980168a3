"""Read span files of any size. Their form is told from their content, never from their name."""

from __future__ import annotations

import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from spanwatch.pipeline.otlp import console
from spanwatch.pipeline.otlp.compression import expand, sniff_codec
from spanwatch.pipeline.otlp.json_files import read_json
from spanwatch.pipeline.otlp.model import Batch, DecodeError
from spanwatch.pipeline.otlp.protobuf_files import read_frames, sniff_framing
from spanwatch.pipeline.otlp.selection import EVERYTHING, Selection
from spanwatch.text import encoding_of

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

STDIN = Path("-")
OnProblem = Callable[[str], None]
"""Is called with `file:line: cause`."""
OnProgress = Callable[[int], None]
"""Is called with the amount just done, which for files is in bytes on disk."""

_CHUNK = 256 << 10
_HEAD = 4096
_WINDOWS_1252 = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(0x80, 0x100)}
_MAX_LAYERS = 3
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
_NAMES_RECORDS = re.compile(rb'"(resource_?(spans|logs|metrics)|batches|operationName)"', re.IGNORECASE)
_EMPTY = re.compile(rb'(?:[\s\[\]{}:,\x80-\xff]|"data")*+')
_UNKNOWN_FORM = (
    "not a span file. The forms that work are OTLP as JSON or protobuf (as the Collector's file exporter writes it), "
    "a download from Jaeger or Tempo, and what the Python SDK's ConsoleSpanExporter prints; each also in gzip or zstd"
)
# In a folder, a file that holds something else is passed over, unless its name promises spans.
_SPAN_SUFFIXES = frozenset((".jsonl", ".ndjson", ".otlp", ".pb", ".binpb"))


def read_batches(
    paths: Iterable[Path],
    on_problem: OnProblem,
    on_progress: OnProgress | None = None,
    on_other_file: Callable[[Path], None] | None = None,
    selection: Selection = EVERYTHING,
) -> Iterator[Batch]:
    """Read files, folders and `-` for standard input. Whatever cannot be read is reported, and the rest goes on."""
    for path in paths:
        in_folder = path != STDIN and os.path.isdir(path)  # noqa: PTH112 - Path.is_dir raises for a name too long
        passed_over = 0
        files = files_in(path, on_problem)
        for file in files:
            name = "stdin" if file == STDIN else str(file)
            try:
                with nullcontext(sys.stdin.buffer) if file == STDIN else file.open("rb") as stream:
                    chunks = _counted(iter(lambda: stream.read(_CHUNK), b""), on_progress)
                    optional = in_folder and not _SPAN_SUFFIXES.intersection(file.suffixes)
                    yield from _read_file(name, chunks, on_problem, selection, only_if_spans=optional)
            except _NotSpans:
                passed_over += 1
                if on_other_file:
                    on_other_file(file)
            except OSError as error:
                on_problem(f"{name}: {error.strerror or error}")
        if in_folder and passed_over == len(files):
            on_problem(f"{path}: no span files in this folder")


def files_in(path: Path, on_problem: OnProblem) -> list[Path]:
    """The path itself, or a folder's files at any depth, without hidden ones."""
    if path == STDIN or not os.path.isdir(path):  # noqa: PTH112
        return [path]
    found = []
    for folder, folders, names in os.walk(
        path, onerror=lambda error: on_problem(f"{error.filename}: {error.strerror}")
    ):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(folder, name) for name in names if not name.startswith(".")]
    return sorted(file for file in found if file.is_file())


class _NotSpans(Exception):
    """A file in a folder is something else, such as a README."""


class _Stream(io.RawIOBase):
    """A binary file made of chunks. Damaged compression ends it, so that all before the damage is still read."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self.damage: DecodeError | None = None
        head = b""
        while len(head) < _CHUNK and (chunk := self._next()):
            head += chunk
        self._held = memoryview(head)
        self.head, self.start = head[:_HEAD], head[:_CHUNK]

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer) -> int:
        target = memoryview(buffer)
        self._held = self._held or memoryview(self._next())
        size = min(len(target), len(self._held))
        target[:size], self._held = self._held[:size], self._held[size:]
        return size

    def chunks(self) -> Iterator[bytes]:
        return chain([bytes(self._held)], self._chunks)

    def _next(self) -> bytes:
        try:
            return next(self._chunks, b"")
        except DecodeError as error:
            self.damage = error
            return b""


def _counted(chunks: Iterator[bytes], on_progress: OnProgress | None) -> Iterator[bytes]:
    for chunk in chunks:
        if on_progress:
            on_progress(len(chunk))
        yield chunk


def _read_file(
    name: str, chunks: Iterator[bytes], on_problem: OnProblem, selection: Selection, *, only_if_spans: bool
) -> Iterator[Batch]:
    stream = _Stream(chunks)
    for _ in range(_MAX_LAYERS):
        if not stream.damage and (codec := sniff_codec(stream.head)):
            stream = _Stream(expand(stream.chunks(), codec))
    for place, found in _requests(stream, selection, only_if_spans):
        if isinstance(found, DecodeError):
            on_problem(f"{name}{place}: {found}")
            continue
        if found.rejection:
            left_out = f" ({found.rejected} left out)" if found.rejected else ""
            on_problem(f"{name}{place}: {found.rejection}{left_out}")
        yield found
    if stream.damage:
        on_problem(f"{name}: {stream.damage}")


def _requests(stream: _Stream, selection: Selection, only_if_spans: bool) -> Iterator[tuple[str, Batch | DecodeError]]:
    head, buffered = stream.head, io.BufferedReader(stream, _CHUNK)
    if _CONTROL.search(head[:256].decode("latin-1")) and (framing := sniff_framing(head)):
        yield from ((f": at byte {offset}", found) for offset, found in read_frames(buffered, framing, selection))
        return
    encoding, start = encoding_of(head), stream.start.replace(b"\0", b"")
    is_console = console.SIGNATURE.search(start)
    if not is_console and not _NAMES_RECORDS.search(head.replace(b"\0", b"")):
        if only_if_spans and not stream.damage:
            raise _NotSpans
        if _CONTROL.search(head[:256].decode(encoding, "replace")):
            yield "", DecodeError(_UNKNOWN_FORM)
            return
    text = io.TextIOWrapper(buffered, encoding, "surrogateescape" if encoding.startswith("utf-8") else "replace")
    # A program may print any amount before its first span, so text of no known form is searched to its end.
    is_otlp = not is_console and bool(_NAMES_RECORDS.search(start) or _EMPTY.fullmatch(start))
    is_known = is_otlp
    read = partial(read_json, selection=selection) if is_otlp else console.read_console
    for line, found in read(lambda size: _with_accents(text.read(size))):
        if is_known := is_known or bool(is_console) or isinstance(found, Batch):
            yield f":{line}", found
    if not is_known and not stream.damage:
        yield "", DecodeError(_UNKNOWN_FORM)


def _with_accents(text: str) -> str:
    """Read each byte that was not UTF-8 as Windows-1252.

    No guess at a whole stream can do this. Its first accent may lie gigabytes in, and one character that an SDK has
    cut in half makes all of its UTF-8 look like a code page.
    """
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.translate(_WINDOWS_1252)
    return text
