"""Find an answer's own words: not its reasoning, code, quotations or relayed messages. Nothing here has a language."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterator

import msgspec

MAX_ANSWER = 200_000
"""Characters searched for code fences."""
MAX_PROSE = 12_000
"""Characters read once the code is gone. Trouble is told at the start or the end, so the middle is what goes."""
HIDDEN = "\x01"
"""Covers each character of a quotation, so that positions still fit the original."""

_TYPOGRAPHY = {"\u2019": "'", "\u2018": "'", "\u201c": '"', "\u201d": '"', "\u201e": '"', "\u201a": "'"}
_TYPOGRAPHY |= {"\u2014": ";", "\u2013": "-", "\u2026": ".", "\u00a0": " ", "\u202f": " ", "¿": " ", "¡": " "}
_TYPOGRAPHY |= {"\u26a0": " ", "\ufe0f": " ", "\u274c": " ", "\u2705": " ", "\u2022": "-"}
_QUOTATIONS = (
    ("`", re.compile(r"`[^`\n]{1,1000}`")),
    ("://", re.compile(r"://[^\s\"']*[\w/]")),
    ("«", re.compile(r"«[^«»]{1,2000}»|»[^«»]{1,2000}«")),
    ('"', re.compile(r'"(?<!\w")(?=\S)[^"]{1,2000}"')),
    ("'", re.compile(r"'(?<![\w\x01]')(?=[^\s\d])(?:[^'\n]|(?<=\w)'(?=\w)){1,300}+'(?!\w)")),
)
_THOUGHT = (
    r"(?:think(?:ing)?|thoughts?|reasoning|reflection|scratch_?pad|(?:inner|internal)[_-]\w{1,12}"
    r"|chain_of_thought|planning|\w{1,12}[_:-](?:think(?:ing)?|thoughts?|reasoning))"
)
_REASONING = re.compile(
    rf"<({_THOUGHT})(?: [^<>\n]{{0,80}})?>.*?(?:</\1>|\Z)|\[THINK\].*?(?:\[/THINK\]|\Z)", re.I | re.S
)
_REASONING_END = re.compile(rf"</{_THOUGHT}>", re.I)
_FINAL_ANSWER = re.compile(r"^(?:Final )?Answer:", re.I | re.M)
_COLON_ENDS_LINE = re.compile(r":[* \r]*+$", re.M)
_LIST_ITEM = re.compile(r"\s*(?:[-*+]\s|\d{1,3}[.)]\s|\|)")
_LETTERS_ONLY = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256)).lower()


def letters_of(text: str) -> bytes:
    """The words in lower case, with spaces round each."""
    return b" %b " % (text if text.isascii() else text.lower()).encode(errors="replace").translate(_LETTERS_ONLY)


def words_of(text: str) -> list[bytes]:
    """A rough split, many times faster than a tokenizer, for deciding what deserves one."""
    return letters_of(text).split()


def plain(text: str) -> str:
    """Typographic marks as ASCII, character for character."""
    if not text.isascii():
        for mark, replacement in _TYPOGRAPHY.items():
            text = text.replace(mark, replacement)
    return text


def prose_of(answer: str, relayed_keys: frozenset[bytes]) -> tuple[str, bool]:
    """The answer without reasoning and code blocks, and whether some of it was left unread for its length."""
    text = _without_reasoning(unicodedata.normalize("NFC", _ends(answer, MAX_ANSWER).strip()))
    if text.startswith("```json") and text.endswith("```") and text.count("```") == 2:
        text = text[7:-3].strip()
    if text[:1] in ("{", "[", '"'):
        text = _sentences_in_json(text, relayed_keys)
    for fence in ("```", "~~~"):
        if fence in text:
            text = f"\n{HIDDEN}\n".join(text.split(fence)[::2])
    return _ends(text, MAX_PROSE), len(answer) > MAX_ANSWER or len(text) > MAX_PROSE


def hide_quotations(prose: str) -> str:
    text = plain(prose)
    for mark, pattern in _QUOTATIONS:
        if mark in text:
            text = pattern.sub(_hidden, text)
    return text


def own_lines(text: str, lead_in: re.Pattern[str], wanted: Callable[[int, str], bool]) -> Iterator[tuple[int, str]]:
    """The wanted lines with their positions, without block quotes and what `The email says:` and the like introduce."""
    relayed = None
    start = 0
    for line in text.split("\n"):
        if line and wanted(start, line) and line.lstrip()[:1] != ">":
            if start and relayed is None:
                relayed = _relayed_lines(text, lead_in)
            if not relayed or start not in relayed:
                yield start, line[: _lead_in_end(line, lead_in)] if ":" in line else line
        start += len(line) + 1


def _lead_in_end(line: str, lead_in: re.Pattern[str]) -> int | None:
    colon = line.find(":")
    return colon if colon > 0 and lead_in.search(line[max(0, colon - 60) : colon].lower().rstrip("* ")) else None


def _relayed_lines(text: str, lead_in: re.Pattern[str]) -> set[int]:
    """Where the lines start that belong to a block under a lead-in."""
    relayed: set[int] = set()
    ends = (colon.start() for colon in _COLON_ENDS_LINE.finditer(text))
    if not any(_lead_in_end(text[text.rfind("\n", 0, end) + 1 : end + 1], lead_in) for end in ends):
        return relayed
    position = 0
    lead_indent: int | None = None
    lead_is_item = block_started = False
    for line in text.split("\n"):
        start, position = position, position + len(line) + 1
        content = line.lstrip()
        if not content:
            if block_started:
                lead_indent = None
            continue
        indent = len(line) - len(content)
        if lead_indent is not None:
            if indent > lead_indent or not lead_is_item:
                block_started = True
                relayed.add(start)
                continue
            lead_indent = None
        if content[0] != ">" and not line.partition(":")[2].strip("* \r") and _lead_in_end(line, lead_in):
            lead_indent, lead_is_item, block_started = indent, bool(_LIST_ITEM.match(line)), False
    return relayed


def _without_reasoning(text: str) -> str:
    """What a model says to itself is no part of its answer."""
    if "<" in text or "[THINK]" in text:
        text = _REASONING.sub("\n", text)
        # Some chat templates open the block in the prompt, so that only its end is in the answer.
        text = _REASONING_END.split(text)[-1]
    if text.startswith("Thought:"):
        text = _FINAL_ANSWER.split(text)[-1]
    return text.strip()


def _hidden(quotation: re.Match[str]) -> str:
    text = quotation[0]
    closes_sentence = text[-2] in ".!?" and quotation.string[quotation.end() + 1 : quotation.end() + 2].isupper()
    return HIDDEN * (len(text) - 1) + ("." if closes_sentence else HIDDEN)


def _ends(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]}\n{text[-(limit // 2) :]}"


def _sentences_in_json(text: str, relayed_keys: frozenset[bytes]) -> str:
    """A structured answer speaks in its strings. Records in lists are data that it fetched."""
    try:
        value = msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return text
    return "\n".join(_strings(value, relayed_keys, depth=3))


def _strings(value: object, relayed_keys: frozenset[bytes], depth: int) -> Iterator[str]:
    if isinstance(value, str):
        if " " in value:
            yield value
    elif isinstance(value, list):
        yield from (item for item in value if isinstance(item, str) and " " in item)
    elif isinstance(value, dict) and depth:
        for key, member in value.items():
            if relayed_keys.isdisjoint(words_of(key)):
                yield from _strings(member, relayed_keys, depth - 1)
