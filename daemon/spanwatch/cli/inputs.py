"""What several commands take: span files, rules, settings and durations."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spanwatch.cli.output import Problems, note, progress
from spanwatch.errors import UserError

if TYPE_CHECKING:
    from spanwatch.pipeline.otlp.model import Batch
    from spanwatch.pipeline.otlp.selection import Selection
    from spanwatch.rules.model import RuleSet
    from spanwatch.settings import CoreSettings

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


def batches_in(paths: Sequence[Path], problems: Problems, selection: Selection | None = None) -> Iterator[Batch]:
    from spanwatch.pipeline.otlp.files import read_batches
    from spanwatch.pipeline.otlp.selection import EVERYTHING

    others: list[Path] = []
    records = 0
    with progress("Reading", _size(paths)) as advance:
        for batch in read_batches(paths, problems, advance, others.append, selection or EVERYTHING):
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


def settings_and_rules(path: Path | None) -> tuple[CoreSettings, RuleSet]:
    """`path` is that of --rules, which wins over the setting."""
    from spanwatch.rules.loader import load_rules

    settings = core_settings()
    return settings, load_rules(path or settings.rules)


def seconds_in(option: str, text: str) -> float:
    from spanwatch.rules.base import parse_duration

    try:
        return parse_duration(text)
    except ValueError as error:
        raise UserError(f"{option}: {error}") from None
