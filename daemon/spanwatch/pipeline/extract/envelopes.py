"""Take tool arguments and results out of the wrappers that libraries put round them."""

from __future__ import annotations

import re
from typing import Any

from spanwatch.pipeline.extract.dialects.dialect import Envelope, Unwrapped
from spanwatch.pipeline.extract.dialects.registry import declared
from spanwatch.pipeline.extract.reprs import from_repr
from spanwatch.pipeline.extract.values import as_text, parsed

_MAX_DEPTH = 6
_CALL_KEYS = frozenset({"args", "kwargs", "sanitize_inputs_outputs"})


def _unwrap_python_call(value: dict[str, Any]) -> Unwrapped:
    positional, named = value.get("args", []), value.get("kwargs")
    if type(positional) is not list or type(named) is not dict or not _CALL_KEYS.issuperset(value):
        return None
    if len(positional) == 1 and not named:
        return positional[0], False
    return {**{str(index): item for index, item in enumerate(positional)}, **named}, False


def _unwrap_message(value: dict[str, Any]) -> Unwrapped:
    """A provider's tool message, or a block of text."""
    if "content" in value and ("tool_call_id" in value or "toolUseId" in value):
        return value["content"], value.get("status") == "error"
    return (value["text"], False) if value.get("type") == "text" and _is_block(value) and "text" in value else None


_ARGUMENT_ENVELOPES = (
    *declared(lambda dialect: dialect.argument_envelopes),
    Envelope(("kwargs",), _unwrap_python_call),
)
_RESULT_ENVELOPES = (
    Envelope(("type", "text", "json", "content", "annotations", "toolUseId", "tool_call_id", "role"), _unwrap_message),
    *declared(lambda dialect: dialect.result_envelopes),
)
_ARGUMENT_KEYS = frozenset(key for envelope in _ARGUMENT_ENVELOPES for key in envelope.keys)
_RESULT_KEYS = "|".join(re.escape(key) for envelope in _RESULT_ENVELOPES for key in envelope.keys)
# Most results are not wrapped, and their first key shows it without parsing them.
_WRAPPED = re.compile(
    rf'''"|\[?\s{{0,8}}\{{\s{{0,8}}"(?:{_RESULT_KEYS})"'''
    rf"|(?P<repr>\[?(?:(?:[A-Z]\w{{0,40}}\()?(?:{_RESULT_KEYS})=|\{{'(?:{_RESULT_KEYS})': ))"
)


def unwrap_arguments(raw: Any) -> Any:
    value = raw
    for _ in range(_MAX_DEPTH):
        if type(value) is str:
            # Only a dict counts, as an argument such as `limit=5` or `print(x)` is the tool's own text.
            inside = from_repr(value) if value.startswith("{'") else parsed(value)
            if inside is value:
                break
            value = inside
            if type(value) is str:
                continue
        if type(value) is not dict or _ARGUMENT_KEYS.isdisjoint(value):
            break
        if not (inner := _inside(value, _ARGUMENT_ENVELOPES)):
            break
        value = inner[0]
    return value


def unwrap_result(raw: Any, depth: int = 0) -> tuple[str, bool]:
    """The result as text, and whether its wrapper flags it as an error."""
    if type(raw) is str:
        if not (wrapped := _WRAPPED.match(raw)):
            return raw, False
        value = from_repr(raw) if wrapped["repr"] else parsed(raw)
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
    return len(item) == 1 or (item.get("type") in ("text", "input_text") and len(item) <= 6)


def _inside(value: dict[str, Any], envelopes: tuple[Envelope, ...]) -> Unwrapped:
    for envelope in envelopes:
        if inner := envelope.unwrap(value):
            return inner
    return None
