"""Reduce what a model is given to facts: the user's turn, the system prompt and the tool definitions."""

from __future__ import annotations

import re
from typing import Any

from cachetools import LRUCache

from spanwatch.pipeline.extract import clipping
from spanwatch.pipeline.extract.dialects.registry import MESSAGES
from spanwatch.pipeline.extract.values import as_text, parsed, word_set
from spanwatch.privacy import digest

MAX_PROMPT_LENGTH = 200_000
_CACHE_SIZE = 4096
_SMALL_TALK_LENGTH = 80
_COURTESIES = word_set(
    "thanks thank thx ty cheers bye goodbye hi hello hey morning afternoon evening appreciate appreciated great "
    "perfect awesome cool nice ok okay got understood danke merci gracias obrigado grazie"
)
_FILLERS = word_set(
    "you so much very a lot many good that thats s is was all it for now the your help there have day night no "
    "nothing else i really again and see later take care helps helpful works worked needed sounds today alright"
)
_WORD = re.compile(r"\w+")
# Whatever holds a digit or an @ is a date, number or id; so are the names of days and months.
_VARYING = re.compile(
    r"[^\s\d@]*+[\d@]\S*+|(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tue|wed|thu|fri|sat|sun|january|february"
    r"|march|april|may|june|july|august|september|october|november|december|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov"
    r"|dec|am|pm)\W{0,4}"
)


class PromptReader:
    """A maker of digests of system prompts and tool definitions. Its caches are keyed by hash, and hold no content."""

    def __init__(self) -> None:
        self._prompts: LRUCache[int, int | None] = LRUCache(_CACHE_SIZE)
        self._toolsets: LRUCache[int, int | None] = LRUCache(_CACHE_SIZE)

    def prompt_digest(self, raw: Any) -> int | None:
        text = as_text(raw)
        try:
            return self._prompts[hash(text)]
        except KeyError:
            return self._prompts.setdefault(hash(text), _prompt_digest(text))

    def toolset_digest(self, raw: Any) -> int | None:
        text = as_text(raw)
        try:
            return self._toolsets[hash(text)]
        except KeyError:
            return self._toolsets.setdefault(hash(text), _toolset_digest(text))


def is_small_talk(text: str) -> bool:
    """Whether a user's turn is a greeting, thanks or farewell and nothing more."""
    if not text or len(text) > _SMALL_TALK_LENGTH:
        return False
    words = set(_WORD.findall(text.lower()))
    return not words - _COURTESIES - _FILLERS and (not words or bool(words & _COURTESIES) or words >= {"that", "all"})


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
