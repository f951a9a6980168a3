"""The `spanwatch` command."""

from __future__ import annotations

import gc
import io
import os
import sys
from collections.abc import Iterable
from importlib import import_module
from importlib.metadata import version
from typing import Annotated

import typer

from spanwatch.cli.output import note
from spanwatch.errors import UserError

# Each names a module here, with a `command` (a function or a Typer group) and optionally a `Command` class to parse it.
COMMANDS = (
    "demo",
    "serve",
    "replay",
    "backtest",
    "runs",
    "alerts",
    "mute",
    "rules",
    "baseline",
    "state",
    "notify",
    "drill",
    "reliability",
    "pilot",
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"spanwatch {version('spanwatch')}")
        raise typer.Exit


def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Tell the on-call engineer when an AI agent's behaviour changes, from its OpenTelemetry spans."""


def build_app(names: Iterable[str] = COMMANDS) -> typer.Typer:
    # A pretty traceback would print local variables, and with them secrets and agent text.
    app = typer.Typer(name="spanwatch", no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_options)
    for name in names:
        module = import_module(f"spanwatch.cli.{name}")
        command = module.command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, cls=getattr(module, "Command", None))(command)
    return app


def main() -> None:
    # The matrices are tiny; threads of the linear algebra library would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Spans make many objects and no cycles, so at its default the collector would mostly search in vain.
    gc.set_threshold(50_000)
    # An agent's name need not fit the locale's encoding.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    asked = [word for word in sys.argv[1:2] if word in COMMANDS]
    try:
        build_app(asked or COMMANDS)()
    except UserError as error:
        for line in str(error).splitlines():
            note(line)
        sys.exit(2)
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
