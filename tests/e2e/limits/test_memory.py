import tracemalloc
from contextlib import contextmanager

import pytest

from spanwatch.pipeline.assembly.assembler import Assembler
from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.otlp.decode import decode
from spanwatch.pipeline.otlp.limits import MAX_RECORDS
from spanwatch.pipeline.otlp.model import TooLarge
from spanwatch.rules.loader import load_rules
from spanwatch.runtime.replay import whole_runs
from tests.pipeline.extract.spans import Stream, agent, chat
from tests.support.wire import START, as_json, as_protobuf, log_request, pairs, request, span

MEGABYTE = 10**6


@contextmanager
def tracing():
    tracemalloc.start()
    try:
        yield tracemalloc.get_traced_memory
    finally:
        tracemalloc.stop()


def test_too_many_json_spans_are_refused_before_they_are_built():
    body = b'{"resourceSpans":[{"scopeSpans":[{"spans":[' + b"{}," * MAX_RECORDS + b"{}]}]}]}"
    with tracing() as memory:
        with pytest.raises(TooLarge):
            decode(body)
        assert memory()[1] < 10 * MEGABYTE


@pytest.mark.parametrize("encode", [as_json, as_protobuf])
@pytest.mark.parametrize("place", ["tool", "argument", "library"])
def test_a_huge_name_is_not_kept(encode, place):
    names = {"tool": "get", "argument": "id", "library": "agents"} | {place: encode.__name__.ljust(2 * MEGABYTE, "x")}
    values = {"gen_ai.tool.name": names["tool"], "gen_ai.tool.call.arguments": f'{{"{names["argument"]}": 1}}'}
    document = request(span(values=values))
    document["resourceSpans"][0]["scopeSpans"][0]["scope"] = {"name": names["library"]}
    body, reader = encode(document), SpanReader(load_rules())
    with tracing() as memory:
        (step,) = reader.read(decode(body))
        assert step.call
        assert memory()[0] < MEGABYTE


def test_evaluations_that_wait_for_a_response_are_bounded_and_counted(monkeypatch):
    monkeypatch.setattr(whole_runs, "MAX_LOOSE_EVALUATIONS", 2)
    score = {"gen_ai.evaluation.name": "tone", "gen_ai.evaluation.score.value": 0.5}
    evaluations = [
        {
            "eventName": "gen_ai.evaluation.result",
            "timeUnixNano": (START + number) * 10**9,
            "attributes": pairs(score | {"gen_ai.response.id": f"response-{number}"}),
        }
        for number in (0, 1, 2)
    ]
    chats = [span(n, values={"gen_ai.operation.name": "chat", "gen_ai.response.id": f"response-{n}"}) for n in (1, 2)]
    rules = load_rules()
    batches = [decode(as_json(log_request(*evaluations))), decode(as_json(request(*chats)))]
    assembler = Assembler(rules)

    runs = list(whole_runs.whole_runs(batches, SpanReader(rules), rules, assembler))

    assert {int(run.trace_id, 16): len(run.outcomes) for run in runs} == {1: 1, 2: 0}
    assert assembler.counters["outcomes_unmatched"] == 2


def test_runs_that_one_long_trace_has_no_room_to_remember_are_counted(monkeypatch):
    monkeypatch.setattr("spanwatch.pipeline.assembly.closed._MAX_RUNS_PER_TRACE", 2)
    stream = Stream().send(*(s for id in "abc" for s in (chat(id=f"{id}1", parent=id), agent(id, "batch"))))
    assert (len(stream.wait()), stream.counters["traces_forgotten_early"]) == (3, 1)


def test_a_span_that_lost_events_is_counted():
    reader = SpanReader(load_rules())
    reader.read(decode(as_json(request(span(values={"gen_ai.operation.name": "chat"}, droppedEventsCount=3)))))
    assert reader.counters["spans_with_dropped_events"] == 1
