"""Find rule test files and run them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from spanwatch.errors import UserError
from spanwatch.rules.base import nearest
from spanwatch.rules.document import Document
from spanwatch.rules.loader import TEST_SUFFIXES, default_pack, load_rules
from spanwatch.tools.rule_tests.expectations import mismatches
from spanwatch.tools.rule_tests.model import Suite
from spanwatch.tools.rule_tests.recording import read_recording
from spanwatch.tools.rule_tests.simulation import CaseRunner


@dataclass(frozen=True)
class Result:
    """The result of one test."""

    name: str
    problems: list[str]
    """As `file:line: message`; none if the test passed."""


def find_suites(path: Path | None) -> list[Path]:
    """The test files in a folder and below, those of a rule file, or those of the default pack."""
    path = path or Path(default_pack().name)
    if not path.exists():
        raise UserError(f"{path}: No such file or directory")
    if path.is_dir():
        files = (file for suffix in TEST_SUFFIXES for file in path.rglob(f"*{suffix}"))
        found = sorted(file for file in files if not any(part[0] == "." for part in file.relative_to(path).parts))
    elif is_suite(path):
        found = [path]
    else:
        found = [file for suffix in TEST_SUFFIXES if (file := path.with_name(path.stem + suffix)).exists()]
    if not found:
        raise UserError(f"{path}: no tests; they go in {'NAME' if path.is_dir() else path.stem}{TEST_SUFFIXES[0]}")
    return found


def is_suite(path: Path) -> bool:
    return path.name.endswith(TEST_SUFFIXES) or (isinstance(data := Document.read(path).data, dict) and "tests" in data)


class SuiteFile:
    """A test file with the rules that it tests. A mistake in either raises `UserError`."""

    def __init__(self, path: Path, rules: Path | None = None, fallback: Path | None = None) -> None:
        """`rules` comes before the rules that the file names or lies beside, and `fallback` after."""
        self.path = path
        self._document = Document.read(path)
        self._suite = self._document.validate(Suite)
        self.rules_path = rules or self._own_rules() or fallback
        self._rules = load_rules(self.rules_path)
        if unknown := list(self._unknown_detectors()):
            raise UserError("\n".join(unknown))

    def run(self, only: str = "") -> Iterator[Result]:
        load = cache(lambda name: read_recording(self.path.parent / name))
        for number, case in enumerate(self._suite.tests):
            if only not in case.name:
                continue
            runner, problems = CaseRunner(self._rules, case, load), []
            for index, step in enumerate(case.steps):
                place = ("tests", number, "steps", index)
                try:
                    seen = runner.play(step)
                except UserError as error:
                    raise UserError(self._document.problem(place, str(error))) from None
                problems += [self._document.problem(place, text) for text in mismatches(step.expect, seen)]
            problems += [self._document.problem(("tests", number), text) for text in runner.failed_rules()]
            yield Result(case.name, problems)

    def _unknown_detectors(self) -> Iterator[str]:
        known = self._rules.detectors
        for number, case in enumerate(self._suite.tests):
            for index, step in enumerate(case.steps):
                for place, expected in enumerate(step.expect):
                    for name in (name for name in expected.detector if name not in known):
                        location = "tests", number, "steps", index, "expect", place, "detector"
                        yield self._document.problem(location, f"unknown detector {name!r}; {nearest(name, known)}")

    def _own_rules(self) -> Path | None:
        if self._suite.rules:
            return self.path.parent / self._suite.rules
        stem = self.path.stem.removesuffix(".test")
        beside = (self.path.with_name(stem + suffix) for suffix in (".yaml", ".yml"))
        return next((file for file in beside if file != self.path and file.exists()), None)
