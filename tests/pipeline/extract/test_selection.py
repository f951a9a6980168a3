"""What the decoders leave out for a reader must make no difference to it."""

import random

import pytest

from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.otlp.decode import decode
from tests.pipeline.extract.spans import NO_RULES, rules
from tests.support.wire import as_json, as_protobuf, pairs, request, span

QUERY = {"db.system.name": "postgresql", "db.query.text": "SELECT 1", "server.port": 5432}
CLIENT = 3


def selected(body, rule_set=NO_RULES):
    """The spans as they are decoded for a reader, which reads the same in them as in the whole ones."""
    whole, reader = SpanReader(rule_set), SpanReader(rule_set)
    everything, batch = decode(body), decode(body, selection=reader.selection)
    assert reader.read(batch) == whole.read(everything)
    assert (batch.rejected, batch.rejection) == (everything.rejected, everything.rejection)
    assert (reader.counters, reader.unread.notices()) == (whole.counters, whole.unread.notices())
    return batch.spans


def queries(count=5, library="tests", values=None, **fields):
    """The third of them has the further values and fields."""
    spans = [span(1 + n % 2, 10 + n, 1, 100 + n, QUERY, kind=CLIENT, name="SELECT") for n in range(count)]
    spans[2] |= {"attributes": pairs(QUERY | (values or {}))} | fields
    document = request(*spans)
    document["resourceSpans"][0]["scopeSpans"][0]["scope"]["name"] = library
    return as_protobuf(document)


@pytest.mark.parametrize("fields", [{}, {"status": {"code": 2}}, {"endTimeUnixNano": "5"}, {"flags": 0x101}])
def test_outgoing_calls_are_decoded_as_links(fields):
    spans = selected(queries(**fields))
    assert [(each.plain, each.attributes, each.parent_id) for each in spans] == [(True, {}, f"{1:016x}")] * 5


def test_one_call_that_matters_leaves_most_others_links():
    assert sum(each.plain for each in selected(queries(200, values={"task.type": "refund"}))) > 100


@pytest.mark.parametrize(
    "odd",
    [
        {"values": {"task.type": "refund"}},
        {"values": {"metadata": '{"task.type": "refund"}'}},
        {"values": {"task.score.quality": 0.5}},
        {"values": {"gen_ai.tool.name": "search"}},
        {"values": {"app.prompt": "hello"}},
        {"name": "call_llm"},
        {"library": "pydantic-ai"},
        {"kind": 1},
        {"kind": 2},
        {"flags": 0x301},
        {"parentSpanId": ""},
        {"parentSpanId": "0" * 16},
        {"spanId": "ab"},
        {"traceId": "0" * 32},
        {"startTimeUnixNano": "0"},
        {"endTimeUnixNano": "0"},
        {"events": [{"name": "gen_ai.evaluation.result", "attributes": pairs({"gen_ai.evaluation.score.value": 1})}]},
    ],
    ids=str,
)
def test_a_call_that_may_say_more_is_decoded_whole(odd):
    assert not any(each.plain for each in selected(queries(**odd)))


@pytest.mark.parametrize(
    ("text", "is_wanted"),
    [
        ("mapping: {task_type: db.system.name}", True),
        ("mapping: {task_type: db.query.text.kind}", True),
        ("mapping: {spans: [{role: tool, match: 'SEL*'}]}", True),
        ("mapping: {spans: [{role: tool, where: {db.system.name: 'post*'}}]}", True),
        ("signals: [{name: port, attribute: server.port}]\nrules: [{name: port, detector: port}]", True),
        ("mapping: {spans: [{role: tool, match: 'run_*', result: app.result}]}", False),
    ],
)
def test_rules_get_the_calls_that_they_name(text, is_wanted):
    assert {each.plain for each in selected(queries(), rules(text))} == {not is_wanted}


FORMS = {
    "openinference": ({"openinference.span.kind": "LLM"}, "llm.input_messages.{}.message.{}"),
    "genai": ({"gen_ai.operation.name": "chat"}, "gen_ai.prompt.{}.{}"),
}


def model_call(form, roles, order=list):
    """A role of None leaves a gap in the numbers, as an item does that the library cannot write."""
    marker, key = FORMS[form]
    values = dict(marker)
    for place, role in enumerate(roles):
        message = {"role": role, "content": f"text {place}"} | ({"tool_call_id": f"c{place}"} if role == "tool" else {})
        values |= {key.format(place, name): value for name, value in message.items() if role}
    return request(span(parent=9, values=dict(order(values.items()))))


def shuffled(items):
    return random.Random(1).sample(list(items), len(items))


@pytest.mark.parametrize("encode", [as_json, as_protobuf])
@pytest.mark.parametrize("order", [list, sorted, shuffled])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("ending", [["tool"], ["tool", None, None, "tool"], ["user"], []])
def test_only_the_ends_of_a_flattened_history_are_decoded(encode, order, form, ending):
    roles = ["system", "user", *["assistant", "tool"] * 60, "assistant", *ending]
    [decoded] = selected(encode(model_call(form, roles, order)))
    assert len(decoded.attributes) <= 15


@pytest.mark.parametrize(
    "roles", [["user"] * 80, ["user", "assistant", "user", "assistant", *["tool"] * 80], [None, *["assistant"] * 80]]
)
def test_a_history_without_clear_ends_is_decoded_whole(roles):
    body = as_protobuf(model_call("openinference", roles))
    assert selected(body) == decode(body).spans


def test_a_history_is_decoded_whole_for_rules_that_name_a_message():
    body = as_protobuf(model_call("openinference", ["user", "assistant"] * 40))
    assert selected(body, rules("mapping: {task_type: llm.input_messages.4.message.content}")) == decode(body).spans
