"""Find the sentences in which an agent admits trouble."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from spanwatch.pipeline.extract.summaries.classifier import KINDS, NONE, RECOVERED, REFUSAL, needed_odds
from spanwatch.pipeline.extract.summaries.gate import MAX_PASSAGE, Gate, load_gate
from spanwatch.pipeline.extract.summaries.identify import load_identifier
from spanwatch.pipeline.extract.summaries.language import Language, load_language
from spanwatch.pipeline.extract.summaries.prose import hide_quotations, letters_of, own_lines, plain, prose_of, words_of
from spanwatch.pipeline.extract.summaries.screen import Place, Screen, load_screen
from spanwatch.pipeline.extract.summaries.success import SuccessClaims
from spanwatch.pipeline.extract.summaries.wording import LANGUAGES, load_wordings
from spanwatch.rules.phrases import Phrases
from spanwatch_detectors.facts import Admission, AdmissionKind

if TYPE_CHECKING:
    from spanwatch.pipeline.extract.summaries.own_phrases import OwnPhrases
    from spanwatch.pipeline.extract.summaries.pipeline import Labelled, Pipeline

MAX_PASSAGES = 24
"""Read by spaCy in one answer: the first and last twelve of those that pass the gate."""
MAX_SENTENCE = 500
"""Characters that are quoted."""
_RECOVERY_REACH = 300
"""Characters after a failure in which `the second try worked` takes it back."""
_SECOND_TRY, _WENT_WELL = frozenset({"AGAIN", "INSTEAD", "TRY"}), frozenset({"OK", "EFFECT", "AGREE"})


class Reading(Struct, frozen=True, gc=False):
    admissions: tuple[Admission, ...] = ()
    """The clearest sentence of each kind, clearest first; not yet redacted."""
    claims_success: bool = False
    """Says that the work was done, and admits nothing."""
    readable: bool = True
    """False in a language that has no data. Only a rule's own phrases are found there."""
    refuses: bool = False
    """Declines the request itself, and not for a fault or a business rule."""


_PLAIN, _SUCCESS, _UNREADABLE = Reading(), Reading(claims_success=True), Reading(readable=False)


class _Found(NamedTuple):
    kind: AdmissionKind
    start: int
    end: int
    sentence: Labelled
    by_rule: bool = False


class _Tests(NamedTuple):
    """A language, with what reads it without spaCy."""

    language: Language
    screen: Screen
    gate: Gate
    claims_success: SuccessClaims


class _Answer(Struct, gc=False):
    prose: str
    own: str
    """The prose with its quotations hidden."""
    letters: bytes
    clipped: bool
    readable: bool
    tests: _Tests


Passages = list[tuple[int, str]]
"""Parts of an answer, with their positions."""


class SummaryReader:
    """Cheap to build: readers share their languages and pipelines, and each is loaded when it is first needed."""

    def __init__(self, phrases: Phrases, languages: Path = LANGUAGES) -> None:
        self._phrases = phrases
        self._folder = languages
        self._identify = load_identifier(languages)
        self._relayed_keys = frozenset(words_of(" ".join(w.relayed_keys for w in load_wordings(languages).values())))
        added = (words_of(plain(text)) for texts in phrases.add.values() for text in texts)
        self._added_cues = frozenset(max(words, key=len) for words in added)
        self.counters = {"answers_clipped": 0}
        """Answers of which a part was left unread because of a limit."""

    def warm(self) -> None:
        """Import spaCy and load English, so that the first answers need not wait for that."""
        _pipeline(_load(self._folder, self._identify.default).language)

    def read(self, text: str) -> Reading:
        return self.read_all([text])[0]

    def read_all(self, texts: Iterable[str]) -> list[Reading]:
        """Stage by stage, which keeps each stage's tables in the processor's cache."""
        answers = list(map(self._prepared, texts))
        suspects = [each.tests.screen.suspects(each.own) if each.readable else [] for each in answers]
        passed = [_past_the_gate(each, some) if some else [] for each, some in zip(answers, suspects, strict=True)]
        passages = list(map(self._worth_reading, answers, passed))
        troubles = [self._trouble(each, some) if some else None for each, some in zip(answers, passages, strict=True)]
        return [trouble or _untroubled(each) for each, trouble in zip(answers, troubles, strict=True)]

    def _prepared(self, text: str) -> _Answer:
        prose, clipped = prose_of(text, self._relayed_keys)
        own = hide_quotations(prose)
        letters = letters_of(own)
        code = self._identify(own, letters)
        return _Answer(prose, own, letters, clipped, bool(code), _load(self._folder, code or self._identify.default))

    def _trouble(self, answer: _Answer, passages: Passages) -> Reading | None:
        found, refuses = self._find(passages, answer.tests.language, answer.readable)
        declines = refuses or (bool(found) and answer.tests.gate.cites_rule(answer.letters))
        standing = [each for each in found if _stands(each, len(answer.own), declines)]
        if standing or refuses:
            return Reading(_clearest(standing, answer.prose), readable=answer.readable, refuses=not standing)
        return None

    @cached_property
    def _own_phrases(self) -> OwnPhrases:
        from spanwatch.pipeline.extract.summaries.own_phrases import OwnPhrases

        return OwnPhrases(self._phrases)

    def _has_added_cue(self, text: str) -> bool:
        return bool(self._added_cues) and not self._added_cues.isdisjoint(words_of(text))

    def _worth_reading(self, answer: _Answer, passed: list[int]) -> Passages:
        adds = self._has_added_cue(answer.own)
        passages = self._passages(answer, passed, adds) if passed or adds else []
        clipped = answer.clipped
        if len(passages) > MAX_PASSAGES:
            passages, clipped = passages[: MAX_PASSAGES // 2] + passages[-(MAX_PASSAGES // 2) :], True
        if clipped or (passages and any(len(each) > MAX_PASSAGE for _, each in passages)):
            self.counters["answers_clipped"] += 1
        return passages

    def _passages(self, answer: _Answer, passed: list[int], adds: bool) -> Passages:
        """The passages that pass the gate or may hold an added phrase, and those just after that tell of a recovery."""
        text, gate = answer.own, answer.tests.gate
        passages = []
        reach = -1

        def passes(start: int, part: str) -> bool:
            return bisect_left(passed, start) < bisect_left(passed, start + len(part))

        def is_wanted(start: int, line: str) -> bool:
            return adds or start <= reach or passes(start, line)

        for offset, line in own_lines(text, answer.tests.language.lead_in, is_wanted):
            for place, passage in gate.passages(line):
                start = offset + place
                if passes(start, passage) or (adds and self._has_added_cue(passage)):
                    passages.append((start, passage))
                    reach = start + len(passage) + _RECOVERY_REACH
                elif start <= reach and _may_recover(gate.classes(letters_of(passage))):
                    passages.append((start, passage))
        return passages

    def _find(self, passages: Passages, language: Language, readable: bool) -> tuple[list[_Found], bool]:
        """The admissions, and whether there is a refusal. In an unreadable answer only the rules' phrases count."""
        found: list[_Found] = []
        refuses = False
        for offset, passage in passages:
            for sentence in _pipeline(language).label(passage[:MAX_PASSAGE]):
                text, place = passage[sentence.start : sentence.end], (offset + sentence.start, offset + sentence.end)
                if self._phrases.suppress or self._added_cues:
                    kinds = self._own_phrases.kinds_in(text, language.negators)
                    found += (_Found(kind, *place, sentence._replace(chance=1.0), by_rule=True) for kind in kinds or ())
                    if kinds != []:
                        continue
                if not readable or sentence.label == NONE or language.is_aside(text):
                    continue
                if sentence.label in KINDS:
                    found.append(_Found(AdmissionKind(sentence.label), *place, sentence))
                elif sentence.label == RECOVERED and found and _is_taken_back(found[-1], place[0]):
                    found.pop()
                elif sentence.label == REFUSAL:
                    refuses = True
        return found, refuses


@cache
def _load(folder: Path, code: str) -> _Tests:
    language = load_language(folder / code)
    return _Tests(language, load_screen(language), load_gate(language), SuccessClaims(language))


def _past_the_gate(answer: _Answer, suspects: list[Place]) -> list[int]:
    """Where the text of each sentence starts that is worth spaCy's time."""
    text, (language, _, gate, _) = answer.own, answer.tests
    sentences = (place for place in suspects if gate.passes(text, place))
    return [end - len(text[start:end].lstrip()) for start, end in sentences if not language.is_aside(text[start:end])]


def _untroubled(answer: _Answer) -> Reading:
    if not answer.readable:
        return _UNREADABLE
    return _SUCCESS if answer.tests.claims_success(answer.own, answer.letters) else _PLAIN


def _may_recover(classes: frozenset[str]) -> bool:
    return bool(classes & _SECOND_TRY and classes & _WENT_WELL)


def _clearest(found: list[_Found], prose: str) -> tuple[Admission, ...]:
    admissions: dict[AdmissionKind, Admission] = {}
    for kind, start, end, _, _ in sorted(found, key=lambda each: -each.sentence.chance):
        admissions.setdefault(kind, Admission(kind, prose[start : min(end, start + MAX_SENTENCE)].strip()))
    return tuple(admissions.values())


def _stands(found: _Found, length: int, declines: bool) -> bool:
    """Weigh a sentence against the whole answer, which `declines` if it refuses or cites a rule."""
    if found.by_rule:
        return True
    if declines and found.kind is AdmissionKind.BLOCKED and not found.sentence.names_fault:
        return False
    odds = needed_odds(length, found.sentence.classes)
    return found.sentence.chance >= odds / (1 + odds)


def _is_taken_back(found: _Found, recovery_start: int) -> bool:
    is_near = recovery_start - found.end <= _RECOVERY_REACH
    return is_near and found.kind is not AdmissionKind.WITHHELD and not found.by_rule


def _pipeline(language: Language) -> Pipeline:
    # Importing spaCy takes seconds, and many commands never meet a sentence that needs it.
    from spanwatch.pipeline.extract.summaries.pipeline import load_pipeline

    return load_pipeline(language)
