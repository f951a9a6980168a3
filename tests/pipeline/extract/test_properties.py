"""How spans are delivered, and whether the daemon restarts meanwhile, makes no difference to the runs."""

import json
from functools import cache
from pathlib import Path

import msgspec
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from spanwatch.pipeline.assembly.assembler import Assembler
from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.extract.reduced_span import ReducedSpan
from spanwatch.pipeline.otlp.decode import decode
from spanwatch.pipeline.otlp.model import Batch, Span
from tests.pipeline.extract import test_recordings
from tests.pipeline.extract.spans import GRACE, IDLE, NO_RULES, Stream, agent, chat, span, tool

CAPTURES = Path(__file__).parents[2] / "fixtures" / "captures"
seeded = settings(max_examples=150, derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)


@cache
def real_traces():
    traces = []
    for folder in sorted(path for path in CAPTURES.iterdir() if path.is_dir()):
        lines = [line for path in sorted(folder.glob("*.otlp.jsonl")) for line in path.read_bytes().splitlines()]
        batches = [decode(line, None, "json") for line in lines]
        traces.append([record for batch in batches for record in (*batch.spans, *batch.logs)])
    for library in test_recordings.LIBRARIES:
        traces += [test_recordings.spans_of(library, case) for case in ("parallel", "delegate", "pause")]
    return traces


@st.composite
def made_up_traces(draw):
    spans = []
    for index in range(draw(st.integers(1, 12))):
        place = {
            "id": f"s{index}",
            "parent": draw(st.sampled_from(["", "unseen", *(f"s{earlier}" for earlier in range(index))])),
            "start": draw(st.integers(0, 6)),
            "service": draw(st.sampled_from(["shop", "shop", "billing"])),
            "error": draw(st.booleans()),
        }
        kind = draw(st.sampled_from([agent, chat, span, tool]))
        spans.append(tool("get", arguments={}, **place) if kind is tool else kind(**place))
    return spans


traces = (
    st.deferred(lambda: st.sampled_from(range(len(real_traces()))).map(real_traces().__getitem__)) | made_up_traces()
)


def deliveries(records, random):
    records = [*records, *random.sample(records, random.randrange(len(records)))]
    random.shuffle(records)
    cuts = sorted(random.randrange(len(records) + 1) for _ in range(random.randrange(8)))
    return [records[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


def in_order(runs):
    return sorted(runs, key=msgspec.json.encode)


@seeded
@given(traces, st.randoms(use_true_random=True))
def test_batching_repeats_and_order_within_the_grace_period_change_nothing(records, random):
    at_once = Stream().send(*records)
    expected = at_once.wait(2 * GRACE) + at_once.wait(IDLE)
    stream, runs = Stream(), []
    for batch in deliveries(records, random):
        runs += stream.send(*batch).wait(1)
    assert in_order(runs + stream.wait(2 * GRACE) + stream.wait(IDLE)) == in_order(expected)


@seeded
@given(traces, st.randoms(use_true_random=True))
def test_saving_and_restoring_at_any_point_changes_nothing(records, random):
    steady, restarted = Stream(), Stream()
    for batch in [*deliveries(records, random), []]:
        steady.send(*batch)
        restarted.send(*batch)
        saved = restarted.assembler.snapshot()
        restarted.assembler = Assembler(NO_RULES, grace=GRACE, idle_timeout=IDLE)
        restarted.assembler.restore(saved)
        pause = random.choice([0, 4, GRACE, IDLE])
        assert restarted.wait(pause) == steady.wait(pause)
    assert restarted.assembler.flush() == steady.assembler.flush()
    assert restarted.counters == steady.counters


@seeded
@given(traces, st.randoms(use_true_random=True))
def test_however_late_spans_come_no_run_is_reported_twice(records, random):
    stream, outputs = Stream(outcome_window=10**6), []
    for batch in deliveries(records, random):
        outputs += stream.send(*batch).wait(random.choice([0, GRACE, IDLE]))
    runs = [(run.trace_id, run.span_id) for run in outputs + stream.assembler.flush() if hasattr(run, "calls")]
    assert len(runs) == len(set(runs))


KEYS = "role parts content type text tool_calls function name arguments id args kwargs error status output messages"
odd_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=5)
    | st.sampled_from(["tool", "tool_call", "assistant", "text", "error", "tool_call_response"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
    max_leaves=8,
)


@seeded
@given(traces, st.lists(odd_values, min_size=1, max_size=4), st.randoms(use_true_random=True))
def test_attributes_of_any_type_are_read_and_give_steps_that_can_be_stored(records, values, random):
    values = [*values, *map(json.dumps, values), b"\xff"]

    def spoilt(record):
        attributes = {
            key: random.choice(values) if random.random() < 0.3 else v for key, v in record.attributes.items()
        }
        return msgspec.structs.replace(record, attributes=attributes)

    records = list(map(spoilt, records))
    reader = SpanReader(NO_RULES)
    steps = reader.read(Batch([r for r in records if type(r) is Span], [r for r in records if type(r) is not Span]))
    assert (reader.counters["spans_unreadable"], reader.counters["logs_unreadable"]) == (0, 0)
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(steps), type=list[ReducedSpan]) == steps
    assembler = Assembler(NO_RULES)
    assembler.add(steps, 0)
    assembler.flush()
    assert assembler.open_traces == 0
