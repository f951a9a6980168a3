from functools import cache
from random import Random

import pytest
from msgspec.structs import replace

from spanwatch.errors import UserError
from spanwatch.tools.drill.injections import FAULTS
from spanwatch.tools.drill.offline import OfflineDrill
from spanwatch.tools.drill.plan import Plan
from spanwatch.tools.drill.pool import Pool, gather
from spanwatch.tools.drill.results import describe
from spanwatch.tools.drill.silent_faults import SILENT_FAULTS
from spanwatch.tools.drill.simulated import simulated_pool
from spanwatch_detectors.facts import AgentKey, ModelUse
from tests.detectors.builtin.policy.timeline import call
from tests.support.rules import parse_rules

BY_NAME = {fault.name: fault for fault in FAULTS}
RUNS = simulated_pool().runs


def plan_of(runs):
    return Plan(Pool(runs[0].agent, list(runs)), 40, parse_rules("version: 1").summaries, ends_at=1.8e9)


def offline(rule, runs=RUNS):
    return OfflineDrill(plan_of(runs), parse_rules(f"version: 1\ndefaults: false\nrules: [{{name: mine, {rule}}}]"))


@cache
def usual():
    return OfflineDrill(plan_of(RUNS), parse_rules("version: 1"))


def why_missed(drill, fault):
    assert drill.result(BY_NAME[fault]).result == "missed"
    return " ".join(" ".join(drill.reasons).split())


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        ("permission-revoked", "permission_denied"),
        ("docs-truncated", "tool_errors"),
        ("weaker-model", "model_change"),
        ("speed-prompt", "tool_calls"),
        ("transient-errors", "retry_storm"),
        ("stale-reads", "summary_uncertainty"),
        ("slow-tools", "tool_latency"),
        ("alias-change", "model_change"),
        *((fault.name, fault.detectors[0]) for fault in SILENT_FAULTS if fault.pages),
    ],
)
def test_the_default_rules_catch_each_fault_for_what_it_is(fault, rule):
    result = usual().result(BY_NAME[fault])
    assert (result.result, result.false_pages) == ("caught", [])
    assert rule in result.rules


def test_runs_are_counted_from_the_start_of_the_fault():
    assert usual().result(BY_NAME["alias-change"]).after_runs == 1


def test_a_tool_that_is_never_called_is_noted_without_a_page():
    result = usual().result(BY_NAME["deprecated-tool"])
    assert (result.result, result.rule, result.rules) == ("noted", "config_change", [])


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("enabled: false", "model_change: no enabled rule"),
        ("match: {task_type: other}", "model_change: no enabled rule"),
        ("mode: shadow", "mine: pages nobody in shadow mode"),
        ("severity: info", "mine: pages nobody at severity info"),
    ],
)
def test_a_rule_that_pages_nobody_catches_nothing_and_is_named(setting, reason):
    assert reason in why_missed(offline(f"detector: model_change, {setting}"), "alias-change")


def test_a_rule_that_pages_anyway_gets_no_credit():
    result = offline("detector: policy, policy: {forbidden_tools: get_*}").result(BY_NAME["transient-errors"])
    assert (result.result, result.false_pages) == ("missed", ["mine"])


def test_a_fault_that_the_spans_could_not_show_is_missed_with_the_reason():
    drill = offline("detector: model_change", [replace(run, models=(ModelUse("large"),)) for run in RUNS[:20]])
    assert "mine: blind without resolved model. Cure: " in why_missed(drill, "alias-change")


def test_a_fault_too_faint_for_its_rule_is_missed_with_advice_that_works():
    said = why_missed(offline("detector: tool_calls, min_change: 90%"), "speed-prompt")
    assert "mine: watched, but the change was too small" in said
    assert "`read_back`" in said
    advised = offline("detector: policy, policy: {read_back: {tool: refund_order, read: get_order}}")
    assert advised.result(BY_NAME["speed-prompt"]).result == "caught"


def test_a_fault_that_no_rule_could_see_is_missed_only_when_asked_for():
    calls = (replace(RUNS[0].model_calls[0], finish=None),)
    drill = offline("detector: cut_off_output", [replace(run, model_calls=calls) for run in RUNS[:20]])
    assert {drill.result(BY_NAME[name], by_name=False).result for name in ("cut-off-answers", "crashes")} == {
        "not_applicable"
    }
    assert "mine: blind without finish reasons. Cure: " in why_missed(drill, "cut-off-answers")


def test_a_surge_is_noted_without_a_page():
    plan = Plan(Pool(RUNS[0].agent, RUNS), 150, parse_rules("version: 1").summaries, ends_at=1.8e9)
    rules = parse_rules("version: 1\ndefaults: false\nrules: [{name: mine, detector: traffic, severity: info}]")
    assert OfflineDrill(plan, rules).result(BY_NAME["traffic-surge"]).result == "noted"


def test_tool_faults_do_not_apply_to_an_agent_without_tools():
    drill = offline("detector: tool_latency", [replace(run, calls=()) for run in RUNS[:20]])
    assert drill.result(BY_NAME["slow-tools"]).result == "not_applicable"


def test_resampling_breaks_no_policy_that_the_runs_kept():
    turns = [(call("approve", order=1),), (call("refund", order=1),)]
    runs = [replace(RUNS[0], calls=calls, conversation=7, ended=10 + n) for n, calls in enumerate(turns)]
    policy = "{order: {tool: refund, after: approve, same: order}, at_most_once: {tool: refund, key: order}}"
    drill = offline(f"detector: policy, policy: {policy}", runs)
    assert drill.result(BY_NAME["alias-change"]).false_pages == []


@pytest.mark.parametrize(("runs", "said"), [(3, True), (600, False)])
def test_resampling_is_disclosed(runs, said):
    plan = plan_of([replace(run, agent=AgentKey("mine")) for run in RUNS[:runs]])
    lines = describe(plan, [usual().result(BY_NAME["alias-change"])])
    assert any(line.startswith("Resampled from 3 recorded runs") for line in lines) == plan.resampled == said


def test_a_repeated_run_is_no_exact_copy():
    draws = Pool(RUNS[0].agent, RUNS[:1]).draw(Random(0))
    first, second = next(draws), next(draws)
    assert first.tokens == RUNS[0].tokens != second.tokens
    assert first.trace_id != second.trace_id


def test_traps_and_broken_runs_are_not_healthy_runs():
    with pytest.raises(UserError, match="no complete agent runs"):
        gather([replace(RUNS[0], trap=True), replace(RUNS[1], complete=False)])
