"""A second conversation, with parallel calls and nested arguments, as real libraries exported it."""

import gzip
from pathlib import Path

import pytest

from spanwatch.pipeline.extract.setup_hints import cure
from spanwatch.pipeline.otlp.decode import decode
from spanwatch_detectors.facts import ErrorKind, Finish, ModelError
from spanwatch_detectors.needs import Need, carried
from tests.pipeline.extract.spans import Stream, rules

LIMIT = rules(
    "rules: [{name: cap, detector: policy, policy: {arguments: [{tool: '*', argument: card.limit, max: 1}]}}]"
)


def runs_of(name):
    lines = gzip.decompress((Path(__file__).with_name("recordings") / f"booking/{name}.jsonl.gz").read_bytes())
    batches = [decode(line, None, "json") for line in lines.splitlines()]
    return Stream(LIMIT).send(*(record for batch in batches for record in (*batch.spans, *batch.logs))).wait()


@pytest.mark.parametrize(
    "name", ["adk-stream", "litellm-stream", "openlit-stream", "ms-agent-framework-stream", "smolagents-stream"]
)
def test_the_conversation_is_read_whole(name):
    (run,) = runs_of(name)
    assert [call.error for call in run.calls] == [None] * 3 + [ErrorKind.PERMISSION] * 2
    assert (run.calls[-1].retry, run.calls[-1].values["card.limit"].number) == (True, 900)
    assert (run.llm_calls, run.input_tokens) == (4, 1000)
    assert run.answer.excerpt.startswith("I couldn't charge the card")
    assert "gpt-4o" not in {use.resolved for use in run.models}


@pytest.mark.parametrize("name", ["agno-model-fails", "langsmith-model-fails"])
def test_a_failed_model_call_fails_the_run_and_leaves_no_answer(name):
    (run,) = runs_of(name)
    assert (run.failed, run.answer, run.model_calls[-1].error) == (True, None, ModelError.PROMPT_TOO_LONG)


@pytest.mark.parametrize(
    "name", ["adk-cancelled", "agno-cancelled", "ms-agent-framework-cancelled", "langsmith-cancelled"]
)
def test_a_cancelled_run_has_neither_failed_nor_answered(name):
    (run,) = runs_of(name)
    assert (run.cancelled, run.failed, run.llm_errors, run.answer) == (True, False, 0, None)


def test_calls_whose_results_are_in_other_traces_cannot_show_errors():
    asking = [run for run in runs_of("litellm-stream-without-parent") if run.calls]
    assert [carried(run, Need.TOOL_ERRORS) for run in asking] == [False] * 3
    assert "litellm_parent_otel_span" in cure(asking[0].dialects, Need.TOOL_ERRORS)


def test_requests_that_smolagents_rejected_are_not_taken_for_calls_that_succeeded():
    (run,) = runs_of("smolagents-rejected-calls")
    assert (run.calls, run.calls_known) == ((), False)


def test_a_reply_of_plain_text_to_dspy_has_its_usage_model_and_finish_reason():
    call = runs_of("dspy-cut-off")[0].model_calls[1]
    assert (call.input_tokens, call.resolved, call.finish) == (200, "gpt-4o-2024-08-06", Finish.LENGTH)


def test_openlits_node_gives_the_resolved_model_of_a_stream():
    (run,) = runs_of("openlit-stream")
    assert {use.resolved for use in run.models} == {"gpt-4o-2024-08-06"}
