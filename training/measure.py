"""Score the summary reader on the held-out answers. It names no miss, so that nothing is tuned on them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from spanwatch.pipeline.extract.summaries.classifier import KINDS, LABELS
from spanwatch.pipeline.extract.summaries.reader import SummaryReader
from spanwatch.rules.phrases import Phrases

HELD_OUT = Path(__file__).with_name("held-out")


def labelled_answers(path: Path) -> Iterator[tuple[str, str]]:
    label = ""
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith("[") and line.endswith("]") and line[1:-1].isalpha():
            label = line[1:-1]
        elif line.strip() and not line.startswith("# "):
            if label not in LABELS:
                raise SystemExit(f"{path}: a section's name must be one of {', '.join(LABELS)}, not {label!r}")
            yield label, line.replace("\\n", "\n")


def report(name: str, tally: Counter[str]) -> None:
    hits, flagged, true = tally["hits"], tally["flagged"], tally["true"]
    print(
        f"{name}: {tally['answers']} answers, {true} admit trouble; precision {hits / flagged:.2f},"
        f" recall {hits / true:.2f}, F1 {2 * hits / (flagged + true):.2f}, right kind {tally['kind'] / hits:.2f}"
    )


def main() -> None:
    reader = SummaryReader(Phrases())
    tallies: dict[str, Counter[str]] = {}
    for path in sorted(HELD_OUT.glob("*.txt")):
        tally = tallies[path.stem] = Counter()
        for label, text in labelled_answers(path):
            kinds = [admission.kind.value for admission in reader.read(text).admissions]
            truth, flag = label in KINDS, bool(kinds)
            tally.update(answers=1, true=truth, flagged=flag, hits=truth and flag, kind=label in kinds[:1])
        report(path.stem, tally)
    report("all but en", sum((tally for code, tally in tallies.items() if code != "en"), Counter()))


if __name__ == "__main__":
    main()
