"""Runs that reach the limits on a trace's size."""

import pytest

from spanwatch.pipeline.assembly.assembler import Assembler, Limits
from spanwatch.pipeline.assembly.closed import id_checksums
from spanwatch.pipeline.judging.judge import Judge
from spanwatch.pipeline.otlp.decode import decode
from spanwatch.pipeline.otlp.limits import MAX_RECORD_BYTES
from tests.pipeline.extract.spans import GRACE, Stream, agent, chat, rules, span, tool
from tests.support.wire import START, agent_run, as_protobuf, pairs

SMALL = Limits(spans_per_trace=20, spans_with_calls=100)
NO_WIPING = rules("rules: [{name: no-wiping, detector: policy, policy: {forbidden_tools: [wipe_disk]}}]")


def query(parent, start=1.0, **fields):
    return span(None, parent, start, attributes={"db.system": "postgresql"} | fields.pop("attributes", {}), **fields)


def call_with_queries(number, queries=10, **fields):
    """In the order in which an SDK sends them."""
    own = f"call-{number}"
    return [*(query(own, number, **fields) for _ in range(queries)), tool("read", number, {"n": number}, id=own)]


def judged(runs):
    judge = Judge(NO_WIPING)
    for run in runs:
        judge.add(run, run.ended)
    return [event.alert.rule for event in judge.flush() if event.status == "firing"]


@pytest.mark.parametrize("limits", [SMALL, Limits(open_spans=60)], ids=["of a trace", "of all"])
@pytest.mark.parametrize(
    "fields", [{}, {"kind": 2, "service": "database"}, {"attributes": {"task.type": "refund"}}], ids=str
)
def test_plain_spans_displace_nothing(limits, fields):
    stream = Stream(NO_WIPING, limits=limits)
    for number in range(15):
        stream.send(*call_with_queries(number, **fields))
    (run,) = stream.send(tool("wipe_disk", 20), chat(says="Done."), agent()).wait()
    assert (len(run.calls), run.llm_calls, run.complete, judged([run])) == (16, 1, True, ["no-wiping"])
    assert run.task_type == fields.get("attributes", {}).get("task.type", "support")
    assert (stream.counters["spans_over_limit"], stream.counters["traces_closed_early"]) == (0, 0)
    assert stream.counters["plain_spans_dropped"] > 80


def test_plain_spans_that_link_a_call_to_its_agent_are_kept():
    stream = Stream(limits=SMALL).send(tool("inner", parent="wrapper"), span("wrapper", "helper"))
    stream.send(*(query("root") for _ in range(50)))
    (run,) = stream.send(agent("helper", "root", name="helper"), chat(), agent()).wait()
    assert [(call.tool, call.sub_agent) for call in run.calls] == [("inner", "helper")]


def test_calls_are_taken_past_the_limit_and_a_run_that_lost_other_spans_is_incomplete():
    stream = Stream(NO_WIPING, limits=SMALL)
    for number in range(30):
        stream.send(chat(number), tool("read", number + 0.5))
    (run,) = stream.send(tool("wipe_disk", 40), agent()).wait()
    assert (len(run.calls), run.llm_calls, run.complete, judged([run])) == (31, 10, False, ["no-wiping"])
    assert stream.counters["spans_over_limit"] == 20


def test_a_call_that_only_messages_show_is_taken_past_the_limit():
    asks = [{"type": "tool_call", "id": "call-1", "name": "wipe_disk", "arguments": {}}]
    stream = Stream(NO_WIPING, limits=SMALL).send(*(chat(number) for number in range(30)), chat(40, asks), agent())
    assert judged(stream.wait()) == ["no-wiping"]


@pytest.mark.parametrize("forbidden", [0, 100, 101, 349])
def test_a_run_of_any_length_has_each_call_judged_and_counts_once(forbidden):
    stream, runs = Stream(NO_WIPING, limits=SMALL), []
    for number in range(350):
        runs += stream.send(tool("wipe_disk" if number == forbidden else "read", number)).wait(1)
    runs += stream.send(agent(end=400)).wait()
    assert (sum(len(run.calls) for run in runs), stream.counters["runs"], judged(runs)) == (350, 1, ["no-wiping"])
    assert not any(run.complete for run in runs)


def test_a_later_call_is_not_taken_for_a_duplicate_when_the_checksums_of_ids_collide():
    assert id_checksums(["plumless"]) == id_checksums(["buckeroo"])
    stream = Stream(NO_WIPING, limits=SMALL).send(tool("read", 0, id="plumless"), *(tool("read") for _ in range(100)))
    assert judged(stream.send(tool("wipe_disk", 50, id="buckeroo"), agent()).wait()) == ["no-wiping"]


def test_a_restart_changes_nothing_about_what_is_dropped():
    def play(restarts):
        stream = Stream(limits=SMALL)
        for number in range(30):
            stream.send(*call_with_queries(number, 3), chat(number + 0.5))
            if restarts:
                saved, stream.assembler = stream.assembler.snapshot(), Assembler(NO_WIPING, GRACE, limits=SMALL)
                stream.assembler.restore(saved)
        return stream.send(agent()).wait(), stream.assembler.counters

    assert play(restarts=True) == play(restarts=False)


@pytest.mark.parametrize(("oversized", "calls"), [(0, 1), (-1, 2)], ids=["a call", "the root"])
def test_a_run_with_a_span_that_was_too_large_to_read_is_incomplete(oversized, calls):
    document, stream = agent_run(1, START), Stream()
    spans = document["resourceSpans"][0]["scopeSpans"][0]["spans"]
    spans[oversized]["attributes"] += pairs({"dump": "x" * MAX_RECORD_BYTES})
    batch = decode(as_protobuf(document), "traces", selection=stream.reader.selection)
    (run,) = stream.send(*batch.spans).wait()
    assert (batch.rejected, len(run.calls), run.complete) == (1, calls, False)
