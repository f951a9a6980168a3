"""Tell by word lists whether an answer claims success."""

from __future__ import annotations

import re

from spanwatch.pipeline.extract.summaries.language import Language
from spanwatch.pipeline.extract.summaries.prose import letters_of, own_lines
from spanwatch.pipeline.extract.summaries.word_search import any_of, word_search

_SUCCESS = 0
_STOP = re.compile(r"[.!][*_)]*\s")


class SuccessClaims:
    def __init__(self, language: Language) -> None:
        self._lead_in = language.lead_in
        lexicon = language.lexicon
        denials = " ".join([lexicon.not_success, *(lexicon.classes.get(name, "") for name in ("not", "none"))])
        self._search = word_search([any_of(lexicon.success), any_of(denials)])

    def __call__(self, text: str, letters: bytes) -> bool:
        """Whether a sentence of the agent's own has a word of success, no denial and no question mark."""
        matches = self._search(letters) or ()
        if _SUCCESS not in matches:
            return False
        # Without these marks all sentences are the agent's own statements.
        if "?" not in text and ":" not in text and ">" not in text:
            if len(matches) == 1:
                return True
            if "\n" not in text and not _STOP.search(text):
                return False
        for start, line in own_lines(text, self._lead_in, self._is_in):
            # A line that a lead-in has cut short may have lost its claim.
            if not text.startswith(":", start + len(line)) or self._is_in(start, line):
                return True
        return False

    def _is_in(self, _start: int, line: str) -> bool:
        # A question keeps its mark through the split.
        for sentence in _STOP.split(line.replace("?", "?.")):
            if "?" not in sentence and self._search(letters_of(sentence)) == [_SUCCESS]:
                return True
        return False
