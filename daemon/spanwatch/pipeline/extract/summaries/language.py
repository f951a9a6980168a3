"""What the reader knows of a language, all of it loaded from a folder of data."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path

import msgspec

from spanwatch.pipeline.extract.summaries.prose import spaced, words_of
from spanwatch.pipeline.extract.summaries.spotter import Spotter

LANGUAGES = Path(__file__).with_name("languages")
_SHORTEST_STEM = 3


class Lexicon(msgspec.Struct, forbid_unknown_fields=True):
    """The content of `lexicon.toml`; the English one explains each key. In lists of words, `_` joins a phrase."""

    common: str
    classes: dict[str, str]
    cue_classes: str
    evidence: dict[str, str]
    context: dict[str, str] = {}
    extra_cues: str = ""
    suffixes: str = ""
    unstemmed: str = ""
    negators: str = ""
    success: str = ""
    not_success: str = ""
    rule_words: str = ""
    fault_words: str = ""
    own_voice: str = ""
    aside: str = "(?!)"
    lead_in: str = "(?!)"
    relayed_keys: str = ""


class Language:
    def __init__(self, folder: Path) -> None:
        lexicon = msgspec.toml.decode((folder / "lexicon.toml").read_bytes(), type=Lexicon)
        self.code = folder.name
        self.weights_path = folder / "weights.json"
        self.common = _word_set(lexicon.common)
        self.negators = _word_set(lexicon.negators)
        self.success = _word_set(lexicon.success)
        self.not_success = _word_set(lexicon.not_success) | self.negators
        self.own_voice = _word_set(lexicon.own_voice)
        self.rule_words = _word_set(lexicon.rule_words)
        self.fault_words = _word_set(lexicon.fault_words)
        self.evidence = lexicon.evidence
        self.context = lexicon.context
        self.relayed_keys = _word_set(lexicon.relayed_keys)
        self.lead_in = re.compile(lexicon.lead_in, re.VERBOSE)
        self._aside = re.compile(lexicon.aside.encode(), re.VERBOSE)
        self._suffixes = lexicon.suffixes.split()
        self._unstemmed = frozenset(lexicon.unstemmed.split())

        self.classes: dict[tuple[str, ...], str] = {}
        """By the stems of a word or phrase. Of two classes that list it, the first has it."""
        for name, entries in lexicon.classes.items():
            for entry in entries.split():
                self.classes.setdefault(tuple(self.stem(word) for word in entry.split("_")), name)

        cues = " ".join([lexicon.extra_cues, *(lexicon.classes[name] for name in lexicon.cue_classes.split())]).split()
        self._cue_words = self._inflected(cue for cue in cues if "_" not in cue) | self.negators
        self.cues = self._cue_words | {b" ".join(words_of(cue)) for cue in cues if "_" in cue}
        self.known = self.common | self._inflected(" ".join(lexicon.classes.values()).replace("_", " ").split())
        lines = (LANGUAGES / "common-words.txt").read_text(encoding="utf-8").splitlines()
        self.foreign = _word_set(" ".join(line for line in lines if not line.startswith("#"))) - self.known
        """Frequent words of other languages."""

    @cached_property
    def spot(self) -> Spotter:
        """Finds all that matters of an answer as a whole."""
        return Spotter(self.common | self.foreign | self.cues | self.success | self.rule_words)

    def has_cue(self, words: list[bytes]) -> bool:
        """Whether a sentence is worth classifying."""
        if self._cue_words.isdisjoint(words) and self.cues.isdisjoint(self.spot(spaced(words))):
            return False
        return not self._aside.match(b" ".join(words[:8]))

    def stem(self, word: str) -> str:
        if word in self._unstemmed:
            return word
        for suffix in self._suffixes:
            if word.endswith(suffix) and len(word) - len(suffix) >= _SHORTEST_STEM:
                word = word[: -len(suffix)]
                break
        return word[:-1] if len(word) > _SHORTEST_STEM and word[-1] == word[-2] else word

    def _inflected(self, words: Iterable[str]) -> frozenset[bytes]:
        stems = {self.stem(word) for word in words}
        forms = (
            base + suffix for stem in stems for base in (stem, stem + stem[-1]) for suffix in ("", *self._suffixes)
        )
        return frozenset(form.encode() for form in forms if self.stem(form) in stems)


@cache
def load_languages(folder: Path) -> tuple[Language, ...]:
    return tuple(Language(path.parent) for path in sorted(folder.glob("*/lexicon.toml")))


def _word_set(words: str) -> frozenset[bytes]:
    return frozenset(words_of(words))
