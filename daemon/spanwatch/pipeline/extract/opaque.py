"""Recognise what stands in the place of content: a redaction marker, or an object written out as text."""

from __future__ import annotations

import re
from typing import Any

from spanwatch.pipeline.extract.values import parsed

_LONGEST_PLACEHOLDER = 200
_HIDING = "redacted|masked|scrubbed|filtered|omitted|hidden|removed|censored|suppressed|elided|not.serializable"
_PLACEHOLDER = re.compile(
    rf"""["']?(?:
        (?:\[(?!["'{{])|<|__|\*\*\*)[^\]>\n]{{0,60}}?(?<![a-z])(?:{_HIDING})(?![a-z])[^\]>\n]{{0,80}}(?:\]|>|__|\*\*\*)
        | (?:content.)?(?:redacted|masked|scrubbed)(?:.by.\w+)?
        | [*\u2588]{{3,}}
        | <[\w.<> ]+\ at\ 0x[0-9a-f]+> | \[object\ \w+\] | (?:\w+\.)+[\w$]+@[0-9a-f]{{5,8}}
        | (?:sha-?\d{{1,3}}|md5|hash|hmac):[0-9a-f]{{8,}}
    )["']?""",
    re.IGNORECASE | re.VERBOSE,
)
_FIELD = r"[A-Za-z_]\w{0,60}="
_REPR = re.compile(
    # These are `Reply(text=...)` and Java's `Reply[text=...]`, a Python dict, pydantic's `text='...' role=...`,
    # Go's `&{Text:...}`, the bare name of a .NET type, and bytes in hex or base64.
    rf"""[\[(]?(?:[a-z_]\w*\.){{0,8}}[A-Z]\w{{0,60}}\ ?[(\[{{]\s*{_FIELD}.*[)\]}}]
    | \[?\{{'[^'\n]{{1,80}}':\ .*[}}\]]
    | {_FIELD}(?:['"\[{{<]|None\b|[A-Z]\w*\().*\ {_FIELD}.*
    | &?\{{[A-Z]\w{{0,60}}:\S.*\}}
    | (?:[A-Z]\w{{1,60}}\.){{2,8}}[A-Z][a-z]\w{{0,60}}(?:`\d\[.*\])?
    | (?=.{{0,60}}\d)[A-Za-z0-9+/]{{40,}}={{0,2}}""",
    re.DOTALL | re.VERBOSE,
)
_ENDS = 500


def is_placeholder(value: Any) -> bool:
    """Whether a value only says that its content was withheld, as `[REDACTED]` and `<Reply object at 0x7f3a>` do."""
    return type(value) is str and len(value) <= _LONGEST_PLACEHOLDER and _PLACEHOLDER.fullmatch(value) is not None


def is_repr(text: str) -> bool:
    """Whether a text is an object as a programming language prints it."""
    return _REPR.fullmatch(text if len(text) <= 2 * _ENDS else text[:_ENDS] + text[-_ENDS:]) is not None


def is_json_without_prose(text: str) -> bool:
    """Whether a text is JSON in which no sentence stands where the summary reader looks for one."""
    if not text.startswith(("{", "[")):
        return False
    value = parsed(text)
    # A length limit on attributes leaves JSON that cannot be parsed.
    return text.startswith(('{"', '[{"')) if type(value) is str else not _has_sentence(value, depth=3)


def _has_sentence(value: Any, depth: int) -> bool:
    if type(value) is dict:
        return depth > 0 and any(_has_sentence(member, depth - 1) for member in value.values())
    texts = value if type(value) is list else [value]
    return any(type(text) is str and " " in text for text in texts)
