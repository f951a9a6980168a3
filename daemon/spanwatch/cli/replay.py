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
    from spanwatch.runtime.replay.runtime import Replay


def command(
    files: SpanFiles,
    rules: RulesOption = None,
    format: FormatOption = Format.TEXT,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", dir_okay=False, help="Also write the status page as one file.")
    ] = None,
    against: Annotated[
        Path | None,
        typer.Option(
            metavar="OLD_RULES",
            help="Show only the alerts that differ from those of these rules; the word 'default' is the default pack.",
        ),
    ] = None,
) -> None:
    """Show the alerts that the daemon would have raised on recorded spans."""
    from spanwatch.rules.loader import load_rules
    from spanwatch.runtime.replay.runtime import Replay
    from spanwatch.settings import load_settings
    from spanwatch.tools.reports.losses import losses

    if report and not report.parent.is_dir():
        raise UserError(f"--report: the folder {report.parent} does not exist")
    settings, rule_set = settings_and_rules(rules)
    new, old = Replay(rule_set, settings), None
    if against:
        old = Replay(load_rules(None if against == Path("default") and not against.exists() else against), settings)
    problems = Problems()
    for batch in batches_in(files, problems, None if old else new.reader.selection):
        new.add(batch)
        if old:
            old.add(batch)
    if old:
        _show_differences(_play(old), _play(new), format)
    else:
        _show_events(_play(new), new, format)
    if report:
        from spanwatch.edges.notify.links import Links, LinkSettings
        from spanwatch.edges.web.static_report import write_report

        write_report(report, new.judge, rule_set, Links.of(load_settings(LinkSettings)).trace)
    for loss in (
        *new.reader.unread.notices(),
        *losses(new.reader.counters, new.assembler.counters, new.judge.counters),
    ):
        note(loss)
    problems.exit_if_any()


def _play(replay: Replay) -> list[AlertEvent]:
    with progress("Judging", replay.spans) as advance:
        return list(replay.play(advance))


def _show_events(events: list[AlertEvent], replay: Replay, format: Format) -> None:
    from spanwatch.pipeline.alerts.model import event_as_json
    from spanwatch.tools.reports.alerts_text import describe_events

    if format is Format.JSON:
        for event in events:
            print_json(event_as_json(event))
    else:
        print("\n".join(describe_events(events, replay.runs, replay.judge.agents())))


def _show_differences(old: list[AlertEvent], new: list[AlertEvent], format: Format) -> None:
    from spanwatch.runtime.replay.comparison import compare
    from spanwatch.tools.reports.alerts_text import describe_comparison

    comparison = compare(old, new)
    if format is Format.JSON:
        for difference in comparison.differences:
            print_json(difference.as_json())
    else:
        print("\n".join(describe_comparison(comparison)))
