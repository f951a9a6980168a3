"""Chat messages in the shapes of the GenAI conventions and of the providers: OpenAI, Anthropic, Bedrock, Gemini."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from spanwatch.pipeline.extract import clipping, provider_tools
from spanwatch.pipeline.extract.provider_tools import FinishedCall
from spanwatch.pipeline.extract.values import as_text, first, members, parsed

MAX_TRAILING_MESSAGES = 256
MAX_PARTS = 256

_TEXT_PARTS = (None, "text", "output_text", "input_text", "refusal")
_SILENT_PARTS = ("reasoning", "thinking", "redacted_thinking", "mcp_list_tools")
_PRINTED_ITEM = re.compile(r"Response[A-Za-z]{1,40}(Call|Item)\(")
_LONG_HISTORY = 4000
_MODELS_TURN = ('{"role": "assistant"', '{"role":"assistant"')
_split_list = msgspec.json.Decoder(list[msgspec.Raw]).decode


class ToolRequest(NamedTuple):
    call_id: str
    tool: str
    arguments: Any


class ToolResult(NamedTuple):
    call_id: str
    result: Any
    failed: bool


class Message(Struct, gc=False):
    """A chat message in any shape, reduced to what was said and which tools it concerns."""

    role: str = ""
    text: str = ""
    """What was said after the last tool call or result."""
    tool_requests: tuple[ToolRequest, ...] = ()
    tool_results: tuple[ToolResult, ...] = ()
    wants_tools: bool = False
    """Ends in a request for a tool."""
    complete: bool = True
    """False where content was left out, so that an empty text does not mean that nothing was said."""
    finished_calls: tuple[FinishedCall, ...] = ()
    """The calls that the provider ran while the model wrote."""


class MessageShape(NamedTuple):
    """The words that a library uses in its messages in place of the usual ones."""

    roles: Mapping[str, str] = {}
    """Its names for `user`, `assistant`, `system` and `tool`."""
    wrapper_keys: tuple[str, ...] = ()
    """Keys under which an object without a role holds the message."""
    message_keys: tuple[str, ...] = ()
    """Keys that show an object to be a message, and not a structured answer."""
    request_parts: tuple[str, ...] = ()
    """Types of the parts that ask for a tool."""
    result_parts: tuple[str, ...] = ()
    """Types of the parts that hand back a tool's result."""
    id_keys: tuple[str, ...] = ()
    name_keys: tuple[str, ...] = ()


_USUAL = MessageShape(
    roles={"user": "user", "model": "assistant", "developer": "system", "function": "tool"},
    wrapper_keys=("message",),
    message_keys=("role", "content", "tool_calls"),
    request_parts=("tool_call", "tool_use", "function_call", "function", "custom_tool_call"),
    result_parts=("tool_call_response", "tool_result", "function_call_output", "custom_tool_call_output"),
    id_keys=("call_id", "tool_call_id", "tool_use_id", "toolUseId"),
    name_keys=("name", "tool_name"),
)


class MessageReader:
    """A reader of messages in the usual shapes, and in those that it is given."""

    def __init__(self, *extra: MessageShape) -> None:
        shapes = (_USUAL, *extra)
        self._roles = {name: role for shape in shapes for name, role in shape.roles.items()}
        self._user_roles = [f'"{name}"'.encode() for name, role in self._roles.items() if role == "user"]
        self._wrapper_keys = [key for shape in shapes for key in shape.wrapper_keys]
        self._message_keys = {key for shape in shapes for key in shape.message_keys}
        self._request_parts = [kind for shape in shapes for kind in shape.request_parts]
        self._result_parts = [kind for shape in shapes for kind in shape.result_parts]
        self._id_keys = (*(key for shape in shapes for key in shape.id_keys), "id")
        self._name_keys = tuple(key for shape in shapes for key in shape.name_keys)

    def read(self, raw: Any, finished_calls: tuple[FinishedCall, ...] = ()) -> Message:
        """`finished_calls` are those of the earlier messages of one output, whose results may be in this one."""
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
            return Message(text=as_text(raw), finished_calls=finished_calls)
        if "role" not in raw and type(inner := first(raw, *self._wrapper_keys)) is dict:
            raw = inner
        role = as_text(raw.get("role") or raw.get("type"))
        message = Message(self._roles.get(role, role), finished_calls=finished_calls)
        self._add_content(message, raw)
        if type(calls := raw.get("tool_calls")) is list:
            for call in clipping.last(calls, MAX_PARTS):
                if type(call) is dict:
                    self._add_request(message, call)
        return message

    def read_output(self, raw: Any, has_choices: bool = False) -> Message | None:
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
            elif not self._message_keys.isdisjoint(value):
                value = [value]
            else:
                return Message("assistant", as_text(raw))
        if type(value) is not list or not value:
            return None
        if len(value) == 1 or has_choices:
            return self.read(value[0])
        whole = Message("assistant")
        for item in clipping.last(value, MAX_TRAILING_MESSAGES):
            message = self.read(item, whole.finished_calls)
            whole.finished_calls = message.finished_calls
            whole.tool_results = tuple(clipping.last(whole.tool_results + message.tool_results, MAX_PARTS))
            whole.tool_requests = tuple(clipping.last(whole.tool_requests + message.tool_requests, MAX_PARTS))
            whole.complete = message.complete
            whole.text = message.text or whole.text
            whole.wants_tools = message.wants_tools or (whole.wants_tools and not message.tool_results)
        return whole

    def said_by_user(self, raw: Any) -> str:
        """A message's text, if it is the user's. A long tool result is not parsed to find that it is not."""
        if type(raw) is msgspec.Raw and not any(map(bytes(raw).__contains__, self._user_roles)):
            return ""
        message = self.read(raw)
        return message.text if message.role == "user" else ""

    def newest_results(self, history: Sequence[Any]) -> Sequence[ToolResult]:
        """The tool results that the model has not seen before."""
        results: list[ToolResult] = []
        for raw in reversed(history[-MAX_TRAILING_MESSAGES:]):
            message = self.read(raw)
            if message.role == "assistant" or message.tool_requests:
                break
            results[:0] = message.tool_results
        else:
            if len(results) >= MAX_TRAILING_MESSAGES and len(history) > MAX_TRAILING_MESSAGES:
                clipping.count()
        return clipping.last(results, MAX_PARTS)

    def text_of(self, raw: Any) -> str:
        """The text of a string or a list of parts."""
        value = parsed(raw)
        return self.read({"role": "", "parts": value}).text if type(value) is list else as_text(value)

    def _add_content(self, message: Message, raw: dict[str, Any]) -> None:
        content = raw["parts"] if "parts" in raw else raw.get("content")
        if type(content) is dict and "parts" in content:
            content = content["parts"]
        call_id = first(raw, *self._id_keys) if message.role == "tool" else None
        if call_id is not None and "parts" not in raw:
            message.tool_results = (ToolResult(as_text(call_id), content, raw.get("status") == "error"),)
        elif "role" not in raw and (raw.get("type") in provider_tools.CALL_PARTS or raw.get("type") in _SILENT_PARTS):
            self._add_part(message, raw)
        elif type(content) is list:
            for part in clipping.last(content, MAX_PARTS):
                self._add_part(message, part)
            if call_id is not None and not message.tool_results:
                message.tool_results, message.text = (ToolResult(as_text(call_id), message.text, False),), ""
        elif type(content) is str:
            message.text = content
        elif "role" not in raw:
            self._add_part(message, raw)
        else:
            message.text, message.complete = as_text(raw.get("refusal")), "content" in raw

    def _add_part(self, message: Message, part: Any) -> None:
        if type(part) is not dict:
            _add_text(message, as_text(part))
            return
        kind = part.get("type")
        if kind in self._request_parts:
            self._add_request(message, part)
        elif kind in self._result_parts:
            self._add_result(message, part)
        elif kind is None and (request := first(part, "toolUse", "functionCall", "function_call", "tool_call")):
            self._add_request(message, members(request))
        elif kind is None and (result := first(part, "toolResult", "functionResponse", "function_response")):
            self._add_result(message, members(result))
        elif kind in _TEXT_PARTS and not part.get("thought"):
            text = first(part, "content", "text", "refusal")
            message.complete = message.complete and text is not None
            _add_text(message, as_text(text))
        elif kind in provider_tools.CALL_PARTS:
            message.finished_calls = (
                *clipping.last(message.finished_calls, MAX_PARTS - 1),
                provider_tools.call_in(part),
            )
            message.text = ""
        elif provider_tools.is_result_part(kind):
            provider_tools.add_result(message.finished_calls, part)
        elif kind not in _SILENT_PARTS:
            message.complete = False

    def _add_request(self, message: Message, part: dict[str, Any]) -> None:
        function = part.get("function")
        details = function if type(function) is dict else part
        tool = as_text(first(details, *self._name_keys))
        call_id = as_text(first(part, *self._id_keys)) or tool
        # A call may be listed both among the parts and in `tool_calls`.
        if call_id == tool or all(request.call_id != call_id for request in message.tool_requests):
            message.tool_requests += (ToolRequest(call_id, tool, first(details, "arguments", "args", "input")),)
        message.wants_tools = True

    def _add_result(self, message: Message, part: dict[str, Any]) -> None:
        failed = part.get("is_error") is True or part.get("status") == "error"
        call_id = as_text(first(part, *self._id_keys, "name"))
        message.tool_results += (ToolResult(call_id, first(part, "response", "result", "output", "content"), failed),)
        message.text, message.wants_tools = "", False


def split_history(raw: Any) -> Sequence[Any]:
    """The messages sent to a model, each still unparsed. Only a history's ends are read, so its middle may be gone."""
    if type(raw) is str and raw[:1] == "[":
        try:
            return (len(raw) > _LONG_HISTORY and _without_middle(raw)) or _split_list(raw)
        except (ValueError, RecursionError):
            return ()
    value = parsed(raw)
    if type(value) is dict:
        value = first(value, "messages", "input", "contents", "prompt")
    if type(value) is str:
        return ({"role": "user", "content": value},)
    if type(value) is list and len(value) == 1 and type(batch := value[0]) is list and batch and type(batch[0]) is dict:
        return batch
    return value if type(value) is list else ()


def _without_middle(history: str) -> list[msgspec.Raw] | None:
    """Skip what lies between the model's first and last turn, which earlier calls have already shown.

    No text holds these marks, as its quotes are escaped. If one is in a nested object, the brackets do not match.
    """
    for mark in _MODELS_TURN:
        if (last := history.rfind(mark)) > 0:
            with suppress(ValueError):
                opening = history[: history.find(mark)]
                return _split_list(f"{opening}0]")[:-1] + _split_list(f"[{history[last:]}")
    return None


def _add_text(message: Message, text: str) -> None:
    # An OpenAI response item that is not text may have been printed as a Python object.
    if text.startswith("Response") and (printed := _PRINTED_ITEM.match(text)):
        message.wants_tools = message.wants_tools or printed[1] == "Call"
    elif text:
        message.text = f"{message.text}\n{text}" if message.text else text
