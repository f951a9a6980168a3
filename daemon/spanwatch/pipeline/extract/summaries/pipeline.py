"""The pipeline that labels sentences: spaCy's tokenizer, features, classifier."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import chain

import spacy
from spacy.attrs import NORM  # type: ignore[import-not-found]

from spanwatch.pipeline.extract.summaries.classifier import Classifier, Label, decide
from spanwatch.pipeline.extract.summaries.features import Featurizer
from spanwatch.pipeline.extract.summaries.language import Language
from spanwatch.pipeline.extract.summaries.prose import HIDDEN

MAX_STRINGS = 30_000
"""spaCy keeps every word it has seen; at this many the pipeline is built anew."""
_REMEMBERED = 4096
_AT_ONCE = 64
_UNKNOWN = ("", 0.0)
_LONGEST_WORD = 24
# Besides making ids and amounts alike, these keep the tokenizer from its quadratic case, long runs of marks.
_QUOTATION = re.compile(f"{HIDDEN}+")
_NAME = re.compile(rf"(?<![\w'])\w++(?:[./@]\w++)++(?<!\d)|\w{{{_LONGEST_WORD + 1},}}")
_NUMBER = re.compile(r"\b\w*?\d(?:\w|[.,:/-]\d)*+")
_OTHER_MARKS = re.compile(r"[^\w\s',;:?(]+|_+|(?<!\w)'+|'+(?!\w)")
_PUNCTUATION = re.compile(r"([,;:?(])[,;:?(]*")


@lru_cache(_REMEMBERED)
def _tidy(chunk: str) -> list[str]:
    if chunk.isalpha() and len(chunk) <= _LONGEST_WORD:
        return [chunk]
    text = _NUMBER.sub("0", _NAME.sub("quoted", _QUOTATION.sub(" quoted ", chunk)))
    return _PUNCTUATION.sub(r" \1 ", _OTHER_MARKS.sub(" ", text)).split()


class Pipeline:
    """Without a classifier it stops at the features, which is what training needs."""

    def __init__(self, language: Language, classifier: Classifier | None = None, max_strings: int = MAX_STRINGS):
        self._language = language
        self._classifier = classifier
        self._featurizer = Featurizer(language)
        self._max_strings = max_strings
        self._build()
        # Agents repeat their stock phrases.
        self._labels: dict[str, Label] = {}

    @property
    def strings(self) -> int:
        return len(self._nlp.vocab.strings)

    def __call__(self, sentence: str) -> list[str]:
        return self.pipe([sentence])[0]

    def pipe(self, sentences: Sequence[str]) -> list[list[str]]:
        """The features of each."""
        if max(self.strings, len(self._stems)) > self._max_strings:
            self._build()
        return list(map(self._featurizer, list(map(self._stems_of, sentences))))

    def labels(self, sentences: Iterable[str]) -> dict[str, Label]:
        assert self._classifier is not None
        labels = {sentence: self._labels.get(sentence, _UNKNOWN) for sentence in sentences}
        new = [sentence for sentence, label in labels.items() if label is _UNKNOWN]
        for start in range(0, len(new), _AT_ONCE):
            some = new[start : start + _AT_ONCE]
            if len(self._labels) >= _REMEMBERED:
                self._labels.clear()
            for sentence, features in zip(some, self.pipe(some), strict=True):
                labels[sentence] = self._labels[sentence] = decide(self._classifier.probabilities(features))
        return labels

    def _stems_of(self, sentence: str) -> list[str]:
        """No token spans a space, so a word is tokenised only once, and most sentences need no spaCy document."""
        known, stems = self._stems.get, list[str]()
        for chunk in sentence.lower().replace(" - ", " ; ").split():
            stems += (chunk.isalpha() and known(chunk)) or chain.from_iterable(map(self._tokenised, _tidy(chunk)))
        return stems

    def _tokenised(self, word: str) -> tuple[str, ...]:
        """From the tokens' norms, in which `can't` is `can` and `not`."""
        if (stems := self._stems.get(word)) is None:
            stems = self._stems[word] = tuple(self._language.stem(token.norm_) for token in self._nlp.tokenizer(word))
        return stems

    def _build(self) -> None:
        self._nlp = spacy.blank(self._language.code)
        # Shapes, prefixes and the like are unused, and are most of what a new word costs.
        vocab = self._nlp.vocab
        vocab.lex_attr_getters = {NORM: vocab.lex_attr_getters[NORM]}  # type: ignore[attr-defined]
        self._stems: dict[str, tuple[str, ...]] = {}


@cache
def trained_pipeline(language: Language) -> Pipeline:
    return Pipeline(language, Classifier.load(language.weights_path))
