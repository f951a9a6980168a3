import json

import pytest

from spanwatch.errors import UserError
from spanwatch.pipeline.extract.paths import found_at, unquoted
from tests.pipeline.extract.spans import agent, chat, rules, run_of, span, tool

ACME = """
mapping:
  task_type: acme.context.ticket.queue
  spans:
    - {role: ignore, match: "acme.step.flush"}
    - {role: agent, where: {acme.type: flow}, unquote: true, answer: acme.out.messages.-1.text}
    - role: tool
      where: {acme.type: step}
      unquote: true
      name: acme.label
      arguments: acme.in.kwargs
      result: acme.out.value
      error: acme.out.problem
    - role: model
      where: {acme.out.object: completion}
      resolved_model: acme.out.model
      input_tokens: acme.out.usage.in
rules:
  - {name: limit, detector: policy, policy: {arguments: [{tool: refund, argument: amount, max: 10}]}}
"""


def step(id, start, out, name="acme.step"):
    own = {"acme.type": '"step"', "acme.label": '"refund"', "acme.in": "{'args': (), 'kwargs': {'amount': 42.5}}"}
    return span(id, "root", start, attributes=own | {"acme.out": json.dumps(out)}, name=name)


def test_a_stack_that_nobody_has_met_is_read_by_a_mapping_alone():
    reply = {"object": "completion", "model": "large-2026-01", "usage": {"in": 9}}
    said = {"messages": [{"text": "Refund it."}, {"text": "I could not verify the refund."}]}
    top = {
        "acme.type": '"flow"',
        "acme.out": json.dumps(json.dumps(said)),
        "acme.context": '{"ticket":{"queue":"pay"}}',
    }
    run = run_of(
        step("a", 1, {"problem": "timed out"}),
        step("b", 3, {"value": "paid", "problem": None}),
        step("c", 5, {}, name="acme.step.flush"),
        span("llm", "c", 5, attributes={"acme.out": json.dumps(reply)}),
        span("root", end=9, attributes=top),
        rules=rules(ACME),
    )
    assert [(call.tool, call.error, call.retry, call.values["amount"].number) for call in run.calls] == [
        ("refund", "transient", False, 42.5),
        ("refund", None, True, 42.5),
    ]
    assert (run.task_type, run.models[0].resolved, run.input_tokens) == ("pay", "large-2026-01", 9)
    assert run.answer.excerpt == "I could not verify the refund." and run.answer_readable


def test_an_entry_without_a_role_corrects_one_field_of_a_known_dialect():
    mapped = rules("mapping: {spans: [{match: t, arguments: gen_ai.tool.call.arguments.payload}]}")
    wrapped = run_of(tool("pay", arguments={"payload": {"id": 1}}, result="ok", id="t"), agent(), rules=mapped)
    assert wrapped.calls == run_of(tool("pay", arguments={"id": 1}, result="ok"), agent()).calls
    assert wrapped.dialects == ("otel-genai",)


@pytest.mark.parametrize(("role", "calls"), [("ignore", 2), ("evaluator", 1)])
def test_what_lies_beneath_an_ignored_span_counts_and_beneath_an_evaluator_does_not(role, calls):
    spans = tool("audit", id="audit"), chat(1.5, "Fine.", parent="audit"), chat(says="Done."), agent()
    run = run_of(*spans, rules=rules(f"mapping: {{spans: [{{role: {role}, match: audit}}]}}"))
    assert (run.calls, run.llm_calls) == ((), calls)


@pytest.mark.parametrize(
    ("entry", "cause"), [("{match: a}", "needs a 'role'"), ("{role: ignore, match: a, answer: b}", "remove 'answer'")]
)
def test_an_entry_that_could_do_nothing_is_refused(entry, cause):
    with pytest.raises(UserError, match=cause):
        rules(f"mapping: {{spans: [{entry}]}}")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("a.b", "whole"),
        ("r.parts.0.text", "Hi"),
        ("q", "'x'"),
        ("a.c.d", 0),
        ("a.list.-1", 2),
        ("a.list.2", None),
        ("a.list.x", None),
        ("a.b.c", None),
    ],
)
def test_a_name_is_an_attribute_and_then_a_path(name, value):
    assert (
        found_at(
            {
                "a": '{"b": "inside", "c.d": 0, "list": [1, 2]}',
                "a.b": "whole",
                "r": "Reply(parts=[Part(text='Hi')])",
                "q": "'x'",
            },
            name,
        )
        == value
    )


@pytest.mark.parametrize("text", ["[see below", "(" * 5000, "{'a': 'cut", "'tis done", "'a' or 'b'"])
def test_text_that_only_resembles_a_literal_stays_as_it_is(text):
    assert unquoted(text) == text
