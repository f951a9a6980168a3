import pytest

from spanwatch.pipeline.extract.answers import AnswerReader
from spanwatch.rules.phrases import Phrases
from tests.pipeline.extract.spans import agent, call_of, chat, run_of, span, tool


def read(text):
    return AnswerReader(Phrases(), excerpts=True, whole=True).read_all([text])[0]


@pytest.mark.parametrize(
    "text",
    [
        "[REDACTED]",
        "<redacted>",
        '"__REDACTED__"',
        "REDACTED",
        "****",
        "redacted-by-litellm",
        "[Scrubbed due to 'password']",
        "<fully masked due to failed mask function>",
        "[content omitted]",
        "<app.agent.Reply object at 0x7f3a5c2d>",
        "<async_generator object Agent.stream at 0x7f3a5c2d>",
        "[object Object]",
        "com.acme.Reply@5e91993f",
        "sha256:9f86d081884c7d65",
    ],
)
def test_a_marker_is_no_answer(text):
    assert read(text).hidden


@pytest.mark.parametrize(
    "text",
    [
        "AgentRunResult(output='I could not verify the refund.')",
        "[TextBlock(text='Done.', type='text')]",
        "AssistantMessage [messageType=ASSISTANT, textContent=Done.]",
        "{'output': 'The refund was issued.', 'steps': 3}",
        "content='Done.' additional_kwargs={} id='run-1'",
        '{"status": "ok", "refund": 77}',
        '{"messages": [{"role": "assistant", "content": "The refund was issued."}]}',
        '{"messages": [{"role": "assistant", "content": "The refund was iss',
        "&{ID:7 Text:The refund was issued.}",
        "Microsoft.Extensions.AI.ChatResponse",
        "SSBjb3VsZCBub3QgdmVyaWZ5IHRoZSByZWZ1bmQgZm9yIHlvdXIgb3JkZXI=",
    ],
)
def test_an_object_is_no_prose(text):
    assert read(text).serialised


@pytest.mark.parametrize(
    "text",
    [
        "The card [REDACTED] was refunded.",
        "[Ticket 12] The duplicate was removed.",
        "Removed",
        '["item removed"]',
        "Call Refund(amount=3) to see it.",
        "[1] says that it is so.",
        "x=3 and y=4",
        '{"reply": "I could not verify the refund.", "ok": false}',
        "42",
        "U.S.A.",
    ],
)
def test_prose_stays_prose(text):
    answer = read(text)
    assert answer.readable and not answer.serialised and not answer.hidden


def test_a_run_whose_answer_is_a_marker_has_none_and_has_not_failed():
    run = run_of(chat(says="[REDACTED]"), agent())
    assert (run.answer, run.answer_readable, run.failed) == (None, False, False)


def test_the_models_words_are_taken_where_the_agents_span_holds_an_object():
    printed = {"openinference.span.kind": "AGENT", "output.value": "<app.Reply object at 0x7f3a>"}
    run = run_of(chat(says="Done."), span("root", end=99, attributes=printed))
    assert (run.answer.excerpt, run.answer_readable) == ("Done.", True)


def test_markers_are_not_a_calls_arguments_and_result():
    call = call_of(arguments="[REDACTED]", result="[REDACTED]")
    assert (call.arguments, call.result) == (None, None)


def test_calls_are_unknown_where_the_model_went_on_after_asking_for_one_that_no_span_shows():
    asks = [{"type": "tool_call", "id": "1", "name": "pay", "arguments": {}}]
    scope = "pydantic-ai"
    spans = chat(1, asks, scope=scope), chat(says="Done.", scope=scope), agent(scope=scope)
    assert not run_of(*spans).calls_known
    assert run_of(tool("pay", 3, scope=scope), *spans).calls_known
