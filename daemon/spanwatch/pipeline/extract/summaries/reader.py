"""Find the sentences in which an agent admits trouble."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from spanwatch.pipeline.extract.summaries.classifier import KINDS, NONE, RECOVERED, REFUSAL, needed_odds
from spanwatch.pipeline.extract.summaries.gate import CITES_RULE, MAX_PASSAGE, SUCCESS, Gate, load_gate
from spanwatch.pipeline.extract.summaries.identify import load_identifier
from spanwatch.pipeline.extract.summaries.language import Language, load_language
from spanwatch.pipeline.extract.summaries.prose import hide_quotations, letters_of, own_lines, plain, prose_of, words_of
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


class SummaryReader:
    """Cheap to build: readers share their languages and pipelines, and each is loaded when it is first needed."""

    def __init__(self, phrases: Phrases, languages: Path = LANGUAGES) -> None:
        self._phrases = phrases
        self._folder = languages
        self._identify = load_identifier(languages)
        self._loaded: dict[str, tuple[Language, Gate]] = {}
        self._relayed_keys = frozenset(words_of(" ".join(w.relayed_keys for w in load_wordings(languages).values())))
        added = (words_of(plain(text)) for texts in phrases.add.values() for text in texts)
        self._added_cues = frozenset(max(words, key=len) for words in added)
        self.counters = {"answers_clipped": 0}
        """Answers of which a part was left unread because of a limit."""

    def warm(self) -> None:
        """Import spaCy and load English, so that the first answers need not wait for that."""
        _pipeline(self._load(self._identify.default)[0])

    def read_all(self, texts: Iterable[str]) -> list[Reading]:
        return list(map(self.read, texts))

    def read(self, text: str) -> Reading:
        prose, clipped = prose_of(text, self._relayed_keys)
        own = hide_quotations(prose)
        letters = letters_of(own)
        code = self._identify(own, letters)
        language, gate = self._load(code or self._identify.default)
        classes, cued = gate.scan(letters if code else b"")
        passages = self._worth_reading(own, language, gate, cued) if cued or self._has_added_cue(own) else []
        if len(passages) > MAX_PASSAGES:
            passages, clipped = passages[: MAX_PASSAGES // 2] + passages[-(MAX_PASSAGES // 2) :], True
        if clipped or (passages and any(len(each) > MAX_PASSAGE for _, each in passages)):
            self.counters["answers_clipped"] += 1
        if passages:
            found, refuses = self._find(passages, language, readable=bool(code))
            standing = [each for each in found if _stands(each, len(own), refuses or CITES_RULE in classes)]
            if standing or refuses:
                return Reading(_clearest(standing, prose), readable=bool(code), refuses=not standing)
        if SUCCESS in classes:
            claims = own_lines(own, language.lead_in, gate.claims_success)
            # A line that a lead-in has cut short may have lost its claim.
            if any(not own.startswith(":", start + len(line)) or gate.claims_success(line) for start, line in claims):
                return _SUCCESS
        return _PLAIN if code else _UNREADABLE

    def _load(self, code: str) -> tuple[Language, Gate]:
        if code not in self._loaded:
            language = load_language(self._folder / code)
            self._loaded[code] = language, load_gate(language)
        return self._loaded[code]

    @cached_property
    def _own_phrases(self) -> OwnPhrases:
        from spanwatch.pipeline.extract.summaries.own_phrases import OwnPhrases

        return OwnPhrases(self._phrases)

    def _has_added_cue(self, text: str) -> bool:
        return bool(self._added_cues) and not self._added_cues.isdisjoint(words_of(text))

    def _worth_reading(self, text: str, language: Language, gate: Gate, cued: bool) -> list[tuple[int, str]]:
        """The passages that pass the gate or may hold an added phrase, and those just after that tell of a recovery."""
        passages = []
        reach = -1
        adds = bool(self._added_cues)

        def is_wanted(line: str) -> bool:
            return reach >= 0 or (cued and gate.has_cue(line)) or (adds and self._has_added_cue(line))

        for offset, line in own_lines(text, language.lead_in, is_wanted):
            for start, passage in gate.passages(line):
                if (cued and gate.passes(passage, len(text))) or (adds and self._has_added_cue(passage)):
                    passages.append((offset + start, passage))
                    reach = offset + start + len(passage) + _RECOVERY_REACH
                elif offset + start > reach:
                    reach = -1
                elif (classes := gate.scan(letters_of(passage))[0]) & _SECOND_TRY and classes & _WENT_WELL:
                    passages.append((offset + start, passage))
        return passages

    def _find(self, passages: list[tuple[int, str]], language: Language, readable: bool) -> tuple[list[_Found], bool]:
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
