"""The error texts are model-written, in the manner of each provider's."""

import json

import pytest

from spanwatch.tools.reports.runs_json import run_as_json
from spanwatch_detectors.facts import Finish, ModelError
from tests.pipeline.extract.spans import agent, chat, run_of, span, tool

CANCELLED = {"error": True, "status_message": "CancelledError: "}


def failing(text):
    return {"error": True, "status_message": text}


@pytest.mark.parametrize(
    ("finish", "spellings"),
    [
        (Finish.STOP, ["stop", ["end_turn"], "stop_sequence", "FinishReason.STOP", "COMPLETE", "stopstop"]),
        (Finish.TOOL_CALLS, ["tool_calls", "tool-calls", "tool_use", "function_call"]),
        (Finish.LENGTH, ["length", "MAX_TOKENS", "max_output_tokens", '["length"]', ["stop", "length"]]),
        (Finish.CONTENT_FILTER, ["content_filter", "content-filter", "SAFETY", "RECITATION", "PROHIBITED_CONTENT"]),
        (Finish.GUARDRAIL, ["guardrail_intervened"]),
        (Finish.REFUSAL, ["refusal"]),
        (Finish.MALFORMED, ["MALFORMED_FUNCTION_CALL"]),
        (Finish.OTHER, ["pause_turn", "incomplete", 7]),
        (None, ["", [], "unknown", [""], [None]]),
    ],
)
def test_a_finish_reason_is_read_in_any_spelling(finish, spellings):
    calls = [chat(n, attributes={"gen_ai.response.finish_reasons": each}) for n, each in enumerate(spellings)]
    assert [call.finish for call in run_of(*calls, agent()).model_calls] == [finish] * len(spellings)


@pytest.mark.parametrize(
    ("message", "finish"),
    [
        ({"parts": [{"type": "text", "content": "And"}], "finish_reason": "length"}, Finish.LENGTH),
        ({"parts": [{"type": "refusal", "content": "No."}], "finish_reason": "stop"}, Finish.REFUSAL),
        ({"content": "Yes.", "refusal": None, "finish_reason": "stop"}, Finish.STOP),
        ({"content": 'Look for "finish_reason": "length" or "type": "refusal".'}, None),
    ],
)
def test_a_finish_reason_is_found_in_the_output_but_not_in_its_text(message, finish):
    output = {"gen_ai.output.messages": json.dumps([{"role": "assistant", **message}])}
    assert run_of(chat(attributes=output), agent()).model_calls[0].finish is finish


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Error code: 429 - Rate limit reached on tokens per min", ModelError.RATE_LIMIT),
        ("ThrottlingException: Too many tokens, please wait", ModelError.RATE_LIMIT),
        ("Error code: 429 - {'code': 'insufficient_quota'}", ModelError.QUOTA),
        ("429 Rate limit reached. Add a payment method at /account/billing", ModelError.RATE_LIMIT),
        ("429 RESOURCE_EXHAUSTED: check your plan and billing details", ModelError.RATE_LIMIT),
        ("Error code: 400 - maximum context length is 128000 tokens", ModelError.PROMPT_TOO_LONG),
        ("prompt is too long: 429 tokens over the maximum", ModelError.PROMPT_TOO_LONG),
        ("ValidationException: Input is too long for requested model", ModelError.PROMPT_TOO_LONG),
        ("Error code: 529 - Overloaded", ModelError.UNAVAILABLE),
        ("APITimeoutError: Request timed out.", ModelError.TIMEOUT),
        ("Error code: 401 - invalid x-api-key", ModelError.DENIED),
        ("Error code: 404 - no such model", ModelError.OTHER),
    ],
)
def test_a_model_error_has_a_kind_and_is_quoted(text, kind):
    run = run_of(chat(**failing(text)), agent())
    assert (run.model_calls[0].error, run.model_calls[0].error_excerpt) == (kind, text)
    assert (run.failed, run.error_excerpt) == (True, text)


def test_errors_are_redacted_and_not_kept_without_excerpts():
    spans = chat(**failing("no user ana@example.com")), agent(**failing("no user ana@example.com"))
    assert run_of(*spans).error_excerpt == "no user [email]"
    assert "no user" not in repr(run_of(*spans, excerpts=False))


def test_the_error_of_a_plain_top_span_is_the_runs():
    run = run_of(chat(says="Done."), span("root", end=100, **failing("KeyError: 'total'")))
    assert (run_as_json(run)["failed"], run.error_excerpt) == (True, "KeyError: 'total'")


def test_a_block_that_comes_as_an_error_is_a_refusal():
    assert run_of(chat(says="Hi."), agent(**failing("OutputGuardrailTripwireTriggered"))).refused
    filtered = chat(**failing("400: the prompt triggered the content management policy"))
    assert run_of(filtered, agent()).model_calls[0].finish is Finish.CONTENT_FILTER


@pytest.mark.parametrize(
    "spans",
    [
        [chat(**CANCELLED), agent()],
        [chat(**CANCELLED), agent(**CANCELLED)],
        [chat(1), tool("search", 5, error="context canceled"), agent(**failing("context canceled"))],
        [chat(**failing("AbortError: This operation was aborted")), span("root", end=100, **CANCELLED)],
        [chat(attributes={"error.type": "GeneratorExit"}), agent()],
    ],
)
def test_a_users_cancellation_is_no_failure(spans):
    run = run_of(*spans)
    assert (run.cancelled, run.failed, run.llm_errors, run.tool_errors, run.is_whole_task) == (True, False, 0, 0, False)


@pytest.mark.parametrize(
    ("spans", "failed"),
    [
        ([tool("search", 5, **CANCELLED), chat(says="Sorry."), agent()], False),
        ([chat(**CANCELLED), agent(**failing("TimeoutError"))], True),
        ([chat(**failing("AbortError: The operation was aborted due to timeout")), agent()], True),
        ([chat(1), tool("refund", 5, error="the order was cancelled"), agent()], False),
        ([chat(1), tool("refund", 5, error="Cancelled orders cannot be refunded"), agent()], False),
        ([chat(1), tool("refund", 5, error="OrderCancelledError: 17"), agent()], False),
    ],
)
def test_a_timeout_or_talk_of_cancelling_is_no_cancellation(spans, failed):
    run = run_of(*spans)
    assert (run.cancelled, run.failed, run.llm_errors + run.tool_errors) == (False, failed, 1)
