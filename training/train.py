"""Train the summary classifier of every language that has sentences. The same input gives the same weights."""

from __future__ import annotations

import argparse
import json
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from spanwatch.pipeline.extract.summaries.classifier import NONE, RECOVERED, SCALE, Classifier, Weights, decide
from spanwatch.pipeline.extract.summaries.language import LANGUAGES, Language, load_languages
from spanwatch.pipeline.extract.summaries.pipeline import Pipeline
from spanwatch.pipeline.extract.summaries.prose import hide_quotations, words_of
from spanwatch_detectors.facts import AdmissionKind

SENTENCES = Path(__file__).with_name("sentences")
LABELS = [NONE, RECOVERED, *(kind.value for kind in AdmissionKind)]
PENALTY = 1.5
PATTERN_VALUE, CLASS_VALUE, WORD_VALUE = 2.0, 0.5, 1.0
"""What a feature counts for. The larger, the less its weight is penalised, and the more credit it takes."""
STEPS = 150
FOLDS = 5
_CHOICE = re.compile(r"\{([^{}]*\|[^{}]*)\}")
_WORD = re.compile(r"[a-z]")


class Example(NamedTuple):
    line: str
    sentence: str
    label: str
    weight: float
    features: list[str]
    has_cue: bool


def variants(line: str) -> list[str]:
    """`{a|b} x {c|d}` gives `a x c` and `b x d`. A shorter choice starts over."""
    parts = [part.split("|") if at % 2 else [part] for at, part in enumerate(_CHOICE.split(line))]
    return ["".join(part[turn % len(part)] for part in parts) for turn in range(max(map(len, parts)))]


def read_examples(language: Language, folder: Path) -> list[Example]:
    pipeline = Pipeline(language)
    examples = []
    for path in sorted(folder.glob("*.txt")):
        label = path.stem.partition("-")[0]
        if label not in LABELS:
            raise SystemExit(f"{path}: a file's name must start with one of {', '.join(LABELS)}")
        for line in path.read_text(encoding="utf-8").splitlines():
            sentences = variants(line) if line.strip() and not line.startswith("# ") else []
            for sentence in sentences:
                own = hide_quotations(sentence)
                features = list(dict.fromkeys(pipeline(own)))
                has_cue = language.has_cue(words_of(own))
                examples.append(Example(line, sentence, label, len(sentences) ** -0.5, features, has_cue))
    return examples


def _value(feature: str) -> float:
    if feature[0] in "@#":
        return PATTERN_VALUE
    return WORD_VALUE if _WORD.search(feature) else CLASS_VALUE


def fit(examples: list[Example]) -> Weights:
    """Multinomial logistic regression with a squared penalty."""
    examples = [each for each in examples if each.features]
    lines_by_feature = Counter(name for _, name in {(each.line, name) for each in examples for name in each.features})
    names = sorted(name for name, lines in lines_by_feature.items() if lines >= 2)
    column_of = {name: column for column, name in enumerate(names, 1)}
    active = [[0, *filter(None, map(column_of.get, each.features))] for each in examples]
    columns = np.concatenate(active)
    lengths = np.array([len(each) for each in active])
    starts = np.cumsum(lengths) - lengths
    values = np.array([1.0, *map(_value, names)])
    truth = np.eye(len(LABELS))[:, [LABELS.index(each.label) for each in examples]]
    importance = np.array([each.weight for each in examples])

    def gradient(weights: NDArray[np.float64]) -> NDArray[np.float64]:
        scores = np.add.reduceat((weights * values).take(columns, axis=1), starts, axis=1)
        odds = np.exp(scores - scores.max(axis=0))
        errors = (odds / odds.sum(axis=0) - truth) * importance
        sums = np.array([np.bincount(columns, np.repeat(row, lengths), len(values)) for row in errors])
        return np.asarray(sums * values + PENALTY * weights)

    # Momentum, with a step for each feature that shrinks with its frequency.
    step = 0.05 / (PENALTY + 0.25 * values**2 * np.bincount(columns, np.repeat(importance, lengths)))
    weights = np.zeros((len(LABELS), len(values)))
    velocity = np.zeros_like(weights)
    for _ in range(STEPS):
        velocity = 0.9 * velocity - step * gradient(weights + 0.9 * velocity)
        weights += velocity
    bias, *rows = np.rint((weights * values).T * SCALE).astype(int).tolist()
    return Weights(1, LABELS, bias, dict(zip(names, rows, strict=True)))


def write(weights: Weights, path: Path) -> None:
    """A line for each feature, so that a change can be read."""
    rows = ",\n".join(
        f"{json.dumps(name)}:{json.dumps(row, separators=(',', ':'))}" for name, row in weights.features.items()
    )
    head = f'"version":{weights.version},"labels":{json.dumps(weights.labels)},"bias":{weights.bias}'
    path.write_text(f'{{{head},"features":{{\n{rows}\n}}}}\n', encoding="utf-8")


def cross_validate(examples: list[Example], verbose: bool) -> None:
    """All variants of a line fall in one fold."""
    tally: Counter[tuple[bool, bool]] = Counter()
    right_kind = 0
    for fold in range(FOLDS):
        classifier = Classifier(fit([each for each in examples if crc32(each.line.encode()) % FOLDS != fold]))
        for each in (each for each in examples if crc32(each.line.encode()) % FOLDS == fold):
            label = decide(classifier.probabilities(each.features))[0] if each.has_cue else NONE
            truth, flag = each.label not in (NONE, RECOVERED), label not in (NONE, RECOVERED)
            tally[truth, flag] += 1
            right_kind += truth and label == each.label
            if verbose and truth != flag:
                print(f"{each.label} as {label}: {each.sentence}")
    hits, misses, false = tally[True, True], tally[True, False], tally[False, True]
    print(
        f"precision {hits / (hits + false):.3f}, recall {hits / (hits + misses):.3f},"
        f" F1 {2 * hits / (2 * hits + misses + false):.3f}, right kind {right_kind / hits:.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cross-validate", action="store_true", help="measure on held-out sentences; write nothing")
    parser.add_argument("--verbose", action="store_true", help="print the sentences that are missed")
    options = parser.parse_args()
    for language in load_languages(LANGUAGES):
        examples = read_examples(language, SENTENCES / language.code)
        unseen = [each.sentence for each in examples if each.label != NONE and not (each.has_cue and each.features)]
        lines = len({each.line for each in examples})
        print(f"{language.code}: {len(examples)} sentences from {lines} lines; {len(unseen)} lack a cue or evidence")
        if options.verbose:
            print(*(f"unseen: {sentence}" for sentence in unseen), sep="\n")
        if options.cross_validate:
            cross_validate(examples, options.verbose)
        else:
            write(fit(examples), language.weights_path)


if __name__ == "__main__":
    main()
