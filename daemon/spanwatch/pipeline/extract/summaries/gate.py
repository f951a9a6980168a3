"""The test between the screen and spaCy, which scores a sentence by its words, their classes and pairs of both."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property, lru_cache
from itertools import combinations, pairwise
from operator import itemgetter

import msgspec

from spanwatch.pipeline.extract.summaries.classifier import BIAS, SCALE, needed_odds
from spanwatch.pipeline.extract.summaries.language import STEM_MARK, Language
from spanwatch.pipeline.extract.summaries.prose import letters_of, words_of
from spanwatch.pipeline.extract.summaries.screen import Place
from spanwatch.pipeline.extract.summaries.word_search import any_of, word_search
from spanwatch.pipeline.extract.summaries.wording import load_wordings

MIN_SCORE = -1.1 * SCALE
"""The lowest log odds of trouble or refusal, by a sentence's rough words, at which it is read."""
MAX_PASSAGE = 2000
"""Characters of a passage that are read."""
_REMEMBERED = 1024
_IDLE_CLASSES = ("BE", "HAVE", "AND", "AS", "ANY", "NOW", "PAUSE", "QUESTION", "QUOTED", "NUMBER", "STATUS")
_DIGITS_ALIKE = bytes.maketrans(b"123456789", b"0" * 9)

Classes = frozenset[str]
Feature = str | tuple[str, ...]
"""A word or a class, or a pair of them. A stored pair has a space between its halves."""


class Gate:
    def __init__(self, language: Language) -> None:
        self._language = language
        patterns = {name: self._any_form(each) for name, each in language.classes.items() if name not in _IDLE_CLASSES}
        patterns["NUMBER"] = " [0-9]"
        if language.first_person_endings:
            patterns["I"] += f"|(?:{'|'.join(language.first_person_endings)}) "
        self._names = list(patterns)
        self._search = word_search(patterns.values())
        self._rule_words = word_search([any_of(language.lexicon.rule_words)])
        # A stop after a short word or number may mark an abbreviation or an ordinal. Unless a common word follows,
        # those stops are left to spaCy, and so is what a contrast continues.
        contrasts = "|".join(re.escape(word.capitalize()) for word in language.classes["CONTRAST"])
        common = "|".join(load_wordings(language.folder.parent)[language.code].common.title().split())
        self._certain_stop = re.compile(
            rf"[.!?](?:(?<=[a-zß-ÿ]{{4}}.)|(?<=[\d.]\d\d.)|(?<=[!?])|(?<![\d.].)(?<![. ]\w.)(?= +(?:{common}) ))"
            rf" +(?=[A-ZÀ-Ý])(?!(?:{contrasts})\b)"
        )
        self._contrast = re.compile(rf" (?:{contrasts})\b")
        # Many suspects are stock phrases, such as `Let me know if you need anything`.
        self._score = lru_cache(_REMEMBERED)(self._score_anew)

    def classes(self, letters: bytes) -> Classes:
        """The classes in a text that `letters_of` has prepared.

        They may be too many, as a phrase does not hide the classes of its words.
        """
        return frozenset(map(self._names.__getitem__, self._search(letters) or ()))

    def cites_rule(self, letters: bytes) -> bool:
        return bool(self._rule_words(letters))

    def passages(self, line: str) -> Iterator[tuple[int, str]]:
        """The parts of a line, each of one or more whole sentences, with their positions."""
        start = 0
        for stop in self._certain_stop.finditer(line):
            yield start, line[start : stop.end()]
            start = stop.end()
        yield start, line[start:]

    def passes(self, text: str, place: Place) -> bool:
        """Whether spaCy should read the sentence at this place of an answer."""
        start, end = place
        sentence = text[start : min(end, start + MAX_PASSAGE)]
        if self._is_likely(sentence, len(text)):
            return True
        # A contrast may need the sentence that it continues.
        if start > 1 and self._contrast.match(text, start - 1):
            before = text[max(0, start - MAX_PASSAGE) : start - 1].rpartition(". ")[2]
            return self._is_likely(f"{before} {sentence}", len(text))
        return False

    def _is_likely(self, sentence: str, length: int) -> bool:
        score, classes = self._score(gate_letters(sentence))
        return score >= MIN_SCORE + SCALE * math.log(needed_odds(length, classes))

    @cached_property
    def _weights(self) -> dict[Feature, int]:
        stored = msgspec.json.decode((self._language.folder / "gate.json").read_bytes(), type=dict[str, int])
        return {tuple(name.split()) if " " in name else name: weight for name, weight in stored.items()}

    @cached_property
    def _class_weights(self) -> list[list[int]]:
        """A table with each pair of classes once, each single class on its diagonal, and a last row of zeros."""
        names = [*self._names, "-"]
        return [[self._weights.get(one if one == other else (one, other), 0) for other in names] for one in names]

    def _score_anew(self, letters: bytes) -> tuple[int, Classes]:
        """The sum of the weights of `gate_features`, without building the many pairs of classes."""
        matches, words = self._search(letters) or (), letters.decode().split()
        # With fewer than two indices, `itemgetter` would give no tuple.
        pick = itemgetter(*matches, -1, -1)
        score = sum(map(sum, map(pick, pick(self._class_weights))))
        features: set[Feature] = {BIAS, *words, *pairwise(words)}
        score += sum(filter(None, map(self._weights.get, features)))
        return score, frozenset(map(self._names.__getitem__, matches))

    def _any_form(self, entries: Iterable[str]) -> str:
        """An expression for every inflection. Entries share their endings, which keeps the automaton small."""
        whole: list[str] = []
        stems: list[str] = []
        endings = f"(?:{'|'.join(self._language.suffixes)})?"
        for entry in entries:
            forms = [self._form(word.decode()) for word in words_of(entry)]
            if forms:
                opening = "".join(form.replace(STEM_MARK, endings) + " +" for form in forms[:-1])
                (stems if forms[-1].endswith(STEM_MARK) else whole).append(opening + forms[-1].rstrip(STEM_MARK))
        choices = [*whole, f"(?:{'|'.join(stems)}){endings}"] if stems else whole
        return f" (?:{'|'.join(choices)}) "

    def _form(self, word: str) -> str:
        stem = self._language.stem(word)
        if not stem.endswith(STEM_MARK):
            return stem
        root = stem[:-1]
        compound = "[^ ]*" if word in self._language.compound_heads else ""
        pattern = f"{compound}{root}{'+' if root[-1].isascii() else ''}"
        # A word that is not stemmed, such as `issued`, is no form of another.
        endings = [each for each in ("", *self._language.suffixes) if root + each not in self._language.unstemmed]
        return pattern + (STEM_MARK if len(endings) > len(self._language.suffixes) else f"(?:{'|'.join(endings)})")


def gate_letters(sentence: str) -> bytes:
    return letters_of(sentence).translate(_DIGITS_ALIKE)


def gate_features(letters: bytes, classes: Classes) -> set[Feature]:
    words = letters.decode().split()
    return {BIAS, *words, *pairwise(words), *classes, *combinations(sorted(classes), 2)}


@cache
def load_gate(language: Language) -> Gate:
    return Gate(language)
