"""Decide which known language an answer is in, if any."""

from __future__ import annotations

import re
from collections.abc import Mapping

from spanwatch.pipeline.extract.summaries.language import Language
from spanwatch.pipeline.extract.summaries.prose import words_of

_SAMPLE = 600
_RUNNING_TEXT = re.compile(r"(?<!\S)[^\W\d_]{2,30}(?= [^\W\d_])")
_OTHER_SCRIPT = re.compile(r"[^\W\d_\x00-\u024f\u1e00-\u1eff]")


def identify(text: str, spotted: Mapping[Language, set[bytes]]) -> Language | None:
    """None takes evidence of another language: names, numbers and tables belong to none, and can be read."""
    common = -1
    for language, found in spotted.items():
        if (count := len(found & language.common)) > common:
            best, common = language, count
    foreign = len(spotted[best] & best.foreign)
    if foreign >= 2 and foreign > common:
        return None
    if common >= 3:
        return best
    sample, words = text[:_SAMPLE], set(words_of(text))
    known = len(words & best.known)
    if not known and foreign and len(words) > 2 and foreign * 4 >= len(words):
        return None
    if not sample.isascii() and not common:
        letters = len(_OTHER_SCRIPT.findall(sample))
        if letters >= 4 and letters * 3 > sum(map(str.isalpha, sample)):
            return None
    if known * 6 <= sum(not word.isdigit() for word in words) >= 5:
        running = sum(word.islower() for word in _RUNNING_TEXT.findall(sample))
        if running >= (6 if sample.isascii() else 3) and running * 3 >= len(sample.split()):
            return None
    return best
