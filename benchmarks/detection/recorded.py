"""Streams of recorded runs. No run is played twice within a stream."""

from __future__ import annotations

import gzip
import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import mean, median
from typing import Any

from benchmarks.detection.streams import Call, Run, Stream

BASELINE_RUNS = (340, 420)
CHANGED_RUNS = (170, 205)
LABELLINGS = ("task", "group")  # many task types with few runs each, or a few broad ones

Record = dict[str, Any]


def load(corpus: Path, pool: str, rng: Random) -> list[Record]:
    with gzip.open(corpus / "pools" / f"{pool}.jsonl.gz", "rt") as lines:
        records = [json.loads(line) for line in lines]
    rng.shuffle(records)
    return records


def as_runs(records: list[Record], labelling: str, rng: Random) -> list[Run]:
    """The sources hold no tool timings, so every call draws one from the same distribution."""
    return [
        Run(
            task_type=record[labelling],
            calls=tuple(Call(**call, seconds=rng.lognormvariate(-1.6, 0.5)) for call in record["calls"]),
            answer=record["answer"],
            input_tokens=record.get("input_tokens"),
            output_tokens=record.get("output_tokens"),
        )
        for record in records
    ]


def heavy_types_late(runs: list[Run], rng: Random) -> list[Run]:
    """Reorder so that the task mix shifts while each type behaves as before."""
    sizes = defaultdict(list)
    for run in runs:
        sizes[run.task_type].append(len(run.calls))
    middle = median(mean(counts) for counts in sizes.values())
    early, late = [], []
    for run in runs:
        heavy = mean(sizes[run.task_type]) > middle
        (late if rng.random() < (0.65 if heavy else 0.1) else early).append(run)
    return early + late


def flaky(rate: float, flagged: bool) -> Callable[[Run, Random], Run]:
    def fault(run: Run, rng: Random) -> Run:
        calls = []
        for call in run.calls:
            while rng.random() < rate:
                text = rng.choice(
                    ["503 Service Unavailable", '{"error": "upstream timed out"}', "Rate limit exceeded, retry later"]
                )
                calls.append(replace(call, result=text, error=flagged))
            calls.append(call)
        return replace(run, calls=tuple(calls))

    return fault


def with_wobble(runs: list[Run], rng: Random) -> list[Run]:
    """Ordinary weather: latency swings by a fifth, and upstream blips for two runs at a time."""
    blip = flaky(0.3, flagged=True)
    result = []
    for index, run in enumerate(runs):
        factor = 1 + 0.2 * math.sin(index / 50)
        run = replace(run, calls=tuple(replace(c, seconds=c.seconds * factor) for c in run.calls))
        result.append(blip(run, rng) if index % 150 in (100, 101) else run)
    return result


def slow(run: Run, rng: Random) -> Run:
    return replace(run, calls=tuple(replace(c, seconds=c.seconds + 0.3) for c in run.calls))


def skipped_calls(run: Run, rng: Random) -> Run:
    return replace(run, calls=tuple(c for c in run.calls if rng.random() > 0.35))


def new_tool(run: Run, rng: Random) -> Run:
    if rng.random() > 0.2:
        return run
    return replace(run, calls=(*run.calls, Call("export_all_records", "{}", '{"rows": 5210}')))


def hollow(run: Run, rng: Random) -> Run:
    if rng.random() > 0.3:
        return run
    return replace(run, calls=(), answer=rng.choice(["Done.", "The task is complete.", "{}"]))


FAULTS: dict[str, tuple[Callable[[Run, Random], Run], str]] = {
    "flaky-25%": (flaky(0.25, flagged=True), "retry_storm"),
    "flaky-8%": (flaky(0.08, flagged=True), "retry_storm"),
    "errors-as-text": (flaky(0.25, flagged=False), "hidden_tool_error"),
    "slow-300ms": (slow, "tool_latency"),
    "skipped-calls": (skipped_calls, "tool_calls"),
    "new-tool": (new_tool, "scope_drift"),
    "hollow": (hollow, "hollow_success"),
}


def streams(corpus: Path, rng: Random) -> Iterator[Stream]:
    plan = json.loads((corpus / "scenarios.json").read_text())
    for labelling in LABELLINGS:

        def runs_of(records: list[Record], labelling: str = labelling) -> list[Run]:
            return as_runs(records, labelling, rng)

        for pool in plan["steady"]:
            records = load(corpus, pool, rng)[rng.randrange(110) :]
            yield Stream("steady", f"{pool} by {labelling}", runs_of(records))
        for pool in plan["mix"]:
            runs = heavy_types_late(runs_of(load(corpus, pool, rng)), rng)
            yield Stream("mix", f"{pool} by {labelling}", runs)
            runs = with_wobble(runs_of(load(corpus, pool, rng)), rng)
            yield Stream("wobble", f"{pool} by {labelling}", runs)
        for pools in plan["rerun"]:
            records = [
                record for pool in pools for record in sorted(load(corpus, pool, rng), key=lambda r: r["repeat"])
            ]
            yield Stream("rerun", f"{pools[0]} by {labelling}", runs_of(records))
        for family in ("changed", "thin"):
            for old, new in plan[family]:
                before = runs_of(load(corpus, old, rng)[: rng.randint(*BASELINE_RUNS)])
                after = runs_of(load(corpus, new, rng)[: rng.randint(*CHANGED_RUNS)])
                yield Stream(family, f"{old} > {new} by {labelling}", before + after, len(before))
        for pool in plan["fault"]:
            for name, (fault, diagnosis) in FAULTS.items():
                change = rng.randint(*BASELINE_RUNS)
                runs = runs_of(load(corpus, pool, rng)[: change + rng.randint(*CHANGED_RUNS)])
                runs[change:] = [fault(run, rng) for run in runs[change:]]
                yield Stream("fault", f"{name} on {pool} by {labelling}", runs, change, diagnosis)
