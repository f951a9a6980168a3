import pytest


@pytest.fixture
def warnings(rules, write):
    def check(*files):
        for name, text in zip("abc", files, strict=False):
            write(f"r/{name}.yaml", text)
        return [line for line in rules("check", "r").stdout.splitlines() if "warning:" in line]

    return check


def override(keys):
    return f"overrides:\n  - {{{keys}}}"


def rule(keys):
    return f"rules:\n  - {{{keys}}}"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (rule("name: tool_calls, exclude: {agent: a}"), rule("name: tool_calls, exclude: {agent: b}")),
        (rule("name: mine, detector: tool_calls"), rule("name: mine, detector: token_usage")),
        (override("match: {agent: pay-*}, severity: critical"), override("match: {environment: x}, severity: info")),
        (override("match: {agent: pay-*}, labels: {team: a}"), override("match: {agent: '*-eu'}, labels: {team: b}")),
        (override("rules: tool_*, for: 1m"), override("match: {agent: a}, rules: tool_calls, for: 2m")),
    ],
)
def test_a_key_that_two_files_set_is_reported_with_both_places(warnings, first, second):
    (warning,) = warnings(first, second)
    assert warning.startswith("r/b.yaml:3: warning: ")
    assert "r/a.yaml:3" in warning


@pytest.mark.parametrize(
    "files",
    [
        (rule("name: tool_calls, for: 1m"), rule("name: tool_calls, severity: info")),
        (rule("name: mine, detector: tool_calls, for: 1m"), rule("name: mine, for: 2m")),
        (override("match: {agent: pay-*}, severity: critical"), override("match: {agent: docs-*}, severity: info")),
        (override("labels: {team: a}"), override("labels: {tier: b}")),
        (override("rules: tool_calls, for: 1m"), override("rules: token_usage, for: 2m")),
        ("overrides: [{severity: info}, {match: {agent: a}, severity: critical}]",),
        (rule("name: mine, detector: tool_calls, match: {agent: a}"),),
        ("defaults: false\n" + rule("name: tool_calls, detector: tool_calls, match: {agent: a}"),),
    ],
)
def test_files_that_agree_get_no_warning(warnings, files):
    assert warnings(*files) == []


def test_a_match_on_a_default_rule_is_reported(warnings):
    (warning,) = warnings(rule("name: retry_storm, match: {agent: search}, min_change: 100%"))
    assert "takes the default rule 'retry_storm' away from all other agents" in warning


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ("rules: nothing-*, severity: info", "no rule has a name that fits"),
        ("rules: model_change, min_change: 50%", "'min_change', which means nothing"),
        ("rules: outcome, threshold: {above: 20}", "can never pass"),
        ("match: {agent: []}, severity: info", "matches nothing"),
    ],
)
def test_an_override_that_changes_nothing_is_reported(warnings, keys, text):
    (warning,) = warnings(override("min_change: 50%, match: {agent: other}, rules: token_usage"), override(keys))
    assert warning.startswith("r/b.yaml:3: warning: this override ")
    assert text in warning
