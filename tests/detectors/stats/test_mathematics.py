"""The claims that the statistics rest on, tested apart from any agent."""

import math

import numpy as np
import pytest

from spanwatch.pipeline.judging.plan import RUNS, DetectorSet
from spanwatch_detectors.api import Signal
from spanwatch_detectors.arrays import FLOAT
from spanwatch_detectors.parameters import Parameters
from spanwatch_detectors.registry import detectors
from spanwatch_detectors.stats import Layout, Monitor, Observation, ranks, thresholds
from spanwatch_detectors.stats.cusum import Cusum, doubled, log_returns
from spanwatch_detectors.stats.effect_size import Row
from spanwatch_detectors.stats.sampling import Conversations
from spanwatch_detectors.stats.segments import nats_apart
from spanwatch_detectors.stats.shift import ALL_RUNS, Subset

STAKES = np.array(Parameters().stakes, FLOAT)[:, None]
LAYOUT = DetectorSet(detectors()).layout(RUNS)


@pytest.mark.parametrize("rate", [0.001, 0.01, 0.3, 0.9])
def test_no_bet_on_any_built_in_score_gains_on_average_against_a_correct_baseline(rate):
    """Of all scores with a given mean, one that is 0 or 1 is the best case for the bet."""
    ones = np.ones(len(LAYOUT.scores))

    def returns(score):
        unweighted = log_returns(STAKES, score * ones, rate * ones, 0 * ones, ones > 0)
        return np.exp(unweighted * LAYOUT.weights_of(LAYOUT.detectors))

    assert (rate * returns(1) + (1 - rate) * returns(0) <= 1 + 1e-6).all()
    assert (returns(1) > 1).all()


@pytest.mark.parametrize("rate", [0.01, 0.3])
def test_a_whole_chat_gains_nothing_on_average_even_if_all_its_turns_are_the_same(rate):
    def wealth(score):
        chats, ones, total = Conversations(has_chats=True), np.ones(1, FLOAT), 0
        for turn in range(8):
            returns = log_returns(doubled(STAKES) if turn else STAKES, score * ones, rate * ones, 0 * ones, ones > 0)
            total += chats.discount_repeated_turns(1, turn, returns)
        return np.exp(total)

    assert rate * wealth(1) + (1 - rate) * wealth(0) == pytest.approx(1, abs=1e-3)


def test_a_plug_in_cannot_void_the_bound_with_a_weight():
    assert Layout({"own": [Signal("own", "own", weight=3)]}).weights_of(frozenset({"own"})).max() == 1


@pytest.mark.parametrize(
    ("mean", "draw"),
    [
        (0.01, lambda rng, size: rng.random(size) < 0.01),
        (0.3, lambda rng, size: rng.random(size) < 0.3),
        (0.2, lambda rng, size: rng.beta(0.2, 0.8, size)),
    ],
)
def test_a_test_crosses_h_nats_at_most_once_in_e_to_the_h_runs(mean, draw):
    rng, tests, runs, h = np.random.default_rng(0), 400, 1500, 5.0
    cusum, crossings, ones = Cusum.empty(len(STAKES), tests), np.zeros(len(STAKES)), np.ones(tests, FLOAT)
    for run in range(runs):
        gains = log_returns(STAKES, draw(rng, tests).astype(FLOAT), mean * ones, 0 * ones, ones > 0)
        cusum.add(gains, run, 0.0, 100.0)
        crossings += (cusum.statistic >= h).sum(1)
        cusum.statistic[cusum.statistic >= h] = 0
    bound = tests * runs / math.exp(h)
    assert bound / 100 < crossings.max() <= bound


@pytest.mark.parametrize("subset", [ALL_RUNS, Subset(task_type="faq"), Subset(deploy="2.0")])
def test_no_test_has_more_than_the_whole_budget_however_well_it_is_corroborated(subset):
    monitor, cusum = Monitor.empty(LAYOUT), Cusum.empty(len(STAKES), len(LAYOUT.scores))
    monitor.baseline.task("faq")
    monitor.base_threshold = thresholds.ordinary(runs_per_year=500_000, false_pages_per_year=2)
    cusum.statistic += 100
    assert 500_000 / math.exp(thresholds.for_tests(monitor, subset, cusum, None).min()) <= 2.0001


@pytest.mark.parametrize("icc", [0.1, 0.5, 0.8])
def test_shrinkage_recovers_a_known_intraclass_correlation(icc):
    layout, rng = Layout({"own": [Signal("own", "own", unit="")]}), np.random.default_rng(1)
    monitor, means = Monitor.empty(layout), rng.normal(0, math.sqrt(icc), 300)
    for run in range(1800):
        value = means[run % 300] + rng.normal(0, math.sqrt(1 - icc))
        monitor.learn(Observation(run, str(run % 300), "", layout.vector([value])), {"own"})
    # With one run behind it, a task type's mean is trusted by exactly the correlation.
    new = monitor.baseline.task("new")
    prior = monitor.baseline.expected(new)[0]
    new.learnt = new.learnt.copy()
    new.learnt[:, 0] = 1, prior + 1
    assert monitor.baseline.expected(new)[0] - prior == pytest.approx(icc, abs=0.07)


def test_a_rank_has_the_mean_one_half_even_with_ties():
    layout, values = Layout({"own": [Signal("own", "own", unit="", ranked=True)]}), [1, 1, 2, 7, 7]
    rows = [Row(0, "", "", None, layout.vector([value])) for value in values]
    scores = np.zeros(len(layout.scores))
    found = [ranks.with_ranks(layout, scores, row.values, rows[:at] + rows[at + 1 :]) for at, row in enumerate(rows)]
    assert np.mean(found, 0)[layout.is_rank] == pytest.approx(0.5)


def test_a_fault_that_is_everywhere_is_seldom_taken_for_one_segments():
    rng, needed = np.random.default_rng(2), Parameters().segment_naming_nats
    draws = (rng.random((1000, 30)) < 0.25).astype(float)
    assert sum(nats_apart(draw[:5], draw[5:]) >= needed for draw in draws) <= 2
    assert nats_apart(np.ones(5), np.zeros(25)) >= needed
