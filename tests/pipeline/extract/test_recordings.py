"""Hard cases as real libraries exported them; see recordings/README.md."""

import gzip
import json
from functools import cache
from pathlib import Path

import pytest
from msgspec.structs import replace

from spanwatch.pipeline.otlp.decode import decode
from tests.pipeline.extract.spans import Stream

FOLDER = Path(__file__).with_name("recordings")
LIBRARIES = sorted(path.name.removesuffix(".json.gz") for path in FOLDER.glob("*.json.gz"))
each_library = pytest.mark.parametrize("library", LIBRARIES)


@cache
def cases(library):
    return json.loads(gzip.decompress((FOLDER / f"{library}.json.gz").read_bytes()))


def spans_of(library, case):
    requests = cases(library)[case]
    return [span for request in requests for span in decode(json.dumps(request).encode(), "traces", "json").spans]


def run_of(library, case):
    (run,) = Stream().send(*spans_of(library, case)).wait()
    assert run.complete
    return run


@each_library
def test_parallel_calls_are_concurrent_and_no_retries(library):
    run = run_of(library, "parallel")
    assert [(call.tool, call.concurrent, call.retry) for call in run.calls] == [
        ("get_order", False, False),
        ("get_order", True, False),
    ]
    assert (run.llm_calls, run.answer.excerpt, run.paused) == (2, "Both orders are unpaid.", False)


@pytest.mark.parametrize("library", [library for library in LIBRARIES if library != "vercel-ai-7"])
def test_a_run_closes_although_the_http_span_above_it_never_comes(library):
    spans = [span for span in spans_of(library, "parallel") if span.name != "POST /chat"]
    (run,), whole = Stream().send(*spans).wait(), run_of(library, "parallel")
    # Only the segments that the missing span itself would have given are lost.
    assert set(run.segments) <= set(whole.segments) and replace(run, segments=whole.segments) == whole


@each_library
def test_thanks_is_small_talk_and_inherits_no_calls_from_the_history(library):
    run = run_of(library, "thanks")
    assert (run.small_talk, run.calls, run.calls_known) == (True, (), True)


@each_library
def test_a_sub_agent_is_part_of_its_callers_run(library):
    run = run_of(library, "delegate")
    assert [(call.tool, call.sub_agent) for call in run.calls] == [("research", None), ("get_order", "researcher")]
    assert [(use.sub_agent, use.calls) for use in run.models] == [(None, 2), ("researcher", 2)]
    assert run.answer.excerpt == "The order is unpaid."
    assert run.prompt == run_of(library, "parallel").prompt


@each_library
def test_a_sub_agent_that_ends_long_before_its_caller_does_not_close_a_run(library):
    stream, runs = Stream(), []
    for span in sorted(spans_of(library, "delegate"), key=lambda span: (not span.parent_id, span.end)):
        runs += stream.send(span).wait(60)
    (run,) = runs
    assert (len(run.calls), run.llm_calls, run.complete) == (2, 4, True)


@each_library
def test_a_failed_model_call_fails_the_run_and_resolves_no_model(library):
    run = run_of(library, "outage")
    assert (run.failed, run.llm_errors, run.answer, run.models[0].resolved) == (True, 1, None, None)


@each_library
def test_a_call_that_awaits_approval_pauses_the_run_and_is_not_made_yet(library):
    run = run_of(library, "pause")
    assert (run.paused, run.failed, run.tool_errors, run.answer) == (True, False, 0, None)
    assert [call.tool for call in run.calls] == ["get_order"]


@pytest.mark.parametrize("library", [library for library in LIBRARIES if "resume" in cases(library)])
def test_a_resumed_run_is_only_part_of_a_task(library):
    run = run_of(library, "resume")
    assert (run.paused, [call.tool for call in run.calls]) == (True, ["issue_refund"])


def test_after_a_handoff_the_last_agent_gives_the_answer():
    run = run_of("openinference-openai-agents", "handoff")
    assert [(call.tool, call.sub_agent) for call in run.calls] == [("get_order", "researcher")]
    assert run.answer.excerpt == "Research says unpaid."


def test_an_output_tool_is_the_answer_and_no_call():
    run = run_of("pydantic-ai", "structured")
    assert (run.calls, run.answer.excerpt) == ((), '{"paid":false}')


def test_vercel_runtime_context_gives_the_task_type():
    assert run_of("vercel-ai-7", "parallel").task_type == "refund"
