"""Ways in which libraries wrap, count and name things, many of them from public bug reports."""

import json
from uuid import UUID

import pytest

from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.judging.judge import Judge
from spanwatch.pipeline.otlp.model import Batch, Event, LogRecord
from spanwatch_detectors.facts import ErrorKind, ModelError
from spanwatch_detectors.needs import Need, carried
from tests.pipeline.extract.spans import (
    IDLE,
    NO_RULES,
    TRACE,
    Stream,
    agent,
    call_of,
    chat,
    message,
    rules,
    run_of,
    span,
    tool,
)

INPUT, OUTPUT = "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"
REFUND = {"order_id": "A-1", "amount": 42.5}
OUTAGE = '{"error": "503 Service Unavailable"}'


def kind(name, id=None, parent="root", start=1.0, end=None, attributes=None, **fields):
    """An OpenInference span."""
    return span(id, parent, start, end, {"openinference.span.kind": name} | (attributes or {}), **fields)


def retrieval(start, documents=None, parent="root", **fields):
    own = {"gen_ai.operation.name": "retrieval"}
    if documents is not None:
        own["gen_ai.retrieval.documents"] = json.dumps(documents)
    return span(None, parent, start, start + 0.5, own, **fields)


def asks(name, id="c1"):
    return [{"type": "tool_call", "id": id, "name": name, "arguments": {}}]


@pytest.mark.parametrize(
    "wrapped",
    [
        {"kwargs": REFUND},
        {"args": [], "sanitize_inputs_outputs": True, "kwargs": REFUND},
        {"args": [repr(REFUND)], "kwargs": {}},
        repr(REFUND),
        repr({"kwargs": REFUND}),
        json.dumps(json.dumps(json.dumps(REFUND))),
        {"calling": f"ToolCalling(tool_name='refund', arguments={REFUND!r})", "tool_string": "…"},
    ],
    ids=str,
)
def test_arguments_are_the_same_in_any_envelope(wrapped):
    assert call_of(arguments=wrapped).arguments == call_of(arguments=REFUND).arguments


@pytest.mark.parametrize(
    "wrapped",
    [
        f"content={OUTAGE!r} name='refund' id='lc_1' tool_call_id='call_1'",
        f"ToolMessage(content={OUTAGE!r}, tool_call_id='call_1')",
        f"meta=None content=[TextContent(type='text', text={OUTAGE!r}, annotations=None)] isError=False",
        f"[TextContent(type='text', text={OUTAGE!r})]",
        {"blocks": [{"text": OUTAGE}], "tool_name": "refund", "raw_output": OUTAGE, "is_error": False},
    ],
    ids=str,
)
def test_a_result_is_the_same_in_any_envelope(wrapped):
    call = call_of(result=wrapped)
    assert (call.result, call.error) == (call_of(result=OUTAGE).result, ErrorKind.TRANSIENT)


@pytest.mark.parametrize("text", ["content=the first chapter", "type='book' pages=12", "{'status': 'open'}"])
def test_a_result_that_only_resembles_an_envelope_is_kept_whole(text):
    call = call_of(result=text)
    assert (call.result_length, call.error) == (len(text), None)


def test_an_error_in_a_printed_dict_is_found():
    assert call_of(result="{'status': 503, 'message': 'try later'}").error is ErrorKind.TRANSIENT


@pytest.mark.parametrize(
    ("reads", "writes"),
    [
        ("cache_read.input_tokens", "cache_write.input_tokens"),
        ("cache_read.input_tokens", "cache_creation.input_tokens"),
        ("cache_read_input_tokens", "cache_creation_input_tokens"),
        ("cache_read_tokens", "cache_write_tokens"),
        ("details.cache_read_tokens", "details.cache_write_tokens"),
    ],
)
@pytest.mark.parametrize("stated", [9000, 500])
def test_the_input_includes_the_cache_once(reads, writes, stated):
    usage = {INPUT: stated, OUTPUT: 1500, f"gen_ai.usage.{reads}": 8000, f"gen_ai.usage.{writes}": 500}
    (use,) = run_of(chat(says="Done.", attributes=usage), agent()).models
    assert (use.input_tokens, use.cached_tokens, use.cache_write_tokens, use.output_tokens) == (9000, 8000, 500, 1500)


@pytest.mark.parametrize(("total", "whole"), [(7100, 7000), (5100, 5000)])
def test_the_total_tells_whether_a_large_input_left_out_the_cache(total, whole):
    usage = {INPUT: 5000, OUTPUT: 100, "gen_ai.usage.cached_tokens": 2000, "gen_ai.usage.total_tokens": total}
    assert run_of(chat(attributes=usage), agent()).input_tokens == whole


def test_reasoning_and_cached_tokens_are_parts_of_vercels_counts():
    usage = {INPUT: 9000, OUTPUT: 1500, "ai.usage.reasoningTokens": 900, "ai.usage.cachedInputTokens": 8000}
    call = span("call", "root", 1, attributes={"ai.operationId": "ai.generateText.doGenerate"} | usage)
    (use,) = run_of(call, span("root", "", 0, 9, {"ai.operationId": "ai.generateText"})).models
    assert (use.input_tokens, use.cached_tokens, use.output_tokens) == (9000, 8000, 1500)


@pytest.mark.parametrize(
    ("counts", "own"),
    [
        ([(120, 20), (300, 45), (540, 70)], [120, 180, 240]),
        ([(120, 20), (180, 25), (240, 30)], [120, 180, 240]),
        ([(120, 20), (900, 15)], [120, 900]),
    ],
    ids=["running totals", "own counts", "a large result"],
)
def test_spring_ai_usage_is_taken_apart_only_where_it_adds_up(counts, own):
    marks = {"spring.ai.model.request.tool.names": "[]", "gen_ai.response.finish_reasons": '["TOOL_CALLS"]'}
    calls = [chat(2 * n, attributes=marks | {INPUT: str(a), OUTPUT: str(b)}) for n, (a, b) in enumerate(counts)]
    assert [call.input_tokens for call in run_of(*calls, agent()).model_calls] == own


def test_a_tool_span_of_spring_ai_without_its_result_cannot_show_an_error():
    run = run_of(span("call", "root", attributes={"spring.ai.kind": "tool_call"}), agent())
    assert carried(run, Need.TOOL_ERRORS) is False


def test_totals_that_only_agents_have_are_summed_without_those_of_nested_agents():
    def with_totals(id, parent, start, end, tokens):
        usage = {"llm.model_name": "large-01", "llm.token_count.prompt": tokens, "llm.token_count.completion": 10}
        return kind("AGENT", id, parent, start, end, usage)

    steps = (
        with_totals("a", "root", 1, 5, 900),
        with_totals("inner", "a", 2, 3, 400),
        with_totals("b", "root", 6, 8, 50),
    )
    run = run_of(*steps, kind("CHAIN", "root", "", 0, 9))
    assert (run.input_tokens, run.output_tokens, run.models[0].resolved, run.llm_calls) == (950, 20, "large-01", 0)


@pytest.mark.parametrize("times", [1, 2, 3])
def test_a_model_id_that_was_joined_to_itself_is_read_once(times):
    run = run_of(chat(attributes={"gen_ai.response.model": "large-2026-03-01" * times}), agent())
    assert run.models[0].resolved == "large-2026-03-01"


@pytest.mark.parametrize(
    ("name", "task_type"),
    [
        (f"Crew_{UUID(int=7**45)}.kickoff", "Crew_{id}.kickoff"),
        ("ticket 48213", "ticket {id}"),
        ("POST /orders/42/refund", "POST /orders/{id}/refund"),
        ("job-01J9ZQ4X7K2M8N3P5R6S7T8V9W", "job-{id}"),
        ("run_3fa85f645717", "run_{id}"),
        ("digest 2026-03-01", "digest {id}"),
        *((name, name) for name in ("tier2_support", "POST /v1/chat", "tax-2026", "Step 3", "defaced", "gpt4oAgentV2")),
    ],
)
def test_ids_in_a_name_are_masked(name, task_type):
    assert run_of(chat(), agent(name=name)).task_type == task_type
    assert run_of(chat(), span("root", "", 0, 99, name=name)).task_type == task_type


def test_an_embedding_is_neither_a_model_call_nor_a_run():
    titan = {"gen_ai.system": "aws.bedrock", "gen_ai.request.model": "amazon.titan-embed-text-v2:0", INPUT: 30}
    alone = span("indexing", attributes=titan, name="BedrockRuntime.InvokeModel", trace="cd" * 16)
    stream = Stream().send(alone, span("query", "root", attributes=titan), chat(), agent())
    (run,) = stream.wait() + stream.wait(IDLE)
    assert (run.llm_calls, run.input_tokens, run.calls) == (1, 100, ())


def test_a_tool_that_delivers_the_answer_is_no_call():
    delivery = [{"type": "tool_call", "name": "final_answer", "arguments": {"answer": "It is open."}}]
    run = run_of(chat(1, delivery), tool("final_answer", 3, {"answer": "It is open."}), agent())
    assert (run.calls, run.answer.excerpt) == ((), "It is open.")


def test_adks_span_for_merged_results_is_no_call():
    def ran(name, response):
        return tool(name, attributes={"gcp.vertex.agent.tool_response": response}, scope="gcp.vertex.agent")

    reply = {"model_version": "large-01", "content": {"role": "model", "parts": [{"text": "It is open."}]}}
    asked = {"gen_ai.request.model": "large", "gcp.vertex.agent.llm_response": json.dumps(reply)}
    last = span("call_llm", "root", 5, attributes=asked, scope="gcp.vertex.agent")
    run = run_of(ran("get_order", '{"id": 7}'), ran("get_stock", OUTAGE), ran("(merged tools)", "{}"), last, agent())
    assert (len(run.calls), run.tool_errors) == (2, 1)
    assert (run.answer.excerpt, run.models[0].resolved) == ("It is open.", "large-01")


def test_a_crew_under_openllmetry_is_one_run_and_no_prompt_names_it():
    spans = [span("root", "", 0, 9, name="crewai.workflow")]
    for n, prompt in enumerate(["Find three museums", "Write a plan"]):
        spans.append(span(f"t{n}", "root", 4 * n, 4 * n + 3, {"traceloop.span.kind": "task"}, name=f"{prompt}.task"))
        spans.append(chat(4 * n + 1, parent=f"t{n}"))
    run = run_of(*spans)
    assert (run.task_type, run.llm_calls) == ("crewai.workflow", 2)


def test_a_retrieval_before_the_first_model_call_is_a_call_beside_those_in_messages():
    result = message("tool", [{"type": "tool_call_response", "id": "c1", "response": "open"}])
    loop = chat(2, asks("get_order")), retrieval(3.5, []), chat(5, "Done.", heard=[result])
    run = run_of(retrieval(1, [{"id": "d1"}]), *loop, agent(scope="pydantic-ai"))
    assert not run.paused
    run = run_of(retrieval(1, [{"id": "d1"}]), *loop, span("root", "", 0, 9))
    assert [(call.tool, call.lookup, call.empty) for call in run.calls] == [
        ("retrieval", True, False),
        ("get_order", False, True),
    ]


def test_a_retrieval_inside_a_tool_counts_only_if_the_tool_hides_its_failure():
    def calls(**outer):
        inner = retrieval(1.1, parent="search", error=True, status_message="503")
        return [call.tool for call in run_of(inner, tool("search", 1, {}, "[]", id="search", **outer), agent()).calls]

    assert (calls(), calls(error="503")) == (["search", "retrieval"], ["search"])


def test_a_retrieval_alone_is_no_run():
    stream = Stream().send(retrieval(1, []), span("root", "", 0, 9))
    assert stream.wait() + stream.wait(IDLE) == []


def test_a_list_of_allowed_tools_is_about_what_models_choose():
    allowing = rules("rules: [{name: known, detector: policy, policy: {allowed_tools: [get_order]}}]")
    judge = Judge(allowing)
    judge.add(run_of(retrieval(1, []), tool("get_order", 3), agent(), rules=allowing), 100)
    assert not judge.flush()
    judge.add(run_of(tool("delete_order"), agent(), rules=allowing), 100)
    assert judge.flush()


def test_a_guardrail_in_an_applications_own_loop_marks_the_run_refused():
    guard = kind("GUARDRAIL", "guard", start=60, attributes={"output.value": '{"tripwire_triggered": true}'})
    run = run_of(chat(says="Here it is."), guard, chat(60, "unsafe", parent="guard"), span("root", "", 0, 99))
    assert (run.refused, run.llm_calls, run.answer.excerpt) == (True, 1, "Here it is.")


def test_a_providers_call_counts_beside_tool_spans_and_once_if_it_has_a_span_too():
    search = [*asks("web_search", "s1"), {"type": "tool_call_response", "id": "s1", "response": "[1]"}]
    spans = chat(1, [*search, *asks("get_order")]), tool("get_order", 3, {}), agent()
    assert [call.tool for call in run_of(*spans).calls] == ["web_search", "get_order"]
    assert len(run_of(*spans, tool("web_search", 1, attributes={"gen_ai.tool.call.id": "s1"})).calls) == 2


def test_items_of_one_response_are_not_taken_for_choices():
    items = json.dumps([message("assistant", asks("get_order")), message("assistant", asks("refund", "c2"))])
    said = {"gen_ai.output.messages": items, "gen_ai.response.finish_reasons": ["tool_call"] * 2}
    assert len(run_of(chat(attributes=said | {"gen_ai.response.id": "resp_1"}), agent()).calls) == 2


def logged(span_id, kind, text):
    return LogRecord(TRACE, span_id, "exception", 2.0, attributes={"exception.type": kind, "exception.message": text})


def test_a_logged_exception_explains_a_failure_and_makes_none():
    spans = tool("refund", id="a", error=True), tool("get", 3, id="b"), chat(id="m", error=True), agent()
    logs = logged("a", "HTTPError", "403 Forbidden"), logged("b", "KeyError", "x"), logged("m", "RateLimitError", "")
    run = run_of(*spans, *logs)
    assert [(call.error, call.error_excerpt) for call in run.calls] == [("permission", "403 Forbidden"), (None, None)]
    assert run.model_calls[0].error is ModelError.RATE_LIMIT


def test_a_logged_cancellation_is_no_failure():
    run = run_of(chat(id="m", error=True), logged("m", "asyncio.CancelledError", ""), agent())
    assert (run.cancelled, run.failed, run.llm_errors) == (True, False, 0)


@pytest.mark.parametrize(
    ("attributes", "fields"),
    [
        ({"gen_ai.server.time_to_first_token": 250}, {"scope": "strands"}),
        ({"gen_ai.server.time_to_first_token": 0.25, "gen_ai.request.stream": True}, {"scope": "openlit.openai"}),
        ({"mastra.completion_start_time": "1970-01-01T00:00:50.250Z"}, {"scope": "@mastra/otel-exporter"}),
        ({"ai.operationId": "ai.streamText.doStream", "ai.response.msToFirstChunk": 250}, {}),
        ({"ttft_ms": 250}, {"scope": "com.anthropic.claude_code", "name": "claude_code.llm_request"}),
        ({"langsmith.span.kind": "llm"}, {"events": (Event("new_token", 50.25),)}),
        ({"openinference.span.kind": "LLM"}, {"events": (Event("First Token Stream Event", 50.25),)}),
        (
            {
                "langfuse.observation.type": "generation",
                "langfuse.observation.completion_start_time": '"1970-01-01T01:00:50.25+01:00"',
            },
            {},
        ),
    ],
)
def test_the_time_to_the_first_token_is_in_seconds(attributes, fields):
    assert run_of(chat(attributes=attributes, **fields), agent()).model_calls[0].first_token_seconds == 0.25


@pytest.mark.parametrize(
    ("raw", "revision"),
    [
        (chat(says="Done.", attributes={"gen_ai.usage.cache_read.input_tokens": 64}), 0),
        (tool("get_order", 1, REFUND, REFUND), 0),
        (agent(), 0),
        (chat(attributes={"gen_ai.usage.cache_read.input_tokens": 640}), 1),
        (chat(attributes={"gen_ai.request.model": "text-embedding-3-small"}), 1),
        (chat(says=[{"type": "server_tool_call", "name": "web_search"}]), 1),
        (tool("get_order", 1, repr(REFUND)), 1),
        (tool("final_answer"), 1),
        (retrieval(1), 1),
        (agent(name="ticket 48213"), 1),
    ],
)
def test_only_spans_that_an_upgrade_reads_differently_are_marked(raw, revision):
    assert [reduced.reading for reduced in SpanReader(NO_RULES).read(Batch([raw]))] == [revision]


@pytest.mark.parametrize(
    ("before", "heard", "cancelled"),
    [
        ([chat(1, attributes={"gen_ai.response.finish_reasons": "tool_calls"}), tool("find", 3)], None, True),
        ([], [message("user", "Where is my order?")], True),
        ([], None, False),
        ([chat(1), tool("find", 3)], [message("user", "Where is my order?")], False),
    ],
)
def test_a_call_without_a_reply_was_cancelled_only_if_its_library_records_replies(before, heard, cancelled):
    assert run_of(*before, chat(heard=heard), agent()).cancelled is cancelled


@pytest.mark.parametrize(
    ("output", "is_answer"),
    [
        ("[Note] It ships today.", True),
        ("[Terms](/terms) apply.", True),
        ("[Reply(text='a')]", False),
        ("[1, 2", False),
    ],
)
def test_an_agents_output_that_opens_with_a_bracket_is_its_answer_unless_it_is_a_list(output, is_answer):
    top = span("root", end=99, attributes={"openinference.span.kind": "AGENT", "output.value": output})
    assert run_of(chat(says="Done."), top).answer.excerpt == (output if is_answer else "Done.")
