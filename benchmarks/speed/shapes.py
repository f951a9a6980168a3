"""Traffic of unusual shapes: a long history in every model span, and agents among ordinary services."""

import json
import random

from benchmarks import traffic, wording
from benchmarks.traffic import Fleet, Span, attribute, constant, encoded_span

HISTORY_CALLS = 1000
PLAIN_PER_AGENT_SPAN = 19
_SPANS_PER_WEB_REQUEST = 5
_REQUEST_BYTES = 4 << 20
_SERVER, _CLIENT = 2, 3
_OPENAI = "openinference.instrumentation.openai"
_HTTP_SERVER, _HTTP_CLIENT, _DATABASE = (
    f"opentelemetry.instrumentation.{name}" for name in ("asgi", "httpx", "psycopg")
)


def _flattened(prefix, value):
    """A message as OpenInference writes it, with an attribute for each of its texts."""
    if isinstance(value, dict):
        return b"".join(_flattened(f"{prefix}.{key}", inner) for key, inner in value.items())
    if isinstance(value, list):
        return b"".join(_flattened(f"{prefix}.{place}.tool_call", inner) for place, inner in enumerate(value))
    return attribute(prefix, value)


class _History:
    """The messages so far, in one of two forms."""

    def __init__(self, is_flat):
        self._is_flat, self._encoded = is_flat, []

    def add(self, message):
        prefix = f"llm.input_messages.{len(self._encoded)}.message"
        self._encoded.append(_flattened(prefix, message) if self._is_flat else json.dumps(message))

    def model_call(self, reply):
        tokens = 100 * len(self._encoded)
        if self._is_flat:
            return (
                constant(("openinference.span.kind", "LLM"), ("llm.model_name", "large")),
                attribute("llm.token_count.prompt", tokens),
                *self._encoded,
                _flattened("llm.output_messages.0.message", reply),
            )
        return (
            constant(("gen_ai.operation.name", "chat"), ("gen_ai.response.model", "large")),
            attribute("gen_ai.usage.input_tokens", tokens),
            attribute("gen_ai.input.messages", f"[{', '.join(self._encoded)}]"),
            attribute("gen_ai.output.messages", json.dumps([reply])),
        )


def _long_run(chance, calls, start, is_flat):
    """Only the model's client is instrumented, so the tool calls must be recovered from the messages."""
    trace_id, root_id, history = chance.randbytes(16), chance.randbytes(8), _History(is_flat)
    history.add({"role": "system", "content": wording.SYSTEM_PROMPT})
    history.add({"role": "user", "content": wording.request(chance, "W1")})
    for turn in range(calls + 1):
        call_id, order = "call_" + chance.randbytes(12).hex(), f"W{chance.randrange(10**7):07}"
        function = {"name": chance.choice(wording.TOOLS), "arguments": json.dumps({"order_id": order})}
        reply = {"role": "assistant", "tool_calls": [{"id": call_id, "function": function}]}
        if turn == calls:
            reply = {"role": "assistant", "content": wording.answer(chance, order)}
        ids, at = (trace_id, chance.randbytes(8), root_id), start + turn / 2
        encoded = encoded_span(*ids, "chat large", at, at + 0.4, *history.model_call(reply))
        yield Span(at + 0.4, "researcher", encoded, library=_OPENAI if is_flat else "openai")
        history.add(reply)
        history.add({"role": "tool", "tool_call_id": call_id, "content": wording.short_result(chance, order)})
    end = start + calls / 2 + 1
    yield Span(end, "researcher", encoded_span(trace_id, root_id, b"", "research", start, end), True, "researcher")


def long_history(calls, start, is_flat):
    """The requests of one run, each of about 4 MiB."""
    spans, size = [], 0
    for span in _long_run(random.Random(calls), calls, start, is_flat):
        spans.append(span)
        if (size := size + len(span.encoded)) >= _REQUEST_BYTES or span.is_root:
            yield traffic.request(spans)
            spans, size = [], 0


def _outgoing(chance, service, trace_id, parent_id, end):
    """Two in three are database queries, and the rest are HTTP calls."""
    if chance.random() < 2 / 3:
        table = chance.choice(("orders", "customers", "shipments", "invoices"))
        name, library = f"SELECT {table}", _DATABASE
        attributes = constant(
            ("db.system.name", "postgresql"),
            ("db.namespace", "shop"),
            ("db.operation.name", "SELECT"),
            ("db.query.text", f"SELECT id, state, total, updated_at FROM {table} WHERE id = $1"),
            ("server.address", "db.example.com"),
            ("server.port", 5432),
        ) + attribute("db.response.returned_rows", chance.randrange(20))
    else:
        name, library = "GET", _HTTP_CLIENT
        attributes = constant(
            ("http.request.method", "GET"),
            ("http.response.status_code", 200),
            ("network.protocol.version", "1.1"),
            ("server.address", "stock.example.com"),
            ("server.port", 443),
        ) + attribute("url.full", f"https://stock.example.com/items/{chance.getrandbits(32)}")
    encoded = encoded_span(trace_id, chance.randbytes(8), parent_id, name, end - 0.001, end, attributes, kind=_CLIENT)
    return Span(end, service, encoded, library=library)


def _web_request(chance, end):
    """A trace of a service that has no agent."""
    trace_id, root_id = chance.randbytes(16), chance.randbytes(8)
    for step in range(1, _SPANS_PER_WEB_REQUEST):
        yield _outgoing(chance, "shop", trace_id, root_id, end - 0.002 * step)
    attributes = (
        constant(("http.request.method", "GET"), ("http.route", "/orders/{id}"), ("http.response.status_code", 200)),
        constant(("url.scheme", "https"), ("server.address", "shop.example.com"), ("user_agent.original", "shop/4.2")),
        attribute("url.path", f"/orders/{chance.getrandbits(32)}"),
    )
    encoded = encoded_span(trace_id, root_id, b"", "GET /orders/{id}", end - 0.02, end, *attributes, kind=_SERVER)
    yield Span(end, "shop", encoded, library=_HTTP_SERVER)


def among_plain_spans(start):
    """Runs without end, with 19 plain spans to each of theirs: half beneath their tools, half in other traces."""
    chance = random.Random(6)
    for run in traffic.runs(Fleet(agents=2, task_types=10, runs_per_second=5), start):
        half, tools, plain = PLAIN_PER_AGENT_SPAN * len(run) // 2, run[1:-1:2], []
        for tool in chance.choices(tools, k=half):
            plain.append(_outgoing(chance, tool.agent, *tool.ids, tool.end - chance.uniform(0, 0.05)))
        for _ in range(round(half / _SPANS_PER_WEB_REQUEST)):
            plain += _web_request(chance, run[-1].end - chance.random())
        yield sorted(run + plain)
