"""Build spans by hand, and play them through a reader and an assembler."""

import json
from functools import cache
from itertools import count

from spanwatch.pipeline.assembly.assembler import Assembler
from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.otlp.model import Batch, LogRecord, Span
from spanwatch.rules.model import RuleSet
from tests.support.rules import parse_rules

TRACE = "ab" * 16
NO_RULES = RuleSet(version=1)
GRACE, IDLE = 10, 900
_ids = count()


def rules(text):
    return parse_rules(f"version: 1\ndefaults: false\n{text}")


@cache
def _resource(service):
    """Shared between spans, as the decoders' are."""
    return {"service.name": service}


def span(id, parent="", start=0.0, end=None, attributes=None, *, name=None, service="shop", trace=TRACE, **fields):
    fields.setdefault("resource", _resource(service))
    id = id or f"span-{next(_ids)}"
    return Span(trace, id, parent, name or id, start, start + 1 if end is None else end, attributes or {}, **fields)


def agent(id="root", parent="", start=0.0, end=100.0, attributes=None, name="support", **fields):
    own = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
    return span(id, parent, start, end, own | (attributes or {}), **fields)


def tool(name, start=1.0, arguments=None, result=None, *, id=None, parent="root", attributes=None, **fields):
    own = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    for key, value in (("arguments", arguments), ("result", result)):
        if value is not None:
            own[f"gen_ai.tool.call.{key}"] = value if isinstance(value, str) else json.dumps(value)
    if isinstance(fields.get("error"), str):
        fields |= {"error": True, "status_message": fields["error"]}
    return span(id, parent, start, attributes=own | (attributes or {}), **fields)


def chat(start=50.0, says=None, *, id=None, parent="root", heard=None, attributes=None, **fields):
    """`says` is a text or a list of parts; `heard` is a list of messages."""
    own = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "large", "gen_ai.usage.input_tokens": 100}
    if says is not None:
        own["gen_ai.output.messages"] = json.dumps([message("assistant", says)])
    if heard:
        own["gen_ai.input.messages"] = json.dumps(heard)
    return span(id, parent, start, attributes=own | (attributes or {}), **fields)


def message(role, parts):
    return {"role": role, "parts": [{"type": "text", "content": parts}] if isinstance(parts, str) else parts}


def evaluation(name="helpfulness", score=0.5, trace=TRACE, span_id="root", attributes=None):
    own = {"gen_ai.evaluation.name": name, "gen_ai.evaluation.score.value": score}
    return LogRecord(trace, span_id, "gen_ai.evaluation.result", 120.0, attributes=own | (attributes or {}))


class Stream:
    def __init__(self, rules=NO_RULES, excerpts=True, **options):
        self.reader = SpanReader(rules, excerpts)
        self.assembler = Assembler(rules, grace=GRACE, idle_timeout=IDLE, **options)
        self.now = 0.0

    @property
    def counters(self):
        return self.assembler.counters | self.reader.counters

    def send(self, *records):
        spans = [record for record in records if isinstance(record, Span)]
        logs = [record for record in records if isinstance(record, LogRecord)]
        self.assembler.add(self.reader.read(Batch(spans, logs)), self.now)
        return self

    def wait(self, seconds=GRACE):
        self.now += seconds
        return self.assembler.tick(self.now)


def run_of(*records, **options):
    (run,) = Stream(**options).send(*records).wait()
    return run


def call_of(name="get_order", arguments=None, result=None, rules=NO_RULES, **fields):
    (call,) = run_of(tool(name, 1, arguments, result, **fields), agent(), rules=rules).calls
    return call
