"""The tools that a model's provider runs itself, such as a hosted MCP server or a web search.

Their calls and results are parts of the model's output, and have no spans of their own.
"""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from spanwatch.pipeline.extract.values import as_text, first, members

_OPENAI_ITEMS = ("mcp_call", "web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call")
CALL_PARTS = ("server_tool_call", "server_tool_use", "mcp_tool_use", *_OPENAI_ITEMS)


class FinishedCall(Struct, gc=False):
    """A tool call that one span's messages show from request to result."""

    call_id: str
    tool: str
    arguments: Any = None
    result: Any = None
    error: str | None = None
    """Empty for a failure without a text of its own."""
    server: Any = None


def is_result_part(kind: Any) -> bool:
    return type(kind) is str and (kind == "server_tool_call_response" or kind.endswith("_tool_result"))


def call_in(part: dict[str, Any]) -> FinishedCall:
    details = members(part.get("server_tool_call")) or part
    tool = as_text(part.get("name") or details.get("type")).removesuffix("_call" if "name" not in part else "")
    arguments = first(details, "arguments", "input", "action", "queries", "code")
    call = FinishedCall(as_text(part.get("id")), tool, arguments, server=first(details, "server_label", "server_name"))
    _add_outcome(call, details, first(details, "output", "outputs", "results"))
    return call


def add_result(calls: tuple[FinishedCall, ...], part: dict[str, Any]) -> None:
    call_id = as_text(first(part, "tool_use_id", "id"))
    if call := next((call for call in reversed(calls) if call.call_id == call_id), None):
        details = members(part.get("server_tool_call_response")) or part
        _add_outcome(call, details, first(details, "content", "output", "result", "results"))


def _add_outcome(call: FinishedCall, details: dict[str, Any], result: Any) -> None:
    call.result = result
    if error := details.get("error") or (result.get("error_code") if type(result) is dict else None):
        call.error = as_text(error).replace("_", " ") if type(error) is str and " " not in error else as_text(error)
    elif details.get("is_error") is True or details.get("status") == "failed":
        call.error = ""
