"""Named patterns over word classes, of which only those are tried whose classes a sentence has."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import reduce
from operator import or_

_NAME = re.compile(r"[A-Z_]+")
_INNERMOST_GROUP = re.compile(r"\([^()]*\)")
_ITEM = re.compile(r"(\[[^\]]*\]|[A-Z_]++)\s*+(?![?*]|\{[0,])")
"""A class or a choice of classes that is not optional."""
_CHECKED_ITEMS = 3


class Patterns:
    """With a letter for each class, a pattern over words is a plain regular expression.

    Each alternative of a pattern has a bit in each of a few rows, one for an item that it cannot do without. A class
    sets the bits of the items that it fits. An alternative is tried if the sentence sets its bit in every row.
    """

    def __init__(self, patterns: Mapping[str, str], classes: Iterable[str], clause_ends: Iterable[str]) -> None:
        self._letters: dict[str | None, str] = {name: chr(0x100 + at) for at, name in enumerate(classes)}
        self._in_clause = f"[^{''.join(self._letters[name] for name in clause_ends)}]"
        self._letters[None] = "w"
        alternatives = [(name, each) for name, text in patterns.items() for each in _alternatives(text)]
        self._searches = [(name, self._compile(text).search) for name, text in alternatives]
        self._bits = dict.fromkeys(self._letters, 0)
        self._always = 0
        for column, (_, text) in enumerate(alternatives):
            items = _required(text)
            for row in range(_CHECKED_ITEMS):
                bit = 1 << (row * len(alternatives) + column)
                if row >= len(items):
                    self._always |= bit
                for name in items[row] if row < len(items) else ():
                    self._bits[name] |= bit

    def found_in(self, classes: list[str | None]) -> list[str]:
        """The names of the patterns that fit words of these classes, in their given order."""
        rows = candidates = reduce(or_, map(self._bits.__getitem__, set(classes)), self._always)
        for row in range(1, _CHECKED_ITEMS):
            candidates &= rows >> (row * len(self._searches))
        letters = "".join(map(self._letters.__getitem__, classes))
        found: list[str] = []
        while candidates:
            column = candidates.bit_length() - 1
            candidates ^= 1 << column
            name, search = self._searches[column]
            if name not in found and search(letters):
                found.append(name)
        return found[::-1]

    def _compile(self, pattern: str) -> re.Pattern[str]:
        lettered = _NAME.sub(lambda name: self._letters[name[0].lower()], pattern)
        return re.compile("".join(lettered.split()).replace("~", self._in_clause))


def _outside_groups(pattern: str) -> str:
    """With dots in place of what is in parentheses."""
    while "(" in pattern and (masked := _INNERMOST_GROUP.sub(lambda group: "." * len(group[0]), pattern)) != pattern:
        pattern = masked
    return pattern


def _alternatives(pattern: str) -> list[str]:
    return [pattern[slice(*each.span())] for each in re.finditer(r"[^|]+", _outside_groups(pattern))]


def _required(alternative: str) -> list[list[str]]:
    """For each item that must be there, the classes that fit it. The last come first, as the first are often `I`."""
    certain = re.sub(r"\[[^\]]*\](?=\s*(?:[?*]|\{[0,]))|\[[^\]]*[\^w][^\]]*\]", ".", _outside_groups(alternative))
    return [[name.lower() for name in _NAME.findall(item)] for item in reversed(_ITEM.findall(certain))]
