"""What must hold for any input, and the inputs to start from."""

import gzip
import json
import random
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
import zstandard

from benchmarks.fuzz.mutation import mutated, mutated_document
from spanwatch.errors import UserError
from spanwatch.pipeline.assembly.assembler import Assembler
from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.extract.reduced_span import ReducedSpan
from spanwatch.pipeline.judging.judge import Judge
from spanwatch.pipeline.otlp.decode import decode
from spanwatch.pipeline.otlp.files import read_batches
from spanwatch.pipeline.otlp.model import LATEST_TIME, Batch, DecodeError
from spanwatch.rules.document import Document
from spanwatch.rules.loader import combine, load_rules
from tests.support.wire import agent_run, as_protobuf

_CAPTURES = Path("tests/fixtures/captures")
_LONGEST_SEED = 12_000
_SECTIONS = {
    "version": 1,
    "mapping": {"task_type": ["route"], "spans": [{"role": "tool", "match": "exec*", "where": {"kind": "t*"}}]},
    "tools": [{"match": "get_*", "scope": "orders", "effect": "read", "hidden_errors": False}],
    "summaries": {"add": {"guessed": ["ballpark"]}, "suppress": ["could not find"]},
}
_RULES = load_rules(Path("rules/examples/support-policies.yaml"))
_READER = SpanReader(_RULES)
# Importing spaCy would count as a timeout.
_READER.warm()


def _check_batch(batch):
    """The guarantees in `spanwatch.pipeline.otlp.model`."""
    msgspec.msgpack.encode(batch)
    for span in batch.spans:
        assert len(bytes.fromhex(span.trace_id)) == 16 and len(bytes.fromhex(span.span_id)) == 8
        assert 0 <= span.start <= span.end <= LATEST_TIME


@cache
def _selection():
    return SpanReader(load_rules()).selection


def protobuf(data):
    with suppress(DecodeError):
        _check_batch(decode(data, encoding="protobuf"))
        _check_batch(decode(data, encoding="protobuf", selection=_selection()))


def otlp_json(data):
    with suppress(DecodeError):
        _check_batch(decode(data, encoding="json"))


def files(data):
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(data)
        for batch in read_batches([Path(file.name)], on_problem=lambda _: None):
            _check_batch(batch)


def dialects(data):
    _judge(mutated(_captured(), data), _RULES, _READER)


def rules(data):
    with suppress(UserError):
        loaded = combine([Document.parse(data.decode(errors="replace"), "rules")])
        _judge(_captured()[0], loaded, SpanReader(loaded))


def rule_values(data):
    rules(mutated_document(_rule_documents(), data))


def _judge(batch, rule_set, reader):
    """Every stage takes it without an error, not even one that it would survive, and can be saved and restored."""
    steps = reader.read(batch)
    assert not reader.counters["spans_unreadable"] + reader.counters["logs_unreadable"]
    assembler, judge = Assembler(rule_set), Judge(rule_set)
    assembler.add(msgspec.msgpack.decode(msgspec.msgpack.encode(steps), type=list[ReducedSpan]), 0.0)
    assembler.restore(assembler.snapshot())
    for closed in assembler.flush():
        judge.add(closed, max(step.end for step in steps))
    judge.flush()
    assert not [rule.error for agent in judge.agents() for rule in agent.rules if rule.error]
    judge.restore(judge.snapshot())


@cache
def _captured():
    """A batch for each capture."""
    captures = [list(read_batches([folder], print)) for folder in sorted(_CAPTURES.iterdir()) if folder.is_dir()]
    return [
        Batch([span for batch in each for span in batch.spans], [log for batch in each for log in batch.logs])
        for each in captures
    ]


def _small_requests():
    found = (path.read_bytes() for path in sorted(_CAPTURES.glob("*/0*")))
    run = agent_run(1, 1e9)
    return [json.dumps(run).encode(), as_protobuf(run), *(body for body in found if len(body) < _LONGEST_SEED)]


def _file_seeds():
    text, binary, *_ = _small_requests()
    process = {"p": {"serviceName": "agent"}}
    span = {"traceID": "1", "spanID": "2", "operationName": "chat", "processID": "p", "tags": [], "startTime": 1}
    jaeger = json.dumps({"data": [{"traceID": "1", "spans": [span], "processes": process}]}).encode()
    framed = len(binary).to_bytes(4) + binary
    packed = (gzip.compress(text), zstandard.compress(framed), text.decode().encode("utf-16"))
    return [text + b"\n" + text, b"[%b]" % text, binary, framed, jaeger, *packed]


def _rule_seeds():
    return [path.read_bytes() for path in Path("rules").rglob("*.yaml") if not path.name.endswith(".test.yaml")]


@cache
def _rule_documents():
    """One rule in each, as parsing YAML is slow."""
    documents = [Document.parse(seed.decode(), "rules").data for seed in _rule_seeds()]
    return [document | {"rules": [rule]} for document in documents for rule in document["rules"][:8]] + [_SECTIONS]


def _choices():
    return [random.Random(seed).randbytes(200) for seed in range(40)]


TARGETS = {
    "protobuf": (protobuf, lambda: [body for body in _small_requests() if body[:1] != b"{"]),
    "json": (otlp_json, lambda: [body for body in _small_requests() if body[:1] == b"{"] + _file_seeds()[4:5]),
    "files": (files, _file_seeds),
    "dialects": (dialects, _choices),
    "rules": (rules, _rule_seeds),
    "rule-values": (rule_values, _choices),
}
