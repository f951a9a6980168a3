"""`spanwatch serve`"""

from __future__ import annotations

import signal
from typing import Annotated

import typer

from spanwatch.errors import UserError
from spanwatch.formatting import printable


def command(
    check: Annotated[
        bool, typer.Option("--check", help="Only check the settings, rules and receivers. Exits 2 on a fault.")
    ] = False,
    allow_missing: Annotated[
        bool, typer.Option("--allow-missing", help="With --check: pass over files and secrets that do not exist yet.")
    ] = False,
) -> None:
    """Run the daemon: take OTLP spans, judge the runs, and serve alerts, metrics and the status page.

    It is set up through SPANWATCH_* environment variables. SIGHUP reloads the rules and SIGTERM drains.
    """
    if check:
        from spanwatch.runtime.preflight import preflight

        print(*map(printable, preflight(allow_missing)), sep="\n")
        return
    if allow_missing:
        raise UserError("--allow-missing needs --check")

    # Until the rules are watched, a request to reload them must not end the process.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)

    import asyncio

    from spanwatch.logs import LogSettings, configure_logging
    from spanwatch.runtime.service import Service
    from spanwatch.settings import load_settings

    configure_logging(load_settings(LogSettings))
    asyncio.run(Service().run())
