from itertools import product
from statistics import NormalDist

import pytest
from pytest import approx

from spanwatch.tools.pilot.analysis import analyse, sign_flip_test
from spanwatch.tools.pilot.trials import Trial


def trials(kept=0, disrupted=0, recovered=0, hopeless=0):
    pairs = [(True, True)] * kept + [(True, False)] * disrupted + [(False, True)] * recovered
    return [Trial(str(n), *pair) for n, pair in enumerate(pairs + [(False, False)] * hopeless)]


def test_rates_threshold_and_delta():
    pilot = analyse(trials(kept=27, disrupted=3, recovered=8, hopeless=12))
    assert (pilot.failure_rate, pilot.recovery_rate, pilot.disruption_rate) == approx((0.4, 0.4, 0.1))
    assert pilot.threshold == approx(0.1 / 0.5)
    assert pilot.delta == approx(0.4 * 0.4 - 0.6 * 0.1)


def test_a_gain_within_chance_is_inconclusive():
    pilot = analyse(trials(kept=27, disrupted=3, recovered=8, hopeless=12))
    assert pilot.p_value == approx(2 * (1 + 11 + 55 + 165) / 2**11)
    assert pilot.verdict == "inconclusive"


def test_the_interval_is_bonett_and_prices():
    half = 1.96 * ((13 / 52 - (5 / 52) ** 2) / 52) ** 0.5
    pilot = analyse(trials(kept=27, disrupted=3, recovered=8, hopeless=12))
    assert pilot.delta_interval == approx((5 / 52 - half, 5 / 52 + half), abs=1e-4)


@pytest.mark.parametrize(
    ("counts", "verdict"),
    [({"recovered": 6}, "helps"), ({"disrupted": 6}, "harms"), ({"recovered": 5}, "inconclusive")],
)
def test_six_changes_one_way_are_the_fewest_that_decide(counts, verdict):
    assert analyse(trials(kept=20, hopeless=20, **counts)).verdict == verdict


def test_a_high_recovery_rate_still_harms_an_agent_that_seldom_fails():
    pilot = analyse(trials(kept=30, disrupted=16, recovered=3, hopeless=1))
    assert pilot.recovery_rate > 2 * pilot.disruption_rate
    assert (pilot.verdict, pilot.delta, pilot.more_tasks) == ("harms", approx(-0.26), None)


def test_the_suggested_number_of_tasks_decides_at_the_same_rates():
    more = analyse(trials(kept=27, disrupted=3, recovered=8, hopeless=12)).more_tasks
    assert more == 141  # (1.96 * sqrt(0.22) + 0.8416 * sqrt(0.21))^2 / 0.1^2 + 2 / 0.1 - 50
    assert analyse(trials(kept=108, disrupted=12, recovered=32, hopeless=48)).verdict == "helps"


def test_no_number_of_tasks_decides_a_tie():
    pilot = analyse(trials(kept=10, disrupted=4, recovered=4))
    assert (pilot.verdict, pilot.p_value, pilot.more_tasks) == ("inconclusive", 1, None)


def test_rates_without_a_denominator_are_undefined():
    pilot = analyse(trials(kept=9, disrupted=1))
    assert (pilot.recovery_rate, pilot.threshold, pilot.delta) == (None, None, approx(-0.1))


def test_repeats_of_one_task_are_not_independent_evidence():
    pilot = analyse([Trial("lucky", False, True)] * 20 + trials(kept=10))
    assert (pilot.tasks, pilot.pairs, pilot.p_value, pilot.verdict) == (11, 30, 1, "inconclusive")


def test_the_exact_test_agrees_with_listing_every_sign():
    gains = [3, 2, 2, 1, 1, 1, -1, 0, -2, 3]
    totals = [sum(s * g for s, g in zip(signs, gains, strict=True)) for signs in product((1, -1), repeat=len(gains))]
    assert sign_flip_test(gains) == approx(sum(abs(total) >= sum(gains) for total in totals) / len(totals))


def test_the_exact_test_survives_a_huge_pilot():
    assert sign_flip_test([1] * 50_300 + [-1] * 49_700) == approx(0.058, abs=0.001)


def test_the_ceiling_of_trying_twice_comes_from_repeated_baselines():
    tries = [(True, True), (True, False), (False, True), (False, False)]
    twice = analyse([Trial(str(n), first, True, (second,)) for n, (first, second) in enumerate(tries)]).trying_twice
    assert (twice.once, twice.ceiling, twice.gain) == (0.5, 0.75, 0.25)


def test_there_is_no_ceiling_without_repeats():
    assert analyse(trials(kept=3, recovered=2)).trying_twice is None


def test_the_exact_test_of_a_huge_pilot_agrees_with_the_normal_curve():
    gains = [1] * 100_600 + [-1] * 100_000 + [2, -2] * 50_000 + [7, -7] * 3000
    deviation = sum(gain * gain for gain in gains) ** 0.5
    assert sign_flip_test(gains) == approx(2 * NormalDist().cdf(-599 / deviation), rel=1e-3)


def test_a_tiny_p_value_keeps_its_digits():
    assert sign_flip_test([1] * 500 + [3] * 400) == approx(2 / 2**900, rel=1e-9, abs=0)
