"""`spanwatch pilot`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from spanwatch.cli.output import Format, FormatOption, print_json


def command(
    file: Annotated[
        Path, typer.Argument(help="CSV or JSON Lines with the columns task, baseline and intervention; - for stdin.")
    ],
    format: FormatOption = Format.TEXT,
) -> None:
    """Say whether an intervention helps or harms, from tasks run with and without it."""
    from spanwatch.tools.pilot.analysis import analyse
    from spanwatch.tools.pilot.text import describe
    from spanwatch.tools.pilot.trials import read_trials

    pilot = analyse(read_trials(file))
    if format is Format.JSON:
        print_json(msgspec.to_builtins(pilot))
    else:
        print("\n".join(describe(pilot)))
