"""`spanwatch reliability`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from spanwatch.cli.inputs import RulesOption, SpanFiles, settings_and_rules
from spanwatch.cli.output import Format, FormatOption, Problems, note, print_json
from spanwatch.cli.variadic import with_variadic
from spanwatch.errors import UserError
from spanwatch.formatting import printable

if TYPE_CHECKING:
    from spanwatch.tools.reliability.suite import Suite

Command = with_variadic("--against")


def command(
    files: SpanFiles,
    against: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE...", readable=False, help="Baseline runs. Exit with 1 if FILE... has regressed."),
    ] = None,
    tolerance: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MEASURE=SHARE",
            help="The change that --against lets pass: success=2%, tokens=25%, tool_calls=15%, scope_drift=0.1.",
        ),
    ] = None,
    rules: RulesOption = None,
    format: FormatOption = Format.TEXT,
) -> None:
    """Measure pass^k, consistency and cost over repeated runs of the same tasks."""
    from spanwatch.rules.prices import cost_of
    from spanwatch.runtime.replay.runtime import read_runs
    from spanwatch.tools.reliability.comparison import compare
    from spanwatch.tools.reliability.report import report
    from spanwatch.tools.reliability.suite import gather
    from spanwatch.tools.reliability.text import describe

    if tolerance and not against:
        raise UserError("--tolerance goes with --against")
    tolerances = _tolerances(tolerance or ())
    settings, rule_set = settings_and_rules(rules)
    problems = Problems()
    suites = gather(read_runs(files, rule_set, settings, problems), "the files")
    baselines = gather(read_runs(against, rule_set, settings, problems), "the --against files") if against else []
    pairs = _pairs(suites, baselines)
    regressed = False
    for suite, baseline in pairs:
        comparison = compare(suite, baseline, tolerances) if baseline else None
        regressed |= comparison is not None and comparison.regressed
        if against and not baseline:
            note(f"{suite.agent} is not in the --against files, so it was not compared")
        found = report(suite, partial(cost_of, rule_set.prices), comparison)
        if format is Format.JSON:
            print_json(msgspec.to_builtins(found))
        else:
            print("\n" * (suite is not suites[0]) + "\n".join(map(printable, describe(found))))
    problems.exit_if_any()
    if regressed:
        raise typer.Exit(1)


def _pairs(suites: list[Suite], baselines: list[Suite]) -> list[tuple[Suite, Suite | None]]:
    """Each agent's runs, with its runs in the --against files."""
    from spanwatch.tools.reliability.comparison import counterpart

    pairs = [(suite, counterpart(suite, suites, baselines)) for suite in suites]
    if baselines and not any(baseline for _, baseline in pairs):
        names = ", ".join(str(suite.agent) for suite in suites)
        raise UserError(f"no single agent in the --against files corresponds to {names}")
    for unpaired in baselines:
        if all(unpaired is not baseline for _, baseline in pairs):
            note(f"{unpaired.agent} is only in the --against files, so it was not compared")
    return pairs


def _tolerances(given: Sequence[str]) -> dict[str, float]:
    from spanwatch.rules.base import nearest, parse_share
    from spanwatch.tools.reliability.comparison import TOLERANCES

    tolerances = dict(TOLERANCES)
    for text in given:
        measure, _, fraction = text.partition("=")
        if measure not in TOLERANCES:
            raise UserError(f"--tolerance: unknown measure {measure!r}; {nearest(measure, TOLERANCES)}")
        try:
            tolerances[measure] = parse_share(fraction)
        except ValueError as error:
            raise UserError(f"--tolerance {measure}: {error}") from None
    return tolerances
