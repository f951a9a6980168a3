"""Score how well `spanwatch runs` finds admissions of trouble in agents' final answers."""

from __future__ import annotations

import json
import subprocess
import tempfile
from pathlib import Path
from random import Random

from benchmarks.detection import spans
from benchmarks.detection.streams import Run, Stream


def flagged(command: list[str], texts: list[str]) -> list[bool]:
    stream = Stream("summaries", "summaries", [Run("summary", (), text) for text in texts])
    found = {}
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "spans.jsonl")
        spans.write(path, {"agent": stream}, Random(0))
        traces = [json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["traceId"] for line in path.open()]
        words = [*command, "runs", str(path), "--format", "json"]
        for line in subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines():
            run = json.loads(line)
            found[run["trace_id"]] = bool(run["admissions"])
    if set(found) != set(traces):
        raise SystemExit(f"{len(traces)} runs were sent and {len(found)} came back")
    return [found[trace] for trace in traces]


def f1_by_origin(command: list[str], rows: list[dict[str, str]], verbose: bool = False) -> dict[str, float]:
    verdicts = list(zip(rows, flagged(command, [row["text"] for row in rows]), strict=True))
    scores = {}
    for origin in sorted({row["origin"] for row in rows}):
        pairs = [(row["label"] != "none", flag) for row, flag in verdicts if row["origin"] == origin]
        hits = sum(truth and flag for truth, flag in pairs)
        precision = hits / max(1, sum(flag for _, flag in pairs))
        recall = hits / sum(truth for truth, _ in pairs)
        scores[origin] = 2 * precision * recall / (precision + recall) if hits else 0.0
        print(f"{origin:9} texts={len(pairs)}  precision={precision:.2f}  recall={recall:.2f}  f1={scores[origin]:.2f}")
    for row, flag in verdicts if verbose else []:
        if flag != (row["label"] != "none"):
            print(row["label"], repr(row["text"][:300]))
    return scores
