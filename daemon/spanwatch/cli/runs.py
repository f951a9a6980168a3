"""`spanwatch runs`."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spanwatch.cli.alerts import connect
from spanwatch.cli.history import AgentOption, EnvironmentOption, fetch, time_in
from spanwatch.cli.inputs import RulesOption, batches_in, settings_and_rules
from spanwatch.cli.output import Format, FormatOption, Problems, note, print_json
from spanwatch.errors import UserError

if TYPE_CHECKING:
    from spanwatch.rules.model import RuleSet
    from spanwatch.tools.reports.run_filter import RunFilter
    from spanwatch_detectors.facts import RunFacts

_NO_AGENTS = "No agent runs. If these spans use their own attribute names, describe them under `mapping` in the rules."
_NONE_CHOSEN = "No run fits."


def command(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FILE]...", readable=False, help="OTLP, Jaeger or Tempo files, folders of them, or - for stdin."
        ),
    ] = None,
    url: Annotated[str | None, typer.Option(help="List the runs that the daemon at this web port has kept.")] = None,
    agent: AgentOption = None,
    environment: EnvironmentOption = None,
    task_type: Annotated[str | None, typer.Option(metavar="PATTERN", help="Only runs of this task type.")] = None,
    since: Annotated[str | None, typer.Option(metavar="6h|TIME", help="Only runs that ended since then.")] = None,
    until: Annotated[str | None, typer.Option(metavar="1h|TIME", help="Only runs that ended by then.")] = None,
    flag: Annotated[
        list[str] | None, typer.Option(help="Only runs with this flag, such as failed, retries or admissions.")
    ] = None,
    rules: RulesOption = None,
    format: FormatOption = Format.TEXT,
) -> None:
    """List the agent runs in span files or a daemon's history, and what the detectors can and cannot see in them."""
    from spanwatch.rules.match import Match
    from spanwatch.tools.reports.run_filter import RunFilter

    if bool(files) == bool(url):
        raise UserError("give span files, or --url for the runs that a daemon has kept" + ", not both" * bool(url))
    patterns = {"agent": agent, "environment": environment, "task_type": task_type}
    match = Match.model_validate({key: pattern for key, pattern in patterns.items() if pattern is not None})
    problems, now = Problems(), time.time()
    chosen = RunFilter(match, flag or (), time_in("--since", since, now), time_in("--until", until, now, math.inf))
    if files:
        _from_files(files, rules, chosen, format, problems)
    else:
        _from_daemon(url, rules, agent, environment, chosen, format, problems)
    problems.exit_if_any()


def _from_files(files: list[Path], rules: Path | None, chosen: RunFilter, format: Format, problems: Problems) -> None:
    from spanwatch.pipeline.assembly.assembler import Assembler
    from spanwatch.pipeline.extract.reader import SpanReader
    from spanwatch.runtime.replay.whole_runs import whole_runs
    from spanwatch.tools.reports.losses import losses

    settings, rule_set = settings_and_rules(rules)
    reader, assembler = SpanReader(rule_set, excerpts=settings.excerpts, whole_answers=True), Assembler(rule_set)
    runs = whole_runs(batches_in(files, problems, reader.selection), reader, rule_set, assembler)
    # Advice on mappings would mislead where no file could be read.
    if not _show(filter(chosen, runs), rule_set, reader.advice, format) and (
        reader.counters["spans"] or not problems.count
    ):
        print(_NONE_CHOSEN if assembler.counters["runs"] else _NO_AGENTS)
    for loss in (*reader.unread.notices(), *losses(reader.counters, assembler.counters)):
        note(loss)


def _from_daemon(
    url: str | None,
    rules: Path | None,
    agent: str | None,
    environment: str | None,
    chosen: RunFilter,
    format: Format,
    problems: Problems,
) -> None:
    from spanwatch.rules.loader import load_rules
    from spanwatch.tools.backtest.source import Source

    source = Source(connect(url))
    rule_set = load_rules(rules) if rules else source.rules
    with closing(fetch(source, source.agents(agent, environment), problems, chosen.since)) as kept:
        if not _show(filter(chosen, kept.runs(rule_set)), rule_set, list, format):
            print(_NONE_CHOSEN)


def _show(runs: Iterable[RunFacts], rules: RuleSet, advice: Callable[[], list[str]], format: Format) -> bool:
    """Returns False for a text without runs, which the caller explains."""
    from spanwatch.tools.reports.runs_json import run_as_json
    from spanwatch.tools.reports.runs_text import describe_runs

    is_shown = format is Format.JSON
    if is_shown:
        for run in runs:
            print_json(run_as_json(run))
    else:
        for line in describe_runs(runs, rules, advice):
            print(line)
            is_shown = True
    return is_shown
