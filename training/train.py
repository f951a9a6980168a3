"""Train the summary classifier on the sentences of all languages together. The same input gives the same weights."""

from __future__ import annotations

import argparse
import json
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from spanwatch.pipeline.extract.summaries.classifier import BIAS, KINDS, LABELS, NONE, REFUSAL, SCALE, Classifier
from spanwatch.pipeline.extract.summaries.components import sentences_of
from spanwatch.pipeline.extract.summaries.features import CONTEXT, EVIDENCE, IMPERSONAL
from spanwatch.pipeline.extract.summaries.gate import MIN_SCORE, Feature, gate_features, gate_letters, load_gate
from spanwatch.pipeline.extract.summaries.language import load_language
from spanwatch.pipeline.extract.summaries.pipeline import build
from spanwatch.pipeline.extract.summaries.prose import hide_quotations
from spanwatch.pipeline.extract.summaries.screen import MIN_SUM, load_screen, rough_sentences
from spanwatch.pipeline.extract.summaries.tidy import TidyText
from spanwatch.pipeline.extract.summaries.wording import LANGUAGES, load_wordings

SENTENCES = Path(__file__).with_name("sentences")
SHARED = ""
"""In place of a language's code, for the weights that all share."""
INVERSE_PENALTY = 1.1
PATTERN_VALUE, CLASS_VALUE, WORD_VALUE = 1.3, 0.5, 0.8
"""What a feature counts for. The larger, the less its weight is penalised, and the more credit it takes."""
PADDED_SHARE = 0.4
"""The part of an example's weight that goes to its padded row."""
PLAIN_WEIGHT = 4
"""For the screen and the gate, what a harmless sentence without evidence counts for. Most real sentences are such."""
LEAN = 20
"""Added to the log odds of trouble. Without it, cross-validation shows more misses than false matches."""
MIN_WEIGHT = 3
"""Smaller weights are not stored."""
FOLDS = 5
_CHOICE = re.compile(r"\{([^{}]*\|[^{}]*)\}")


class Example(NamedTuple):
    code: str
    topic: str
    line: str
    sentence: str
    label: str
    weight: float
    features: Counter[str]
    gate_features: Counter[str]
    screen_features: Counter[str]


def variants(line: str) -> list[str]:
    """`{a|b} x {c|d}` gives `a x c` and `b x d`. A shorter choice starts over."""
    parts = [part.split("|") if at % 2 else [part] for at, part in enumerate(_CHOICE.split(line))]
    return ["".join(part[turn % len(part)] for part in parts) for turn in range(max(map(len, parts)))]


def read_examples(languages: Path = LANGUAGES, sentences: Path = SENTENCES) -> list[Example]:
    examples = []
    for code in load_wordings(languages):
        language = load_language(languages / code)
        nlp, gate, screen = build(language, trained=False), load_gate(language), load_screen(language)
        for path in sorted((sentences / code).glob("*.txt")):
            label, _, topic = path.stem.partition("-")
            if label not in LABELS:
                raise SystemExit(f"{path}: a file's name must start with one of {', '.join(LABELS)}")
            for line in path.read_text(encoding="utf-8").splitlines():
                texts = variants(line) if line.strip() and not line.startswith("# ") else []
                for text in texts:
                    own = hide_quotations(text)
                    letters, words = gate_letters(own), b" ".join(rough_sentences(own)).split()
                    features = (
                        Counter(sentences_of(nlp(TidyText(own).text))[0].features),
                        Counter(map(_stored, gate_features(letters, gate.classes(letters)) - {BIAS})),
                        Counter(name for word in words for name in screen.features(word)),
                    )
                    examples.append(Example(code, topic, line, text, label, len(texts) ** -0.5, *features))
    return examples


def _stored(feature: Feature) -> str:
    return feature if isinstance(feature, str) else " ".join(feature)


def _column(code: str, feature: str) -> str:
    return f"{SHARED if feature == feature.upper() else code} {feature}"


def _value(column: str) -> float:
    if column[0] != " ":
        return WORD_VALUE
    return PATTERN_VALUE if column[1] in (EVIDENCE, CONTEXT) else CLASS_VALUE


def _is_plain(example: Example) -> bool:
    return example.label == NONE and EVIDENCE in example.features


def _partners(examples: list[Example]) -> list[int]:
    """For each example, the place of a harmless one in its language; its own, if there is none."""
    harmless = defaultdict(list)
    for at, each in enumerate(examples):
        if _is_plain(each):
            harmless[each.code].append(at)
    choices = (harmless[each.code] or [at] for at, each in enumerate(examples))
    return [some[crc32(each.sentence.encode()) % len(some)] for each, some in zip(examples, choices, strict=True)]


class Table:
    """Examples as a sparse matrix, with a column for each feature that at least two lines have.

    Each example has a second row, padded with a harmless sentence. Real answers run longer than the examples, and
    this teaches that ordinary words neither make trouble nor cancel it.
    """

    def __init__(self, examples: list[Example], features: list[Counter[str]], plain_weight: float = 1) -> None:
        rows = [
            {_column(each.code, name): count for name, count in counts.items()}
            for each, counts in zip(examples, features, strict=True)
        ]
        seen = {(each.line, column) for each, row in zip(examples, rows, strict=True) for column in row}
        values = {name: _value(name) for name, lines in Counter(name for _, name in seen).items() if lines >= 2}
        of_the_whole = {name for name in values if name.startswith(_column(SHARED, EVIDENCE)) or IMPERSONAL in name}
        for at, partner in enumerate(_partners(examples)):
            rows.append({name: count for name, count in rows[partner].items() if name not in of_the_whole} | rows[at])
        vectorizer = DictVectorizer()
        self._matrix = vectorizer.fit_transform(
            {name: count * values[name] for name, count in row.items() if name in values} for row in rows
        )
        self._values = [values[name] for name in vectorizer.feature_names_]
        weights = [each.weight * (plain_weight if _is_plain(each) else 1) for each in examples]
        self._importance = np.outer([1 - PADDED_SHARE, PADDED_SHARE], weights).ravel()
        self.labels = np.array([each.label for each in examples] * 2)
        self.is_unpadded = np.arange(len(rows)) < len(examples)
        self.columns = [name.split(" ", 1) for name in (_column(SHARED, BIAS), *vectorizer.feature_names_)]
        """The language and the feature of each weight."""

    def regress(self, targets: NDArray, rows: NDArray | slice = slice(None)) -> dict[object, list[int]]:
        """The weights of a logistic regression, for each target."""
        model = LogisticRegression(C=INVERSE_PENALTY, solver="newton-cg", tol=1e-6)
        with threadpool_limits(1):
            model.fit(self._matrix[rows], targets[rows], self._importance[rows])
        weights = np.rint(np.column_stack([model.intercept_, model.coef_ * self._values]) * SCALE).astype(int)
        both_sides = np.vstack([-weights, weights]) if len(weights) == 1 else weights
        return dict(zip(model.classes_.tolist(), both_sides.tolist(), strict=True))


def fit(examples: list[Example]) -> dict[str, dict]:
    """The content of each file of weights, by its path."""
    codes = {each.code for each in examples}
    files: dict[str, dict] = defaultdict(dict)

    table = Table(examples, [each.features for each in examples])
    troubled = np.isin(table.labels, KINDS)
    heads = table.regress(troubled)
    heads[True][0] += LEAN
    for rows_of_head in (troubled, ~troubled):
        heads |= table.regress(table.labels, rows_of_head & table.is_unpadded)
    unused = [-100 * SCALE] + [0] * (len(table.columns) - 1)
    rows = zip(*(heads.get(head, unused) for head in (True, *LABELS)), strict=True)
    for (code, name), row in zip(table.columns, rows, strict=True):
        if name == BIAS or max(map(abs, row)) >= MIN_WEIGHT:
            files[str(Path(code, "weights.json"))][name] = list(row)

    for stage in ("gate", "screen"):
        table = Table(examples, [getattr(each, f"{stage}_features") for each in examples], PLAIN_WEIGHT)
        weights = table.regress(np.isin(table.labels, (*KINDS, REFUSAL)))[True]
        for (code, name), weight in zip(table.columns, weights, strict=True):
            for each in codes if code == SHARED else [code]:
                if name == BIAS or abs(weight) >= MIN_WEIGHT:
                    files[f"{each}/{stage}.json"][name] = weight
    return files


def write(files: dict[str, dict], languages: Path = LANGUAGES) -> None:
    for path, weights in files.items():
        text = json.dumps(weights, separators=(",", ":"), ensure_ascii=False)
        (languages / path).write_text(text + "\n", encoding="utf-8")


def _score(weights: dict[str, int], features: Counter[str]) -> int:
    return weights[BIAS] + sum(weights.get(name, 0) * count for name, count in features.items())


def _fold(example: Example) -> int:
    """The sentences of a topic share a fold, as they share their words. So do the variants of a line without one."""
    return crc32((example.topic or example.line).encode()) % FOLDS


def cross_validate(examples: list[Example], verbose: bool) -> None:
    tallies: dict[str, Counter[str]] = {each.code: Counter() for each in examples}
    for fold in range(FOLDS):
        files = fit([each for each in examples if _fold(each) != fold])
        classifiers = {code: Classifier(files["weights.json"] | files[f"{code}/weights.json"]) for code in tallies}
        for each in (each for each in examples if _fold(each) == fold):
            passes = (
                _score(files[f"{each.code}/screen.json"], each.screen_features) >= MIN_SUM
                and _score(files[f"{each.code}/gate.json"], each.gate_features) >= MIN_SCORE
            )
            label = classifiers[each.code].label(each.features)[0] if passes else NONE
            truth, flag = each.label in KINDS, label in KINDS
            tallies[each.code].update(true=truth, flagged=flag, hits=truth and flag, kind=truth and label == each.label)
            if verbose and truth != flag:
                print(f"{each.label} as {label}: {each.sentence}")
    for code, tally in tallies.items():
        hits = tally["hits"]
        print(
            f"{code}: precision {hits / tally['flagged']:.3f}, recall {hits / tally['true']:.3f},"
            f" F1 {2 * hits / (tally['flagged'] + tally['true']):.3f}, right kind {tally['kind'] / hits:.3f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cross-validate", action="store_true", help="measure on held-out sentences; write nothing")
    parser.add_argument("--verbose", action="store_true", help="print the sentences that are missed")
    options = parser.parse_args()
    examples = read_examples()
    for code in load_wordings(LANGUAGES):
        own = [each for each in examples if each.code == code]
        print(f"{code}: {len(own)} sentences from {len({each.line for each in own})} lines")
    if options.cross_validate:
        cross_validate(examples, options.verbose)
    else:
        write(fit(examples))


if __name__ == "__main__":
    main()
