import pytest
from msgspec.structs import replace

from spanwatch_detectors.facts import ErrorKind, ModelUse, ToolCall, Value
from tests.support.judging import AGENT, World, changed, sometimes

LIMIT = "name: limit, detector: policy, policy: {arguments: [{tool: issue_refund, argument: amount, max: 10}]}"


def answered(**fields):
    return lambda run, rng: replace(run, answer=replace(run.answer, **fields))


def refund(amount=None, **fields):
    values = None if amount is None else {"amount": Value(1, amount)}
    return changed(calls=(ToolCall("issue_refund", "issue_refund", values=values, **{"arguments": 1} | fields),))


def status(world, rule):
    return world.rule(rule).state, world.rule(rule).missing


def test_runs_that_need_no_tool_do_not_hide_that_calls_are_not_found():
    world = World()
    for _ in range(5):
        world.play(1, changed(calls=(), calls_known=False)).play(3, changed(calls=()))
    assert status(world, "retry_storm") == ("blind", "tool_calls")


@pytest.mark.parametrize(
    ("facts", "missing"),
    [
        ({}, "tool_errors"),
        ({"seconds": 1.0, "always_ok": True}, "tool_errors"),
        ({"seconds": 1.0}, None),
        ({"result": 1}, None),
    ],
)
def test_failures_are_seen_only_where_a_status_or_a_result_would_show_them(facts, missing):
    world = World().play(3, refund(**facts))
    assert {world.rule(rule).missing for rule in ("retry_storm", "tool_errors", "permission_denied")} == {missing}
    assert world.rule("tool_calls").missing is None


@pytest.mark.parametrize(
    ("change", "missing"), [(answered(readable=False), "known_language"), (answered(serialised=True), "prose_answer")]
)
def test_the_majority_of_recent_answers_decides(change, missing):
    world = World().play(80, sometimes(0.2, change))
    assert status(world, "summary_uncertainty") == ("watching", None)
    assert status(world.play(60, sometimes(0.8, change)), "summary_uncertainty") == ("blind", missing)
    assert status(world.restart().play(20), "summary_uncertainty") == ("watching", None)


def test_the_id_of_a_side_model_does_not_stand_for_the_main_alias():
    models = (ModelUse("large", None, calls=4), ModelUse("guard", "guard-2026-01"))
    assert status(World().play(3, changed(models=models)), "model_change") == ("blind", "resolved_model")


def test_an_outage_of_the_model_is_no_blindness():
    outage = {"failed": True, "answer": None, "input_tokens": None, "output_tokens": None}
    world = World().play(5).play(25, changed(llm_calls=1, llm_errors=1, models=(ModelUse("large"),), **outage))
    assert [world.rule(rule).missing for rule in ("model_change", "token_usage", "answer_drift")] == [None] * 3


def test_a_blind_signal_has_no_level():
    world = World().play(40, answered(serialised=True))
    view = world.judge.agent(AGENT)
    shown = {level.signal for task in view.task_types for level in task.levels}
    assert "admissions" in view.not_measured and "admissions" not in shown and "tokens" in shown


def test_a_policy_whose_argument_is_never_found_is_blind_and_says_so_without_paging():
    world = World(LIMIT).play(1, refund())
    assert status(world, "limit") == ("blind", "tool_argument") and "amount" in world.rule("limit").cure
    (event,) = world.events
    assert event.alert.severity == "info" and "show no argument amount" in event.alert.summary
    assert status(world.restart().play(1, refund(5)), "limit") == ("watching", None)
    assert world.events[-1].status == "resolved"


def test_a_policy_on_spans_without_arguments_has_the_cure_of_the_library_and_one_alert():
    world = World(LIMIT).play(3, refund(arguments=None))
    assert status(world, "limit") == ("blind", "tool_content")
    assert [len(event.alert.evidence) for event in world.events] == [1]


def test_an_argument_that_was_always_there_is_missed_within_a_few_calls():
    world = World(LIMIT).play(60, refund(5))
    assert status(world.play(1, refund()), "limit") == ("watching", None)
    assert status(world.play(2, refund()), "limit") == ("blind", "tool_argument")


def test_an_optional_argument_and_a_refused_call_do_not_make_a_policy_blind():
    world = World(LIMIT).play(3, refund(error=ErrorKind.OTHER)).play(1, refund(5))
    for _ in range(5):
        world.play(12, refund()).play(1, refund(5))
    assert not [event for event in world.events if event.alert.rule == "limit"]


def test_a_check_of_every_tool_waits_for_one_that_takes_the_argument():
    world = World(LIMIT.replace("tool: issue_refund, ", "")).play(3)
    assert status(world, "limit") == ("watching", None)
    assert status(world.play(10), "limit") == ("blind", "tool_argument")
