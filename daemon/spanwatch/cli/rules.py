"""`spanwatch rules`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated

import typer

from spanwatch.cli.capture import capture
from spanwatch.cli.inputs import batches_in, core_settings
from spanwatch.cli.output import Problems
from spanwatch.cli.variadic import with_variadic
from spanwatch.errors import UserError
from spanwatch.formatting import counted, printable

command = typer.Typer(no_args_is_help=True, help="Check and test rule files.")


@command.command(cls=with_variadic("--spans", but=(".yaml", ".yml")))
def check(
    path: Annotated[Path | None, typer.Argument(help="A rule file or folder; else SPANWATCH_RULES.")] = None,
    spans: Annotated[
        list[Path] | None, typer.Option(metavar="FILE...", readable=False, help="Spans that the rules should match.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on a warning.")] = False,
) -> None:
    """Validate rules, and warn about those that can never fire or match nothing."""
    from spanwatch.rules.document import Document
    from spanwatch.rules.loader import combine, rule_files
    from spanwatch.tools.rule_tests.check import LintWarning, lint
    from spanwatch.tools.rule_tests.clashes import clashes
    from spanwatch_detectors.registry import GIVE_WAY

    path = path or core_settings().rules
    documents = [Document.read(file) for file in rule_files(path)]
    rules = combine(documents)
    warnings = [*lint(rules), *clashes(documents, rules)]
    if path and not documents:
        warnings.append(LintWarning(f"{path} holds no .yaml file of rules"))
    problems, against = Problems(), ""
    if spans:
        from spanwatch.pipeline.extract.reader import SpanReader
        from spanwatch.runtime.replay.whole_runs import whole_runs
        from spanwatch.tools.rule_tests.traffic import Traffic

        traffic = Traffic(whole_runs(batches_in(spans, problems), SpanReader(rules, excerpts=False), rules))
        # A default rule that came with an upgrade, and that the files do not name, must not fail a check that passed.
        unnamed = {*GIVE_WAY, *(f"default-{name}" for name in GIVE_WAY)}
        unnamed -= {rule["name"] for document in documents for rule in document.data.get("rules") or ()}
        for found in traffic.lint(rules):
            if found.rule in unnamed:
                print(printable(f"note: rule {found.rule!r} {found.text}"))
            else:
                warnings.append(found)
        against = f", checked against {counted(traffic.runs, 'run')}"
    for warning in warnings:
        print(printable(warning.located(documents)))
    watched = {rule.detector for rule in rules.enabled}
    for signal in rules.signals:
        if signal.name not in watched:
            print(f"note: no rule has the detector {signal.name}, so that signal is plotted and never alerts")
    name, in_force = printable(str(path or "the default pack")), counted(len(rules.enabled), "rule")
    print(f"{name}: valid, {in_force} in force{against}, {counted(len(warnings), 'warning')}")
    problems.exit_if_any()
    if strict and warnings:
        raise typer.Exit(1)


@command.command()
def test(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH]...", help="Test files, rule files or folders; else the default pack's tests."),
    ] = None,
    rules: Annotated[Path | None, typer.Option(help="Test these rules in place of those that each file names.")] = None,
    only: Annotated[str, typer.Option(metavar="TEXT", help="Only tests whose name holds this.")] = "",
) -> None:
    """Run rule tests on a simulated clock. Exits 1 if one fails."""
    from spanwatch.tools.rule_tests.suites import SuiteFile, find_suites

    files = list(dict.fromkeys(file for path in paths or () for file in find_suites(path))) or find_suites(None)
    suites = [SuiteFile(file, rules, core_settings().rules) for file in files]
    passed = failed = 0
    for suite in suites:
        print(printable(f"{suite.path}, with {suite.rules_path or 'the default pack'}"))
        for result in suite.run(only):
            print(f"  {'FAIL' if result.problems else 'ok  '}  {printable(result.name)}", flush=True)
            for problem in result.problems:
                print(f"        {printable(problem)}")
            failed += bool(result.problems)
            passed += not result.problems
    if not passed + failed:
        raise UserError(f"--only: no test's name holds {only!r}")
    print(f"{passed} passed, {failed} failed")
    if failed:
        raise typer.Exit(1)


@command.command()
def schema(tests: Annotated[bool, typer.Option("--tests", help="That of test files.")] = False) -> None:
    """Print the JSON Schema of rule files, for editors."""
    from spanwatch.tools.rule_tests.schema import rules_schema, tests_schema

    print(json.dumps(tests_schema() if tests else rules_schema(), indent=2))


command.command()(capture)
