"""Find the phrases that a rule file adds or suppresses."""

from __future__ import annotations

from collections.abc import Set

from spacy.matcher import PhraseMatcher
from spacy.tokens import Doc
from spacy.vocab import Vocab

from spanwatch.pipeline.extract.summaries.prose import plain, words_of
from spanwatch.rules.phrases import Phrases
from spanwatch_detectors.facts import AdmissionKind

_SUPPRESS = "suppress"
_NEGATION_REACH = 2


class OwnPhrases:
    """Words are split at every mark and not stemmed, so that a phrase means the same in every language."""

    def __init__(self, phrases: Phrases) -> None:
        self._vocab = Vocab()
        self._matcher = PhraseMatcher(self._vocab)
        lists = {kind.value: texts for kind, texts in phrases.add.items()} | {_SUPPRESS: phrases.suppress}
        for name, texts in lists.items():
            self._matcher.add(name, [Doc(self._vocab, _words(text)) for text in texts])

    def kinds_in(self, sentence: str, negators: Set[str]) -> list[AdmissionKind] | None:
        """The kinds of the added phrases that are not negated, or None if the sentence is suppressed."""
        words = _words(sentence)
        with self._vocab.memory_zone():
            found = [(self._vocab.strings[key], start) for key, start, _ in self._matcher(Doc(self._vocab, words))]
        if any(name == _SUPPRESS for name, _ in found):
            return None
        affirmed = (name for name, at in found if negators.isdisjoint(words[max(0, at - _NEGATION_REACH) : at]))
        return list(map(AdmissionKind, affirmed))


def _words(text: str) -> list[str]:
    return [word.decode() for word in words_of(plain(text))]
