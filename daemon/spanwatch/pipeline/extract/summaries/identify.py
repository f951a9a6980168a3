"""Decide which language an answer is in, by letting its words vote."""

from __future__ import annotations

import re
from collections import Counter
from functools import cache
from itertools import chain
from pathlib import Path

import msgspec

from spanwatch.pipeline.extract.summaries.prose import words_of
from spanwatch.pipeline.extract.summaries.wording import Wording, load_wordings

_OPENING, _SAMPLE = 300, 600
_CLEAR_VOTES = 5
_WORD = re.compile(r"(?<![\w./@-])[^\W\d_]{2,30}(?![\w/@-]|\.\w)")
_RUNNING_TEXT = re.compile(r"(?<!\S)[^\W\d_]{2,30}(?= [^\W\d_])")
_OTHER_SCRIPT = re.compile(r"[^\W\d_\x00-\u024f\u1e00-\u1eff]")


class Identifier:
    """Languages that cannot be read stand for election too, or Portuguese would pass for Spanish."""

    def __init__(self, folder: Path) -> None:
        self._readable = load_wordings(folder)
        others = msgspec.toml.decode((folder / "unreadable.toml").read_bytes(), type=dict[str, Wording])
        self._wordings = others | self._readable
        self.default = next(iter(self._readable))
        self._voters: dict[bytes, list[str]] = {}
        for code, wording in self._wordings.items():
            for word in set(words_of(wording.common)):
                self._voters.setdefault(word, []).append(code)
        self._words = frozenset(self._voters)
        self._default_words = frozenset(words_of(self._readable[self.default].common))
        self._only_default = frozenset(word for word, codes in self._voters.items() if codes == [self.default])
        self._spellings = {code: re.compile(each.spelling) for code, each in self._wordings.items() if each.spelling}

    def __call__(self, text: str, letters: bytes) -> str | None:
        """The code of a readable language, or None. Names, numbers and tables are in no language, and can be read."""
        words = self._words.intersection(letters[:_OPENING].split())
        usual = len(words & self._default_words)
        # Short words such as `in` and `a` are also Italian, so it takes one that no other language has.
        if usual * 4 > len(words) * 3 and len(words & self._only_default) >= (1 if text.isascii() else 2):
            return self.default
        sample = text[:_SAMPLE]
        words = self._words.intersection(letters[: 4 * _SAMPLE].split())
        votes = Counter(chain.from_iterable(map(self._voters.__getitem__, words)))
        if not sample.isascii() and _is_in_other_script(sample, usual):
            return None
        ranked = [count for _, count in votes.most_common(2)] + [0, 0]
        if ranked[0] < _CLEAR_VOTES or ranked[0] - ranked[1] < 2:
            votes.update(self._by_spelling(sample))
        best = max(self._readable, key=votes.__getitem__)
        rival = max((count for code, count in votes.items() if code not in self._readable), default=0)
        if rival > votes[best] and _is_prose(sample, rival):
            return None
        return None if _is_unknown_prose(sample, votes[best]) else best

    def _by_spelling(self, sample: str) -> list[str]:
        """A vote for each word that is spelt as in a language. Names, which have a capital, have none."""
        first, *rest = _WORD.findall(sample) or [""]
        words = " ".join({word for word in (first.lower(), *rest) if word.islower()})
        return [code for code, spelling in self._spellings.items() for _ in spelling.findall(words)]


def _is_in_other_script(sample: str, usual: int) -> bool:
    letters = len(_OTHER_SCRIPT.findall(sample))
    return letters >= 2 and letters * (2 if usual >= 2 else 4) > sum(map(str.isalpha, sample))


def _is_prose(sample: str, votes: int) -> bool:
    """Whether the votes come from sentences, and not from a stray word or from names such as `Via della Spiga`."""
    words = _WORD.findall(sample)
    lower = sum(word.islower() for word in words)
    return votes >= _CLEAR_VOTES or (votes * 4 >= len(words) and lower * 2 >= len(words) - 1 > 0)


def _is_unknown_prose(sample: str, votes: int) -> bool:
    """Whether there are sentences, in which hardly a word is known."""
    if votes >= _CLEAR_VOTES:
        return False
    running = sum(word.islower() for word in _RUNNING_TEXT.findall(sample))
    return running >= (5 if sample.isascii() else 3) + 6 * votes and running * 3 >= len(sample.split())


@cache
def load_identifier(folder: Path) -> Identifier:
    return Identifier(folder)
