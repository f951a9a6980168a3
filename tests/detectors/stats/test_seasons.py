"""Daily and weekly cycles, and change over weeks."""

import numpy as np
import pytest

from spanwatch.pipeline.judging.inputs import Accept
from spanwatch_detectors.stats.seasons import Seasons
from tests.support.judging import AGENT, DAY, HOUR, MINUTE, MONDAY, STORM, World, changed, more_tokens, slower, together

DEVIATION = np.array([0.1], np.float32)


def between(start, end, *changes):
    return lambda run, rng: together(*changes)(run, rng) if start <= run.ended % DAY / HOUR < end else run


def days(world, number, *changes, runs=96):
    return world.play(round(number * runs), *changes, every=DAY / runs)


def growing(factor, per, since=MONDAY + 4 * DAY):
    return lambda run, rng: more_tokens(factor ** (max(run.ended - since, 0) / per))(run, rng)


PEAK = between(12, 16, slower(3))


def test_a_daily_peak_pages_twice_the_second_time_with_a_hint_and_a_slowdown_on_top_still_pages():
    world = days(World(), 5, PEAK)
    assert [int((alert.fired_at - MONDAY) // DAY) for alert in world.pages] == [0, 1]
    assert ["at this hour yesterday" in alert.summary for alert in world.pages] == [False, True]
    days(world.restart(), 1, PEAK, between(12, 16, slower(2.5)))
    assert [alert.rule for alert in world.pages[2:]] == ["run_duration"]
    assert "yesterday" not in world.pages[2].summary


def test_a_known_job_may_come_late_or_not_at_all_but_not_at_another_time_of_day():
    world = days(World(), 4, between(13, 15, more_tokens(3)))
    known = len(world.pages)
    days(days(world, 1, between(13.5, 15.5, more_tokens(3))), 1)
    assert len(world.pages) == known
    assert len(days(world, 1, between(5, 7, more_tokens(3))).pages) == known + 1


def test_errors_at_the_same_hour_page_every_day():
    world = days(World(), 4.99, between(12, 14, STORM))
    assert [alert.rule for alert in world.pages] == ["retry_storm"] * 5


def test_a_slowdown_that_lasts_for_days_does_not_become_a_season():
    world = days(days(World(), 1.5), 5, slower(3))
    assert (len(world.pages), world.resolutions) == (1, [])


def test_a_weekly_cycle_is_learnt_in_two_weeks_and_only_for_its_day():
    seasons, rng, allowed = Seasons(), np.random.default_rng(0), []
    for step in range(21 * 48):
        day, at = step // 48, MONDAY + step * 30 * MINUTE
        if step % 48 == 24 and (allowance := seasons.allowance(at, DEVIATION)) is not None and allowance[0, 0] > 0.7:
            allowed.append(day)
        seasons.note(at, rng.normal(day % 7 == 5, 0.1, 1))
    assert allowed == [19]


def test_chance_does_not_turn_part_of_a_lasting_shift_into_a_season():
    seasons, rng, allowed = Seasons(), np.random.default_rng(0), []
    for step in range(7 * 48):
        at = MONDAY + step * 30 * MINUTE
        allowed.append(seasons.allowance(at, DEVIATION) is not None)
        seasons.note(at, rng.normal(0.7, 0.1, 1))
    assert np.mean(allowed[-96:]) < 0.1


def test_a_peak_is_allowed_for_although_the_baseline_began_in_it():
    seasons = Seasons()
    for step in range(3 * 48):
        seasons.note(MONDAY + step * 30 * MINUTE, np.array([0.0 if 20 <= step % 48 < 28 else -1.0]))
    assert seasons.allowance(MONDAY + 3 * DAY + 12 * HOUR, DEVIATION)[0, 0] == pytest.approx(5 / 6, abs=0.05)


def test_a_wrong_clock_does_not_make_the_history_grow():
    seasons = Seasons()
    for at in (MONDAY, MONDAY + 10 * DAY, MONDAY - DAY, MONDAY + 20 * DAY, 1e12, MONDAY):
        seasons.note(at, DEVIATION)
        assert seasons.counts.size <= 15 * 48


def test_tokens_that_creep_up_raise_one_alert_which_a_sudden_fault_does_not_hide_in():
    creep = growing(2, 28 * DAY)
    world = days(World(), 32, creep, runs=36)
    (alert,) = world.pages
    assert "gradual" in alert.summary and alert.rule == "token_usage"
    assert 1.4 < 2 ** ((alert.fired_at - MONDAY - 4 * DAY) / (28 * DAY)) < 1.75
    assert len(world.restart().play(20, creep, more_tokens(3)).pages) == 2


@pytest.mark.parametrize(("is_accepted", "resolution"), [(True, "accepted"), (False, "recovered")])
def test_a_creep_ends_when_it_is_accepted_or_undone(is_accepted, resolution):
    world = World("name: token_usage, min_change: 45%")
    for day in range(22):
        days(world, 1, more_tokens(1.035**day), runs=32)
    assert len(world.firing) == 1
    if is_accepted:
        world.send(Accept(agent=AGENT))
    for day in range(16):
        days(world, 1, more_tokens(1.035 ** (21 if is_accepted else 21 - 1.2 * day)), runs=32)
    assert (len(world.pages), world.resolutions) == (1, [resolution])


def test_five_percent_a_week_does_not_page_within_a_month():
    assert days(World(), 35, growing(1.05, 7 * DAY), runs=32).pages == []


@pytest.mark.parametrize("version", [None, "2.0"])
def test_accepting_another_change_keeps_the_seasons(version):
    world, dearer = days(World(), 3, PEAK), together(more_tokens(3), changed(version=version or "1.0"))
    days(world, 0.45, dearer).send(Accept(agent=AGENT, version=version))
    assert [alert.rule for alert in days(world, 0.55, PEAK, dearer).pages[2:]] == ["token_usage"]


def test_an_accepted_change_that_spanned_two_days_is_no_season():
    world = days(days(World(), 1.25), 1.25, slower(3)).send(Accept(agent=AGENT))
    days(world, 1.25, slower(3), between(7, 11, slower(2.5)))
    assert [alert.rule for alert in world.pages] == ["run_duration"] * 2


def test_accepting_another_change_does_not_start_a_creep_afresh():
    creep = growing(2, 20 * DAY, since=MONDAY + 3 * DAY)
    world = days(days(World(), 10, creep, runs=36), 1, creep, slower(3), runs=36).send(Accept(agent=AGENT))
    assert ["gradual" in alert.summary for alert in days(world, 9, creep, slower(3), runs=36).pages] == [False, True]
