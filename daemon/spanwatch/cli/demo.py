"""`spanwatch demo`"""

from __future__ import annotations

import signal
import sys
from typing import Annotated
from urllib.parse import urlsplit

import typer

from spanwatch.errors import UserError


def command(
    endpoint: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Start no daemon; send the fleet to this OTLP/HTTP receiver instead."),
    ] = None,
    continuous: Annotated[
        bool, typer.Option("--continuous", help="With --endpoint: go on in real time, with faults that come and go.")
    ] = False,
    keep: Annotated[bool, typer.Option("--keep", help="Leave the daemon up, to look at its status page.")] = False,
) -> None:
    """Watch a simulated fleet develop five faults, and see each alert fire. Exits with 1 if one does not."""
    if continuous and endpoint is None:
        raise UserError("--continuous needs --endpoint")
    if keep and endpoint is not None:
        raise UserError("--keep is for the demo's own daemon, and --endpoint starts none")
    if endpoint is not None and not _is_http(endpoint):
        raise UserError("--endpoint takes a URL such as http://127.0.0.1:4318")

    from rich.console import Console

    from spanwatch.tools.demo.show import demonstrate, send

    # Unwinding stops the daemon and removes its directory.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    console = Console(markup=False, highlight=False)
    if endpoint is not None:
        send(console, endpoint, continuous)
    elif not demonstrate(console, keep):
        raise typer.Exit(1)


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
