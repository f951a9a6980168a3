from random import Random

import pytest
from pytest import approx

from spanwatch.errors import UserError
from spanwatch.tools.reliability.consistency import mix_overlap, order_overlap
from spanwatch.tools.reliability.intervals import mean_share, student, wilson
from spanwatch.tools.reliability.report import report
from spanwatch_detectors.facts import Outcome, OutcomeSource
from tests.tools.reliability.suites import run, suite


def of(*runs, cost=lambda run: None):
    return report(suite(runs), cost)


def tries(**tasks):
    return [run(task, mark == "+") for task, marks in tasks.items() for mark in marks]


def test_pass_hat_k_is_the_unbiased_estimator():
    found = of(*tries(a="++++", b="+++-", c="+-+-", d="----"))
    assert (found.tasks, found.runs) == (4, 16)
    assert found.pass_hat_k == approx([9 / 16, (1 + 3 / 6 + 1 / 6) / 4, (1 + 1 / 4) / 4, 1 / 4])


def test_a_task_with_fewer_tries_counts_only_as_far_as_it_goes():
    found = of(*tries(a="++", b="+-", c="-", d="+++"))
    assert (found.pass_hat_k, found.pass_hat_k_tasks) == (approx([2.5 / 4, 2 / 3]), [4, 3])


def test_an_unscored_run_is_neither_a_success_nor_a_failure():
    found = of(run("a", True), run("a", False), run("a", None))
    assert (found.runs, found.unscored_runs, found.pass_hat_k) == (3, 1, [0.5, 0])


def test_the_agents_own_claim_verifies_nothing():
    claim = Outcome(OutcomeSource.AGENT_CLAIM, True)
    found = of(run("a", outcomes=(claim,)), run("a", outcomes=(claim, Outcome(success=False))))
    assert (found.pass_hat_k, found.unscored_runs, found.claimed_but_failed) == ([0], 1, 1)


def test_a_run_that_was_read_twice_counts_once():
    twice = run("a")
    assert of(twice, twice).runs == 1


def test_runs_without_a_task_id_are_counted_and_left_out():
    found = of(run("a"), run(None, False))
    assert (found.runs, found.runs_without_task, found.pass_hat_k) == (1, 1, [1])


def test_files_without_any_task_id_are_refused_with_the_cure():
    with pytest.raises(UserError, match=r"set the attribute task\.id"):
        of(run(None))


@pytest.mark.parametrize(
    ("one", "other", "mix", "order"),
    [
        ("abc", "cba", 1, 1 / 3),
        ("aab", "ab", 1 / 2 + 1 / 3, 4 / 5),
        ("abcbdab", "bdcaba", 4 / 7 + 1 / 3, 8 / 13),
        ("a", "", 0, 0),
        ("", "", 1, 1),
    ],
)
def test_overlap_of_mix_and_of_order(one, other, mix, order):
    assert (mix_overlap(one, other), order_overlap(one, other)) == approx((mix, order))


def test_consistency_is_a_mean_over_tasks():
    found = of(run("a", tools="abc", tokens=100), run("a", tools="cba", tokens=300), run("b"), run("b")).consistency
    assert (found.tool_mix.value, found.tool_order.value) == approx((1, (1 / 3 + 1) / 2))
    assert (found.tool_calls_variation.value, found.tokens_variation.value) == approx((0, 2**0.5 / 2 / 2))


def test_the_order_of_parallel_calls_does_not_count():
    assert of(run("a", tools="aBc"), run("a", tools="bAc")).consistency.tool_order.value == 1


def test_an_incomplete_run_does_not_look_inconsistent():
    assert of(run("a"), run("a"), run("a", tools="a", complete=False)).consistency.tool_mix.value == 1


def test_the_spread_across_rewordings_is_best_minus_worst():
    wordings = [("a", "polite", True), ("a", "polite", True), ("a", "curt", True), ("a", "curt", False)]
    wordings += [("b", "polite", True), ("b", "curt", True), ("c", "polite", False)]
    found = of(*(run(task, success, task_variant=wording) for task, wording, success in wordings)).rewordings
    assert (found.tasks, found.spread.value) == (2, 0.25)


def test_failures_are_counted_by_severity():
    severe = (Outcome(success=False, severity="severe"),)
    found = of(run("a", outcomes=severe), run("b", outcomes=severe), run("c", False), run("d"))
    assert [(each.severity, each.runs, each.share.value) for each in found.failures] == [
        ("severe", 2, 0.5),
        (None, 1, 0.25),
    ]


def test_a_success_pays_for_the_failures_but_not_for_unscored_runs():
    runs = run("a", tokens=100), run("a", False, tokens=500), run("b", tokens=200), run("b", None, tokens=9000)
    found = of(*runs, cost=lambda run: run.input_tokens / 100)
    assert (found.tokens_per_success.value, found.cost_per_success.value) == (400, 4)


def test_agreement_and_kappa_of_a_model_judge():
    labels = [(True, True)] * 20 + [(True, False)] * 5 + [(False, True)] * 10 + [(False, False)] * 15
    outcomes = [(Outcome(OutcomeSource.HUMAN, h), Outcome(OutcomeSource.MODEL_JUDGE, j)) for h, j in labels]
    found = of(*(run(number, outcomes=both) for number, both in enumerate(outcomes)))
    judge = found.judge_agreement
    assert (judge.agreement.value, judge.kappa.value, judge.judge_passed_human_failed) == approx((0.7, 0.4, 10))
    assert found.pass_hat_k == [0.5], "the human's label decides"


@pytest.mark.parametrize(("judged", "compared"), [("correct", True), ("toxic", False)])
def test_pass_or_fail_scores_are_compared_only_under_one_name(judged, compared):
    both = (
        Outcome(OutcomeSource.HUMAN, name="correct", score=1),
        Outcome(OutcomeSource.MODEL_JUDGE, name=judged, score=0),
    )
    assert (of(run("a", outcomes=both)).judge_agreement is not None) == compared


def test_kappa_is_undefined_when_every_label_is_the_same():
    both = Outcome(OutcomeSource.HUMAN, True), Outcome(OutcomeSource.MODEL_JUDGE, True)
    assert of(run("a", outcomes=both)).judge_agreement.kappa is None


def test_intervals_match_the_tables():
    assert wilson(0.5, 10) == approx((0.2366, 0.7634), abs=1e-4)
    assert [student(freedom) for freedom in (2, 11, 30)] == approx([4.303, 2.201, 2.042], abs=0.003)


def test_a_perfect_score_on_few_tasks_is_not_certain():
    assert mean_share([1.0] * 10).interval == approx((0.7225, 1), abs=1e-4)


def test_the_interval_covers_the_truth_when_tasks_differ_in_difficulty():
    dice, covered = Random(1), 0
    for _ in range(1000):
        chances = [dice.betavariate(0.6, 0.9) for _ in range(20)]
        low, high = mean_share([sum(dice.random() < chance for _ in range(4)) / 4 for chance in chances]).interval
        covered += low <= 0.4 <= high
    assert 920 <= covered <= 980
