"""`spanwatch replay`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spanwatch.cli.inputs import RulesOption, SpanFiles, batches_in, settings_and_rules
from spanwatch.cli.output import Format, FormatOption, Problems, note, print_json, progress
from spanwatch.errors import UserError

if TYPE_CHECKING:
    from spanwatch.pipeline.alerts.model import AlertEvent
    from spanwatch.pipeline.judging.judge import Judge
    from spanwatch.rules.model import RuleSet
    from spanwatch.runtime.replay.comparison import Comparison
    from spanwatch.runtime.replay.runtime import Replay

ReportOption = Annotated[
    Path | None, typer.Option(metavar="FILE.html", dir_okay=False, help="Also write the status page as one file.")
]


def command(
    files: SpanFiles,
    rules: RulesOption = None,
    format: FormatOption = Format.TEXT,
    report: ReportOption = None,
    against: Annotated[
        Path | None,
        typer.Option(
            metavar="OLD_RULES",
            help="Show only the alerts that differ from those of these rules; the word 'default' is the default pack.",
        ),
    ] = None,
) -> None:
    """Show the alerts that the daemon would have raised on recorded spans."""
    from spanwatch.runtime.replay.comparison import compare
    from spanwatch.runtime.replay.runtime import Replay
    from spanwatch.tools.reports.losses import losses

    check_report(report)
    settings, rule_set = settings_and_rules(rules)
    new, old = Replay(rule_set, settings), Replay(rules_against(against), settings) if against else None
    problems = Problems()
    for batch in batches_in(files, problems, None if old else new.reader.selection):
        new.add(batch)
        if old:
            old.add(batch)
    if old:
        show_differences(compare(_play(old), _play(new)), format)
    else:
        events = _play(new)
        show_events(events, new.runs, new.judge, format)
    save_report(report, new.judge, rule_set)
    for loss in (
        *new.reader.unread.notices(),
        *losses(new.reader.counters, new.assembler.counters, new.judge.counters),
    ):
        note(loss)
    problems.exit_if_any()


def _play(replay: Replay) -> list[AlertEvent]:
    with progress("Judging", replay.spans) as advance:
        return list(replay.play(advance))


def rules_against(path: Path) -> RuleSet:
    from spanwatch.rules.loader import load_rules

    return load_rules(None if path == Path("default") and not path.exists() else path)


def check_report(report: Path | None) -> None:
    if report and not report.parent.is_dir():
        raise UserError(f"--report: the folder {report.parent} does not exist")


def save_report(report: Path | None, judge: Judge, rules: RuleSet) -> None:
    if report:
        from spanwatch.edges.notify.links import Links, LinkSettings
        from spanwatch.edges.web.static_report import write_report
        from spanwatch.settings import load_settings

        write_report(report, judge, rules, Links.of(load_settings(LinkSettings)).trace)


def show_events(events: list[AlertEvent], runs: int, judge: Judge, format: Format) -> None:
    from spanwatch.pipeline.alerts.model import event_as_json
    from spanwatch.tools.reports.alerts_text import describe_events

    if format is Format.JSON:
        for event in events:
            print_json(event_as_json(event))
    else:
        print("\n".join(describe_events(events, runs, judge.agents())))


def show_differences(comparison: Comparison, format: Format) -> None:
    from spanwatch.tools.reports.alerts_text import describe_comparison

    if format is Format.JSON:
        for difference in comparison.differences:
            print_json(difference.as_json())
    else:
        print("\n".join(describe_comparison(comparison)))
