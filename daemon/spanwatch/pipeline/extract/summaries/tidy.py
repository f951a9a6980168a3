"""Make a passage fit for the tokenizer, and find the way back from its tokens to the passage."""

from __future__ import annotations

import re
from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate

from spanwatch.pipeline.extract.summaries.prose import HIDDEN

_LONGEST_WORD = 40
_LIST_MARK = re.compile(r"\s*(?:(?:[-*+]|#+|[*_]{0,2}\d{1,3}[.)])\s+)?")
_CHUNK = re.compile(r"\S+")
# Besides making ids and amounts alike, these keep the tokenizer from its quadratic case, long runs of marks.
_QUOTATION = re.compile(f"{HIDDEN}+")
_NAME = re.compile(rf"(?<![\w'])\w\w++(?:[./@]\w++)++(?<!\d)|\w{{{_LONGEST_WORD + 1},}}|\b[^\W_]++_\w++")
_NUMBER = re.compile(r"\b\w*?\d(?:\w|[.,:/-]\d)*+")
_STATUS = re.compile(r"(?:40[1348]|429|50[234])[,;:.!]?")
_OTHER_MARKS = re.compile(r"[^\w\s',;:?(.!]+|_+|(?<!\w)'+|'+(?!\w)")
_PUNCTUATION = re.compile(r"([,;:?(!])[,;:?(!.]*|(\.)[.]+")


@lru_cache(8192)
def _tidy(chunk: str) -> str:
    if chunk in ("-", "|"):
        return "; "
    if _STATUS.fullmatch(chunk):
        return f"{chunk[:3]} {_tidy(chunk[3:])}"
    text = _NUMBER.sub("0", _NAME.sub("quoted", _QUOTATION.sub(" quoted ", chunk)))
    return "".join(word + " " for word in _PUNCTUATION.sub(r" \1\2 ", _OTHER_MARKS.sub(" ", text)).split())


class TidyText:
    """A passage without its markup, in which each quotation or id is the word `quoted` and each number is `0`.

    A number that may be the HTTP status of an error is kept.
    """

    def __init__(self, passage: str) -> None:
        mark = _LIST_MARK.match(passage)
        self._passage, self._start = passage, mark.end() if mark else 0
        self._chunks = [
            chunk + " " if chunk.isalpha() and len(chunk) <= _LONGEST_WORD else _tidy(chunk)
            for chunk in passage[self._start :].split()
        ]
        self.text = "".join(self._chunks)

    def places(self, starts: list[int]) -> list[int]:
        """For each position in the tidy text, where its word begins in the passage."""
        if starts == [0]:
            return [self._start]
        ends = list(accumulate(map(len, self._chunks)))
        chunks = [chunk.start() for chunk in _CHUNK.finditer(self._passage, self._start)]
        return [chunks[bisect_right(ends, start)] for start in starts]
