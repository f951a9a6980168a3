"""What is kept of the user's request, and of the attributes that say where a run took place."""

import json

import msgspec
import pytest

from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.extract.segments import MAX_ATTRIBUTES
from spanwatch.pipeline.otlp.decode import decode
from spanwatch.pipeline.otlp.model import Batch
from spanwatch_detectors.features.request_words import sketch_of
from tests.pipeline.extract.spans import NO_RULES, agent, chat, message, run_of, span, tool
from tests.support.wire import CAPTURES

QUESTION = "Where is the marmalade that I ordered?"
ASKS = [{"type": "tool_call", "id": "1", "name": "track", "arguments": {}}]
PROMPT = {"gen_ai.system_instructions": "Be brief."}


def test_the_request_is_the_last_thing_that_the_first_call_was_told():
    history = [message("user", "An earlier turn"), message("assistant", "Yes?"), message("user", QUESTION)]
    first = chat(1, ASKS, heard=history, attributes=PROMPT)
    last = chat(5, "Sent.", heard=[*history, message("user", "Observation: the tool failed")], attributes=PROMPT)
    assert run_of(first, tool("track", 3, {}, "ok"), last, agent()).request == sketch_of(QUESTION)


@pytest.mark.parametrize("capture", ["openinference-dspy", "openinference-haystack"])
def test_a_request_is_found_among_an_agents_arguments(capture):
    lines = (CAPTURES / capture / "traces.otlp.jsonl").read_bytes().splitlines()
    run = run_of(*(each for line in lines for each in decode(line).spans))
    assert run.request == sketch_of("Please refund order A-1001.")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"question": QUESTION, "context": "Our jams are made in small batches."}, QUESTION),
        ({"kwargs": {"policy": "Be brief.", "ticket": QUESTION, "history": "messages=[]", "limit": 3}}, QUESTION),
        ({"limit": 3}, ""),
        ("__REDACTED__", ""),
    ],
)
def test_a_dspy_module_may_name_its_request_freely(given, expected):
    attributes = {"openinference.span.kind": "CHAIN", "input.value": json.dumps(given)}
    module = span("root", end=100, attributes=attributes, scope="openinference.instrumentation.dspy")
    assert run_of(chat(1, "Sent."), module).request == sketch_of(expected)


def test_an_observation_is_not_taken_for_a_missing_request():
    spans = [chat(1, ASKS), tool("track", 3), chat(5, "Sent.", heard=[message("user", "Observation: failed")]), agent()]
    assert run_of(*spans).request is None


def test_no_word_of_a_request_is_kept_and_a_huge_one_gives_a_small_sketch():
    spans = SpanReader(NO_RULES).read(Batch([chat(1, "Sent.", heard=[message("user", QUESTION * 10_000)])], []))
    assert b"marma" not in msgspec.msgpack.encode(spans) and 0 < len(spans[0].request) < 100


@pytest.mark.parametrize("text", ["", " ?! ", "12345 ann@example.com"])
def test_a_request_without_words_has_no_sketch(text):
    assert sketch_of(text) is None


def segments_in(reader, attributes, trace):
    (span,) = reader.read(Batch([agent(attributes=attributes, trace=f"{trace:032x}")], []))
    return {segment.attribute: segment.value for segment in span.segments}


def test_a_value_on_a_span_is_kept_as_text_only_once_it_recurs():
    reader = SpanReader(NO_RULES)
    found = [segments_in(reader, {"app.customer": "acme", "app.ticket": f"T-{n}"}, n) for n in range(4)]
    assert [each["app.customer"] for each in found] == [None, None, "acme", "acme"]
    assert {each["app.ticket"] for each in found} == {None}


def test_people_content_results_and_labels_are_no_segments_and_values_are_redacted():
    unwanted = ("user.id", "enduser.id", "app.userId", "app.prompt", "app.status", "task.type", "client.address")
    attributes = dict.fromkeys(unwanted, "x") | {"app.amount": 5, "app.said": "this is a whole sentence"}
    reader = SpanReader(NO_RULES)
    for trace in range(3):
        found = segments_in(reader, attributes | {"tenant.id": 42, "app.owner": "ann@example.com"}, trace)
    assert found.keys() == {"tenant.id", "app.owner"}
    assert found["tenant.id"] == "42" and found["app.owner"].startswith("[email]")


def test_a_run_has_the_segments_of_its_resource_and_only_so_many_of_its_span():
    resource = {"service.name": "shop", "cloud.region": "eu-west-1", "telemetry.sdk.language": "python"}
    many = {f"app.k{number}": "x" for number in range(50)}
    run = run_of(tool("track", resource=resource), agent(attributes=many, resource=resource))
    assert [(each.attribute, each.value) for each in run.segments if each.value] == [("cloud.region", "eu-west-1")]
    assert len(run.segments) == MAX_ATTRIBUTES + 1


def test_the_pod_is_among_the_many_attributes_of_a_resource_on_kubernetes_and_comes_before_its_container():
    names = """cloud.account.id cloud.availability_zone cloud.platform cloud.provider cloud.region container.id
        container.image.name container.image.tag host.arch host.id host.image.id host.name host.type k8s.cluster.name
        k8s.container.name k8s.deployment.name k8s.node.name k8s.pod.ip k8s.pod.name k8s.pod.uid service.instance.id"""
    resource = dict.fromkeys(["service.name", *names.split()], "x")
    read = [each.attribute for each in run_of(tool("track", resource=resource), agent(resource=resource)).segments]
    assert read[:5] == ["cloud.region", "cloud.availability_zone", "k8s.cluster.name", "k8s.node.name", "k8s.pod.name"]


@pytest.mark.parametrize(
    "names",
    [
        "db.passwd app.jwt credentials api_keys accesstoken apikey sentry.dsn otp",
        "sessionid uid users.id distinct_id visitor.id patient.id useremail username clientip display_name",
        "finish_reason exit.code applied_guardrails errors",
    ],
)
def test_secrets_people_and_results_are_no_segments_however_their_names_are_spelt(names):
    attributes = dict.fromkeys([*names.split(), "shipping.lane", "subscription.tier"], "x")
    assert segments_in(SpanReader(NO_RULES), attributes, 1).keys() == {"shipping.lane", "subscription.tier"}
