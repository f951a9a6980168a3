"""Search for many lists of words in one pass over a text that `letters_of` has prepared."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import re2

from spanwatch.pipeline.extract.summaries.prose import words_of

_MAX_MEMORY = 32 << 20


def word_search(patterns: Iterable[str]) -> Callable[[bytes], list[int] | None]:
    """A function that gives the numbers of the patterns which a text has."""
    options = re2.Options()
    options.encoding, options.max_mem = re2.Options.Encoding.LATIN1, _MAX_MEMORY
    search = re2.Set.SearchSet(options)
    for pattern in patterns:
        search.Add(pattern.encode())
    search.Compile()
    match: Callable[[bytes], list[int] | None] = search.Match
    return match


def any_of(entries: str) -> str:
    """A pattern for the words of a list as they are written. That of an empty list matches nothing."""
    phrases = (b" +".join(words_of(entry)).decode() for entry in entries.split())
    return f" (?:{'|'.join(filter(None, phrases)) or '!'}) "
