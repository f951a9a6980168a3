"""Attributes that a plug-in declares, from span to run to alert."""

import json
from itertools import permutations

import pytest

from spanwatch.pipeline.extract.attributes import MAX_ATTRIBUTES
from spanwatch.rules.model import RuleSet
from spanwatch_detectors.attributes import Attribute
from tests.detectors.test_plugins import install, spanwatch
from tests.pipeline.extract.spans import NO_RULES, Stream, agent, chat, run_of, span, tool

HITS = Attribute("hits", per_run="sum")


@pytest.fixture
def declare(monkeypatch):
    return lambda *attributes: monkeypatch.setattr(RuleSet, "attributes", list(attributes))


def search(value, start=1, parent="root", name="search", key="hits", **fields):
    return span(None, parent, start, attributes={key: value}, name=name, **fields)


@pytest.mark.parametrize(("per_run", "expected"), [("sum", 12), ("mean", 4), ("min", 1), ("max", 8), ("last", 3)])
def test_values_of_any_spans_are_combined_whatever_their_order(declare, per_run, expected):
    declare(wanted := Attribute("hits", per_run=per_run))
    spans = search(8), tool("get", 2, attributes={"hits": "1"}), chat(3, attributes={"hits": 3.0})
    assert {wanted.of(run_of(*order, agent())) for order in permutations(spans)} == {expected}


def test_a_span_name_narrows_and_a_path_reaches_into_json(declare):
    declare(wanted := Attribute("found", span="search *", path="hits.0.score", per_run="min"))
    spans = [
        search(json.dumps({"hits": [{"score": 0.7}]}), key="found", name="search docs"),
        search({"hits": [{"score": 0.5}]}, key="found", name="search mail"),
        search({"hits": []}, key="found", name="search chat"),
        search({"hits": [{"score": 0.1}]}, key="found", name="rerank"),
    ]
    assert wanted.of(run_of(*spans, agent())) == 0.5


@pytest.mark.parametrize(
    ("values", "text", "expected"),
    [(["bot", '"human"'], "human", 1), (["bot"], "human", 0), ([], "human", None), ([True], "true", 1), ([4], "4", 1)],
)
def test_equals_tells_whether_the_value_occurred(declare, values, text, expected):
    declare(wanted := Attribute("hits", equals=text, per_run="max"))
    assert wanted.of(run_of(*map(search, values), agent())) == expected


def test_the_span_above_and_then_the_resource_count_once_where_the_run_has_no_value(declare):
    declare(HITS)
    shared = {"resource": {"service.name": "shop", "hits": 5}}
    calls = chat(**shared), tool("get", **shared)
    request = span("request", attributes={"hits": 7}, **shared)
    assert HITS.of(run_of(*calls, agent(**shared))) == 5
    assert HITS.of(run_of(*calls, agent(parent="request", **shared), request)) == 7
    assert HITS.of(run_of(*calls, search(1, **shared), agent(parent="request", **shared), request)) == 1


@pytest.mark.parametrize("attributes", [{"langfuse.trace.metadata.hits": "2"}, {"metadata": '{"hits": 2}'}])
def test_an_attribute_is_found_in_a_librarys_metadata(declare, attributes):
    declare(HITS)
    assert HITS.of(run_of(agent(attributes=attributes))) == 2


def test_plain_spans_of_an_applications_own_loop_count_once_however_early_they_come(declare):
    declare(HITS)
    stream = Stream().send(search(2))
    assert stream.wait(60) == []
    turn = span("turn", "root", 40, attributes={"hits": 1})
    (run,) = stream.send(chat(41, parent="turn"), chat(43, parent="turn"), turn, span("root", end=99)).wait()
    assert HITS.of(run) == 3


def test_a_finished_trace_without_an_agent_is_not_held_for_its_attributes(declare):
    declare(HITS)
    stream = Stream().send(search(2), span("root"))
    assert (stream.wait(), stream.assembler.open_traces) == ([], 0)


@pytest.mark.parametrize("secret", ["ann@example.com", "4111111111111111", 4111111111111111, "+44 20 7946 0958"])
def test_text_is_redacted(declare, secret):
    declare(wanted := Attribute("hits"))
    assert wanted.of(run_of(search(secret), agent())).startswith(("[email]", "[card]", "[phone]"))


def test_text_is_cut(declare):
    declare(wanted := Attribute("hits"))
    assert len(wanted.of(run_of(search("word " * 1000), agent()))) <= 200


@pytest.mark.parametrize("value", ["many", "nan", "1e999", 1e308, [1], {"n": 1}, b"1"])
def test_what_is_no_number_is_dropped_and_counted(declare, value):
    declare(HITS)
    stream = Stream().send(search(value), search(2), agent())
    assert (HITS.of(*stream.wait()), stream.counters["attributes_dropped"]) == (2, 1)


def test_attributes_past_the_limit_are_dropped_and_counted(declare):
    names = [f"a{index}" for index in range(MAX_ATTRIBUTES + 2)]
    declare(*map(Attribute, names))
    stream = Stream().send(agent(attributes=dict.fromkeys(names, 1)))
    assert (len(stream.wait()[0].attributes), stream.counters["attributes_dropped"]) == (MAX_ATTRIBUTES, 2)


def test_a_reload_changes_what_is_read_and_a_restart_keeps_what_was(declare):
    stream = Stream().send(search(100))
    declare(HITS)
    stream.reader.set_rules(NO_RULES)
    stream.send(search(2))
    declare()
    restarted = Stream()
    restarted.assembler.restore(stream.assembler.snapshot())
    assert HITS.of(*restarted.send(search(100), agent()).wait()) == 2


@pytest.mark.parametrize("wrong", [{"name": ""}, {"per_run": "median"}, {"equals": 1}])
def test_a_wrong_declaration_names_its_fault(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        Attribute(**{"name": "hits"} | wrong)


PLUG_IN = """
from spanwatch_detectors import Attribute, Direction, ShiftDetector, Signal

HITS = Attribute("app.hits", span="search", per_run="min")
DETECTOR = ShiftDetector(
    name="hits",
    signals=(Signal("hits", "hits per search", Direction.DOWN, unit=""),),
    attributes=(HITS,),
    measure=lambda run, usual: (HITS.of(run),),
)
"""


def otlp_run(index, hits):
    start = (1_800_000_000 + 60 * index) * 10**9
    shared = {"traceId": f"{index + 1:032x}", "startTimeUnixNano": start, "endTimeUnixNano": start + 10**9}
    operation = {"key": "gen_ai.operation.name", "value": {"stringValue": "invoke_agent"}}
    found = {"key": "app.hits", "value": {"intValue": hits}}
    spans = [
        shared | {"spanId": "b" * 16, "parentSpanId": "a" * 16, "name": "search", "attributes": [found]},
        shared | {"spanId": "a" * 16, "name": "invoke_agent support", "attributes": [operation]},
    ]
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})


def test_a_plug_in_pages_on_an_attribute_that_spanwatch_does_not_know(tmp_path):
    install(tmp_path, PLUG_IN, {"hits": "my_detectors:DETECTOR"})
    (tmp_path / "rules.yaml").write_text("version: 1\ndefaults: false\nrules: [{name: few-hits, detector: hits}]")
    runs = (otlp_run(index, (8 if index < 300 else 1) + index % 3) for index in range(360))
    (tmp_path / "spans.jsonl").write_text("\n".join(runs))
    replayed = spanwatch(tmp_path, "replay", "spans.jsonl", "--rules", "rules.yaml", "--format", "json")
    assert replayed.stdout, replayed.stderr
    (alert,) = map(json.loads, replayed.stdout.splitlines())
    assert "its per search fell" in alert["summary"]
