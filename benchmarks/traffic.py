"""Seeded agent traces as OTLP protobuf, in the GenAI conventions with content capture on.

The bytes are written directly, because the protobuf classes would take longer than the code under test.
"""

import heapq
import json
import random
import struct
from functools import lru_cache
from itertools import count, islice, starmap
from typing import NamedTuple

from benchmarks import wording

SPANS_PER_REQUEST = 512
"""The default of the SDKs' batch processor."""
FAILING_CALLS = 0.02
_TIMES = struct.Struct("<BQBQ")
_ERROR_STATUS = b"\x7a\x02\x18\x02"


class Fleet(NamedTuple):
    agents: int
    task_types: int
    """Of each agent."""
    runs_per_second: float
    """Of each agent, by the dates on the spans."""


class Span(NamedTuple):
    end: float
    agent: str
    encoded: bytes
    is_root: bool = False
    library: str = "pydantic-ai"
    ids: tuple[bytes, ...] = ()
    """Those of its trace and its own."""


class Request(NamedTuple):
    body: bytes
    spans: int
    runs: int
    """That end in it."""


def _varint(number):
    return bytes((number,)) if number < 0x80 else bytes((number & 0x7F | 0x80,)) + _varint(number >> 7)


def _field(number, payload):
    return _varint(number << 3 | 2) + _varint(len(payload)) + payload


def attribute(key, value, number=9):
    if isinstance(value, int):
        encoded = b"\x18" + _varint(value)
    elif isinstance(value, tuple):
        encoded = _field(5, b"".join(_field(1, _field(1, item.encode())) for item in value))
    else:
        encoded = _field(1, value.encode())
    return _field(number, _field(1, key.encode()) + _field(2, encoded))


@lru_cache(maxsize=4096)
def constant(*pairs, number=9):
    return b"".join(attribute(key, value, number) for key, value in pairs)


def encoded_span(trace_id, span_id, parent_id, name, start, end, *attributes, kind=1):
    ids = _field(1, trace_id) + _field(2, span_id) + (_field(4, parent_id) if parent_id else b"")
    times = _TIMES.pack(0x39, int(start * 1e9), 0x41, int(end * 1e9))
    return _field(2, b"".join((ids, _field(5, name.encode()), bytes((0x30, kind)), times, *attributes)))


_SYSTEM = json.dumps([{"type": "text", "content": wording.SYSTEM_PROMPT}])


class _Run:
    def __init__(self, chance, agent, start):
        self.chance, self.agent, self.start, self.now = chance, agent, start, start
        self.trace_id, self.root_id = chance.randbytes(16), chance.randbytes(8)
        self.order = f"W{chance.randrange(10**7):07}"
        self.conversation = attribute("gen_ai.conversation.id", chance.randbytes(16).hex())
        self.asked = wording.message("user", {"type": "text", "content": wording.request(chance, self.order)})
        self.history = f"[{self.asked}]"
        self.spans = []

    def add(self, name, seconds, *attributes, is_root=False):
        start, self.now = self.start if is_root else self.now, self.now + seconds * self.chance.lognormvariate(0, 0.3)
        span_id, parent_id = (self.root_id, b"") if is_root else (self.chance.randbytes(8), self.root_id)
        encoded = encoded_span(self.trace_id, span_id, parent_id, name, start, self.now, *attributes)
        self.spans.append(Span(self.now, self.agent, encoded, is_root, ids=(self.trace_id, span_id)))

    def chat(self, part, finish):
        turn = len(self.spans) // 2
        self.add(
            "chat large",
            1.5,
            constant(
                ("gen_ai.operation.name", "chat"),
                ("gen_ai.provider.name", "example"),
                ("server.address", "models.example.com"),
                ("gen_ai.request.model", "large"),
                ("gen_ai.response.model", "large-2026-01-15"),
                ("gen_ai.response.finish_reasons", (finish,)),
                ("gen_ai.system_instructions", _SYSTEM),
            ),
            attribute("gen_ai.response.id", "resp_" + self.chance.randbytes(12).hex()),
            attribute("gen_ai.usage.input_tokens", 900 + 400 * turn + self.chance.randrange(200)),
            attribute("gen_ai.usage.output_tokens", self.chance.randint(*(30, 80) if finish != "stop" else (180, 320))),
            attribute("gen_ai.input.messages", self.history),
            attribute("gen_ai.output.messages", f"[{wording.message('assistant', part)}]"),
        )

    def call(self, tool, fails):
        call_id, arguments = "call_" + self.chance.randbytes(12).hex(), {"order_id": self.order, "detail": "full"}
        self.chat({"type": "tool_call", "id": call_id, "name": tool, "arguments": arguments}, "tool_call")
        result = wording.TRANSIENT_ERROR if fails else wording.result(self.chance, self.order)
        self.add(
            f"execute_tool {tool}",
            0.2,
            constant(("gen_ai.operation.name", "execute_tool"), ("gen_ai.tool.type", "function")),
            attribute("gen_ai.tool.name", tool),
            attribute("gen_ai.tool.call.id", call_id),
            attribute("gen_ai.tool.call.arguments", json.dumps(arguments)),
            attribute("gen_ai.tool.call.result", result),
            _ERROR_STATUS if fails else b"",
        )
        reply = wording.message("tool", {"type": "tool_call_response", "id": call_id, "response": result})
        self.history = f"[{self.asked}, {reply}]"


def usual_tools(chance, task_type):
    """Four on average; the first three are the task type's own."""
    return [wording.TOOLS[(task_type + 3 * step) % 10] for step in range(3)] + chance.sample(
        wording.TOOLS[:4], chance.randrange(3)
    )


def run(chance, agent, task_type, tools, start, **root_attributes):
    """A model call and a tool call for each tool, the model call that answers, then the root."""
    made = _Run(chance, agent, start)
    for tool in tools:
        if chance.random() < FAILING_CALLS:
            made.call(tool, fails=True)
        made.call(tool, fails=False)
    answer = wording.answer(chance, made.order)
    made.chat({"type": "text", "content": answer}, "stop")
    made.add(
        f"invoke_agent {agent}",
        0.01,
        constant(("gen_ai.operation.name", "invoke_agent"), ("gen_ai.agent.name", agent), ("task.type", task_type)),
        made.conversation,
        attribute("final_result", answer),
        *(attribute(key, value) for key, value in root_attributes.items()),
        is_root=True,
    )
    return made.spans


def unfinished_run(chance, agent, start):
    """Four spans, as a run that is open has come about halfway."""
    made = _Run(chance, agent, start)
    for tool in chance.sample(wording.TOOLS, 2):
        made.call(tool, fails=False)
    return made.spans


def runs(fleet, start, seed=1):
    """Without end, the agents taking turns."""
    chance = random.Random(seed)
    for number in count():
        task_type = chance.randrange(fleet.task_types)
        at = start + number / (fleet.agents * fleet.runs_per_second)
        yield run(chance, f"agent-{number % fleet.agents}", f"task-{task_type}", usual_tools(chance, task_type), at)


def request(spans):
    by_agent = {}
    for span in spans:
        by_agent.setdefault(span.agent, {}).setdefault(span.library, []).append(span.encoded)
    body = b"".join(
        _field(1, _field(1, _resource(agent)) + b"".join(starmap(_scope, by_library.items())))
        for agent, by_library in by_agent.items()
    )
    return Request(body, len(spans), sum(span.is_root for span in spans))


def _scope(library, spans):
    return _field(2, _field(1, _field(1, library.encode())) + b"".join(spans))


def _resource(agent):
    pairs = (
        ("service.name", agent),
        ("deployment.environment.name", "production"),
        ("telemetry.sdk.language", "python"),
    )
    return constant(*pairs, number=1)


def requests(some_runs):
    """Spans leave as they end, so runs that overlap are spread over several requests."""
    spans = heapq.merge(*some_runs)
    while batch := list(islice(spans, SPANS_PER_REQUEST)):
        yield request(batch)
