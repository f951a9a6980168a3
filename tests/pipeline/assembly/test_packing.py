"""Quiet traces are packed when many are open, which must change nothing but their memory."""

import tracemalloc

import pytest

from spanwatch.pipeline.assembly.assembler import QUIET_SECONDS, Limits
from spanwatch.pipeline.assembly.trace import PackedTrace
from tests.pipeline.extract.spans import GRACE, IDLE, Stream, agent, chat, span, tool

TRACES = [f"{number:032x}" for number in range(1, 41)]


def begun(unpacked_traces, **limits):
    stream = Stream(limits=Limits(unpacked_traces=unpacked_traces, **limits))
    for trace in TRACES:
        calls = [tool("poll", at, {"job": 1}, "waiting", id=f"call-{at}", trace=trace) for at in range(4)]
        stream.send(chat(id="chat", trace=trace), *calls)
    assert stream.wait(QUIET_SECONDS) == []
    return stream


def restarted(stream):
    stream.assembler.restore(stream.assembler.snapshot())
    return stream


def ends(stream):
    return stream.send(*(agent(trace=trace) for trace in TRACES)).wait()


def loops(stream):
    return stream.send(tool("poll", 5, {"job": 1}, "waiting", id="fifth", trace=TRACES[-1])).wait()


def sends_again(stream):
    return ends(stream.send(chat(id="chat", trace=TRACES[-1])))


def is_crowded_out(stream):
    return stream.send(*(chat(id="chat", trace=f"other-{trace}") for trace in TRACES)).wait()


@pytest.mark.parametrize(
    "goes_on",
    [
        ends,
        loops,
        sends_again,
        is_crowded_out,
        lambda stream: stream.wait(IDLE),
        lambda stream: stream.assembler.flush(),
        lambda stream: ends(restarted(stream)),
        lambda stream: stream.assembler.snapshot(),
    ],
)
def test_packed_traces_go_on_as_the_others_do(goes_on):
    packed, unpacked = begun(0, open_spans=220), begun(1000, open_spans=220)
    assert (outputs := goes_on(packed)) == goes_on(unpacked) and outputs
    assert packed.counters == unpacked.counters


@pytest.mark.parametrize(
    "batches",
    [
        [[span("query", "root")], [chat()]],
        [[chat(), tool("delegate", id="call"), agent("inner", "call"), chat(parent="inner")]],
        [[chat(), span("served", "root", kind=2)]],
    ],
    ids=["a plain span first", "a sub-agent", "a server's span"],
)
def test_a_trace_that_was_examined_and_still_waits_is_packed(batches):
    stream = Stream(limits=Limits(unpacked_traces=0))
    for batch in batches:
        stream.send(*batch).wait(1)
    assert stream.wait(GRACE) + stream.wait(QUIET_SECONDS) == []
    assert [type(trace) for trace in stream.assembler._open.items.values()] == [PackedTrace]
    assert len(stream.send(agent()).wait()) == 1


@pytest.mark.parametrize("then", [lambda stream: stream, restarted], ids=["running", "restarted"])
def test_packed_traces_take_under_half_of_the_memory(then):
    def held(unpacked_traces):
        tracemalloc.start()
        try:
            stream = then(begun(unpacked_traces))
            with_traces, stream.assembler = tracemalloc.get_traced_memory()[0], None
            return with_traces - tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()

    assert 0 < held(0) < held(1000) / 2
