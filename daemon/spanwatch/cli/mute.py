"""`spanwatch mute`"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

import typer

from spanwatch.cli.alerts import By, Comment, Url, connect, name_of, report
from spanwatch.cli.alerts_text import Json, time_of
from spanwatch.cli.output import Format, FormatOption, note

command = typer.Typer(no_args_is_help=True, help="Send nothing about some agents for a time.")


@command.command()
def add(
    agent: Annotated[str, typer.Option(metavar="PATTERN", help="An agent's name, or a pattern such as 'pay-*'.")],
    duration: Annotated[str, typer.Option("--for", help="How long, such as 30m, 2h or 1d.")],
    rule: Annotated[str | None, typer.Option(metavar="NAME", help="Only this rule's alerts.")] = None,
    environment: Annotated[str | None, typer.Option(help="Only in this environment.")] = None,
    comment: Comment = "",
    by: By = None,
    url: Url = None,
    format: FormatOption = Format.TEXT,
) -> None:
    """Mute alerts for every receiver. An alert that outlasts the mute is sent then."""
    scope = {"agent": agent, "rule": rule, "environment": environment}
    mute = connect(url).add_mute(scope | {"for": duration, "comment": comment, "by": name_of(by)})
    report(format, [mute], [f"Muted {_scope(mute)} until {time_of(mute['ends_at'])}. The mute's id is {mute['id']}."])
    if not mute["matching_agents"]:
        note("no agent that is known now matches this mute")


@command.command("list")
def list_mutes(url: Url = None, format: FormatOption = Format.TEXT) -> None:
    """List the mutes that hold now. The text also lists current and coming maintenance."""
    answer = connect(url).mutes()
    report(format, answer["mutes"], _listing(answer))


@command.command()
def remove(
    mute_id: Annotated[str, typer.Argument(metavar="ID", help="The mute's id, from `mute list`.")],
    by: By = None,
    url: Url = None,
    format: FormatOption = Format.TEXT,
) -> None:
    """End a mute now. The alerts that it held back are sent if they still fire."""
    mute = connect(url).remove_mute(mute_id, name_of(by))
    report(format, [mute], [f"Removed the mute of {_scope(mute)}."])


def _scope(mute: Json) -> str:
    environment = f" in {mute['environment']}" if mute["environment"] else ""
    return f"{mute['rule'] or 'every rule'} on {mute['agent']}{environment}"


def _listing(answer: Json) -> Iterator[str]:
    if not answer["mutes"]:
        yield "Nothing is muted."
    for mute in answer["mutes"]:
        yield f"{mute['id']}  until {time_of(mute['ends_at'])}  {_scope(mute)}  by {mute['by']}{_comment(mute)}"
    for window in answer["maintenance"]:
        limits = [f"{name} {', '.join(values)}" for name, values in window["match"].items() if "*" not in values]
        period = f"from {time_of(window['from'])} until {time_of(window['until'])}"
        yield f"Maintenance {period}  {'; '.join(limits) or 'every agent'}{_comment(window)}"


def _comment(fields: Json) -> str:
    return f": {fields['comment']}" if fields["comment"] else ""
