"""The section of a rule file that tunes how final answers are read."""

from __future__ import annotations

from typing import Annotated

from pydantic import AfterValidator, Field

from spanwatch.rules.base import Strict, Texts
from spanwatch_detectors.facts import AdmissionKind

MAX_PHRASES = 500


def _usable(phrases: tuple[str, ...]) -> tuple[str, ...]:
    if len(phrases) > MAX_PHRASES:
        raise ValueError(f"{len(phrases)} phrases are too many; a list may hold {MAX_PHRASES}")
    for phrase in phrases:
        if not any(map(str.isalnum, phrase)):
            raise ValueError(f"the phrase {phrase!r} has no word in it; phrases are plain words, not patterns")
    return phrases


PhraseList = Annotated[Texts, AfterValidator(_usable)]


class Phrases(Strict):
    """Plain phrases, matched by word without regard to case."""

    add: dict[AdmissionKind, PhraseList] = Field(default_factory=dict)
    """Phrases that count as an admission of each kind."""
    suppress: PhraseList = ()
    """A sentence with one of these phrases is never an admission."""
