"""Reduce what a model is given to facts: the user's turn, the system prompt and the tool definitions."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from spanwatch.pipeline.extract import clipping
from spanwatch.pipeline.extract.dialects.registry import MESSAGES
from spanwatch.pipeline.extract.summaries.wording import words_for
from spanwatch.pipeline.extract.values import as_text, parsed, slot_cache
from spanwatch.privacy import digest

MAX_PROMPT_LENGTH = 200_000
_slot = slot_cache(8192)
_SMALL_TALK_LENGTH = 80
_SMALL_WORDS = frozenset(words_for("courtesies") + words_for("fillers"))
_COURTESIES = [frozenset(phrase.split("_")) for phrase in words_for("courtesies") + words_for("closings")]
_WORD = re.compile(r"\w+")
# Whatever holds a digit or an @ is a date, number or id; so are the names of days and months.
_VARYING = re.compile(
    r"[^\s\d@]*+[\d@]\S*+|(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tue|wed|thu|fri|sat|sun|january|february"
    r"|march|april|may|june|july|august|september|october|november|december|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov"
    r"|dec|am|pm)\W{0,4}"
)


def prompt_digest(raw: Any) -> int | None:
    return _cached(_prompt_digest, as_text(raw))


def toolset_digest(raw: Any) -> int | None:
    return _cached(_toolset_digest, as_text(raw))


def is_small_talk(text: str) -> bool:
    """Whether a user's turn is a greeting, thanks or farewell and nothing more."""
    if not text or len(text) > _SMALL_TALK_LENGTH:
        return False
    words = set(_WORD.findall(text.lower()))
    return words <= _SMALL_WORDS and (not words or any(map(words.issuperset, _COURTESIES)))


def _cached(compute: Callable[[str], int | None], text: str) -> int | None:
    slot: list[int | None] = _slot(compute, hash(text))
    if not slot:
        slot.append(compute(text))
    return slot[0]


def _masked(text: str) -> str:
    if len(text) > MAX_PROMPT_LENGTH:
        clipping.count()
    return " ".join(word for word in text[:MAX_PROMPT_LENGTH].lower().split() if not _VARYING.fullmatch(word))


def _prompt_digest(raw: str) -> int | None:
    text = MESSAGES.text_of(raw) or (raw if raw[:2] != "[{" else "")
    return digest(_masked(text)) if text else None


def _toolset_digest(raw: str) -> int | None:
    """Neither the order of the tools nor that of their keys matters."""
    tools = parsed(raw)
    if type(tools) is not list:
        return digest(_masked(raw))
    described = (_masked(as_text(parsed(tool)).replace('"', " ")) for tool in tools)
    return digest("\n".join(sorted(described))) if tools else None
