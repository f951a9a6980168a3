"""The first and cheapest test of an answer: a sum of weights for the words of each sentence."""

from __future__ import annotations

import math
from collections import defaultdict
from functools import cache, cached_property, lru_cache

import msgspec

from spanwatch.pipeline.extract.summaries.classifier import BIAS, PERSONAL, SCALE, least_odds
from spanwatch.pipeline.extract.summaries.language import Language

MIN_SUM = -2.0 * SCALE
"""The lowest log odds of trouble or refusal, by a sentence's single words, at which the gate looks at it."""
MAX_REMEMBERED = 50_000
"""Words whose weights are kept."""
_LONGEST_WORD, _LONGEST_STOCK_SENTENCE = 40, 200
_STOCK_SENTENCES = 8192
_IN_PHRASE = "~"

Place = tuple[int, int]
"""Where a sentence starts and ends."""


def _rough(char: str) -> str:
    if char.isdigit():
        return "0"
    if char in ".!":
        return "."
    return char.lower() if char.isalpha() or char == "\n" else " "


_ROUGH = "".join(_rough(chr(byte)) for byte in range(256)).encode("latin-1")


def rough_sentences(text: str) -> list[bytes]:
    """Lower-case words, with a byte for each character and one between sentences, so that positions fit the text."""
    # The encoder writes a question mark for what it lacks, so real ones go first.
    return text.replace("?", ".").encode("latin-1", "replace").translate(_ROUGH).replace(b". ", b" \n").split(b"\n")


class Screen(dict[bytes, int]):
    """The weight of each word that was met, which is that of its stem and of its classes."""

    def __init__(self, language: Language) -> None:
        self._language = language
        # Agents repeat their sentences, but for the numbers.
        self._stock_sum = lru_cache(_STOCK_SENTENCES)(self._sum)
        self._classes: defaultdict[str, set[str]] = defaultdict(set)
        for name, entries in language.classes.items():
            for words in (b" ".join(rough_sentences(entry)).decode("latin-1").split() for entry in entries):
                # A phrase is known here only by its longest word.
                if words:
                    self._classes[language.stem(max(words, key=len))].add(_IN_PHRASE * (len(words) > 1) + name)
        self._personal = frozenset(
            word
            for name in PERSONAL
            for entry in language.classes.get(name, ())
            for word in rough_sentences(entry)[0].split()
        )

    def suspects(self, text: str) -> list[Place]:
        """The sentences that may tell of trouble."""
        for_length = SCALE * math.log(least_odds(len(text)))
        needed = MIN_SUM - self._weights[BIAS] + for_length
        end, places = -1, []
        for sentence in rough_sentences(text):
            end += len(sentence) + 1
            weigh = self._stock_sum if len(sentence) <= _LONGEST_STOCK_SENTENCE else self._sum
            spare = weigh(sentence) - needed
            # As in `needed_odds`, the length counts twice against an impersonal sentence.
            if spare >= 0 and (spare >= for_length or self._is_personal(sentence)):
                places.append((end - len(sentence), end))
        return places

    def features(self, rough_word: bytes) -> list[str]:
        word = rough_word.decode("latin-1").strip(".")
        if not word.isalpha():
            return ["NUMBER"] if "0" in word else []
        stem = self._language.stem(word)
        person = ["I"] if word.endswith(self._language.first_person_endings) else []
        return [word, *person, *self._classes.get(stem, ())]

    def _is_personal(self, sentence: bytes) -> bool:
        words = sentence.replace(b".", b" ").split()
        endings = self._language.first_person_endings
        if not self._personal.isdisjoint(words):
            return True
        return bool(endings) and any(word.decode("latin-1").endswith(endings) for word in words)

    def _sum(self, sentence: bytes) -> float:
        return sum(map(self.__getitem__, words)) if (words := sentence.split()) else -math.inf

    def __missing__(self, word: bytes) -> int:
        if len(word) > _LONGEST_WORD:
            return 0
        if len(self) >= MAX_REMEMBERED:
            self.clear()
        weight = self[word] = sum(self._weights.get(name, 0) for name in self.features(word))
        return weight

    @cached_property
    def _weights(self) -> dict[str, int]:
        return msgspec.json.decode((self._language.folder / "screen.json").read_bytes(), type=dict[str, int])


@cache
def load_screen(language: Language) -> Screen:
    return Screen(language)
