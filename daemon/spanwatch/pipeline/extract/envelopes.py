"""Take tool arguments and results out of the wrappers that libraries put round them."""

from __future__ import annotations

import re
from typing import Any

from spanwatch.pipeline.extract.dialects.dialect import Envelope, Unwrapped
from spanwatch.pipeline.extract.dialects.registry import declared
from spanwatch.pipeline.extract.values import as_text, parsed

_MAX_DEPTH = 6


def _unwrap_python_call(value: dict[str, Any]) -> Unwrapped:
    positional, named = value.get("args"), value.get("kwargs")
    if len(value) != 2 or type(positional) is not list or type(named) is not dict:
        return None
    if len(positional) == 1 and not named:
        return parsed(positional[0]), False
    return {**{str(index): item for index, item in enumerate(positional)}, **named}, False


def _unwrap_message(value: dict[str, Any]) -> Unwrapped:
    """A provider's tool message, or a block of text."""
    if "content" in value and ("tool_call_id" in value or "toolUseId" in value):
        return value["content"], value.get("status") == "error"
    return (value["text"], False) if value.get("type") == "text" and _is_block(value) and "text" in value else None


_ARGUMENT_ENVELOPES = (*declared(lambda dialect: dialect.argument_envelopes), Envelope(("args",), _unwrap_python_call))
_RESULT_ENVELOPES = (
    Envelope(("type", "text", "json", "content", "annotations", "toolUseId", "tool_call_id", "role"), _unwrap_message),
    *declared(lambda dialect: dialect.result_envelopes),
)
_ARGUMENT_KEYS = frozenset(key for envelope in _ARGUMENT_ENVELOPES for key in envelope.keys)
_RESULT_KEYS = "|".join(re.escape(key) for envelope in _RESULT_ENVELOPES for key in envelope.keys)
# Most results are not wrapped, and their first key shows it without parsing them.
_WRAPPED = re.compile(r'"|\[?\s{0,8}\{\s{0,8}"(?:' + _RESULT_KEYS + ')"')


def unwrap_arguments(raw: Any) -> Any:
    value = parsed(raw)
    if type(value) is str and value is not raw:
        value = parsed(value)
    if type(value) is not dict or _ARGUMENT_KEYS.isdisjoint(value):
        return value
    return inner[0] if (inner := _inside(value, _ARGUMENT_ENVELOPES)) else value


def unwrap_result(raw: Any, depth: int = 0) -> tuple[str, bool]:
    """The result as text, and whether its wrapper flags it as an error."""
    if type(raw) is str:
        if not _WRAPPED.match(raw):
            return raw, False
        value = parsed(raw)
        if value is raw:
            return raw, False
    else:
        value = raw
    if depth < _MAX_DEPTH:
        if type(value) is str:
            return unwrap_result(value, depth + 1)
        if type(value) is dict and (inner := _inside(value, _RESULT_ENVELOPES)) is not None:
            text, flagged = unwrap_result(inner[0], depth + 1)
            return text, flagged or inner[1]
        if type(value) is list and value and all(map(_is_block, value)):
            blocks = [unwrap_result(block.get("text", block.get("json")), depth + 1) for block in value]
            return "\n".join(text for text, _ in blocks), False
    return as_text(raw), False


def _is_block(item: Any) -> bool:
    if type(item) is not dict or ("text" not in item and "json" not in item):
        return False
    return len(item) == 1 or (item.get("type") in ("text", "input_text") and len(item) <= 5)


def _inside(value: dict[str, Any], envelopes: tuple[Envelope, ...]) -> Unwrapped:
    for envelope in envelopes:
        if inner := envelope.unwrap(value):
            return inner
    return None
