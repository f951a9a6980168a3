"""Find which of thousands of words and phrases a text has, in one pass and without splitting it."""

from __future__ import annotations

from collections.abc import Iterable

import re2

_MAX_MEMORY = 32 << 20


class Spotter:
    """An entry is one or more of `words_of`, joined by spaces."""

    def __init__(self, entries: Iterable[bytes]) -> None:
        self._entries = sorted(entries)
        options = re2.Options()
        options.encoding, options.max_mem = re2.Options.Encoding.LATIN1, _MAX_MEMORY
        self._set = re2.Set.SearchSet(options)
        for entry in self._entries:
            self._set.Add(b" %b " % b" +".join(map(re2.escape, entry.split())))
        self._set.Compile()

    def __call__(self, letters: bytes) -> set[bytes]:
        """The entries in a text that `letters_of` or `spaced` has prepared."""
        return set(map(self._entries.__getitem__, self._set.Match(letters) or ()))
