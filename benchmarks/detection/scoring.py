"""Score detection: false pages on unchanged agents, and how soon changed ones are caught."""

from __future__ import annotations

import json
import subprocess
import tempfile
from bisect import bisect_right
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from random import Random
from statistics import mean, median
from typing import Any

from benchmarks.detection import bands, live, recorded, spans, study
from benchmarks.detection.streams import Page, Stream

METHODS = {"study-bands": bands.study_bands, "sigma-bands": bands.sigma_bands}


def build(corpus: Path | None, seed: int, suite: str) -> dict[str, Stream]:
    """The streams by agent name, which says nothing about them. Without a corpus, only the simulated ones."""
    rng = Random(seed)
    if suite == "live":
        streams = list(live.streams(corpus, rng))
    else:
        streams = [*(recorded.streams(corpus, rng) if corpus else ()), *study.streams(rng)]
    rng.shuffle(streams)
    return {f"agent-{i:03}": s for i, s in enumerate(streams)}


def replay(command: list[str], agents: dict[str, Stream], keep: Path | None = None) -> dict[str, list[Page]]:
    with tempfile.TemporaryDirectory() as scratch:
        path = keep or Path(scratch, "spans.jsonl")
        spans.write(path, agents, Random(0))
        words = [*command, "replay", str(path), "--format", "json"]
        output = subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout
    pages = defaultdict(list)
    for alert in map(json.loads, output.splitlines()):
        if alert["status"] != "resolved" and alert["severity"] in ("warning", "critical"):
            at = datetime.fromisoformat(alert["at"]).timestamp()
            index = bisect_right(spans.start_times(agents[alert["agent"]]), at) - 1
            page = Page(index, tuple(alert["detectors"]), alert["status"] == "firing", alert["summary"])
            pages[alert["agent"]].append(page)
    return pages


def judge(stream: Stream, pages: list[Page]) -> dict[str, Any]:
    """A miss counts as the stream's whole length after the change."""
    total = len(stream.runs)
    change = total if stream.change_at is None else stream.change_at
    due = [page for page in pages if page.after_run >= change and (page.new or not stream.own_page)]
    fired = sorted({name for page in due for name in page.detectors})
    return {
        "healthy_runs": change - stream.excused,
        "false": [page.detectors for page in pages if page.new and stream.excused <= page.after_run < change],
        "fired": fired,
        "named": stream.diagnosis in fired and any((stream.culprit or "") in page.summary for page in due),
        "pages": sum(page.new for page in due),
        "delay": min((page.after_run + 1 for page in due), default=total) - change,
    }


def report(agents: dict[str, Stream], pages: dict[str, list[Page]], verbose: bool = False) -> dict[str, Any]:
    rows = defaultdict(list)
    for agent, stream in sorted(agents.items(), key=lambda item: (item[1].family, item[1].name)):
        row = judge(stream, pages.get(agent, []))
        rows[stream.family].append((stream, row))
        if verbose and (row["false"] or stream.change_at is not None):
            print(agent, stream.family, stream.name, row)
    figures: dict[str, Any] = {}
    for family, results in rows.items():
        changed = [(stream, row) for stream, row in results if stream.change_at is not None]
        figures[family] = {
            "streams": len(results),
            "healthy_runs": sum(row["healthy_runs"] for _, row in results),
            "false_pages": sum(len(row["false"]) for _, row in results),
        }
        if changed:
            figures[family] |= {
                "changes": len(changed),
                "caught": sum(bool(row["fired"]) for _, row in changed),
                "median_delay": median(row["delay"] for _, row in changed),
                "pages_per_catch": round(mean([row["pages"] for _, row in changed if row["fired"]] or [0]), 1),
                "detectors_per_catch": round(mean([len(row["fired"]) for _, row in changed if row["fired"]] or [0]), 1),
            }
        if any(stream.diagnosis for stream, _ in changed):
            figures[family]["named"] = sum(row["named"] for _, row in changed)
    return figures
