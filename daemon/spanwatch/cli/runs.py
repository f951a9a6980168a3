"""`spanwatch runs`."""

from __future__ import annotations

from spanwatch.cli.inputs import RulesOption, SpanFiles, batches_in, settings_and_rules
from spanwatch.cli.output import Format, FormatOption, Problems, note, print_json


def command(files: SpanFiles, rules: RulesOption = None, format: FormatOption = Format.TEXT) -> None:
    """List the agent runs in span files, and what the detectors can and cannot see in them."""
    from spanwatch.pipeline.assembly.assembler import Assembler
    from spanwatch.pipeline.extract.reader import SpanReader
    from spanwatch.runtime.replay.whole_runs import whole_runs
    from spanwatch.tools.reports.losses import losses
    from spanwatch.tools.reports.runs_json import run_as_json
    from spanwatch.tools.reports.runs_text import describe_runs

    settings, rule_set = settings_and_rules(rules)
    problems = Problems()
    reader, assembler = SpanReader(rule_set, excerpts=settings.excerpts, whole_answers=True), Assembler(rule_set)
    runs = whole_runs(batches_in(files, problems, reader.selection), reader, rule_set, assembler)
    if format is Format.JSON:
        for run in runs:
            print_json(run_as_json(run))
    else:
        for line in describe_runs(runs, rule_set, reader.advice):
            # Advice on mappings would mislead where no file could be read.
            if reader.counters["spans"] or not problems.count:
                print(line)
    for loss in (*reader.unread.notices(), *losses(reader.counters, assembler.counters)):
        note(loss)
    problems.exit_if_any()
