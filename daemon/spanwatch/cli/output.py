"""How commands print: results, notes, a progress bar and the report of bad input."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Annotated, Any

import typer

from spanwatch.formatting import printable

MAX_PROBLEMS_SHOWN = 1000


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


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


def say(text: str, err: bool = False) -> None:
    typer.echo(printable(text), err=err)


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
