"""`spanwatch rules capture`."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spanwatch.cli.history import fetch
from spanwatch.cli.inputs import RulesOption, batches_in, core_settings
from spanwatch.cli.output import Problems, note, progress
from spanwatch.errors import UserError
from spanwatch.formatting import counted, printable

if TYPE_CHECKING:
    from spanwatch.pipeline.otlp.model import Batch
    from spanwatch.rules.model import RuleSet
    from spanwatch.tools.backtest.reported import ReportedAlert
    from spanwatch.tools.rule_tests.capture import Window


def capture(
    alert: Annotated[str, typer.Argument(help="Its id, the start of its id, or its rule if that has one alert.")],
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FILE]...", readable=False, help="Span files; without them, a running daemon is asked."
        ),
    ] = None,
    output: Annotated[Path | None, typer.Option(metavar="NAME.test.yaml", help="Where to write the test.")] = None,
    false_alarm: Annotated[
        bool, typer.Option("--false-alarm", help="Expect no such alert, so the test fails until the rule is tuned.")
    ] = False,
    rules: RulesOption = None,
    url: Annotated[str | None, typer.Option(help="The daemon's web address; else SPANWATCH_WEB_ADDRESS.")] = None,
) -> None:
    """Turn an alert into a rule test, from the facts of the runs around it."""
    from spanwatch.rules.loader import TEST_SUFFIXES, load_rules
    from spanwatch.tools.rule_tests.capture import as_yaml, build_test
    from spanwatch.tools.rule_tests.recording import encode_recording

    if files and url:
        raise UserError("give span files or --url, not both")
    if output and not output.name.endswith(TEST_SUFFIXES):
        raise UserError(f"--output: the name must end in {TEST_SUFFIXES[0]}, or it would be taken for rules")
    rules_path, problems = rules or core_settings().rules, Problems()
    rule_set = load_rules(rules_path)
    source = partial(_from_files, files) if files else partial(_from_daemon, url)
    captured, windows = source(alert, rule_set, problems)
    output = output or Path(f"{captured.rule}-{captured.id[:8]}{TEST_SUFFIXES[0]}".replace("/", "_"))
    recording = output.with_name(output.stem.removesuffix(".test") + ".runs.jsonl")
    for file in (output, recording):
        if file.exists():
            raise UserError(f"{file} exists; remove it or choose another --output")
    built = build_test(captured, windows, rule_set, recording.name, false_alarm)
    if built is None:
        whole = "replay" if files else "backtest"
        note(
            f"a test of alert {captured.id} would not make {captured.rule} fire as the {whole} does, so none is written"
        )
        raise typer.Exit(1)
    case, runs = built
    relative = os.path.relpath(rules_path.absolute(), output.absolute().parent) if rules_path else None
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        recording.write_bytes(encode_recording(runs))
        output.write_text(as_yaml(case, relative, f"Alert {captured.id}, from its runs as recorded."), encoding="utf-8")
    except OSError as error:
        raise UserError(f"{error.filename or output}: {error.strerror}") from None
    print(
        printable(f"Wrote {output} and {recording} ({counted(len(runs), 'run')}). Run: spanwatch rules test {output}")
    )
    if captured.resolved_at == math.inf:
        note("the incident is not over, so the test cannot show that a longer `for` would have avoided it")
    problems.exit_if_any()


def _from_files(
    files: list[Path], wanted: str, rules: RuleSet, problems: Problems
) -> tuple[ReportedAlert, Iterator[Window]]:
    from spanwatch.pipeline.extract.reader import SpanReader
    from spanwatch.runtime.replay.comparison import final_alerts
    from spanwatch.runtime.replay.runtime import Replay
    from spanwatch.runtime.replay.whole_runs import whole_runs
    from spanwatch.tools.backtest.reported import ReportedAlert
    from spanwatch.tools.rule_tests.capture import choose, windows_around

    replay = Replay(rules, core_settings())

    def read_once() -> Iterator[Batch]:
        for batch in batches_in(files, problems):
            replay.add(batch)
            yield batch

    runs = whole_runs(read_once(), SpanReader(rules, excerpts=False), rules)
    # Asking for the first run reads all of the input, which may be a pipe.
    first = list(islice(runs, 1))
    captured = choose(list(map(ReportedAlert.of, final_alerts(replay.play()))), wanted)
    own = (run for run in chain(first, runs) if run.agent == captured.agent)
    return captured, windows_around(captured, own, rules, replay.end)


def _from_daemon(
    url: str | None, wanted: str, rules: RuleSet, problems: Problems
) -> tuple[ReportedAlert, Iterator[Window]]:
    """The alert is that of a backtest. It is not accepted there, so that it lasts as long as its cause."""
    from spanwatch.edges.web.client import ApiClient
    from spanwatch.tools.backtest.playing import play
    from spanwatch.tools.backtest.reported import ReportedAlert
    from spanwatch.tools.backtest.source import NoHistory, Source
    from spanwatch.tools.rule_tests.capture import choose, windows_around

    try:
        source = Source(ApiClient(url))
    except NoHistory as error:
        raise UserError(f"{error}; give span files of that time") from None
    reported = choose(source.alerts, wanted)
    earlier = [each for each in source.alerts if each.resolved_at < reported.since]
    with (
        closing(fetch(source, [reported.agent], problems)) as kept,
        progress("Judging", kept.counts.total()) as advance,
    ):
        alerts = play(kept, rules, kept.counts, earlier, lambda *_: advance(1)).alerts if kept.counts else []
        if not (alike := reported.among(alerts)):
            note(f"a backtest of these rules does not raise alert {reported.id} again, so no test is written")
            note("give the rules that fired as --rules; if its runs are no longer kept, give span files of that time")
            raise typer.Exit(1)
        captured = replace(ReportedAlert.of(min(alike, key=reported.distance)), id=reported.id)
        return captured, iter(list(windows_around(captured, kept.runs(rules), rules, kept.end)))
