from random import Random

import pytest
from pytest import approx

from spanwatch.errors import UserError
from spanwatch.tools.reliability.comparison import TOLERANCES, compare, counterpart
from tests.tools.reliability.suites import run, suite

TASKS = range(19)


def against(candidate, passes=3, **tolerances):
    baseline = suite([run(task) for task in TASKS for _ in range(passes)])
    return compare(suite(candidate), baseline, TOLERANCES | tolerances)


def flagged(comparison):
    return {row.measure: row.verdict for row in comparison.measures if row.verdict != "ok"}


def test_the_same_behaviour_passes():
    comparison = against([run(task) for task in TASKS])
    assert (flagged(comparison), comparison.regressed, comparison.paired_tasks) == ({}, False, 19)


def test_lost_successes_are_a_regression():
    comparison = against([run(task, task >= 6) for task in TASKS], passes=1)
    row = comparison.measures[0]
    assert (row.baseline, row.candidate, row.change) == approx((1, 13 / 19, -6 / 19))
    assert row.p_value == approx(1 / 2**6, abs=0.004)
    assert (flagged(comparison), comparison.regressed) == ({"success": "regressed"}, True)


def test_more_baseline_passes_prove_a_smaller_loss():
    candidate = [run(task, task >= 3) for task in TASKS]
    assert flagged(against(candidate, passes=1)) == {"success": "unproven"}
    assert flagged(against(candidate, passes=3)) == {"success": "regressed"}


@pytest.mark.parametrize(
    ("change", "verdicts"),
    [
        ({"tokens": 1250}, {}),
        ({"tokens": 1300}, {"tokens": "regressed"}),
        ({"tokens": 300}, {}),
        ({"tools": "abcc"}, {"tool_calls": "regressed"}),
        ({"tools": "abd"}, {"scope_drift": "regressed"}),
        ({"tools": "ab"}, {"tool_calls": "regressed", "scope_drift": "regressed"}),
    ],
)
@pytest.mark.parametrize("passes", [1, 3])
def test_each_measure_has_its_direction_and_tolerance(change, verdicts, passes):
    assert flagged(against([run(task, **change) for task in TASKS], passes)) == verdicts


def test_scope_drift_is_one_minus_the_overlap():
    row = against([run(task, tools="abd") for task in TASKS]).measures[3]
    assert (row.baseline, row.candidate) == (0, 1 - 2 / 4)


def test_the_distance_between_repeats_is_no_drift():
    baseline, candidate = ([run(task, tools=tools) for task in TASKS for tools in ("ab", "ac")] for _ in range(2))
    row = compare(suite(candidate), suite(baseline)).measures[3]
    assert (row.baseline, row.candidate, row.verdict) == (approx(2 / 3), approx(1 / 3), "ok")


def test_a_wider_tolerance_lets_a_change_pass():
    assert not against([run(task, tokens=1300) for task in TASKS], tokens=0.4).regressed


def test_one_runaway_task_is_no_regression():
    assert flagged(against([run(task, tokens=1000 if task else 90_000) for task in TASKS])) == {"tokens": "unproven"}


def test_only_shared_tasks_are_compared_and_the_others_are_named():
    comparison = against([run(task, task != 19) for task in range(1, 20)])
    assert (comparison.missing_tasks, comparison.new_tasks, comparison.regressed) == (["0"], ["19"], False)


def test_a_measure_that_the_spans_lack_is_unknown():
    assert flagged(against([run(task, tokens=None) for task in TASKS])) == {"tokens": "unknown"}


def test_a_candidate_that_lost_its_outcomes_cannot_pass():
    with pytest.raises(UserError, match="has none to compare"):
        against([run(task, None) for task in TASKS])


def test_suites_without_a_common_task_are_refused():
    with pytest.raises(UserError, match="no task id in common"):
        against([run("other")])


def test_reruns_of_an_erratic_agent_seldom_look_like_regressions():
    dice = Random(3)

    def erratic():
        tools = ("".join(dice.choices("abcde", k=dice.randint(1, 6))) for _ in TASKS)
        return suite([run(n, dice.random() < 0.6, t, round(dice.lognormvariate(7, 0.6))) for n, t in enumerate(tools)])

    assert sum(compare(erratic(), erratic()).regressed for _ in range(30)) <= 2


def test_the_baseline_may_come_from_another_environment():
    candidates = [suite([run(1, environment="ci")]), suite([run(1, agent="new")])]
    baselines = [suite([run(1, agent="billing")]), suite([run(1, environment="staging")])]
    assert [counterpart(each, candidates, baselines) for each in candidates] == [baselines[1], None]
