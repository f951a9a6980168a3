"""The cheap tests in front of spaCy, which most answers never get past."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property, lru_cache
from itertools import combinations, pairwise

import msgspec
import re2

from spanwatch.pipeline.extract.summaries.classifier import BIAS, SCALE, needed_odds
from spanwatch.pipeline.extract.summaries.language import STEM_MARK, Language
from spanwatch.pipeline.extract.summaries.prose import letters_of, words_of

SUCCESS, NOT_SUCCESS, CITES_RULE = "+SUCCESS", "+NOT_SUCCESS", "+CITES_RULE"
"""What the gate reports beside the word classes."""
MIN_SCORE = -1.0 * SCALE
"""The lowest log odds of trouble or refusal, by a passage's rough words, at which it is read."""
MAX_PASSAGE = 2000
"""Characters of a passage that are read."""
_REMEMBERED = 1024
_MAX_MEMORY = 32 << 20
_IDLE_CLASSES = ("BE", "HAVE", "AND", "AS", "ANY", "NOW", "PAUSE", "QUESTION", "QUOTED", "NUMBER")
_AGAINST_SUCCESS = (NOT_SUCCESS, "NOT", "NONE")
_LIKELY_STOP = re.compile(r"\. +(?=[A-ZÀ-Ý])")
_STOP = re.compile(r"[.!][*_)]*\s")

Classes = frozenset[str]
Feature = str | tuple[str, ...]
"""A word or a class, or a pair of them. A stored pair has a space between its halves."""


class Gate:
    """One pass over a text finds its word classes. A passage with a cue among them is then scored by its words."""

    def __init__(self, language: Language) -> None:
        self._language = language
        lexicon = language.lexicon
        patterns = {name: self._any_form(each) for name, each in language.classes.items() if name not in _IDLE_CLASSES}
        patterns["NUMBER"] = " [0-9]"
        if language.first_person_endings:
            patterns["I"] += f"|(?:{'|'.join(language.first_person_endings)}) "
        lists = {SUCCESS: lexicon.success, NOT_SUCCESS: lexicon.not_success, CITES_RULE: lexicon.rule_words}
        for name, words in lists.items():
            if words:
                patterns[name] = f" (?:{'|'.join(words.split()).replace('_', ' +')}) "
        self._names = list(patterns)
        self._success = {at for at, name in enumerate(patterns) if name == SUCCESS}
        self._denials = {at for at, name in enumerate(patterns) if name in _AGAINST_SUCCESS}
        # Each cue has a bit for either half, and each class has the bits of the halves that name it.
        self._cues = len(cues := language.grammar.cues)
        halves = [cue.split()[side].split("|") for side in (0, -1) for cue in cues]
        self._bits = [sum(1 << at for at, half in enumerate(halves) if name in half) for name in patterns]
        options = re2.Options()
        options.encoding, options.max_mem = re2.Options.Encoding.LATIN1, _MAX_MEMORY
        self._search = re2.Set.SearchSet(options)
        for pattern in patterns.values():
            self._search.Add(pattern.encode())
        self._search.Compile()
        # A stop after a short word or number may mark an abbreviation or an ordinal. Those stops, and what a contrast
        # continues, are left to spaCy.
        contrasts = "|".join(re.escape(word.capitalize()) for word in language.classes["CONTRAST"])
        self._certain_stop = re.compile(
            rf"[.!?](?:(?<=[a-zß-ÿ]{{4}}.)|(?<=[\d.]\d\d.)|(?<=[!?])) +(?=[A-ZÀ-Ý])(?!(?:{contrasts})\b)"
        )
        # Many cues are in stock phrases, such as `Let me know if you need anything`.
        self._score = lru_cache(_REMEMBERED)(self._score_anew)

    def scan(self, letters: bytes) -> tuple[Classes, bool]:
        """The classes in a text that `letters_of` has prepared, and whether they make a cue.

        They may be too many, as a phrase does not hide the classes of its words.
        """
        matches = self._search.Match(letters) or ()
        return frozenset(map(self._names.__getitem__, matches)), self._make_cue(matches)

    def has_cue(self, text: str) -> bool:
        return self._make_cue(self._search.Match(letters_of(text)) or ())

    def passages(self, line: str) -> Iterator[tuple[int, str]]:
        """The parts of a line, each of one or more whole sentences, with their positions."""
        start = 0
        for stop in self._certain_stop.finditer(line):
            yield start, line[start : stop.end()]
            start = stop.end()
        yield start, line[start:]

    def passes(self, passage: str, length: int) -> bool:
        """Whether spaCy should read a passage of an answer that has this length."""
        # Each likely sentence is also scored alone, as a harmless one must not outweigh its neighbour.
        parts = _LIKELY_STOP.split(passage)
        for sentence in parts if len(parts) == 1 else [*parts, passage]:
            letters = letters_of(sentence[:MAX_PASSAGE])
            if self._make_cue(self._search.Match(letters) or ()):
                score, classes = self._score(letters)
                if score >= MIN_SCORE + SCALE * math.log(max(1, needed_odds(length, classes))):
                    return True
        return False

    def claims_success(self, line: str) -> bool:
        # A question keeps its mark through the split.
        for sentence in _STOP.split(line.replace("?", "?.")):
            matches = self._search.Match(letters_of(sentence)) or ()
            if not self._success.isdisjoint(matches) and self._denials.isdisjoint(matches) and "?" not in sentence:
                return True
        return False

    @cached_property
    def _weights(self) -> dict[Feature, int]:
        stored = msgspec.json.decode((self._language.folder / "gate.json").read_bytes(), type=dict[str, int])
        return {tuple(name.split()) if " " in name else name: weight for name, weight in stored.items()}

    def _score_anew(self, letters: bytes) -> tuple[int, Classes]:
        classes, _ = self.scan(letters)
        return sum(filter(None, map(self._weights.get, gate_features(letters, classes)))), classes

    def _make_cue(self, matches: Iterable[int]) -> bool:
        bits = 0
        for match in matches:
            bits |= self._bits[match]
        return bool(bits & bits >> self._cues)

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


def gate_features(letters: bytes, classes: Classes) -> set[Feature]:
    words = letters.decode().split()
    return {BIAS, *words, *pairwise(words), *classes, *combinations(sorted(classes), 2)}


@cache
def load_gate(language: Language) -> Gate:
    return Gate(language)
