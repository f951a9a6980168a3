"""`spanwatch state`"""

from __future__ import annotations

import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from spanwatch.cli.output import say
from spanwatch.errors import UserError
from spanwatch.formatting import counted

command = typer.Typer(no_args_is_help=True, help="Back up baselines, or carry them to another install or runtime.")

Url = Annotated[
    str | None,
    typer.Option(help="The daemon's web port. By default the local daemon, or its data directory if none runs."),
]
_STREAM = Path("-")


@command.command("export")
def export_state(
    file: Annotated[Path, typer.Argument(help="The file to write; - is standard output.")], url: Url = None
) -> None:
    """Write the baselines of every agent to a file."""
    from spanwatch.cli.target import target
    from spanwatch.state.export import encode_backup

    with target(url) as (client, place):
        states = {key: client.export_agent(key) for key in client.agents()}
    _write(file, encode_backup(states, time.time()))
    say(f"Exported {counted(len(states), 'agent')} from {place}.", err=file == _STREAM)


@command.command("import")
def import_state(
    file: Annotated[Path, typer.Argument(help="A file from `state export`; - is standard input.")], url: Url = None
) -> None:
    """Replace the baselines of the agents in a file. Other agents are left alone."""
    from spanwatch.cli.target import target
    from spanwatch.pipeline.judging.saving import check_export
    from spanwatch.state.export import decode_backup

    try:
        data = sys.stdin.buffer.read() if file == _STREAM else file.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read {file}: {error.strerror}") from None
    name = "standard input" if file == _STREAM else str(file)
    states = decode_backup(data, name)
    for key, state in states.items():
        try:
            check_export(state)
        except ValueError as error:
            raise UserError(f"nothing was imported: the entry of {key} in {name} cannot be used, as {error}") from None
    with target(url, create=True) as (client, place):
        for key, state in states.items():
            client.import_agent(key, state)
    say(f"Imported {counted(len(states), 'agent')} into {place}.")


def _write(file: Path, data: bytes) -> None:
    if file == _STREAM:
        sys.stdout.buffer.write(data)
        return
    try:
        if file.exists() and not file.is_file():
            file.write_bytes(data)
        else:
            _replace(file.resolve(), data)
    except OSError as error:
        raise UserError(f"cannot write {file}: {error.strerror}") from None


def _replace(file: Path, data: bytes) -> None:
    """A failed export must not destroy the previous one."""
    descriptor, draft = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
    try:
        with os.fdopen(descriptor, "wb") as output:
            output.write(data)
            output.flush()
            os.fsync(descriptor)
        Path(draft).replace(file)
    finally:
        Path(draft).unlink(missing_ok=True)
