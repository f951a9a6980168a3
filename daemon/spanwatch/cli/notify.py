"""`spanwatch notify`."""

from __future__ import annotations

import time
from enum import StrEnum
from typing import Annotated

import typer

from spanwatch.cli.inputs import seconds_in
from spanwatch.errors import UserError

command = typer.Typer(no_args_is_help=True, help="Try the receivers of alerts.")


class Level(StrEnum):
    INFO = "info"
    WARNING = "warning"
    CRITICAL = "critical"


@command.command()
def test(
    receiver: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this receiver; repeatable.")] = None,
    severity: Annotated[Level | None, typer.Option(help="Only receivers that take this severity.")] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Only receivers that take these labels.")
    ] = None,
    hold: Annotated[str, typer.Option(metavar="DURATION", help="How long to wait before resolving it.")] = "0s",
) -> None:
    """Send a test alert to every receiver that `serve` would use, then resolve it. Exits 1 if one fails."""
    import asyncio

    from spanwatch.edges.notify.links import Links
    from spanwatch.edges.notify.receivers import enabling_variables, load_receivers
    from spanwatch.edges.notify.sample_alert import receivers_named, sample_alert, try_receiver
    from spanwatch.edges.notify.settings import NotifySettings
    from spanwatch.settings import load_settings

    seconds = seconds_in("--hold", hold)
    settings = load_settings(NotifySettings)
    receivers = load_receivers(settings, Links.of(settings))
    if not receivers:
        raise UserError(f"no receiver is set up; set {', '.join(enabling_variables())} or SPANWATCH_RECEIVERS")
    chosen = receivers_named(receivers, receiver) if receiver else receivers
    alert = sample_alert(severity.value if severity else "warning", _labels(label or []), time.time())
    if severity or label:
        chosen = [each for each in chosen if each.wants(alert)]
    if not chosen:
        print("No receiver takes an alert with this severity and these labels.")
        raise typer.Exit(1)

    async def try_all() -> list[str | None]:
        return await asyncio.gather(*(try_receiver(each, alert, seconds, settings.notify_timeout) for each in chosen))

    failures = asyncio.run(try_all())
    for each, failure in zip(chosen, failures, strict=True):
        print(f"{each.name}: {'failed: ' + failure if failure else 'delivered'}")
    if any(failures):
        raise typer.Exit(1)


def _labels(pairs: list[str]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair or not pair.partition("=")[0].isidentifier():
            raise UserError(f"--label: write {pair!r} like team=payments")
    return dict(pair.split("=", 1) for pair in pairs)
