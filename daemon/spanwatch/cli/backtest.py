"""`spanwatch backtest`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spanwatch.cli.alerts import Url, connect
from spanwatch.cli.history import AgentOption, EnvironmentOption, fetch, time_in
from spanwatch.cli.output import Format, FormatOption, Problems, note, progress
from spanwatch.cli.replay import ReportOption, check_report, rules_against, save_report, show_differences, show_events
from spanwatch.errors import UserError
from spanwatch.formatting import ALERT_TIME, counted, moment, paragraph

if TYPE_CHECKING:
    from spanwatch.tools.backtest.backtest import Result


class Show(StrEnum):
    CHANGES = "changes"
    ALERTS = "alerts"


def command(
    rules: Annotated[Path, typer.Option(help="The rule file or folder to try, in place of the daemon's.")],
    since: Annotated[
        str | None,
        typer.Option(metavar="7d|TIME", help="Count alerts from then on; earlier runs are only learnt from."),
    ] = None,
    agent: AgentOption = None,
    environment: EnvironmentOption = None,
    against: Annotated[
        Path | None, typer.Option(metavar="OLD_RULES", help="Compare with these rules, and not those in force.")
    ] = None,
    show: Annotated[
        Show | None, typer.Option(help="What differs, or every alert. By default changes as text, and alerts as JSON.")
    ] = None,
    report: ReportOption = None,
    keep_acknowledged: Annotated[
        bool, typer.Option("--keep-acknowledged", help="Exit 1 if an alert that was acknowledged as real is lost.")
    ] = False,
    max_added_pages: Annotated[int | None, typer.Option(min=0, help="Exit 1 if more pages are added.")] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit 1 if a change cannot be tested, or an acknowledged alert checked.")
    ] = False,
    url: Url = None,
    format: FormatOption = Format.TEXT,
) -> None:
    """Judge a running daemon's kept runs under other rules, and show which alerts that would change."""
    from spanwatch.rules.loader import load_rules
    from spanwatch.tools.backtest.backtest import Backtest
    from spanwatch.tools.backtest.source import Source
    from spanwatch.tools.reports.alerts_text import count_changes
    from spanwatch.tools.reports.backtest_text import describe_backtest

    check_report(report)
    new, problems, source = load_rules(rules), Problems(), Source(connect(url))
    old, start = rules_against(against) if against else source.rules, time_in("--since", since, source.now)
    with closing(fetch(source, source.agents(agent, environment), problems)) as kept:
        if kept.last < start or not kept.counts:
            latest = f"; the last is from {moment(kept.last, ALERT_TIME)}" if kept.counts else ""
            raise UserError(f"the daemon has kept no run to judge{latest}")
        result = Backtest(kept, old, new, source.alerts, start).run(progress)
        remarks = list(describe_backtest(result, kept, start))
    if show is Show.ALERTS or (show is None and format is Format.JSON):
        show_events(result.events, result.warm_up.all_runs, result.judge, format)
        remarks.insert(0, count_changes(result.comparison))
    else:
        show_differences(result.comparison, format)
    for remark in remarks:
        note(remark) if format is Format.JSON else print(*paragraph(remark, 0, 2), sep="\n")
    save_report(report, result.judge, new)
    failures = list(_failures(result, keep_acknowledged, max_added_pages, strict))
    for failure in failures:
        note(failure)
    problems.exit_if_any()
    if failures:
        raise typer.Exit(1)


def _failures(result: Result, keep_acknowledged: bool, max_added_pages: int | None, strict: bool) -> Iterator[str]:
    if keep_acknowledged and result.lost:
        yield f"--keep-acknowledged: these rules lose {counted(len(result.lost), 'acknowledged alert')}"
    if max_added_pages is not None and result.added_pages > max_added_pages:
        yield f"--max-added-pages: these rules add {counted(result.added_pages, 'page')}"
    if strict and (result.unchecked or any(each.is_changed for each in result.untested)):
        yield "--strict: the kept runs cannot prove all of this change"
