"""What LangChain and LangGraph runs look like, whichever library records them."""

from __future__ import annotations

import re
from typing import Any

from spanwatch.pipeline.extract.dialects.dialect import Dialect, Envelope, SpanFields, Unwrapped
from spanwatch.pipeline.extract.dialects.replies import read_reply, read_usage
from spanwatch.pipeline.extract.messages import MessageReader, MessageShape
from spanwatch.pipeline.extract.reduced_span import AGENT, CHAIN, Role
from spanwatch.pipeline.extract.values import at_path, first, members, parsed
from spanwatch.pipeline.otlp.model import Attributes

_ANSWER_KEYS = ("final_output", "answer", "output", "response", "reply")
_GRAPH_NAMES = ("LangGraph", "AgentExecutor")
_MODEL_NAME = '"model_name": "'
_REPLY = re.compile(
    _MODEL_NAME
    + r'([^"\\]{1,200})"(?:[^{}]{0,400}?"(?:finish|stop)_reason": "(\w{1,40})")?.*?"output_tokens": (\d{1,9})'
)
# A tag or a Markdown link in square brackets opens prose, and no list.
_STRUCTURE = re.compile(r"[{<]|\[(?!\w[^\[\]\n(]{0,80}\][ (:\n])")
_RESUME_MARKS = ("Command(resume=", '"resume":')
_SHAPE = MessageShape(roles={"human": "user", "ai": "assistant"}, wrapper_keys=("kwargs", "data"), message_keys=("lc",))
_MESSAGES = MessageReader(_SHAPE)


def role_in_graph(name: Any, agent_name: Any) -> Role:
    """Some libraries type any node whose name has "agent" in it as an agent; only a graph of its own is one."""
    return AGENT if name == agent_name else CHAIN


def read_graph_span(fields: SpanFields, name: str, metadata: Attributes) -> None:
    """Tell a graph from its nodes by LangChain's metadata."""
    if "langgraph_node" in metadata:
        fields.role, fields.nested = role_in_graph(name, metadata.get("lc_agent_name")), True
    elif name in _GRAPH_NAMES or "ls_integration" in metadata or "thread_id" in metadata:
        fields.role = AGENT


def read_generations(fields: SpanFields, result: dict[str, Any]) -> None:
    """Read an `LLMResult`. Its first generation is the one that the agent uses."""
    generation = members(at_path(result, "generations.0.0"))
    message = members(generation.get("message"))
    message = members(message.get("kwargs")) or message
    fields.outputs = [generation if message else {"role": "assistant", "content": generation.get("text")}]
    if not generation:
        fields.outputs = None
    read_usage(fields, members(message.get("usage_metadata")))
    for reply in (result.get("llm_output"), generation.get("generation_info"), message.get("response_metadata")):
        read_reply(fields, members(reply))


def read_last_reply(fields: SpanFields, returned: Any) -> None:
    """A model's span may lack the resolved id or the finish reason. The step round it returns the whole message."""
    if (
        type(returned) is str
        and (start := returned.rfind(_MODEL_NAME)) >= 0
        and (found := _REPLY.match(returned, start))
    ):
        fields.resolved, fields.finish, fields.output_tokens = found.groups()


def read_ends(fields: SpanFields, given: Any, returned: Any) -> None:
    """Note the answer, and any interrupt, from what an agent's function or graph was given and returned."""
    if type(given) is str and any(mark in given[:200] for mark in _RESUME_MARKS) and '"resume": null' not in given:
        fields.paused = True
    if type(returned) is str and '"__interrupt__"' in returned:
        fields.paused = True
    else:
        fields.answer = _answer(parsed(returned))


def _answer(value: Any) -> str | None:
    """None for a structure that is not known to hold the answer; the last model call then supplies it."""
    if type(value) is dict:
        value = value.get("outputs", value)
    if type(value) is dict:
        messages = value.get("messages")
        if type(messages) is list and messages:
            last = _MESSAGES.read(messages[-1])
            return last.text or None if last.role == "assistant" and not last.wants_tools else None
        value = first(value, *_ANSWER_KEYS)
    if type(value) is not str or value in ("", "None", "null") or _STRUCTURE.match(value):
        return None
    printed_object = value.endswith(")") and value.partition("(")[0].isidentifier()
    return None if printed_object or value.startswith("RunResult:") else value


def _unwrap_arguments(value: dict[str, Any]) -> Unwrapped:
    return (value["args"], False) if value.get("type") == "tool_call" and "args" in value else None


def _unwrap_result(value: dict[str, Any]) -> Unwrapped:
    if value.get("type") == "constructor" and "lc" in value:
        return value.get("kwargs"), False
    return (value["data"], False) if value.get("type") == "tool" and type(value.get("data")) is dict else None


# LangChain writes no spans itself, so nothing here selects any.
DIALECT = Dialect(
    "langchain",
    runs_tools=("*langchain*",),
    labels={"conversation": ("thread_id", "session_id")},
    own_attributes=("*langgraph_*", "ls_*"),
    interrupts=(r"\b(?:Graph|Node)Interrupt\b", r"\bInterrupt\(value="),
    hand_offs=(r"\bParentCommand\b", r"^Command\((?:graph|update|goto)="),
    messages=_SHAPE,
    argument_envelopes=(Envelope(("args",), _unwrap_arguments),),
    result_envelopes=(Envelope(("type", "lc", "data", "additional_kwargs", "artifact"), _unwrap_result),),
)
