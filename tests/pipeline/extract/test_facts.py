import json
from importlib import import_module
from pkgutil import iter_modules

import pytest

from spanwatch.errors import UserError
from spanwatch.pipeline.extract import answers, dialects, setup_hints
from spanwatch.pipeline.extract.dialects import conventional, registry
from spanwatch.pipeline.extract.dialects.dialect import Dialect
from spanwatch.pipeline.extract.setup_hints import cure
from spanwatch.pipeline.otlp.model import Event
from spanwatch_detectors.facts import AgentKey
from spanwatch_detectors.needs import Need
from tests.pipeline.extract.spans import Stream, agent, chat, message, rules, run_of, span, tool


def test_a_nested_duplicate_model_span_counts_once_and_keeps_the_alias():
    inner = chat(parent="outer", attributes={"gen_ai.request.model": "large-2", "gen_ai.response.model": "large-2.1"})
    run = run_of(inner, chat(id="outer"), agent(attributes={"gen_ai.usage.input_tokens": 100}))
    assert (run.llm_calls, run.input_tokens) == (1, 100)
    assert [(use.requested, use.resolved) for use in run.models] == [("large", "large-2.1")]


def test_an_outer_model_spans_tokens_count_where_the_inner_has_none():
    inner = chat(parent="outer", attributes={"gen_ai.usage.input_tokens": None})
    assert run_of(inner, chat(id="outer"), agent()).input_tokens == 100


@pytest.mark.parametrize(("scope", "calls"), [("another library", 1), ("", 2)])
def test_overlapping_model_spans_are_one_call_only_if_two_libraries_wrote_them(scope, calls):
    assert run_of(chat(1), chat(1.1, scope=scope), agent()).llm_calls == calls


def test_an_agents_totals_count_where_no_model_span_has_any():
    assert run_of(agent(attributes={"gen_ai.usage.input_tokens": "840"})).input_tokens == 840


def test_a_model_call_after_a_failed_one_is_a_retry_and_the_run_has_not_failed():
    run = run_of(chat(1, error=True), chat(3, "Done."), agent())
    assert (run.llm_calls, run.llm_errors, run.llm_retries, run.failed) == (2, 1, 1, False)


def test_an_empty_answer_is_known_and_one_that_was_not_recorded_is_not():
    assert run_of(chat(says=""), agent()).answer.form.length == 0
    assert run_of(chat(says=[{"type": "text"}]), agent()).answer is None


def test_text_that_comes_with_a_tool_request_is_no_answer():
    parts = [{"type": "text", "content": "Let me look."}, {"type": "tool_call", "id": "1", "name": "get"}]
    assert run_of(chat(says=parts), agent()).answer is None


def test_messages_cut_short_by_a_length_limit_give_no_answer():
    assert run_of(chat(attributes={"gen_ai.output.messages": '[{"role": "assistant", "par'}), agent()).answer is None


@pytest.mark.parametrize(
    "fields",
    [
        {"attributes": {"gen_ai.output.messages": [message("assistant", "Done.")]}},
        {"attributes": {"gen_ai.completion": '[{"role": "assistant", "content": "Done."}]'}},
        {"events": (Event("gen_ai.content.completion", 0, {"gen_ai.completion": "Done."}),)},
        {"events": (Event("gen_ai.choice", 0, {"gen_ai.event.content": '{"message": {"content": "Done."}}'}),)},
    ],
)
def test_the_answer_is_found_in_structured_older_and_event_forms(fields):
    assert run_of(chat(**fields), agent()).answer.excerpt == "Done."


@pytest.mark.parametrize(
    ("said", "expected"),
    [("Thanks so much!", True), ("ok, that's all", True), ("Thanks, now cancel it", False), ("yes", False)],
)
def test_small_talk_asks_for_no_work(said, expected):
    assert run_of(chat(says="Sure.", heard=[message("user", said)]), agent()).small_talk is expected


def prompt_of(text):
    return run_of(chat(heard=[message("system", text)]), agent()).prompt


def test_dates_numbers_and_ids_do_not_change_the_prompt():
    assert prompt_of("Today is Monday, 5 May 2026. Help u-17.") == prompt_of("Today is Friday, 12 June 2026. Help u-9.")


def test_other_words_do():
    assert prompt_of("Be thorough.") != prompt_of("Be quick.")


def test_the_toolset_changes_with_a_description_but_not_with_order():
    def toolset(*tools):
        return run_of(chat(attributes={"gen_ai.tool.definitions": json.dumps(tools)}), agent()).toolset

    get, pay = {"name": "get", "description": "Look up."}, {"name": "pay"}
    assert toolset(get, pay) == toolset(pay, get) != toolset(pay, get | {"description": "Deprecated."})


def test_labels_come_from_the_resource_and_the_spans():
    resource = {"service.name": "shop", "service.namespace": "eu", "deployment.environment.name": "prod"}
    resource |= {"service.version": "1", "spanwatch.drill": "d1"}
    labels = {"task.id": 7, "task.variant": "polite", "task.trap": True, "gen_ai.agent.version": "2", "tenant": "acme"}
    split = rules("rules: [{name: calls, detector: tool_calls, split_by: tenant}]")
    run = run_of(agent(attributes=labels, resource=resource), rules=split)
    assert (run.agent, run.version, run.drill) == (AgentKey("shop", "prod", "eu"), "2", "d1")
    assert (run.task_id, run.task_variant, run.trap, run.splits) == ("7", "polite", True, {"tenant": "acme"})


def test_mapped_attributes_come_before_the_standard_ones_on_whichever_span():
    mapped = rules("mapping: {task_type: [intent], agent: gen_ai.agent.name, conversation: ticket}")
    labelled = chat(attributes={"metadata": '{"intent": "refund", "ticket": 4}'})
    run = run_of(labelled, agent(attributes={"task.type": "chat"}), rules=mapped)
    assert (run.task_type, run.agent.name) == ("refund", "support")
    assert run.conversation == run_of(agent(attributes={"session.id": "4"})).conversation


VOCABULARY = """
mapping:
  spans:
    - {role: agent, match: job.*, answer: job.reply}
    - {role: tool, where: {kind: action}, name: action, arguments: in, result: out, error: problem}
    - {role: model, match: llm, resolved_model: engine, input_tokens: used}
"""


def test_rules_map_a_home_made_vocabulary():
    action = {"kind": "action", "action": "pay", "in": "{}"}
    run = run_of(
        span("a", "job.refund", 1, attributes=action | {"problem": "timed out"}),
        span("b", "job.refund", 3, attributes=action | {"problem": False, "out": "paid"}),
        span("llm", "job.refund", 5, attributes={"engine": "large-2", "used": 9}),
        span("job.refund", attributes={"job.reply": "Paid."}),
        rules=rules(VOCABULARY),
    )
    assert [(call.tool, call.error, call.retry) for call in run.calls] == [
        ("pay", "transient", False),
        ("pay", None, True),
    ]
    assert (run.task_type, run.models[0].resolved, run.input_tokens) == ("job.refund", "large-2", 9)
    assert (run.answer.excerpt, run.dialects) == ("Paid.", ("custom",))


def test_a_kind_of_span_that_selects_nothing_is_refused():
    with pytest.raises(UserError, match="needs 'match' or 'where'"):
        rules("mapping: {spans: [{role: tool}]}")


def test_dialects_mix_within_a_trace():
    lookup = span("t", "root", attributes={"openinference.span.kind": "TOOL", "tool.name": "get"})
    run = run_of(lookup, chat(), span("root", end=99, attributes={"langfuse.observation.type": "agent"}))
    assert (len(run.calls), run.llm_calls, run.dialects) == (1, 1, ("langfuse", "openinference", "otel-genai"))


def test_an_evaluators_model_calls_are_not_the_agents():
    judge = span("judge", "root", 60, attributes={"openinference.span.kind": "EVALUATOR"})
    run = run_of(chat(says="Done."), chat(60, "Score: 3", parent="judge"), judge, agent())
    assert (run.llm_calls, run.answer.excerpt) == (1, "Done.")


def test_a_dialect_that_raises_loses_only_that_spans_content(monkeypatch):
    monkeypatch.setitem(registry._BY_MARKER, "odd", Dialect("broken", lambda span: 1 / 0))
    stream = Stream().send(tool("get", parent="odd"), span("odd", "root", attributes={"odd": 1}), agent())
    (run,) = stream.wait()
    assert (len(run.calls), stream.counters["spans_unreadable"]) == (1, 1)


def test_an_answer_that_cannot_be_read_costs_only_its_own_span(monkeypatch):
    form_of = answers.form_of
    monkeypatch.setattr(answers, "form_of", lambda text: 1 / 0 if text == "Odd." else form_of(text))
    stream = Stream().send(chat(10, "Odd."), chat(20, "Done."), agent())
    (run,) = stream.wait()
    assert (run.llm_calls, run.answer.excerpt, stream.counters["spans_unreadable"]) == (1, "Done.", 1)


def test_message_events_leave_a_list_of_messages_in_an_attribute_unchanged():
    shared = [message("system", "Be brief.")]
    thanks = Event("gen_ai.user.message", attributes={"content": "Thanks!"})
    run = run_of(chat(says="Any time.", attributes={"gen_ai.input.messages": shared}, events=(thanks,)), agent())
    assert run.small_talk
    assert shared == [message("system", "Be brief.")]


def test_the_cure_is_the_librarys_own_setting_or_else_the_attribute():
    assert "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content" in cure(["anthropic-sdk"], Need.ANSWER)
    assert "gen_ai.response.model" in cure(["anthropic-sdk"], Need.RESOLVED_MODEL)
    assert all(cure([], need) for need in Need)


def test_a_need_that_nobody_wrote_a_cure_for_is_still_named(monkeypatch):
    monkeypatch.delitem(setup_hints._GENERAL, Need.RESOLVED_MODEL)
    assert "resolved model" in cure([], Need.RESOLVED_MODEL)


def test_every_module_that_declares_a_dialect_is_registered():
    modules = (import_module(f"{dialects.__name__}.{found.name}") for found in iter_modules(dialects.__path__))
    declared = [module.DIALECT.name for module in modules if hasattr(module, "DIALECT")]
    declared += [dialect.name for dialect in conventional.DIALECTS]
    assert sorted(declared) == sorted(dialect.name for dialect in registry.DIALECTS)


@pytest.mark.parametrize(
    "oversized",
    [
        chat(says=[{"type": "text", "content": "word"}] * 300),
        chat(heard=[message("system", "rule " * 50_000)]),
        tool("save", 1, {"text": "x" * 5 * 2**20}),
        span("scored", "root", attributes={f"task.score.s{index}": 1 for index in range(40)}),
    ],
    ids=["parts", "prompt", "json", "scores"],
)
def test_content_past_a_limit_is_counted(oversized):
    stream = Stream().send(chat(says="Done."), agent())
    assert stream.counters["content_clipped"] == 0
    assert stream.send(oversized).counters["content_clipped"] == 1
