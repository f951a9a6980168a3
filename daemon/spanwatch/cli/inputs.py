"""What the commands that read span files share: their options, a progress bar and the report of bad input."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spanwatch.errors import UserError
from spanwatch.formatting import printable

if TYPE_CHECKING:
    from spanwatch.pipeline.otlp.model import Batch
    from spanwatch.settings import CoreSettings

MAX_PROBLEMS_SHOWN = 1000


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


SpanFiles = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...", readable=False, help="OTLP, Jaeger or Tempo files, folders of them, or - for stdin."
    ),
]
RulesOption = Annotated[
    Path | None,
    typer.Option("--rules", help="A rule file or folder to lay over the default pack; else SPANWATCH_RULES."),
]
FormatOption = Annotated[Format, typer.Option("--format", help="JSON is one object a line.")]


class Problems:
    """An `on_problem` that prints, and lets the command finish its work before it exits with status 2."""

    def __init__(self) -> None:
        import structlog

        self.count = 0
        # The reader logs spans that it cannot read, and by default that would land among the results.
        structlog.configure(logger_factory=lambda *_: structlog.PrintLogger(sys.stderr))

    def __call__(self, problem: str) -> None:
        self.count += 1
        if self.count <= MAX_PROBLEMS_SHOWN:
            note(problem)

    def exit_if_any(self) -> None:
        if self.count > MAX_PROBLEMS_SHOWN:
            note(f"and {self.count - MAX_PROBLEMS_SHOWN} more problems")
        if self.count:
            sys.stdout.flush()
            raise typer.Exit(2)


def note(text: str) -> None:
    print(f"spanwatch: {printable(text)}", file=sys.stderr)


def print_json(value: Any) -> None:
    """In ASCII, which no terminal or locale can misread."""
    print(json.dumps(value, separators=(",", ":")))


@contextmanager
def progress(task: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives a function that advances a bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda amount: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True, soft_wrap=True), transient=True, redirect_stdout=False) as bar:
        job = bar.add_task(task, total=total)
        yield lambda amount: bar.advance(job, amount)


def batches_in(paths: Sequence[Path], problems: Problems) -> Iterator[Batch]:
    from spanwatch.pipeline.otlp.files import read_batches

    others: list[Path] = []
    records = 0
    with progress("Reading", _size(paths)) as advance:
        for batch in read_batches(paths, problems, advance, others.append):
            records += len(batch.spans) + len(batch.logs)
            yield batch
    if not records and not problems.count:
        note("the input holds no spans")
    if others:
        note(f"passed over {others[0]}" + (f" and {len(others) - 1} more" if others[1:] else "") + ": not span files")


def _size(paths: Sequence[Path]) -> int | None:
    from spanwatch.pipeline.otlp.files import STDIN, files_in

    with suppress(OSError):
        if STDIN not in paths:
            return sum(file.stat().st_size for path in paths for file in files_in(path, lambda _: None)) or None
    return None


def core_settings() -> CoreSettings:
    from spanwatch.settings import CoreSettings, load_settings

    return load_settings(CoreSettings)


def seconds_in(option: str, text: str) -> float:
    from spanwatch.rules.base import parse_duration

    try:
        return parse_duration(text)
    except ValueError as error:
        raise UserError(f"{option}: {error}") from None
