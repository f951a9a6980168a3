"""Tell whether a tool's result is empty, and which fields it has. No value is kept."""

from __future__ import annotations

import json
import re
from functools import lru_cache
from typing import Any

from spanwatch.pipeline.extract.summaries.wording import pattern_for
from spanwatch.pipeline.extract.values import parsed, word_set
from spanwatch.privacy import redact
from spanwatch_detectors.sharing import shared

MAX_SHAPED_RESULT = 256 * 2**10
MAX_RESULT_FIELDS = 64
MAX_PRINTED_RESULT = 32 * 2**10
_MAX_DEPTH = 3
_MAX_KEYS_LENGTH = 2000
_SHORT_RESULT = 200
_NESTED = frozenset({dict, list})

_NO_VALUE = r"""(?:|\[\s*\]|\{\s*\}|\(\)|""|''|null|none|nil|undefined)$"""
_NOTHING = re.compile(f"{_NO_VALUE}|{pattern_for('nothing_found')}")
_COLLECTIONS = word_set(
    "results result items hits documents docs data matches rows records entries chunks passages nodes edges sources"
)
_ABOUT_THE_QUERY = re.compile(
    r"total|count|status|^ok$|success|query|^q$|page|next|prev|cursor|more|limit|offset|took|message|error|meta"
    r"|request|^object$|^type$|^kind$|time|score",
    re.I,
)
_EMPTY: tuple[object, ...] = ([], {}, [[]])
_NOT_CONTENT = re.compile(r"error|warning|meta|links|headers", re.I)
# A key that holds a number or a space is more likely data, such as an id or a name, than a field.
_FIELD = re.compile(r"(?!.*\d{3})[^\W\d][\w-]{0,39}")
_PYTHON_KEY = re.compile(r"\{'\w{1,40}': ")
_PYTHON_WORDS = {"None": "null", "True": "true", "False": "false"}
_PYTHON_TOKEN = re.compile(r"""'(?:[^'\\]++|\\.?)*+(?:'|\Z)|"(?:[^"\\]++|\\.?)*+(?:"|\Z)|None|True|False""", re.S)


def shape_of(text: str) -> tuple[bool, str | None]:
    """Whether the result is empty, and its fields: none for plain text, and None where they cannot be told."""
    opening = text[:_SHORT_RESULT].lstrip()
    if _says_nothing(text):
        return True, None
    if opening[:1] not in ("{", "["):
        return False, ""
    if len(text) > MAX_SHAPED_RESULT:
        return False, None
    value = parsed(text)
    if value is text and len(text) <= MAX_PRINTED_RESULT and _PYTHON_KEY.search(opening):
        # Many frameworks print a Python dict. `ast.literal_eval` would take ten times as long.
        value = parsed(_PYTHON_TOKEN.sub(_as_json, text))
    if type(value) is dict and _holds_nothing(value):
        return True, None
    paths: list[str] = []
    _add_fields(value, "", paths, _MAX_DEPTH)
    return False, shared(" ".join(sorted(paths))) if 0 < len(paths) <= MAX_RESULT_FIELDS else None


def _as_json(token: re.Match[str]) -> str:
    return _PYTHON_WORDS.get(token[0]) or json.dumps(token[0][1:-1])


def _says_nothing(text: str) -> bool:
    return len(text) <= _SHORT_RESULT and bool(_NOTHING.match(text.strip().lower()))


def _holds_nothing(value: dict[str, Any], depth: int = _MAX_DEPTH) -> bool:
    """Whether an object is an empty collection, with at most some words about the query."""
    found = False
    for key, item in value.items():
        if item in _EMPTY:
            found = found or not _NOT_CONTENT.search(key[:40])
        elif key in _COLLECTIONS and (
            item is None
            or (type(item) is str and _says_nothing(item))
            or (type(item) is dict and depth and _holds_nothing(item, depth - 1))
        ):
            found = True
        elif item and (type(item) is list or not _is_about_the_query(key[:40])):
            return False
    return found


@lru_cache(maxsize=2048)
def _is_about_the_query(key: str) -> bool:
    return _ABOUT_THE_QUERY.search(key) is not None


def _add_fields(value: Any, prefix: str, paths: list[str], depth: int) -> None:
    """A list is described by its first record. Deeper fields are left out where they would pass the limit."""
    if type(value) is list and value:
        value = value[0]
    if type(value) is not dict or len(value) > MAX_RESULT_FIELDS or len("".join(value)) > _MAX_KEYS_LENGTH:
        return
    fields = _fields_among(tuple(value), prefix)
    paths += fields.values()
    if depth > 1:
        own = len(paths)
        for key, path in fields.items():
            if type(value[key]) in _NESTED:
                _add_fields(value[key], path + ".", paths, depth - 1)
        if len(paths) > MAX_RESULT_FIELDS:
            del paths[own:]


@lru_cache(maxsize=2048)
def _fields_among(keys: tuple[str, ...], prefix: str) -> dict[str, str]:
    return {key: prefix + key for key in keys if _FIELD.fullmatch(key) and redact(key) == key}
