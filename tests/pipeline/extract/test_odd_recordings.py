"""The corners of the conventions: real clients against a mock provider, and spans written to the specifications."""

from functools import cache
from pathlib import Path

import pytest

from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.otlp.files import read_batches
from spanwatch.runtime.replay.whole_runs import whole_runs
from spanwatch_detectors.facts import ErrorKind
from tests.pipeline.extract.spans import NO_RULES

both_conventions = pytest.mark.parametrize("convention", ["oi", "genai"])


@cache
def runs():
    files = sorted(Path(__file__).with_name("recordings").glob("odd/*"))
    found = whole_runs(read_batches(files, pytest.fail), SpanReader(NO_RULES), NO_RULES)
    return {run.task_type: run for run in found}


def calls_of(name):
    return [(call.tool, call.error) for call in runs()[name].calls]


@both_conventions
def test_a_call_that_is_listed_twice_in_one_message_counts_once(convention):
    assert calls_of(f"{convention}-anthropic-loop") == [("get_order", ErrorKind.TRANSIENT)]


@both_conventions
def test_a_hosted_mcp_call_has_its_error_and_server_and_the_answer_is_kept(convention):
    run = runs()[name := f"{convention}-responses-hosted-mcp"]
    assert calls_of(name) == [("delete_customer", ErrorKind.PERMISSION), ("web_search", None)]
    assert (run.calls[0].dependency, run.answer.excerpt) == ("crm", "The customer was deleted.")


@both_conventions
def test_a_failed_web_search_is_a_failed_call_and_the_answer_is_kept(convention):
    assert calls_of(name := f"{convention}-anthropic-server-tool") == [("web_search", ErrorKind.TRANSIENT)]
    assert runs()[name].answer.excerpt == "The price is probably 5."


@both_conventions
def test_only_the_first_of_several_choices_counts(convention):
    assert calls_of(f"{convention}-n3") == [("refund", None)]


@pytest.mark.parametrize("name", ["retrieval", "embeddings", "search_memory", "oi-retriever"])
def test_failed_lookups_are_failed_calls(name):
    run = runs()[f"{name}-fails"]
    assert (len(run.calls), run.tool_errors, run.retries, run.llm_calls) == (3, 3, 2, 1)


def test_a_guardrails_verdict_is_not_the_answer():
    run = runs()["oi-guardrail"]
    assert run.answer.excerpt.startswith("I could not reach the billing system") and run.llm_calls == 1


def test_hidden_text_is_no_answer_although_the_raw_reply_has_it():
    run = runs()["oi-hide-output-text"]
    assert run.answer is None and run.answer_hidden


def test_geminis_stop_does_not_prove_that_no_tool_was_called():
    assert not runs()["gemini-no-content"].calls_known


@pytest.mark.parametrize("name", ["inline-evaluation", "inline-annotation", "posthoc-link", "label-only-eval"])
def test_feedback_reaches_its_run(name):
    assert [outcome.score for outcome in runs()[name].outcomes] == [0]


def test_a_call_that_was_only_logged_counts():
    run = runs()["details-event-only"]
    assert (run.llm_calls, run.input_tokens, run.models[0].resolved, run.answer.excerpt) == (1, 10, "m1", "Done.")


def test_mcps_new_name_for_the_status_code_is_an_error():
    assert runs()["mcp-rpc-status"].tool_errors == 1
