"""Chat messages in the shapes of the GenAI conventions, OpenAI, Anthropic, Bedrock, Gemini, LangChain and Vercel."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from spanwatch.pipeline.extract import clipping
from spanwatch.pipeline.extract.values import as_text, first, members, parsed

MAX_TRAILING_MESSAGES = 256
MAX_PARTS = 256

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "developer": "system", "function": "tool"}
_TEXT_PARTS = (None, "text", "output_text", "input_text", "refusal")
_ASK_PARTS = ("tool_call", "tool-call", "tool_use", "function_call", "function", "custom_tool_call")
_REPLY_PARTS = ("tool_call_response", "tool-result", "tool_result", "function_call_output", "custom_tool_call_output")
_ID_KEYS = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "id")
_PRINTED_ITEM = re.compile(r"Response[A-Za-z]{1,40}(Call|Item)\(")
_split_list = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Ask(NamedTuple):
    call_id: str
    tool: str
    arguments: Any


class Reply(NamedTuple):
    call_id: str
    result: Any
    failed: bool


class Message(Struct, gc=False):
    role: str = ""
    text: str = ""
    """What was said after the last tool call or result."""
    asks: tuple[Ask, ...] = ()
    replies: tuple[Reply, ...] = ()
    wants_tools: bool = False
    """Ends in a request for a tool."""
    complete: bool = True
    """False where content was left out, so that an empty text does not mean that nothing was said."""


def read_message(raw: Any) -> Message:
    if type(raw) is msgspec.Raw:
        try:
            raw = msgspec.json.decode(raw)
        except ValueError:
            return Message(complete=False)
    elif callable(raw):
        raw = raw()
    if type(raw) is list and len(raw) == 2 and type(raw[0]) is str:
        raw = {"role": raw[0], "content": raw[1]}
    if type(raw) is not dict:
        return Message(text=as_text(raw))
    if "role" not in raw:
        inner = first(raw, "message", "kwargs", "data")
        raw = inner if type(inner) is dict else raw
    role = as_text(raw.get("role") or raw.get("type"))
    message = Message(_ROLES.get(role, role))
    content = raw["parts"] if "parts" in raw else raw.get("content")
    if type(content) is dict and "parts" in content:
        content = content["parts"]
    if message.role == "tool" and "parts" not in raw and (call_id := first(raw, *_ID_KEYS)) is not None:
        message.replies = (Reply(as_text(call_id), content, raw.get("status") == "error"),)
    elif type(content) is list:
        for part in clipping.last(content, MAX_PARTS):
            _add_part(message, part)
    elif type(content) is str:
        message.text = content
    elif "role" not in raw:
        _add_part(message, raw)
    else:
        message.text, message.complete = as_text(raw.get("refusal")), "content" in raw
    if type(calls := raw.get("tool_calls")) is list:
        for call in clipping.last(calls, MAX_PARTS):
            if type(call) is dict:
                _add_ask(message, call)
    return message


def read_output(raw: Any) -> Message | None:
    """What a model said, from a message, a list of messages or items, or a provider's whole response."""
    value = parsed(raw)
    if type(value) is str:
        # JSON that does not parse was cut short by an attribute length limit.
        return None if value is raw and value.startswith(('[{"', '{"')) else Message("assistant", value)
    if type(value) is dict:
        choices = first(value, "choices", "candidates")
        if type(choices) is list:
            value = choices[:1]
        elif type(value.get("output")) is list:
            value = value["output"]
        elif "role" in value or "content" in value or "tool_calls" in value or "lc" in value:
            value = [value]
        else:
            return Message("assistant", as_text(raw))
    if type(value) is not list or not value:
        return None
    if len(value) == 1:
        return read_message(value[0])
    whole = Message("assistant")
    for message in map(read_message, clipping.last(value, MAX_TRAILING_MESSAGES)):
        whole.asks = tuple(clipping.last(whole.asks + message.asks, MAX_PARTS))
        whole.complete = message.complete
        whole.text = message.text or whole.text
        whole.wants_tools = message.wants_tools or (whole.wants_tools and not message.replies)
    return whole


def split_history(raw: Any) -> Sequence[Any]:
    """The messages sent to a model, each still unparsed: history is long, and only its ends are read."""
    if type(raw) is str and raw[:1] == "[":
        try:
            return _split_list(raw)
        except (ValueError, RecursionError):
            return ()
    value = parsed(raw)
    if type(value) is dict:
        value = first(value, "messages", "input", "contents", "prompt")
    if type(value) is str:
        return ({"role": "user", "content": value},)
    return value if type(value) is list else ()


def said_by_user(raw: Any) -> str:
    """A message's text, if it is the user's. A long tool result is not parsed to find that it is not."""
    if type(raw) is msgspec.Raw and b'"user"' not in (text := bytes(raw)) and b'"human"' not in text:
        return ""
    message = read_message(raw)
    return message.text if message.role == "user" else ""


def newest_replies(history: Sequence[Any]) -> Sequence[Reply]:
    """The tool results that the model has not seen before."""
    replies: list[Reply] = []
    for raw in reversed(history[-MAX_TRAILING_MESSAGES:]):
        message = read_message(raw)
        if message.role == "assistant" or message.asks:
            break
        replies[:0] = message.replies
    else:
        if len(replies) >= MAX_TRAILING_MESSAGES and len(history) > MAX_TRAILING_MESSAGES:
            clipping.note()
    return clipping.last(replies, MAX_PARTS)


def text_of(raw: Any) -> str:
    """The text of a string or a list of parts."""
    value = parsed(raw)
    return read_message({"role": "", "parts": value}).text if type(value) is list else as_text(value)


def _add_part(message: Message, part: Any) -> None:
    if type(part) is not dict:
        _add_text(message, as_text(part))
        return
    kind = part.get("type")
    if kind in _ASK_PARTS:
        _add_ask(message, part)
    elif kind in _REPLY_PARTS:
        _add_reply(message, part)
    elif kind is None and (ask := first(part, "toolUse", "functionCall", "function_call")):
        _add_ask(message, members(ask))
    elif kind is None and (reply := first(part, "toolResult", "functionResponse", "function_response")):
        _add_reply(message, members(reply))
    elif kind in _TEXT_PARTS and not part.get("thought"):
        text = first(part, "content", "text", "refusal")
        message.complete = message.complete and text is not None
        _add_text(message, as_text(text))
    elif kind not in ("reasoning", "thinking"):
        message.complete = False


def _add_text(message: Message, text: str) -> None:
    # One instrumentation of the OpenAI Agents SDK prints whatever is not text as a Python object.
    if text.startswith("Response") and (printed := _PRINTED_ITEM.match(text)):
        message.wants_tools = message.wants_tools or printed[1] == "Call"
    elif text:
        message.text = f"{message.text}\n{text}" if message.text else text


def _add_ask(message: Message, part: dict[str, Any]) -> None:
    function = part.get("function")
    details = function if type(function) is dict else part
    tool = as_text(first(details, "name", "toolName"))
    call_id = as_text(first(part, *_ID_KEYS)) or tool
    # LangChain lists a call both among the parts and in `tool_calls`.
    if call_id == tool or all(ask.call_id != call_id for ask in message.asks):
        message.asks += (Ask(call_id, tool, first(details, "arguments", "args", "input")),)
    message.wants_tools = True


def _add_reply(message: Message, part: dict[str, Any]) -> None:
    failed = part.get("is_error") is True or part.get("status") == "error"
    call_id = as_text(first(part, *_ID_KEYS, "name"))
    message.replies += (Reply(call_id, first(part, "response", "result", "output", "content"), failed),)
    message.text, message.wants_tools = "", False
