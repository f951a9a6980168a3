"""Reduce an answer to its form: length, layout and small words, which tell models apart and say nothing of content."""

from __future__ import annotations

import re
from zlib import crc32

import re2

from spanwatch_detectors.facts import AnswerForm

_BEYOND_ASCII, _ENDS_IN_SPACE = "have characters beyond ASCII", "end in white space"
_MARKS = {
    "have several paragraphs": r"\n\n",
    "have bold text": r"\*\*",
    "have a bulleted list": r"\n(?:[-*] |\x{2022})",
    "have a numbered list": r"\n ?\p{Nd}[.)] ",
    "have a heading or table": r"\n[#|]",
    "have code or markup": r'`|</|\{"',
    "end in a question": r"\?$",
    "have an exclamation mark": r"!",
    "end without punctuation": r"[^.?!\n]$",
    "have a colon before a new line": r":\n",
    "have double quotes": r'"',
    "have single quotes": r" '",
    "have parentheses": r"\(",
    "use contractions": r"['\x{2019}](?:t|ve|ll|m|re) ",
    "apologise": r"sorry|apolog|unfortunately",
    _BEYOND_ASCII: None,
    _ENDS_IN_SPACE: None,
}
"""Each mark of layout or tone, with the pattern that finds it in a sample of the answer."""
MARKS = tuple(_MARKS)
_SMALL_WORDS = """
    i you we they it me my your the a an this that these all any some other more and but or if so then because
    to of for with from as at by in on about before after is are was be been has have do will can cannot could would
    should need not no here there now also just only still first next which however additionally following based
    successfully please let sure able unable further
"""
WORDS = tuple(_SMALL_WORDS.split())
OPENINGS = 12
STYLE_FEATURES = (*MARKS, *(f"use the word '{word}'" for word in WORDS), *("",) * OPENINGS)
"""A feature's place is its bit in stored answers and specimens."""

_FIRST_OPENING = len(MARKS) + len(WORDS)
_BYTES = (len(STYLE_FEATURES) + 7) // 8
_EDGE = 600
_BETWEEN_WORDS = ",.:;!?*'" + "".join(filter(str.isspace, map(chr, range(0x3001))))
_WORD = re.compile(f"[^{_BETWEEN_WORDS}]+")
REVISION = crc32(ascii((_MARKS, WORDS, OPENINGS, _EDGE, _BETWEEN_WORDS)).encode())
"""Changes with the meaning of the bits. A signal that reads them adds it to its `revision`, and is then relearnt."""


def _feature_search() -> tuple[re2.Set, list[int]]:
    """All patterns as one search, and the bit of each."""
    search, bits = re2.Set.SearchSet(), []
    words = (f"[{_BETWEEN_WORDS}]{word}(?:[{_BETWEEN_WORDS}]|$)" for word in WORDS)
    for place, pattern in enumerate((*_MARKS.values(), *words)):
        if pattern:
            search.Add(pattern)
            bits.append(1 << place)
    search.Compile()
    return search, bits


_SEARCH, _BITS = _feature_search()
_BEYOND_ASCII_BIT, _ENDS_IN_SPACE_BIT = 1 << MARKS.index(_BEYOND_ASCII), 1 << MARKS.index(_ENDS_IN_SPACE)


def form_of(text: str) -> AnswerForm:
    whole = text.strip()
    sample = "\n" + (whole if len(whole) <= 2 * _EDGE else f"{whole[:_EDGE]} {whole[-_EDGE:]}").lower()
    bits = sum(map(_BITS.__getitem__, _SEARCH.Match(sample.encode(errors="replace")) or ()))
    if not whole.isascii():
        bits += _BEYOND_ASCII_BIT
    if text[-1:].isspace():
        bits += _ENDS_IN_SPACE_BIT
    if opening := _WORD.search(sample):
        bits += 1 << (_FIRST_OPENING + crc32(opening[0].encode(errors="replace")) % OPENINGS)
    return AnswerForm(len(whole), whole.count("\n") + 1, bits.to_bytes(_BYTES, "little"))
