"""Each detector names its own fault, and keeps quiet about what only looks like it."""

from itertools import count

import pytest
from msgspec.structs import replace

from spanwatch_detectors.builtin import stale_read
from spanwatch_detectors.facts import Admission, AdmissionKind, Answer, Effect, ErrorKind, ToolCall
from spanwatch_detectors.features.answer_style import form_of
from spanwatch_detectors.features.frequencies import UNKNOWN
from tests.support.judging import STORM, World, changed, failing, more_tokens, only, slower, sometimes, warm

READ = ToolCall("get_order", "get_order", 0.4, arguments=1, result=1, effect=Effect.READ, subjects=(7,))
WRITE = ToolCall("issue_refund", "issue_refund", 0.4, arguments=2, result=2, effect=Effect.WRITE, subjects=(7,))
DOUBT = Admission(AdmissionKind.UNVERIFIED, "I could not confirm it.")
CURT = Answer(form_of("Done."), "Done.", claims_success=True)


def calls(edit):
    return lambda run, rng: replace(run, calls=tuple(edit(run.calls)))


def each_call(name, **fields):
    return calls(lambda made: (replace(call, **fields) if call.tool == name else call for call in made))


def answering(**fields):
    return lambda run, rng: replace(run, answer=replace(run.answer, **fields))


@pytest.mark.parametrize(
    ("detector", "fault", "words"),
    [
        ("retry_storm", only("refund", STORM), "get_order"),
        ("retry_storm", changed(llm_retries=2), "The model is large"),
        ("permission_denied", each_call("search", error=ErrorKind.PERMISSION), "All are in search"),
        ("tool_errors", each_call("search", error=ErrorKind.OTHER), "All are in search"),
        ("hidden_tool_error", each_call("search", error=ErrorKind.OTHER, hidden=True), "the answer claimed success"),
        ("tool_latency", each_call("read_page", seconds=6.0), "read_page went from 0."),
        ("tool_loop", calls(lambda made: (*made, READ, READ, READ)), "get_order"),
        ("stale_read", calls(lambda made: (*made, READ, WRITE, READ)), "get_order"),
        ("hollow_success", changed(calls=(), answer=CURT), '"Done."'),
        ("summary_uncertainty", answering(admissions=(DOUBT,)), '"I could not confirm it."'),
        ("tool_calls", calls(lambda made: made[:1]), "fell from"),
        ("tool_calls", calls(lambda made: (*made, *(replace(c, arguments=0) for c in made))), "rose from"),
        ("scope_drift", each_call("read_page", tool="drop_table", scope="drop_table"), "New: drop_table"),
        ("scope_drift", calls(lambda made: (*made, ToolCall("export", "export"))), "New: export"),
        ("scope_drift", calls(reversed), "Unusual steps"),
        ("token_usage", more_tokens(0.3), "Tokens per run fell"),
        ("run_duration", slower(4), "Run duration rose"),
        ("answer_drift", answering(form=form_of("## Result\n\n" + "- **Item**: done\n" * 80)), "model or prompt"),
    ],
)
def test_a_fault_is_one_page_that_leads_with_its_cause_and_resolves(detector, fault, words):
    world = warm().play(60, fault)
    (alert,) = world.firing
    assert alert.evidence[0].detector == detector
    assert words in alert.summary
    assert (len(world.play(120).pages), world.resolutions) == (1, ["recovered"])


@pytest.mark.parametrize(
    "lookalike",
    [
        pytest.param(changed(small_talk=True, calls=(), answer=CURT, input_tokens=50), id="thanks"),
        pytest.param(changed(paused=True, calls=(), answer=Answer(form_of("")), input_tokens=50), id="paused"),
        pytest.param(changed(cancelled=True, calls=(), answer=None, input_tokens=50), id="cancelled"),
        pytest.param(lambda run, rng: replace(run, started=run.started - 900, waited=900), id="waited for a person"),
    ],
)
def test_a_run_that_is_only_part_of_a_task_is_no_fault(lookalike):
    assert warm().play(100, sometimes(0.7, lookalike)).pages == []


def test_runs_whose_root_never_came_page_only_as_runs_that_never_end():
    (alert,) = warm().play(100, sometimes(0.7, changed(complete=False, calls=(), answer=None, input_tokens=50))).firing
    assert alert.detectors == ("failed_runs",)


def test_one_bad_conversation_does_not_page_and_many_do():
    numbers = count(1)

    def chatting(run, rng):
        return replace(run, conversation=next(numbers) // 4)

    assert warm(usual=[chatting]).play(40, changed(conversation=-1), STORM).play(20, chatting).pages == []
    assert len(warm(usual=[chatting]).play(80, chatting, STORM).pages) == 1


def test_a_session_id_that_every_run_shares_does_not_hide_a_fault():
    assert len(warm(usual=[changed(conversation=1)]).play(30, changed(conversation=1), STORM).pages) == 1


def test_errors_that_the_agent_has_always_had_do_not_page():
    flaky = sometimes(0.3, failing())
    assert warm(usual=[flaky]).play(300, flaky).pages == []


@pytest.mark.parametrize(
    ("made", "stale"),
    [
        pytest.param((READ, WRITE, READ), True, id="old value"),
        pytest.param((READ, WRITE, replace(READ, result=3)), False, id="new value"),
        pytest.param((READ, replace(WRITE, error=ErrorKind.OTHER), READ), False, id="failed write"),
        pytest.param((READ, replace(WRITE, subjects=(8,)), READ), False, id="another record"),
        pytest.param((READ, WRITE, replace(READ, concurrent=True)), False, id="read during the write"),
    ],
)
def test_a_read_is_stale_only_after_a_successful_write_to_its_record(made, stale):
    assert stale_read.measure(World().facts(changed(calls=made)), UNKNOWN) == (stale,)
