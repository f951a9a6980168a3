import pytest

from spanwatch.errors import UserError

FORBID = "defaults: false\nrules:\n  - {name: no-sql, detector: policy, policy: {forbidden_tools: db}%s}\n"
SCOPES = "tools: [{match: run_sql, scope: db}]"


@pytest.fixture
def run_steps(rules, write):
    def run(*steps, keys=""):
        write("r.yaml", FORBID % keys + SCOPES)
        lines = "".join(f"      - {step}\n" for step in steps)
        return rules("test", write("r.test.yaml", f"tests:\n  - name: one\n    steps:\n{lines}"))

    return run


def test_the_rules_beside_the_file_are_applied_to_its_runs(run_steps):
    result = run_steps("{runs: 3}", "{runs: 1, calls: [run_sql], expect: [{rule: no-sql, summary: run_sql}]}")
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (0, "1 passed, 0 failed")


def test_a_missing_alert_fails_at_the_line_of_its_step(run_steps):
    result = run_steps("{runs: 3}", "{runs: 1, calls: [search], expect: [{rule: no-sql}]}")
    assert result.exit_code == 1
    assert 'r.test.yaml:6: expected, but not seen: {"rule": "no-sql"}' in result.stdout


def test_an_alert_that_nobody_expected_fails(run_steps):
    result = run_steps("{runs: 1, calls: [run_sql]}")
    assert result.exit_code == 1
    assert "r.test.yaml:5: seen, but not expected: firing after 1 runs (rule no-sql" in result.stdout


@pytest.mark.parametrize(
    "expectation",
    [
        "{rule: other}",
        "{detector: tool_calls}",
        "{severity: critical}",
        "{agent: other}",
        "{task_types: other}",
        "{labels: {team: other}}",
        "{summary: other}",
        "{status: resolved}",
        "{shadow: true}",
        "{}, {}",
    ],
)
def test_each_part_of_an_expectation_is_checked(run_steps, expectation):
    assert run_steps(f"{{runs: 1, calls: [run_sql], expect: [{expectation}]}}").exit_code == 1


@pytest.mark.parametrize(("within", "status"), [(4, 1), (5, 0)])
def test_within_bounds_the_delay(rules, write, within, status):
    write("r.yaml", "defaults: false\nrules: [{name: many, detector: tool_calls, threshold: {runs: 5, above: 1}}]")
    write("r.test.yaml", f"tests: [{{name: one, steps: [{{runs: 9, calls: [a, b], expect: [{{within: {within}}}]}}]}}]")
    assert rules("test", "r.yaml").exit_code == status


def test_a_loose_expectation_leaves_a_strict_one_its_alert(run_steps):
    step = "{runs: 20, calls: [run_sql], mix: [{agent: a}, {agent: b}], expect: [{}, {agent: %s}]}"
    assert (run_steps(step % "a").exit_code, run_steps(step % "b").exit_code) == (0, 0)


def test_a_shadow_rule_can_be_tested(run_steps):
    assert run_steps("{runs: 1, calls: [run_sql], expect: [{shadow: true}]}", keys=", mode: shadow").exit_code == 0


def test_other_rules_can_be_put_through_the_same_tests(run_steps, rules, write):
    run_steps("{runs: 1, calls: [run_sql], expect: [{rule: no-sql}]}")
    assert rules("test", ".").exit_code == 0
    assert rules("test", ".", "--rules", write("unscoped.yaml", FORBID % "")).exit_code == 1


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        ("{runs: 1, expct: []}", "unknown key 'expct'; did you mean 'expect'"),
        ("{runs: 1, calls: [{tool: a, times: 5..2}]}", "times: '5..2' is not a number or a range"),
        ("{calls: [a]}", "a step needs 'runs'"),
        ("{runs: 1, expect: [{detector: tool_call}]}", "did you mean 'tool_calls'"),
        ("{recorded: gone.runs.jsonl}", "gone.runs.jsonl: No such file"),
        ("{recorded: r.yaml}", "r.yaml:1: not a line that `rules capture` wrote"),
    ],
)
def test_a_bad_step_is_an_error_with_its_line(run_steps, step, complaint):
    with pytest.raises(UserError, match=rf"r\.test\.yaml:5: .*{complaint}"):
        run_steps(step)


def test_finding_no_test_is_an_error(rules, write):
    with pytest.raises(UserError, match=r"no tests; they go in r\.test\.yaml"):
        rules("test", write("r.yaml", ""))


def test_an_expectation_may_name_a_signal_of_the_rules(rules, write):
    write(
        "own.yaml",
        "signals: [{name: hits, attribute: n}]\nrules: [{name: few, detector: hits, threshold: {runs: 1, below: 1}}]",
    )
    write("own.test.yaml", "tests: [{name: t, steps: [{runs: 1, attributes: {n: 0}, expect: [{detector: hits}]}]}]")
    assert rules("test", "own.yaml").exit_code == 0


@pytest.mark.parametrize(
    "steps",
    [
        ["{runs: 2, expect: [{status: resolved}]}", "{runs: 1, calls: [a, b, c], expect: [{rule: many}]}"],
        ["{runs: 3}", "{runs: 1, calls: [a, b, c]}"],
    ],
    ids=["a step that expects its end", "a step that does not"],
)
def test_a_ceiling_is_held_unless_the_step_expects_it_to_resolve(rules, write, steps):
    write("r.yaml", "defaults: false\nrules: [{name: many, detector: tool_calls, threshold: {runs: 1, above: 2}}]")
    lines = "".join(f"      - {step}\n" for step in ["{runs: 1, calls: [a, b, c], expect: [{rule: many}]}", *steps])
    assert rules("test", write("r.test.yaml", f"tests:\n  - name: one\n    steps:\n{lines}")).exit_code == 0
