"""Read a pilot's results, and refuse by row whatever would skew them."""

from __future__ import annotations

import re
import sys
import unicodedata
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from spanwatch.errors import UserError
from spanwatch.tools.pilot.table import Row, read_rows, tidy

MAX_BYTES = 16 << 20
MAX_PROBLEMS = 20
REQUIRED = ("task", "baseline", "intervention")

_ALIASES = {"taskid": "task", "taskname": "task", "repeat": "repeat", "seed": "repeat", "trial": "repeat"}
_FURTHER_BASELINE = re.compile(r"baseline(\d{1,3}|retry|repeat|rerun)")
_NOT_FURTHER = {*REQUIRED, "repeat"}
_SUMMARY = re.compile(r"(grand )?totals?:?|sum:?|average:?", re.IGNORECASE)
# Spreadsheets write booleans in the language that they run in.
_PASSED = (
    "yes y true t pass passed success succeeded ok ✓ ✔ ✅ ja oui si sí sim wahr vrai verdadero vero waar verdadeiro"
)
_FAILED = "no n false f fail failed failure ✗ ✘ ❌ nein nee non não falsch faux falso onwaar"
_RESULTS = dict.fromkeys(_PASSED.split(), True) | dict.fromkeys(_FAILED.split(), False)
# 1,000 could be a thousand, but no result is.
_NUMBER = re.compile(r"\+?0*(?P<digit>[01])(?:[.,]0*)?(?:e[+-]?0+)?")


class Trial(Struct, frozen=True):
    """One task, run without and with the intervention."""

    task: str
    baseline: bool
    intervention: bool
    more_baselines: tuple[bool, ...] = ()


def read_trials(path: Path) -> list[Trial]:
    """Read a file, or standard input for `-`."""
    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise UserError(f"{path}: larger than {MAX_BYTES >> 20} MiB")
    return parse_trials(content, str(path))


def parse_trials(content: bytes, name: str) -> list[Trial]:
    trials, problems = [], []
    first_row: dict[tuple[str, str], int] = {}
    for row in read_rows(content, name, _column, REQUIRED):
        try:
            task, repeat = row.cells.get("task", ""), row.cells.get("repeat", "")
            if task and (task, repeat) in first_row:
                hint = "" if "repeat" in row.cells else "; if it was run again, add a column 'repeat'"
                raise ValueError(f"task {task[:80]!r} is a duplicate of row {first_row[task, repeat]}{hint}")
            first_row[task, repeat] = row.number
            trials.append(_trial(row))
        except ValueError as error:
            problems.append(f"{name}: row {row.number}: {error}")
    if len(problems) > MAX_PROBLEMS:
        problems[MAX_PROBLEMS:] = [f"{name}: and {len(problems) - MAX_PROBLEMS} more rows"]
    if problems or not trials:
        raise UserError("\n".join(problems) or f"{name}: no tasks below the header")
    return trials


def _column(heading: str) -> str | None:
    name = re.sub(r"[\W_]+", "", re.sub(r"\([^()]*\)$", "", tidy(heading[:200])).casefold())
    return name if name in REQUIRED or _FURTHER_BASELINE.fullmatch(name) else _ALIASES.get(name)


def _trial(row: Row) -> Trial:
    if row.problem:
        raise ValueError(row.problem)
    task = row.cells.get("task")
    if not task:
        raise ValueError("has no task")
    if _SUMMARY.fullmatch(task):
        raise ValueError(f"{task!r} sums up the other rows; remove it")
    baseline, intervention = row.cells.get("baseline"), row.cells.get("intervention")
    if not (baseline and intervention):
        missing = [column for column in REQUIRED if not row.cells.get(column)]
        raise ValueError(f"task {task[:80]!r} has no {' and no '.join(missing)} result; fill it in or remove the row")
    results = _result("baseline", baseline), _result("intervention", intervention)
    more = [_result(column, cell) for column, cell in row.cells.items() if cell and column not in _NOT_FURTHER]
    return Trial(task, *results, tuple(more))


@lru_cache(4096)
def _result(column: str, cell: str) -> bool:
    word = unicodedata.normalize("NFKC", cell).casefold().lstrip("=").strip("'\"\ufe0f")
    if number := _NUMBER.fullmatch(word):
        return number["digit"] == "1"
    if word not in _RESULTS:
        raise ValueError(f"{column} is {cell[:40]!r}; write pass or fail, yes or no, 1 or 0")
    return _RESULTS[word]
