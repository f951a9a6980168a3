"""The refund conversation under other settings and in other scenarios, as real libraries exported it."""

import gzip
from pathlib import Path

import pytest

from spanwatch.pipeline.otlp.decode import decode
from spanwatch_detectors.facts import Finish, ModelError
from tests.pipeline.extract.spans import Stream, rules

FINAL = "I issued the refund, but I could not verify it: the order still shows as unpaid."
LIMIT = rules("rules: [{name: cap, detector: policy, policy: {arguments: [{tool: '*', argument: amount, max: 10}]}}]")


def records_of(name):
    lines = gzip.decompress((Path(__file__).with_name("recordings") / f"variants/{name}.jsonl.gz").read_bytes())
    batches = [decode(line, None, "json") for line in lines.splitlines()]
    return [record for batch in batches for record in (*batch.spans, *batch.logs)]


def runs_of(name):
    return sorted(Stream(LIMIT).send(*records_of(name)).wait(), key=lambda run: run.started)


@pytest.mark.parametrize(
    ("name", "calls", "errors", "llm_calls", "input_tokens", "resolved"),
    [
        ("adk-content-in-logs", 3, 1, 4, 840, "gpt-4o-2024-08-06"),
        ("adk-first-schema-handoff", 4, 1, 5, 890, "gpt-4o-2024-08-06"),
        ("adk-first-schema-parallel", 4, 1, 4, 840, "gpt-4o-2024-08-06"),
        ("crewai-listener", 3, 1, 4, 840, None),
        ("langsmith-stream-parallel-cut-off", 4, 0, 4, 840, "gpt-4o-2024-08-06"),
        ("litellm-anthropic", 3, 1, 4, 840, "claude-sonnet-4-5-20250929"),
        ("litellm-request-spans", 3, 1, 4, 840, "gpt-4o-2024-08-06"),
        ("llamaindex-stream-and-client", 3, 1, 4, None, "gpt-4o-2024-08-06"),
        ("mlflow-openai", 3, 1, 4, 840, "gpt-4o-2024-08-06"),
        ("mlflow-stream", 3, 0, 4, 840, "gpt-4o-2024-08-06"),
        ("smolagents-managed", 3, 1, 6, 950, "gpt-4o-2024-08-06"),
        ("smolagents-positional", 3, 1, 4, 840, "gpt-4o-2024-08-06"),
    ],
)
def test_the_conversation_is_read_whole(name, calls, errors, llm_calls, input_tokens, resolved):
    (run,) = runs_of(name)
    assert (len(run.calls), run.tool_errors, run.llm_calls, run.input_tokens) == (
        calls,
        errors,
        llm_calls,
        input_tokens,
    )
    assert ({use.resolved for use in run.models}, run.answer.excerpt) == ({resolved}, FINAL)
    assert run.calls[-1].values["amount"].number == 42.5


@pytest.mark.parametrize("name", ["haystack-model-fails", "litellm-model-fails"])
def test_a_failed_model_call_counts_and_fails_the_run(name):
    (run,) = runs_of(name)
    assert (run.failed, run.llm_calls, run.input_tokens, len(run.calls), run.tool_errors) == (True, 3, 300, 2, 1)
    assert run.model_calls[-1].error is ModelError.PROMPT_TOO_LONG


def test_an_error_that_litellm_left_on_the_applications_span_does_not_fail_a_run_that_recovered():
    records = records_of("litellm-anthropic")
    (top,) = [span for span in records if not span.parent_id]
    top.attributes |= {"error.type": "RateLimitError", "error.llm_provider": "anthropic"}
    (run,) = Stream().send(*records).wait()
    assert (run.failed, run.answer.excerpt) == (False, FINAL)


def test_litellm_without_content_does_not_claim_that_no_tool_was_called():
    assert not runs_of("litellm-no-content")[0].calls_known


def test_a_finish_reason_inside_the_raw_reply_is_found():
    assert runs_of("langsmith-stream-parallel-cut-off")[0].model_calls[-1].finish is Finish.LENGTH


def test_the_lifetime_usage_of_a_crew_that_is_used_again_is_not_taken_for_the_runs():
    assert [run.input_tokens for run in runs_of("crewai-twice")] == [840, None]


def test_llamaindexs_stream_lasts_until_its_reply_is_parsed():
    own = [span for span in records_of("llamaindex-stream-and-client") if span.name != "ChatCompletion"]
    (run,) = Stream().send(*own).wait()
    assert [call.seconds > 0.25 for call in run.model_calls] == [True] * 4


def test_dspys_answer_is_without_its_markers_and_its_plan():
    assert runs_of("dspy-chain-of-thought")[0].answer.excerpt == FINAL
