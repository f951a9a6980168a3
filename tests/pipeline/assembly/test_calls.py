import json

import pytest

from spanwatch.pipeline.otlp.model import Event
from spanwatch.privacy import digest
from tests.pipeline.extract.spans import Stream, agent, call_of, chat, message, rules, run_of, span, tool


def retries(*calls):
    return [call.retry for call in run_of(*calls, agent()).calls]


def test_a_retry_need_not_follow_its_failure_at_once():
    calls = tool("pay", 1, {"id": 1}, error="503"), tool("get", 3, {"id": 1}), tool("pay", 5, {"id": 1})
    assert retries(*calls) == [False, False, True]


def test_a_call_with_other_arguments_is_no_retry():
    assert retries(tool("get", 1, {"page": 1}, error="404"), tool("get", 3, {"page": 2})) == [False, False]


def test_repeating_a_call_that_has_since_succeeded_is_no_retry():
    assert retries(tool("get", 1, {}, error="503"), tool("get", 3, {}), tool("get", 5, {})) == [False, True, False]


def test_a_call_that_started_before_its_twin_failed_is_no_retry():
    assert retries(tool("get", 1, {}, error="503"), tool("get", 1.5, {})) == [False, False]


@pytest.mark.parametrize(
    "wrapped",
    [
        '{ "b": 2,\n "a": 1 }',
        json.dumps('{"a": 1, "b": 2}'),
        {"args": [], "kwargs": {"a": 1, "b": 2}},
        {"input_str": "...", "metadata": {"step": 7}, "inputs": {"a": 1, "b": 2}, "kwargs": {}},
    ],
)
def test_arguments_are_compared_without_their_envelope(wrapped):
    assert call_of(arguments=wrapped).arguments == call_of(arguments={"a": 1, "b": 2}).arguments


@pytest.mark.parametrize(
    ("result", "kind"),
    [
        ("503 Service Unavailable", "transient"),
        ("Rate limit exceeded, retry later", "transient"),
        ("Request timed out after 30s", "transient"),
        ({"error": "upstream timed out"}, "transient"),
        ({"statusCode": 429, "body": "slow down"}, "transient"),
        ("{'error': 'connection reset'}", "transient"),
        ("HTTP 403", "permission"),
        ({"message": "Internal server error"}, "transient"),
        ({"detail": "Not authenticated"}, "permission"),
        ({"result": "Error: timed out"}, "transient"),
        ("<html>\r\n<head><title>502 Bad Gateway</title></head>", "transient"),
        ("[Errno 111] Connection refused", "transient"),
        ({"ok": False, "error": "missing_scope", "needed": "chat:write"}, "permission"),
        ({"error": {"code": 401, "message": "Nope"}}, "permission"),
        ("Error: order 503 not found", "other"),
        ("ValueError: no such flight", "other"),
        ({"order_id": 7, "success": False, "error": "already refunded"}, "other"),
        ({"data": None, "errors": [{"message": "Unknown field"}]}, "other"),
        ({"content": [{"type": "text", "text": "no such table"}], "isError": True}, "other"),
        ('Traceback (most recent call last):\n  File "x"\nKeyError: 1', "other"),
    ],
)
def test_an_error_in_a_result_is_hidden_and_has_a_kind(result, kind):
    call = call_of(result=result)
    assert (call.hidden, call.error) == (True, kind)


@pytest.mark.parametrize(
    ("name", "result"),
    [
        ("get_order", {"error": None, "status": "paid"}),
        ("get_order", {"error": "", "errors": [], "ok": True}),
        ("get_order", "404 orders match"),
        ("get_order", "500"),
        ("get_order", {"status": "ok", "error": "n/a"}),
        ("get_order", {"error": {"code": 0, "message": ""}}),
        ("get_order", {"message": "Order shipped"}),
        ("run_tests", "Failed: 0, passed: 12"),
        ("get_health", "Error: none"),
        ("get_config", "Timeout: 30s\nRetries: 3"),
        ("search_logs", {"result": "ERROR: payment gateway timed out"}),
        ("get_ticket", {"id": 4, "title": "Error: 503 Service Unavailable at checkout"}),
        ("get_build", {"status": "failed", "build": 12, "error": "2 tests failed"}),
        ("get_build", "Build 12 finished: 2 tests failed with a timeout"),
        ("get_report", {"errors": 3, "warnings": 1}),
        ("query", [{"error": "timeout", "at": "09:00"}]),
        ("query", "ERROR: timeout in worker 1\nERROR: timeout in worker 2"),
        ("query", "2026-01-05 ERROR: connection refused"),
        ("search_logs", "ERROR: payment gateway timed out"),
        ("read_docs", "Error handling in Python uses exceptions."),
    ],
)
def test_a_result_that_only_mentions_errors_is_no_error(name, result):
    assert call_of(name, result=result).error is None


def test_a_log_tool_can_still_fail():
    assert call_of("search_logs", result="Error: 503 Service Unavailable").hidden


def test_rules_can_say_that_a_tools_results_are_never_errors():
    quiet = rules("tools: [{match: last_*, hidden_errors: false}]")
    assert call_of("last_crash", result="KeyError: 1", rules=quiet).error is None


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"attributes": {"error.type": "TimeoutError"}}, "transient"),
        ({"attributes": {"error.type": "403"}}, "permission"),
        ({"error": "403 Forbidden: API rate limit exceeded"}, "transient"),
        ({"error": "PermissionError: /etc/shadow"}, "permission"),
        ({"error": "unexpected keyword argument 'timeout'"}, "other"),
        ({"error": True}, "other"),
    ],
)
def test_a_flagged_error_has_a_kind_and_is_not_hidden(fields, kind):
    call = call_of(**fields)
    assert (call.error, call.hidden) == (kind, False)


@pytest.mark.parametrize(
    ("name", "arguments", "scope", "effect"),
    [
        ("Bash", {"command": "cd /srv && FOO=1 sudo git -C app push origin fix-12"}, "git push", "write"),
        ("run_command", {"cmd": ["desk", "ticket", "close", "4711"]}, "desk ticket close", "write"),
        ("shell", {"command": "bash -lc 'kubectl get pods | head'"}, "kubectl get", "read"),
        ("bash", "cat notes", "cat", "read"),
        ("bash", "redis-cli -h cache -a opensesame get cart", "redis-cli get", "read"),
        ("bash", "curl --user ann:opensesame api.test", "curl", "unknown"),
        ("bash", {"command": "curl -s -X DELETE https://api.test/users/ann"}, "curl DELETE /users/{id}", "write"),
        ("http_request", {"url": "https://api.test/v2/orders/A-17?x=1"}, "GET /v2/orders/{id}", "read"),
        ("call", {"method": "post", "path": "/orders/17/refund"}, "POST /orders/{id}/refund", "write"),
        ("read_file", {"path": "/etc/hosts"}, "read_file", "read"),
        ("mcp__shop__issueRefund", {}, "mcp__shop__issueRefund", "write"),
        ("refund_status", {}, "refund_status", "read"),
        ("think", {}, "think", "unknown"),
    ],
)
def test_the_scope_and_effect_come_from_the_command_route_or_name(name, arguments, scope, effect):
    call = call_of(name, arguments)
    assert (call.scope, call.effect) == (scope, effect)


def test_rules_map_tools_and_commands_to_scopes():
    mapped = rules("tools: [{match: [think, 'git *'], scope: repo.write, effect: write}]")
    calls = call_of("think", rules=mapped), call_of("bash", {"command": "git log"}, rules=mapped)
    assert {(call.scope, call.effect) for call in calls} == {("repo.write", "write")}


def test_calls_about_one_record_share_their_subjects():
    write = call_of("close_ticket", {"ticketId": "17", "reason": "solved", "request_id": "r1"})
    read = call_of("http", {"url": "/tickets/17"})
    assert write.subjects == read.subjects == (digest("17"),)


def test_only_what_policies_name_is_kept_and_numbers_only_for_limits():
    policy = "{arguments: [{argument: refund.amount, max: 5}, {argument: customer, equals_attribute: user.id}]}"
    run = run_of(
        tool("refund", 1, {"customer": 42, "note": "x", "refund": {"amount": "1,750.00"}}),
        agent(attributes={"user.id": "42"}),
        rules=rules(f"rules: [{{name: limits, detector: policy, policy: {policy}}}]"),
    )
    values = run.calls[0].values
    assert {path: value.number for path, value in values.items()} == {"customer": None, "refund.amount": 1750}
    assert values["customer"] == run.values["user.id"]


def mcp(id, parent, **fields):
    attributes = {"mcp.method.name": "tools/call"} | fields.pop("attributes", {})
    return tool("refund", 1, id=id, parent=parent, attributes=attributes, **fields)


def test_a_call_recorded_by_framework_client_and_server_counts_once():
    failure = {"error": "503 from the bank", "attributes": {"error.type": "503"}}
    run = run_of(
        mcp("server", "client", service="tools", kind=2, **failure),
        mcp("client", "outer", **failure),
        span("listing", "root", attributes={"mcp.method.name": "tools/list"}),
        tool("shop_refund", 1, {"id": 1}, "Something went wrong", id="outer", scope="framework"),
        agent(),
    )
    assert [(call.tool, call.error, call.hidden) for call in run.calls] == [("shop_refund", "transient", False)]


def test_tool_spans_without_content_are_matched_to_requests_only_if_each_was_made_once():
    asks = [{"type": "tool_call", "id": id, "name": "refund", "arguments": {"id": id}} for id in "ab"]
    run = run_of(chat(0, asks), mcp("only", "root"), agent())
    assert [call.arguments for call in run.calls] == [None]


def test_a_tool_span_whose_only_event_is_an_exception_takes_its_arguments_from_the_request():
    asked = chat(0, [{"type": "tool_call", "id": "a", "name": "refund", "arguments": {"order_id": "A-1"}}])
    raised = tool("refund", error="boom", events=(Event("exception", 2.0, {"exception.message": "boom"}),))
    (call,) = run_of(asked, raised, agent()).calls
    assert (call.error, call.subjects) == ("other", (digest("A-1"),))


def test_an_mcp_server_by_itself_is_no_agent():
    assert Stream().send(mcp("server", "elsewhere", kind=2, remote_parent=True)).wait(10_000) == []


def test_a_tool_that_calls_another_tool_is_two_calls():
    assert len(run_of(tool("inner", parent="outer"), tool("run_code", id="outer"), agent()).calls) == 2


def ask(id, name="get_order"):
    return {"type": "tool_call", "id": id, "name": name, "arguments": {"id": 1}}


def reply(id, text):
    return message("tool", [{"type": "tool_call_response", "id": id, "response": text}])


def test_calls_are_recovered_from_messages_but_not_those_of_earlier_turns():
    history = [message("assistant", [ask("old")]), reply("old", "Error: 503"), message("user", "And now?")]
    after = [*history, message("assistant", [ask("a"), ask("b", "pay")]), reply("a", "fine"), reply("b", "Error: 403")]
    run = run_of(
        chat(1, [ask("a"), ask("b", "pay")], heard=history), chat(3, "Done.", heard=after), span("root", end=9)
    )
    assert [(call.tool, call.error, call.concurrent, call.seconds) for call in run.calls] == [
        ("get_order", None, False, None),
        ("pay", "permission", True, None),
    ]


def test_calls_are_unknown_where_there_are_neither_tool_spans_nor_messages():
    assert not run_of(chat(), span("root")).calls_known


def test_calls_are_unknown_where_the_model_asked_for_tools_that_no_span_shows():
    assert not run_of(chat(attributes={"gen_ai.response.finish_reasons": ["tool_calls"]}), agent()).calls_known


def test_an_agent_that_only_answered_is_known_to_have_made_no_calls():
    assert run_of(chat(says="Hello."), span("root")).calls_known


def test_the_wait_for_a_person_counts_toward_neither_the_tool_nor_the_run():
    def claude(name, id, parent, start, end, **attributes):
        return span(id, parent, start, end, attributes, name=f"claude_code.{name}")

    run = run_of(
        claude("tool.blocked_on_user", "wait", "call", 1, 61, decision="accept"),
        claude("tool", "call", "root", 1, 63, tool_name="Bash", full_command="git push"),
        claude("llm_request", "model", "root", 0, 1, model="m", input_tokens=5, cache_read_tokens=20, attempt=3),
        claude("interaction", "root", "", 0, 65),
    )
    assert (run.calls[0].scope, run.calls[0].seconds, run.seconds) == ("git push", 2, 5)
    assert (run.input_tokens, run.llm_retries) == (25, 2)
