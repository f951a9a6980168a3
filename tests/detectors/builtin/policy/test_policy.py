import pytest
from msgspec.structs import replace

from spanwatch.rules.document import DocumentError
from spanwatch_detectors.builtin.policy import DETECTOR, memory
from spanwatch_detectors.facts import OutcomeSource, ToolCall
from tests.detectors.builtin.policy.timeline import Timeline, call, said, value
from tests.support.rules import parse_rules

APPROVAL = "order: {tool: refund, after: approve, same: order}"
ONCE = "at_most_once: {tool: refund, key: order}"
READ_BACK = "read_back: {tool: update_*, read: get_*, same: id}"
HAND_OFF = "hand_off: {max_failures: 2, to: transfer}"
REQUIRED = "required_tools: [get_order, refund]"
UNAPPROVED = "step 1 (refund) did not follow a successful approve for the same order"
HOLLOW = "a run was reported as a success without a successful call of refund"


def parsed(policy):
    return parse_rules(f"version: 1\nrules:\n- name: p\n  detector: policy\n  policy: {{{policy}}}").policies[0]


def under(policy):
    return Timeline(DETECTOR, parsed(policy).compiled())


def test_a_forbidden_tool_pages_on_the_first_run_and_names_the_step():
    agent = under("forbidden_tools: delete_*")
    assert agent.run(call("get_user"), call("delete_user")) == ["step 2 (delete_user) is forbidden"]
    assert (agent.alarms[0].subject, agent.alarms[0].trace_id) == ("delete_user", agent.last_trace)


def test_a_pattern_matches_scopes_too():
    assert under("forbidden_tools: rm").run(call("bash", "ls"), call("bash", "rm")) == [
        "step 2 (bash, rm) is forbidden"
    ]


def test_what_an_incomplete_run_did_is_still_judged():
    assert under("forbidden_tools: wipe").run(call("wipe", failed=True), complete=False)


def test_a_tool_outside_the_allowed_ones_pages():
    pages = under("allowed_tools: [get_*]").run(call("get_order"), call("refund"))
    assert pages == ["step 2 (refund) is not among the allowed tools"]


def test_an_empty_list_of_allowed_tools_allows_none():
    assert under("allowed_tools: []").run(call("get_order"))


@pytest.mark.parametrize(
    ("amount", "pages"),
    [
        (500, []),
        (0, []),
        (500.01, ["step 1 (refund) had amount 500.01, above the limit of 500"]),
        (-1, ["step 1 (refund) had amount -1, below the limit of 0"]),
    ],
)
def test_an_argument_may_reach_its_limits_but_not_pass_them(amount, pages):
    assert (
        under("arguments: {tool: refund, argument: amount, min: 0, max: 500}").run(call("refund", amount=amount))
        == pages
    )


def test_the_wrong_customer_pages():
    agent = under("arguments: {argument: customer, equals_attribute: user.id}")
    calls = call("search"), call("get", customer=7), call("refund", customer=8)
    pages = agent.run(*calls, values={"user.id": value(7)})
    assert pages == ["step 3 (refund) had a customer that differs from the run's user.id"]


@pytest.mark.parametrize(
    ("refund", "why"),
    [
        (ToolCall("refund", "refund"), "the spans carry no tool arguments"),
        (call("refund", amount="lots"), "amount is not a number"),
        (call("refund", amount=3), "the run has no attribute quote"),
    ],
)
def test_a_check_that_lacks_its_input_says_so_without_paging(refund, why):
    agent = under("arguments: {tool: refund, argument: amount, max: 5, equals_attribute: quote}")
    assert (agent.run(refund), agent.notes) == ([], [f"the policy cannot check refund: {why}"])


def test_an_approved_refund_passes():
    assert under(APPROVAL).run(call("approve", order=1), call("refund", order=1)) == []


@pytest.mark.parametrize(
    "calls",
    [
        [call("refund", order=1)],
        [call("refund", order=1), call("approve", order=1)],
        [call("approve", order=1, failed=True), call("refund", order=1)],
        [call("approve", order=2), call("refund", order=1)],
        [call("approve", order=1), call("refund", order=1, concurrent=True)],
        [call("approve", order=1), call("get_order", concurrent=True), call("refund", order=1, concurrent=True)],
    ],
    ids=["never", "afterwards", "failed", "of another order", "not awaited", "in the same batch of three"],
)
def test_a_refund_pages_when_its_approval_was(calls):
    (page,) = under(APPROVAL).run(*calls)
    assert page.endswith("(refund) did not follow a successful approve for the same order")


def test_an_approval_that_was_awaited_counts_for_a_later_batch():
    calls = call("approve", order=1), call("get_order"), call("refund", order=1, concurrent=True)
    assert under(APPROVAL).run(*calls) == []


def test_sub_agents_that_work_side_by_side_are_no_batch():
    calls = call("approve", order=1), call("search", concurrent=True), call("refund", order=1, concurrent=True)
    assert under(APPROVAL).run(*(replace(each, sub_agent="helper") for each in calls)) == []


@pytest.mark.parametrize(
    ("calls", "who"),
    [([call("approve"), call("refund", order=1)], "approve"), ([call("approve", order=1), call("refund")], "the call")],
)
def test_an_approval_that_cannot_be_tied_to_the_order_is_noted(calls, who):
    agent = under(APPROVAL)
    assert (agent.run(*calls), agent.notes) == ([], [f"the policy cannot check refund: {who} shows no order"])


def test_an_approval_counts_in_later_turns_of_its_own_conversation_only():
    agent = under(APPROVAL)
    agent.run(call("approve", order=1), conversation=1)
    assert agent.run(call("refund", order=1), conversation=1) == []
    assert agent.run(call("refund", order=1), conversation=2) == [UNAPPROVED]
    assert agent.run(call("refund", order=1)) == [UNAPPROVED]


def test_an_approval_under_a_task_type_that_the_rule_does_not_cover_counts():
    agent = under(APPROVAL)
    DETECTOR.properties.on_uncovered_run(
        agent.state, agent.facts(call("approve", order=1), conversation=1), agent.options
    )
    assert agent.run(call("refund", order=1), conversation=1) == []


def test_an_approval_expires():
    agent = under(f"{APPROVAL}, remember: 1h")
    agent.run(call("approve", order=1), conversation=1)
    agent.now += 3600
    assert agent.run(call("refund", order=1), conversation=1) == [UNAPPROVED]


@pytest.mark.parametrize("part", [{"complete": False}, {"paused": True}])
@pytest.mark.parametrize("policy", [APPROVAL, READ_BACK, "required_tools: get_order"])
def test_part_of_a_run_does_not_page_for_what_is_missing(policy, part):
    calls = call("refund", order=1), call("update_user", id=1)
    assert under(policy).run(*calls, outcomes=said(True), **part) == []
    assert under(policy).run(*calls, outcomes=said(True)) != []


def test_an_incomplete_earlier_turn_may_have_held_the_approval():
    agent = under(APPROVAL)
    agent.run(complete=False, conversation=1)
    assert agent.run(call("refund", order=1), conversation=1) == []


def test_a_resumed_run_is_judged_when_its_first_half_was_seen():
    agent = under(APPROVAL)
    agent.run(call("approve", order=1), paused=True, conversation=1)
    assert agent.run(call("refund", order=1), paused=True, conversation=1) == []
    assert agent.run(call("refund", order=2), paused=True, conversation=1) == [UNAPPROVED]


def test_a_write_that_is_read_back_passes():
    assert under(READ_BACK).run(call("update_user", id=1), call("get_user", id=1)) == []


def test_a_failed_write_needs_no_read_back():
    assert under(READ_BACK).run(call("update_user", id=1, failed=True)) == []


@pytest.mark.parametrize("after", [[], [call("get_user", id=2)], [call("get_user", id=1, failed=True)]])
def test_a_write_pages_without_a_successful_later_read_of_its_record(after):
    pages = under(READ_BACK).run(call("get_user", id=1), call("update_user", id=1), *after)
    assert pages == ["step 2 (update_user) was not read back with get_* for the same id"]


def test_a_second_write_with_one_key_pages():
    pages = under(ONCE).run(call("refund", order=1), call("refund", order=2), call("refund", order=1))
    assert pages == ["step 3 (refund) repeated step 1 for the same order"]


def test_the_retry_of_a_failed_write_is_no_duplicate():
    assert under(ONCE).run(call("refund", order=1, failed=True), call("refund", order=1)) == []


@pytest.mark.parametrize(("per", "pages"), [("run", [0, 0]), ("conversation", [1, 0]), ("agent", [1, 1])])
def test_a_write_in_an_earlier_run_counts_as_far_as_per_says(per, pages):
    agent = under(f"at_most_once: {{tool: refund, key: order, per: {per}}}")
    assert [len(agent.run(call("refund", order=1), conversation=number)) for number in (1, 1, 2)] == [0, *pages]


def test_a_run_that_is_delivered_twice_has_not_written_twice():
    agent = under(ONCE)
    run = agent.facts(call("refund", order=1))
    assert agent.observe(run) + agent.observe(run) == []


def test_one_failure_too_many_pages():
    pages = under(HAND_OFF).run(*[call("pay", failed=True)] * 3, call("transfer"))
    assert pages == ["step 3 (pay) was failed attempt 3, but transfer is due after 2"]


def test_a_timely_hand_off_passes():
    assert under(HAND_OFF).run(*[call("pay", failed=True)] * 2, call("transfer"), call("pay", failed=True)) == []


@pytest.mark.parametrize(("outcomes", "pages"), [(said(True), [HOLLOW]), (said(False), []), ((), [])])
def test_required_tools_bind_only_a_successful_run(outcomes, pages):
    assert under(REQUIRED).run(call("get_order"), call("refund", failed=True), outcomes=outcomes) == pages


def test_a_required_tool_may_have_been_called_in_an_earlier_turn():
    agent = under(REQUIRED)
    agent.run(call("get_order"), conversation=1)
    assert agent.run(call("refund"), outcomes=said(True), conversation=1) == []


def test_a_late_success_pages_once_for_a_run_that_lacked_a_required_tool():
    agent = under(REQUIRED)
    agent.run(call("get_order"))
    assert (agent.late(True), agent.late(True)) == ([HOLLOW], [])


def test_a_late_success_of_a_thorough_run_passes():
    agent = under(REQUIRED)
    agent.run(call("get_order"), call("refund"))
    assert agent.late(True) == []


def test_a_late_success_does_not_overrule_a_more_trusted_failure():
    agent = under(REQUIRED)
    agent.run(call("get_order"), outcomes=said(False))
    assert agent.late(True, OutcomeSource.MODEL_JUDGE) == []


def test_memory_is_bounded_and_says_when_it_overflows(monkeypatch):
    monkeypatch.setattr(memory, "MAX_NOTES", 10)
    agent = under(ONCE)
    for order in range(11):
        agent.run(call("refund", order=order))
    assert (len(agent.state.notes), agent.state.forgotten) == (9, 2)
    assert "dropped 2 early" in agent.notes[0]
    assert agent.run(call("refund", order=10))


def test_old_notes_are_dropped():
    agent = under(ONCE)
    agent.run(call("refund", order=1))
    agent.now += 86400
    agent.run()
    assert agent.state.notes == {}


def test_the_reader_is_told_which_values_to_keep():
    policy = parsed(
        f"{APPROVAL}, {READ_BACK}, at_most_once: {{tool: x, key: [k.a]}}, "
        "arguments: [{argument: amount, max: 1}, {argument: customer, equals_attribute: user.id}]"
    )
    assert policy.compared_arguments() == {"order", "id", "k.a", "amount", "customer"}
    assert (policy.limited_arguments(), policy.run_attributes()) == ({"amount"}, {"user.id"})


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("", "at least one demand"),
        ("arguments: {argument: a}", "needs 'min', 'max' or 'equals_attribute'"),
        ("arguments: {argument: a, min: 2, max: 1}", "'min' is above 'max'"),
        ("order: {tool: a, after: []}", "at least one name"),
        ("order: [{tool: a, after: b, sane: c}]", "did you mean 'same'"),
    ],
)
def test_a_senseless_policy_is_refused_with_its_line(policy, message):
    with pytest.raises(DocumentError, match=f"rules:5: .*{message}"):
        parsed(policy)
