"""Take tool arguments and results out of the wrappers that libraries put round them."""

from __future__ import annotations

import re
from typing import Any

from spanwatch.pipeline.extract.values import as_text, parsed

_MAX_DEPTH = 6
# Most results are not wrapped, and their first key shows it without parsing them.
_WRAPPED = re.compile(
    r'"|\[?\s{0,8}\{\s{0,8}"(?:type|text|json|content|output|lc|isError|is_error|structuredContent|_?meta|annotations'
    r'|toolUseId|tool_call_id|additional_kwargs|artifact|data|role|value)"'
)
_MCP_RESULT = frozenset({"content", "isError", "is_error", "structuredContent", "_meta", "meta"})
_TYPED_VALUES = ("text", "json", "error-text", "error-json", "content")


def unwrap_arguments(raw: Any) -> Any:
    value = parsed(raw)
    if type(value) is str and value is not raw:
        value = parsed(value)
    if type(value) is not dict:
        return value
    if "input_str" in value and "kwargs" in value:
        inputs = value.get("inputs")
        return inputs if inputs is not None else parsed(value["input_str"])
    if len(value) == 2 and type(value.get("args")) is list and type(value.get("kwargs")) is dict:
        positional, named = value["args"], value["kwargs"]
        if len(positional) == 1 and not named:
            return parsed(positional[0])
        return {**{str(index): item for index, item in enumerate(positional)}, **named}
    if value.get("type") == "tool_call" and "args" in value:
        return value["args"]
    return value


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
        if type(value) is dict and (inner := _inside(value)) is not None:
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


def _inside(value: dict[str, Any]) -> tuple[Any, bool] | None:
    kind = value.get("type")
    if len(value) == 2 and "output" in value and "kwargs" in value:
        return value["output"], False
    if kind == "constructor" and "lc" in value:
        return value.get("kwargs"), False
    if kind == "tool" and type(value.get("data")) is dict:
        return value["data"], False
    if "content" in value:
        if "tool_call_id" in value or "toolUseId" in value:
            return value["content"], value.get("status") == "error"
        if type(value["content"]) is list and value.keys() <= _MCP_RESULT:
            return value["content"], value.get("isError") is True or value.get("is_error") is True
    if kind in _TYPED_VALUES and len(value) == 2 and "value" in value:
        return value["value"], kind.startswith("error")
    return (value["text"], False) if kind == "text" and _is_block(value) and "text" in value else None
