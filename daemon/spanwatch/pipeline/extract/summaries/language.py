"""What the reader knows of a language, all of it loaded from a folder of data."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

import msgspec

from spanwatch.pipeline.extract.summaries.prose import words_of

STEM_MARK = "-"
"""Ends a stem, so that the stem of `note` is not the word `not`."""
_SHORTEST_STEM = 3
_OPENING = 60


class Grammar(msgspec.Struct, forbid_unknown_fields=True):
    """The content of `grammar.toml`, which all languages share and which explains each key."""

    exact: list[str]
    stemmed: list[str]
    faults: str
    evidence: dict[str, list[str]]
    context: dict[str, list[str]]


class Lexicon(msgspec.Struct, forbid_unknown_fields=True):
    """The content of `lexicon.toml`; the English one explains each key. In lists of words, `_` joins a phrase."""

    classes: dict[str, str]
    suffixes: str = ""
    unstemmed: str = ""
    compound_heads: str = ""
    first_person_endings: str = ""
    negation_follows: bool = False
    success: str = ""
    not_success: str = ""
    rule_words: str = ""
    aside: str = "(?!)"
    lead_in: str = "(?!)"


class Language:
    def __init__(self, folder: Path) -> None:
        self.code = folder.name
        self.folder = folder
        self.grammar = msgspec.toml.decode((folder.parent / "grammar.toml").read_bytes(), type=Grammar)
        self.lexicon = lexicon = msgspec.toml.decode((folder / "lexicon.toml").read_bytes(), type=Lexicon)
        if unknown := lexicon.classes.keys() - {*self.grammar.exact, *self.grammar.stemmed}:
            raise ValueError(f"{folder / 'lexicon.toml'}: grammar.toml has no class {', '.join(sorted(unknown))}")
        self.classes = {
            name.upper(): [entry.replace("_", " ") for entry in entries.split()]
            for name, entries in lexicon.classes.items()
        }
        """The words and phrases of each word class."""
        self.suffixes = sorted(lexicon.suffixes.split(), key=len, reverse=True)
        self.compound_heads = lexicon.compound_heads.split()
        self.first_person_endings = tuple(lexicon.first_person_endings.split())
        self.negators = frozenset(word.decode() for word in words_of(self._single_words("not", "none")))
        self.lead_in = re.compile(lexicon.lead_in, re.VERBOSE)
        self._aside = re.compile(lexicon.aside, re.VERBOSE)
        self.unstemmed = frozenset(f"{lexicon.unstemmed} {self._single_words(*self.grammar.exact)}".split())
        self._heads = [self._cut(head) for head in self.compound_heads]

    def stem(self, word: str) -> str:
        """The form in which a word's inflections meet. That of a compound is its head's: `Serverfehler` is `Fehler`."""
        word = word.lower()
        if word in self.unstemmed or not word.isalpha():
            return word
        stem = self._cut(word)
        return next((head for head in self._heads if stem[_SHORTEST_STEM:].endswith(head)), stem) + STEM_MARK

    def is_aside(self, sentence: str) -> bool:
        """Whether a sentence begins as an offer or an instruction does."""
        return bool(self._aside.match(b" ".join(words_of(sentence[:_OPENING])).decode()))

    def _cut(self, word: str) -> str:
        for suffix in self.suffixes:
            if word.endswith(suffix) and len(word) - len(suffix) >= _SHORTEST_STEM:
                word = word[: -len(suffix)]
                break
        return word[:-1] if len(word) > _SHORTEST_STEM and word[-1] == word[-2] else word

    def _single_words(self, *classes: str) -> str:
        return " ".join(word for name in classes for word in self.classes.get(name.upper(), ()) if " " not in word)


@cache
def load_language(folder: Path) -> Language:
    return Language(folder)
