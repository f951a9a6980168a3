"""`spanwatch rules capture`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spanwatch.cli.inputs import RulesOption, batches_in, core_settings
from spanwatch.cli.output import Problems, note
from spanwatch.errors import UserError
from spanwatch.formatting import counted, printable

if TYPE_CHECKING:
    from spanwatch.pipeline.otlp.model import Batch
    from spanwatch.rules.model import RuleSet
    from spanwatch.tools.rule_tests.capture import CapturedAlert, Window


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
    captured, windows = _from_files(alert, files, rule_set, problems) if files else _from_daemon(alert, url, rule_set)
    output = output or Path(f"{captured.rule}-{captured.id[:8]}{TEST_SUFFIXES[0]}".replace("/", "_"))
    recording = output.with_name(output.stem.removesuffix(".test") + ".runs.jsonl")
    for file in (output, recording):
        if file.exists():
            raise UserError(f"{file} exists; remove it or choose another --output")
    built = build_test(captured, windows, rule_set, recording.name, false_alarm)
    if built is None:
        advice = "" if files else "; give the daemon's own --rules, or span files of that time"
        note(f"the runs around alert {captured.id} do not make {captured.rule} fire again{advice}")
        raise typer.Exit(1)
    case, runs = built
    origin = "its runs as recorded" if files else "samples of its runs, repeated"
    relative = os.path.relpath(rules_path.absolute(), output.absolute().parent) if rules_path else None
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        recording.write_bytes(encode_recording(runs))
        output.write_text(as_yaml(case, relative, f"Alert {captured.id}, from {origin}."), encoding="utf-8")
    except OSError as error:
        raise UserError(f"{error.filename or output}: {error.strerror}") from None
    print(
        printable(f"Wrote {output} and {recording} ({counted(len(runs), 'run')}). Run: spanwatch rules test {output}")
    )
    problems.exit_if_any()


def _from_files(
    wanted: str, files: list[Path], rules: RuleSet, problems: Problems
) -> tuple[CapturedAlert, Iterator[Window]]:
    from spanwatch.pipeline.alerts.model import alert_as_json
    from spanwatch.pipeline.extract.reader import SpanReader
    from spanwatch.runtime.replay.runtime import Replay
    from spanwatch.runtime.replay.whole_runs import whole_runs
    from spanwatch.tools.rule_tests.capture import CapturedAlert, as_recorded, choose

    replay = Replay(rules, core_settings())

    def read_once() -> Iterator[Batch]:
        for batch in batches_in(files, problems):
            replay.add(batch)
            yield batch

    runs = whole_runs(read_once(), SpanReader(rules, excerpts=False), rules)
    # Asking for the first run reads all of the input, which may be a pipe.
    first = list(islice(runs, 1))
    alerts = {event.alert.id: event.alert for event in replay.play()}
    captured = choose([CapturedAlert.of(alert_as_json(alert)) for alert in alerts.values()], wanted)
    return captured, as_recorded(captured, [run for run in chain(first, runs) if run.agent == captured.agent], rules)


def _from_daemon(wanted: str, url: str | None, rules: RuleSet) -> tuple[CapturedAlert, Iterator[Window]]:
    from spanwatch.edges.web.client import ApiClient
    from spanwatch.tools.rule_tests.capture import CapturedAlert, as_sampled, choose

    client = ApiClient(url)
    captured = choose([CapturedAlert.of(alert) for alert in client.alerts(status="all")], wanted)
    return captured, as_sampled(captured, client.alert_runs(captured.id), rules)
