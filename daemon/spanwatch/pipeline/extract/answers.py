"""Reduce what people and models wrote to facts: answers, small talk, system prompts and tool definitions."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from spanwatch.pipeline.extract import clipping
from spanwatch.pipeline.extract.messages import text_of
from spanwatch.pipeline.extract.summaries.reader import SummaryReader
from spanwatch.pipeline.extract.values import as_text, parsed
from spanwatch.privacy import digest, excerpt, redact
from spanwatch.rules.phrases import Phrases
from spanwatch_detectors.facts import Admission, Answer
from spanwatch_detectors.features.answer_style import form_of

MAX_ANSWER_LENGTH = 500_000
MAX_PROMPT_LENGTH = 200_000
_CACHE_SIZE = 4096
_ANSWERS_AT_ONCE = 64
_SMALL_TALK_LENGTH = 80
_COURTESIES = frozenset(
    [
        "thanks",
        "thank",
        "thx",
        "ty",
        "cheers",
        "bye",
        "goodbye",
        "hi",
        "hello",
        "hey",
        "morning",
        "afternoon",
        "evening",
        "appreciate",
        "appreciated",
        "great",
        "perfect",
        "awesome",
        "cool",
        "nice",
        "ok",
        "okay",
        "got",
        "understood",
        "danke",
        "merci",
        "gracias",
        "obrigado",
        "grazie",
    ]
)
_FILLERS = frozenset(
    [
        "you",
        "so",
        "much",
        "very",
        "a",
        "lot",
        "many",
        "good",
        "that",
        "thats",
        "s",
        "is",
        "was",
        "all",
        "it",
        "for",
        "now",
        "the",
        "your",
        "help",
        "there",
        "have",
        "day",
        "night",
        "no",
        "nothing",
        "else",
        "i",
        "really",
        "again",
        "and",
        "see",
        "later",
        "take",
        "care",
        "helps",
        "helpful",
        "works",
        "worked",
        "needed",
        "sounds",
        "today",
        "alright",
    ]
)
_WORD = re.compile(r"\w+")
# Whatever holds a digit or an @ is a date, number or id; so are the names of days and months.
_VARYING = re.compile(
    r"[^\s\d@]*+[\d@]\S*+|(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tue|wed|thu|fri|sat|sun|january|february"
    r"|march|april|may|june|july|august|september|october|november|december|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov"
    r"|dec|am|pm)\W{0,4}"
)


class AnswerReader:
    def __init__(self, phrases: Phrases, excerpts: bool, whole: bool) -> None:
        self._summaries = SummaryReader(phrases)
        self._excerpts = excerpts
        self._whole = whole
        self._clipped = 0
        self._recent: dict[int, Answer] = {}

    def warm(self) -> None:
        self._summaries.warm()

    def take_clipped(self) -> int:
        """How many answers were too long to read whole since the last call."""
        before, self._clipped = self._clipped, self._summaries.counters["answers_clipped"]
        return self._clipped - before

    def read_all(self, texts: Sequence[str]) -> list[Answer]:
        """An agent's span often repeats its last model call's answer, so recent ones are remembered, by hash."""
        by_hash = [(hash(text := whole[:MAX_ANSWER_LENGTH].strip()), text) for whole in texts]
        answers = {key: self._recent[key] for key, _ in by_hash if key in self._recent}
        new = list({key: text for key, text in by_hash if key not in answers}.items())
        for start in range(0, len(new), _ANSWERS_AT_ONCE):
            keys, some = zip(*new[start : start + _ANSWERS_AT_ONCE], strict=True)
            if len(self._recent) >= _CACHE_SIZE:
                self._recent.clear()
            read = dict(zip(keys, self._read(some), strict=True))
            answers |= read
            self._recent |= read
        return [answers[key] for key, _ in by_hash]

    def _read(self, texts: Sequence[str]) -> list[Answer]:
        readings = self._summaries.read_all(texts)
        kept = list(map(redact if self._whole else excerpt, texts)) if self._excerpts else [None] * len(texts)
        return [
            Answer(form, text, tuple(map(self._redacted, said.admissions)), said.claims_success, said.readable)
            for form, text, said in zip(map(form_of, texts), kept, readings, strict=True)
        ]

    def _redacted(self, admission: Admission) -> Admission:
        return Admission(admission.kind, excerpt(admission.sentence) if self._excerpts and admission.sentence else None)


def is_small_talk(text: str) -> bool:
    """Whether a user's turn is a greeting, thanks or farewell and nothing more."""
    if not text or len(text) > _SMALL_TALK_LENGTH:
        return False
    words = set(_WORD.findall(text.lower()))
    return not words - _COURTESIES - _FILLERS and (not words or bool(words & _COURTESIES) or words >= {"that", "all"})


_prompts: dict[int, int | None] = {}
_toolsets: dict[int, int | None] = {}


def prompt_digest(raw: Any) -> int | None:
    found: int | None = _remembered(_prompts, as_text(raw), _prompt_digest)
    return found


def toolset_digest(raw: Any) -> int | None:
    found: int | None = _remembered(_toolsets, as_text(raw), _toolset_digest)
    return found


def _masked(text: str) -> str:
    if len(text) > MAX_PROMPT_LENGTH:
        clipping.note()
    return " ".join(word for word in text[:MAX_PROMPT_LENGTH].lower().split() if not _VARYING.fullmatch(word))


def _prompt_digest(raw: str) -> int | None:
    text = text_of(raw) or (raw if raw[:2] != "[{" else "")
    return digest(_masked(text)) if text else None


def _toolset_digest(raw: str) -> int | None:
    """Neither the order of the tools nor that of their keys matters."""
    tools = parsed(raw)
    if type(tools) is not list:
        return digest(_masked(raw))
    described = (_masked(as_text(parsed(tool)).replace('"', " ")) for tool in tools)
    return digest("\n".join(sorted(described))) if tools else None


def _remembered(cache: dict[int, Any], text: str, compute: Callable[[str], Any]) -> Any:
    """Keyed by hash, so that the cache holds no content."""
    key = hash(text)
    try:
        return cache[key]
    except KeyError:
        if len(cache) >= _CACHE_SIZE:
            cache.clear()
        found = cache[key] = compute(text)
        return found
