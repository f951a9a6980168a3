import pytest

from spanwatch.errors import UserError
from tests.support.programs import ROOT

CAPTURES = ROOT / "tests" / "fixtures" / "captures"
SPANS = CAPTURES / "pydantic-ai"


@pytest.fixture
def warnings(rules, write):
    def check(rule, *options, head=""):
        result = rules("check", write("r.yaml", f"defaults: false\n{head}rules:\n  - {{name: mine, {rule}}}"), *options)
        assert result.exit_code == 0
        return "\n".join(result.stdout.splitlines()[:-1])

    return check


@pytest.mark.parametrize(
    ("rule", "warning"),
    [
        ("detector: tool_calls, match: {agent: []}", "can never fire: its list of agent patterns is empty"),
        ("detector: tool_calls, exclude: {}", "'exclude' covers everything"),
        ("detector: tool_calls, match: {agent: support-eu-*}, exclude: {agent: support-*}", "'exclude' covers"),
        ("detector: retry_storm, exempt_tools: '*'", "every tool is exempt"),
        ("detector: outcome, threshold: {above: 20}", "can never pass 'above: 20'"),
        ("detector: tool_calls, threshold: {below: 0}", "can never pass 'below: 0'"),
        ("detector: tool_calls, threshold: {above: 2, below: 9}", "always fires"),
        ("detector: token_usage, exempt_tools: search", "sets 'exempt_tools', which means nothing"),
        ("detector: trap, severity_after_deploy: info", "sets 'severity_after_deploy', which means nothing"),
        ("detector: model_change, for: 5m", "fires on a single run"),
        ("detector: model_change, min_change: 10%", "sets 'min_change', which means nothing"),
    ],
)
def test_a_rule_that_cannot_work_is_named_with_its_line(warnings, rule, warning):
    said = warnings(rule)
    assert said.startswith("r.yaml:4: warning: rule 'mine' ")
    assert warning in said


@pytest.mark.parametrize(
    "rule",
    [
        "detector: tool_calls, match: {agent: support-*}, exclude: {agent: support-eu-*}",
        "detector: tool_calls, match: {agent: a*}, exclude: {agent: a?}",
        "detector: tool_calls, exclude: {task_type: chat}",
        "detector: tool_calls, threshold: {above: 9, below: 2}",
    ],
)
def test_a_rule_that_can_fire_draws_no_warning(warnings, rule):
    assert warnings(rule) == ""


def test_a_warning_fails_only_a_strict_check(rules, write):
    path = write("r.yaml", "defaults: false")
    assert (rules("check", path).exit_code, rules("check", "--strict", path).exit_code) == (0, 1)


def test_an_invalid_file_is_an_error_with_its_line(rules, write):
    with pytest.raises(UserError, match=r"r\.yaml:3: .*did you mean 'retry_storm'"):
        rules("check", write("r.yaml", "rules:\n  - {name: mine, detector: retry_strom}"))


def test_the_path_defaults_to_the_setting(rules, write, monkeypatch):
    monkeypatch.setenv("SPANWATCH_RULES", write("r.yaml", "defaults: false"))
    assert "no rule is enabled" in rules("check").stdout


@pytest.mark.parametrize(
    ("rule", "warning"),
    [
        ("detector: tool_calls, match: {agent: nobody}", "matches nothing in the span files: no agent fits 'nobody'"),
        ("detector: tool_calls, match: {service_namespace: shop}", "no service_namespace fits 'shop'; the runs have"),
        ("detector: tool_calls, exempt_tools: get_ordr", "did you mean 'get_order'?"),
        ("detector: tool_calls, split_by: tenant", "splits by 'tenant', which none of its runs carries"),
        ("detector: outcome", "is blind: its runs carry no outcomes"),
        ("detector: policy, policy: {arguments: {argument: amuont, max: 5}}", "checks the argument 'amuont'"),
        ("detector: policy, policy: {order: {tool: refnd, after: approve}}", "guards 'refnd'"),
        ("detector: policy, policy: {order: {tool: '*', after: aprove}}", "demands 'aprove', which no run calls"),
        ("detector: policy, policy: {read_back: {tool: '*', read: [a, b]}}", "demands 'a' or 'b'"),
        ("detector: policy, policy: {required_tools: [get_*, get_ordr]}", "demands 'get_ordr'"),
    ],
)
def test_a_rule_that_misses_the_spans_is_told_why(warnings, rule, warning):
    assert warning in warnings(rule, "--spans", SPANS)


def test_a_rule_that_fits_the_spans_draws_no_warning(warnings):
    assert warnings("detector: retry_storm, exempt_tools: get_*", "--spans", SPANS) == ""


def test_a_demand_that_one_of_its_tools_meets_draws_no_warning(warnings):
    assert warnings("detector: policy, policy: {order: {tool: '*', after: [ask, get_order]}}", "--spans", SPANS) == ""


def test_a_tool_setting_that_matches_nothing_is_named(warnings):
    said = warnings("detector: tool_calls", "--spans", SPANS, head="tools: [{match: crm_*, scope: crm}]\n")
    assert said.startswith("r.yaml:3: warning: 'tools' names 'crm_*'")


def test_spans_takes_every_file_up_to_the_rules(rules, write):
    result = rules("check", "--spans", SPANS, CAPTURES / "strands", write("r.yaml", ""))
    assert "r.yaml: valid" in result.stdout
    assert "checked against 2 runs" in result.stdout


def test_default_rules_that_came_with_an_upgrade_fail_no_strict_check(rules, tmp_path):
    spans = ROOT / "tests/fixtures/captures/otel-openai-v2-latest/traces.otlp.jsonl"
    path = tmp_path / "mine.yaml"
    off = "{name: outcome, enabled: false}, {name: tool_latency, enabled: false}"
    path.write_text(f"version: 1\nrules: [{off}, {{name: cost, detector: token_usage, match: {{agent: s*}}}}]")
    result = rules("check", "--strict", path, "--spans", spans)
    assert result.exit_code == 0, result.stdout
    assert "note: rule 'cache_misses' is blind" in result.stdout


def test_spans_show_an_attribute_that_is_absent_and_an_override_that_matches_nothing(warnings):
    head = "signals: [{name: hits, attribute: app.hits}]\noverrides: [{match: {agent: nobody}, severity: info}]\n"
    said = warnings("detector: hits", "--spans", SPANS, head=head)
    assert "r.yaml:6: warning: rule 'mine' is blind: its runs carry no app.hits" in said
    assert "r.yaml:4: warning: this override matches nothing in the span files: no agent fits 'nobody'" in said
