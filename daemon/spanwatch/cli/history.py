"""What the commands that read a daemon's kept runs have in common."""

from __future__ import annotations

import math
from collections.abc import Collection
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from spanwatch.cli.inputs import seconds_in
from spanwatch.cli.output import Problems, note, progress
from spanwatch.errors import UserError

if TYPE_CHECKING:
    from spanwatch.tools.backtest.kept_runs import KeptRuns
    from spanwatch.tools.backtest.source import Source
    from spanwatch_detectors.facts import AgentKey

AgentOption = Annotated[str | None, typer.Option(metavar="PATTERN", help="Only the agents of this name.")]
EnvironmentOption = Annotated[str | None, typer.Option(metavar="PATTERN", help="Only those in this environment.")]


def fetch(
    source: Source, agents: Collection[AgentKey] | None, problems: Problems, since: float = -math.inf
) -> KeptRuns:
    if source.warning:
        note(source.warning)
    with progress("Fetching runs", None) as advance:
        return source.fetch(agents, problems, advance, since)


def time_in(option: str, text: str | None, now: float, default: float = -math.inf) -> float:
    """A time, which is in UTC unless it names a zone, or a duration before `now`."""
    if text is None:
        return default
    if not any(mark in text for mark in "-:/"):
        return now - seconds_in(option, text)
    try:
        time = datetime.fromisoformat(text.strip().upper().replace(" UTC", "Z"))
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC).timestamp()
    except (ValueError, OverflowError):
        raise UserError(f"{option}: {text[:40]!r} is not a time; write it like 6h or 2027-01-09T22:00:00Z") from None
