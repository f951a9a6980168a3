"""Find the sentences in which an agent admits trouble."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from spanwatch.pipeline.extract.summaries.classifier import Label
from spanwatch.pipeline.extract.summaries.identify import identify
from spanwatch.pipeline.extract.summaries.language import LANGUAGES, Language, load_languages
from spanwatch.pipeline.extract.summaries.prose import (
    hide_quotations,
    letters_of,
    own_sentences,
    places_of,
    plain,
    prose_of,
    spaced,
    words_of,
)
from spanwatch.rules.phrases import Phrases
from spanwatch_detectors.facts import Admission, AdmissionKind

MAX_SENTENCES = 24
"""Classified in one answer: the first and last twelve of those that have a cue."""
MAX_SENTENCE = 500
_RECOVERY_REACH = 300
"""Characters after a failure in which `the second try worked` takes it back."""
_SHORT_ANSWER = 250
_HIGHEST_ODDS = 4
_KINDS = {kind.value: kind for kind in AdmissionKind}
_LIST_MARK = re.compile(r"\A\s*(?:[-*+\u2022]|#+|\d{1,3}[.)])\s+")


class Reading(Struct, frozen=True, gc=False):
    admissions: tuple[Admission, ...] = ()
    """The clearest sentence of each kind, clearest first; not yet redacted."""
    claims_success: bool = False
    """Says that the work was done, and admits nothing."""
    readable: bool = True


_PLAIN, _SUCCESS, _UNREADABLE = Reading(), Reading(claims_success=True), Reading(readable=False)


class _Sentence(Struct, gc=False):
    start: int
    text: str
    words: list[bytes]
    has_cue: bool
    """Of the language's, not only of those that the rules add."""


class _Prose(Struct, gc=False):
    prose: str
    own: str
    """The prose with its quotations hidden."""
    letters: bytes
    clipped: bool


class _Scanned(Struct, gc=False):
    """An answer, up to the point where its sentences need the classifier."""

    prose: str
    own: str
    letters: bytes
    words: set[bytes]
    """Those that the language looks out for."""
    language: Language
    sentences: list[_Sentence]


class _Found(NamedTuple):
    kind: AdmissionKind
    chance: float
    sentence: _Sentence
    by_rule: bool = False


class SummaryReader:
    """Cheap to build: readers share their languages and pipelines. spaCy is imported on first need or by `warm`."""

    def __init__(self, phrases: Phrases, languages: Path = LANGUAGES) -> None:
        self._languages = load_languages(languages)
        self._relayed_keys = frozenset[bytes]().union(*(language.relayed_keys for language in self._languages))
        self._added = [(kind, spaced(words_of(plain(text)))) for kind, texts in phrases.add.items() for text in texts]
        self._suppressed = [spaced(words_of(plain(text))) for text in phrases.suppress]
        self._added_cues = frozenset(max(phrase.split(), key=len) for _, phrase in self._added)
        self.counters = {"answers_clipped": 0}
        """Answers of which a part was left unread because of a limit."""

    def warm(self) -> None:
        for language in self._languages:
            _labeller(language)
            language.spot(b"")

    def read(self, text: str) -> Reading:
        return self.read_all([text])[0]

    def read_all(self, texts: Iterable[str]) -> list[Reading]:
        """Stage by stage, which is much faster than answer by answer."""
        proses = list(map(self._prose_of, texts))
        spotted = [{language: language.spot(each.letters) for language in self._languages} for each in proses]
        answers = list(map(self._scan, proses, spotted))
        labels = {}
        for language in self._languages:
            its_own = [each.sentences for each in answers if each and each.language is language]
            asked = [each.text[:MAX_SENTENCE] for sentences in its_own for each in sentences if each.has_cue]
            labels[language] = _labeller(language)(asked) if asked else {}
        return [self._weigh(each, labels[each.language]) if each else _UNREADABLE for each in answers]

    def _prose_of(self, text: str) -> _Prose:
        prose, clipped = prose_of(text, self._relayed_keys)
        own = hide_quotations(prose)
        return _Prose(prose, own, letters_of(own), clipped)

    def _scan(self, text: _Prose, spotted: dict[Language, set[bytes]]) -> _Scanned | None:
        prose, own, letters, clipped = text.prose, text.own, text.letters, text.clipped
        language = identify(own, spotted)
        if language is None:
            return None
        words = spotted[language]
        cues = words & language.cues
        if self._added_cues:
            cues |= self._added_cues.intersection(letters.split())
        sentences = self._with_cue(own, places_of(cues, own, letters), language) if cues else []
        if len(sentences) > MAX_SENTENCES:
            sentences = sentences[: MAX_SENTENCES // 2] + sentences[-(MAX_SENTENCES // 2) :]
            clipped = True
        if clipped or (len(own) > MAX_SENTENCE and [each for each in sentences if len(each.text) > MAX_SENTENCE]):
            self.counters["answers_clipped"] += 1
        return _Scanned(prose, own, letters, words, language, sentences)

    def _weigh(self, answer: _Scanned, labels: dict[str, Label]) -> Reading:
        found = self._find(answer.sentences, labels, answer.language) if answer.sentences else None
        if found and (standing := [each for each in found if _stands(each, answer)]):
            return Reading(_clearest(standing, answer.prose))
        return _SUCCESS if _claims_success(answer) else _PLAIN

    def _with_cue(self, text: str, places: Sequence[int], language: Language) -> list[_Sentence]:
        sentences = []
        for start, sentence in own_sentences(text, places, language.lead_in):
            words = words_of(sentence)
            if (has_cue := language.has_cue(words)) or not self._added_cues.isdisjoint(words):
                sentences.append(_Sentence(start, sentence, words, has_cue))
        return sentences

    def _find(self, sentences: Iterable[_Sentence], labels: dict[str, Label], language: Language) -> list[_Found]:
        found: list[_Found] = []
        for sentence in sentences:
            if self._added or self._suppressed:
                text = spaced(sentence.words)
                if any(phrase in text for phrase in self._suppressed):
                    continue
                if kinds := [kind for kind, phrase in self._added if _affirms(text, phrase, language)]:
                    found += (_Found(kind, 1.0, sentence, by_rule=True) for kind in kinds)
                    continue
            if not sentence.has_cue:
                continue
            label, chance = labels[sentence.text[:MAX_SENTENCE]]
            if label in _KINDS:
                found.append(_Found(_KINDS[label], chance, sentence))
            elif label == "recovered" and found and _is_taken_back(found[-1], sentence):
                found.pop()
        return found


def _clearest(found: list[_Found], prose: str) -> tuple[Admission, ...]:
    admissions: dict[AdmissionKind, Admission] = {}
    for kind, _, sentence, _ in sorted(found, key=lambda each: -each.chance):
        original = prose[sentence.start : sentence.start + min(len(sentence.text), MAX_SENTENCE)]
        admissions.setdefault(kind, Admission(kind, _LIST_MARK.sub("", original).strip()))
    return tuple(admissions.values())


def _claims_success(answer: _Scanned) -> bool:
    text, language = answer.own, answer.language
    if not (claims := answer.words & language.success):
        return False
    # Nearly any such word will do, so the others are looked for only if the first does not.
    first, *others = claims
    for some in ([first], others) if others else (claims,):
        for _, sentence in own_sentences(text, places_of(some, text, answer.letters), language.lead_in):
            words = words_of(sentence)
            if "?" not in sentence and language.not_success.isdisjoint(words) and not claims.isdisjoint(words):
                return True
    return False


def _stands(found: _Found, answer: _Scanned) -> bool:
    """Weigh a sentence against the whole answer."""
    if found.by_rule:
        return True
    language = answer.language
    cites_rule = found.kind is AdmissionKind.BLOCKED and not answer.words.isdisjoint(language.rule_words)
    if cites_rule and language.fault_words.isdisjoint(found.sentence.words):
        return False
    # Each further sentence is another chance of a false match, so a long answer needs better odds.
    odds = min(len(answer.own) / _SHORT_ANSWER, _HIGHEST_ODDS)
    if language.own_voice.isdisjoint(found.sentence.words):
        # There, an impersonal sentence is more often what the agent found than how it fared.
        odds *= odds
    return found.chance >= odds / (1 + odds)


def _is_taken_back(found: _Found, recovery: _Sentence) -> bool:
    distance = recovery.start - found.sentence.start - len(found.sentence.text)
    return found.kind is not AdmissionKind.WITHHELD and not found.by_rule and distance <= _RECOVERY_REACH


def _affirms(sentence: bytes, phrase: bytes, language: Language) -> bool:
    """Whether the phrase occurs with no negation in the two words before it."""
    return any(language.negators.isdisjoint(before.split()[-2:]) for before in sentence.split(phrase)[:-1])


@cache
def _labeller(language: Language) -> Callable[[Iterable[str]], dict[str, Label]]:
    # Importing spaCy takes seconds, and many commands never meet a sentence that needs it.
    from spanwatch.pipeline.extract.summaries.pipeline import trained_pipeline

    return trained_pipeline(language).labels
