"""The rate of runs sets an agent's thresholds, so a run with a wrong date must leave it alone."""

import pytest
from msgspec.structs import replace

from spanwatch_detectors.stats.sampling import YEAR, Traffic
from tests.support.judging import DAY, MONDAY, World


def threshold(world):
    monitors = world.judge._agents[world.runs[0].agent, ""].state.learned.monitors
    return next(iter(monitors.values())).base_threshold


@pytest.mark.parametrize("after", [0, 20])
@pytest.mark.parametrize(
    "dates",
    [[1.0], [1.0, 2.0, 3.0], [MONDAY - 3 * DAY], [1.0, MONDAY - 2 * YEAR], [MONDAY + 30 * DAY], [MONDAY + 9 * YEAR]],
    ids=["1970", "several", "days ago", "two clocks", "next month", "years ahead"],
)
def test_runs_with_wrong_dates_do_not_lower_a_young_agents_thresholds(after, dates):
    world = World().play(after)
    for at in dates:
        world.send(replace(world.facts(), started=at - 1, ended=at))
    assert threshold(world.play(40 - after)) == pytest.approx(threshold(World().play(40)), abs=0.2)


def test_real_pauses_count_also_after_a_wrong_date():
    traffic = Traffic()
    for week in range(30):
        traffic.takes(MONDAY + week * 7 * DAY, None)
        if week == 3:
            traffic.takes(1.0, None)
    assert traffic.runs_per_year == pytest.approx(52, rel=0.25)
