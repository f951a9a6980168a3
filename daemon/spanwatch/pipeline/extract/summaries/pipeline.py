"""The spaCy pipeline of a language, which splits a passage into sentences and labels them."""

from __future__ import annotations

from functools import cache, lru_cache
from typing import NamedTuple

import spacy
from spacy.attrs import IS_PUNCT, NORM  # type: ignore[import-not-found]
from spacy.lang import char_classes
from spacy.lang.lex_attrs import is_punct
from spacy.language import Language as Nlp

from spanwatch.pipeline.extract.summaries.components import sentences_of
from spanwatch.pipeline.extract.summaries.language import Language
from spanwatch.pipeline.extract.summaries.tidy import TidyText

MAX_STRINGS = 50_000
"""spaCy keeps every word that it has seen; at this many the pipeline is built anew."""
_REMEMBERED = 2048
_SMALL_LETTERS = "a-zß-öø-ÿœ"


class Labelled(NamedTuple):
    """A sentence, by its place in a passage."""

    start: int
    end: int
    label: str
    chance: float
    """That it tells of trouble."""
    names_fault: bool
    classes: set[str]


def build(language: Language, trained: bool = True) -> Nlp:
    """Untrained, it takes a text as one sentence and stops at its features, which is what training needs."""
    nlp = _blank(language.code)
    # A token's norm is its stem. Shapes, prefixes and the like are unused, and are most of what a new word costs.
    nlp.vocab.lex_attr_getters = {NORM: language.stem, IS_PUNCT: is_punct}  # type: ignore[attr-defined]
    for lexeme in nlp.vocab:
        lexeme.norm_ = language.stem(lexeme.text)
    # Tidying has left no address and no hyphen, which these slow expressions look for.
    for expression in ("token_match", "url_match"):
        # Each assignment makes the tokenizer load its exceptions again.
        if getattr(nlp.tokenizer, expression):
            setattr(nlp.tokenizer, expression, None)
    config = {"folder": str(language.folder)}
    nlp.add_pipe("sentencizer", config={"punct_chars": [".", "!", "?"] if trained else ["\n"]})
    nlp.add_pipe("spanwatch_word_classes", config=config)
    nlp.add_pipe("spanwatch_join_contrasts")
    nlp.add_pipe("spanwatch_features", config=config)
    if trained:
        nlp.add_pipe("spanwatch_labels", config=config)
    return nlp


def _blank(code: str) -> Nlp:
    """On import, spaCy's French takes seconds to compile hundreds of copies of the small letters of every script."""
    every_letter, char_classes.ALPHA_LOWER = char_classes.ALPHA_LOWER, _SMALL_LETTERS
    try:
        return spacy.blank(code)
    finally:
        char_classes.ALPHA_LOWER = every_letter


class Pipeline:
    def __init__(self, language: Language, max_strings: int = MAX_STRINGS) -> None:
        self._language = language
        self._faults = frozenset(language.grammar.faults.split())
        self._max_strings = max_strings
        self.nlp = build(language)
        # Agents repeat their stock phrases, and tidying has made their ids and amounts alike.
        self._read = lru_cache(_REMEMBERED)(self._read_anew)

    def label(self, passage: str) -> list[Labelled]:
        tidy = TidyText(passage)
        if not tidy.text:
            return []
        sentences = self._read(tidy.text)
        starts = tidy.places([sentence.start for sentence in sentences])
        ends = [*starts[1:], len(passage)]
        return [each._replace(start=start, end=end) for each, start, end in zip(sentences, starts, ends, strict=True)]

    def _read_anew(self, text: str) -> list[Labelled]:
        if len(self.nlp.vocab.strings) > self._max_strings:
            self.nlp = build(self._language)
        return [
            Labelled(each.start, len(text), *each.label, not self._faults.isdisjoint(each.classes), each.classes)
            for each in sentences_of(self.nlp(text))
        ]


@cache
def load_pipeline(language: Language) -> Pipeline:
    return Pipeline(language)
